package preemption

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Overtake gives the gang the room that is being cleared for less urgent work of its queue, which would otherwise start only to be
// preempted. It returns a placement if that room is free already. If it is not, the gang may have a nomination afterwards.
func (ev *Evaluator) Overtake(g *state.Gang, refusal *state.Refusal, findRoom func(*state.Gang) ([]planner.Assignment, *state.Refusal)) []planner.Assignment {
	ledger, r := ev.parts.Ledger, preemptors.Of(g)
	lower := ledger.Yielding(holds.Nomination, g, false)
	if len(lower) == 0 || !g.Wait.Possible {
		return nil
	}
	// Two gangs whose nominations keep lapsing must not take them from each other without time passing.
	if again := ev.store.Future(r.overtookAt.Add(state.RefreshAfter)); !again.IsZero() {
		refusal.General = false
		refusal.RetryBy(again)
		return nil
	}
	slices.SortFunc(lower, func(a, b *holds.Hold) int { return state.CompareTurns(a.Gang, b.Gang) })
	resume := map[*holds.Hold]func(){}
	for _, h := range lower {
		resume[h] = ledger.Suspend(h)
	}
	// Evictions that the gang has no right to itself must not go ahead for its sake.
	rights := ev.store.Rights(g, ev.parts.Placer.Demand(g).Cost)
	unfounded := slices.DeleteFunc(slices.Clone(lower), func(h *holds.Hold) bool { return !ev.exceeds(h.Gang, rights) })
	for _, h := range unfounded {
		resume[h]()
	}
	lower = slices.DeleteFunc(lower, func(h *holds.Hold) bool { return slices.Contains(unfounded, h) })
	if len(lower) == 0 {
		return nil
	}

	assignments, stillRefused := findRoom(g)
	took := stillRefused == nil
	if took {
		defer ledger.Assume(g, assignments)()
	} else {
		took = ev.nominateOverOthers(g, stillRefused)
	}
	for _, h := range lower {
		if took && !ev.survivesOvertaking(h) {
			r.overtookAt = ev.store.Now
			ev.inheritEvictions(g, h.Gang)
			ev.parts.Disruption.CancelPreemption(h.Gang)
		}
		resume[h]()
	}
	return assignments
}

func (ev *Evaluator) nominateOverOthers(g *state.Gang, refusal *state.Refusal) bool {
	r := preemptors.Of(g)
	r.overtaking = true
	defer func() { r.overtaking = false }()
	refusal.WithinQuota = ev.store.Rights(g, ev.parts.Placer.Demand(g).Cost).Owed()
	return ev.mayEvict(g, refusal) && ev.nominate(g, refusal)
}

// survivesOvertaking reports whether a suspended nomination still has its room, and the right to the evictions that are yet to come.
func (ev *Evaluator) survivesOvertaking(h *holds.Hold) bool {
	return !ev.exceeds(h.Gang, ev.store.Rights(h.Gang, ev.NominatedDemand(h.Gang).Cost)) && ev.fitsOnceVacated(h)
}

// exceeds reports whether a preemptor has yet to take a share from another queue that those rights would not give it.
func (ev *Evaluator) exceeds(preemptor *state.Gang, rights *quota.Rights) bool {
	return slices.ContainsFunc(ev.parts.Disruption.EvictionsFor(preemptor), func(e *disruption.Eviction) bool {
		return !e.Done() && e.Cause.Reason() == reasons.Reclaimed && (!rights.Entitled() || e.ByQuota && !rights.Owed())
	})
}

// inheritEvictions takes over another preemptor's victims that are in this one's room.
func (ev *Evaluator) inheritEvictions(g, from *state.Gang) {
	own := ev.parts.Ledger.Nomination(g)
	if own == nil {
		return
	}
	nodes := nodesOf(own)
	ev.parts.Disruption.Transfer(from, g, func(e *disruption.Eviction) bool {
		return slices.ContainsFunc(e.Pods, func(p *state.Pod) bool { return nodes.Has(p.Node) })
	})
}

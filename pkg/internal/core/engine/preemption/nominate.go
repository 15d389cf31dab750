package preemption

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Nominate looks for victims, and reports whether the gang now has a nomination. If not, it may add to the refusal.
func (ev *Evaluator) Nominate(g *state.Gang, refusal *state.Refusal) bool {
	if !ev.mayEvict(g, refusal) {
		return false
	}
	if refusal.WithinQuota {
		ev.NoteWithinQuota(g, true)
		ev.makeWay(g)
	}
	nominated := ev.nominate(g, refusal)
	if !nominated && refusal.WithinQuota && refusal.Reason == reasons.Unschedulable {
		ev.noteFragments(g, refusal)
	}
	return nominated
}

// NoteWithinQuota starts the gang's reclaimWithin, or stops it.
func (ev *Evaluator) NoteWithinQuota(g *state.Gang, within bool) {
	if !within {
		g.Wait.WithinQuotaSince = time.Time{}
		ev.MakeWayAgain(g)
		return
	}
	if g.Wait.WithinQuotaSince.IsZero() {
		g.Wait.WithinQuotaSince = ev.store.Now
	}
	ev.parts.Line.RetryBy(ev.store.Future(ev.store.QuotaDueAt(g)))
}

// makeWay cancels other evictions for a gang whose quota is overdue, once. It reports whether there were any.
func (ev *Evaluator) makeWay(g *state.Gang) (cancelled bool) {
	r := preemptors.Of(g)
	if r.madeWay || !ev.store.QuotaOverdue(g) {
		return false
	}
	r.madeWay = true
	return ev.parts.Disruption.MakeWayForOverdue(g)
}

// MakeWayAgain is for a gang whose turn was cut short. The evictions that were cancelled for it have been made again meanwhile.
func (ev *Evaluator) MakeWayAgain(g *state.Gang) { preemptors.Of(g).madeWay = false }

// Ban says why the gang may take only free room for now, and until when. It is nil if there is no such reason.
func (ev *Evaluator) Ban(g *state.Gang) (ban explain.Fact, until time.Time) {
	if len(g.Pending) == 0 {
		return nil, until
	}
	if until := ev.parts.Idle.ProbationEnds(g); !until.IsZero() {
		return explain.MayNotEvict{Ban: explain.WasIdle, Until: until}, until
	}
	return ev.parts.BackOffs.EvictionBan(g)
}

// NoteLackOfNodes starts the gang's wait for nodes, at the first refusal for which it waits.
func (ev *Evaluator) NoteLackOfNodes(g *state.Gang, refusal *state.Refusal) {
	if g.Wait.LacksNodesSince.IsZero() && ev.WaitsForNodes(g, refusal) {
		g.Wait.LacksNodesSince = ev.store.Now
	}
}

// WaitsForNodes reports whether the gang gives an autoscaler time before it evicts.
func (ev *Evaluator) WaitsForNodes(g *state.Gang, refusal *state.Refusal) bool {
	leaf := ev.store.Queues.Leaf(g.Queue)
	return leaf != nil && refusal.Reason == reasons.Unschedulable && !g.Turn.Repair && ev.waitForNodesEnds(g).After(ev.store.Now)
}

func (ev *Evaluator) waitForNodesEnds(g *state.Gang) time.Time {
	return cmp.Or(g.Wait.LacksNodesSince, ev.store.Now).Add(ev.store.Queues.Leaf(g.Queue).WaitForNodes)
}

func mayPreempt(g *state.Gang) bool {
	return g.Wait.Possible && !slices.ContainsFunc(g.Pending, func(p *state.Pod) bool { return p.Info.NeverPreempts })
}

func (ev *Evaluator) mayEvict(g *state.Gang, refusal *state.Refusal) bool {
	if ev.store.Options.Quotaless || !mayPreempt(g) {
		return false
	}
	ban, until := ev.Ban(g)
	if ban == nil && ev.WaitsForNodes(g, refusal) {
		until = ev.waitForNodesEnds(g)
		ban = explain.MayNotEvict{Ban: explain.AwaitsNodes, Until: until}
	}
	if ban != nil {
		refusal.General = false
		refusal.Note(ban)
		refusal.RetryBy(until)
	}
	return ban == nil
}

func (ev *Evaluator) nominate(g *state.Gang, refusal *state.Refusal) bool {
	found := ev.findVictims(g, refusal)
	return found != nil && ev.preempt(g, found, refusal)
}

// preempt nominates the gang to a candidate, unless its evictions are blocked or must await a dry run.
func (ev *Evaluator) preempt(g *state.Gang, found *candidate, refusal *state.Refusal) bool {
	if blocker, until := ev.parts.Disruption.Blocker(found.evictions...); blocker != "" {
		refusal.General = false
		refusal.Note(explain.EvictionsBlocked{Victims: disruption.Victims(found.evictions), Blocker: blocker})
		refusal.RetryBy(until)
		return false
	}
	waits := ev.awaitDryRun(g, found)
	if waits {
		return false
	}
	r := preemptors.Of(g)
	r.demand, r.withinQuota, r.inBooking = found.demand, refusal.WithinQuota, false
	ev.parts.Disruption.Preempt(ev.parts.Ledger.Price(holds.Nomination, g, found.assignments), found.evictions)
	return true
}

// NominatedDemand is what the gang's nomination is for.
func (ev *Evaluator) NominatedDemand(g *state.Gang) *placement.Demand { return preemptors.Of(g).demand }

// Vacated returns the placement of a nomination whose room is free now, or nil. The gang's own holds must be suspended.
func (ev *Evaluator) Vacated(h *holds.Hold) []planner.Assignment {
	g, d := h.Gang, ev.NominatedDemand(h.Gang)
	ready := planner.Verify(ev.store.Cluster, ev.parts.Placer.Rules(), d.Links, h.Assignments, nil)
	if ready == nil || len(ev.store.Excesses(g, ev.parts.Placer.Cost(g, d, ready), quota.Now)) > 0 {
		return nil
	}
	return ready
}

// Stands reports whether it still makes sense to wait for a nomination. The gang's own holds must be suspended.
func (ev *Evaluator) Stands(h *holds.Hold) bool {
	cancelledOthers := ev.makeWay(h.Gang) // Their victims may be quicker to go than its own.
	return !cancelledOthers && ev.fitsOnceVacated(h)
}

func (ev *Evaluator) fitsOnceVacated(h *holds.Hold) bool {
	g, d := h.Gang, ev.NominatedDemand(h.Gang)
	leaving := ev.parts.Books.Vacating(g)
	later := ev.verifyLocally(h, d, leaving)
	if later == nil {
		later = planner.Verify(ev.store.Cluster, ev.parts.Placer.Rules(), d.Links, h.Assignments, leaving)
	}
	return later != nil && len(ev.store.Excesses(g, ev.parts.Placer.Cost(g, d, later), quota.Later)) == 0
}

// verifyLocally vacates only the nominated nodes. That nearly always suffices, and does not cost more on a large cluster.
// It returns nil for pods that may depend on others staying.
func (ev *Evaluator) verifyLocally(h *holds.Hold, d *placement.Demand, leaving []planner.Assignment) []planner.Assignment {
	if slices.ContainsFunc(h.Assignments, func(a planner.Assignment) bool { return a.Pod.Traits.Coupling != workload.Independent }) {
		return nil
	}
	nodes := nodesOf(h)
	local := slices.DeleteFunc(slices.Clone(leaving), func(a planner.Assignment) bool { return !nodes.Has(a.Node) })
	return planner.Verify(ev.store.Cluster, ev.parts.Placer.Rules(), d.Links, h.Assignments, local)
}

func nodesOf(h *holds.Hold) sets.Set[types.NodeName] {
	nodes := sets.New[types.NodeName]()
	for _, a := range h.Assignments {
		nodes.Insert(a.Node)
	}
	return nodes
}

// AwaitVictims is the refusal of a gang that has a nomination.
func (ev *Evaluator) AwaitVictims(g *state.Gang) *state.Refusal {
	staying := slices.DeleteFunc(slices.Clone(ev.parts.Disruption.EvictionsFor(g)), func(e *disruption.Eviction) bool {
		return !slices.ContainsFunc(e.Pods, func(p *state.Pod) bool { return p.Node != "" })
	})
	refusal := state.NewRefusal(explain.WaitingForVictims{Victims: disruption.Victims(staying)})
	refusal.WithinQuota = preemptors.Of(g).withinQuota
	return refusal
}

// CancelIfOutdated ends a nomination that is no longer for the gang's pending pods, or would no longer give it its minimum.
func (ev *Evaluator) CancelIfOutdated(g *state.Gang) {
	if h := ev.parts.Ledger.Nomination(g); h != nil && (!ev.parts.Ledger.StillWanted(h) || g.With(h.Assignments).Shortfall() > 0) {
		ev.parts.Disruption.CancelPreemption(g)
	}
}

// Placed is for each placement of a gang.
func (ev *Evaluator) Placed(g *state.Gang) {
	r := preemptors.Of(g)
	r.demand, r.passedDryRun, g.Wait.WithinQuotaSince, g.Wait.LacksNodesSince = nil, false, time.Time{}, time.Time{}
	ev.parts.Disruption.CancelPreemption(g)
}

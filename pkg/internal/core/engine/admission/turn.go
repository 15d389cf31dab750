package admission

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Turn tries to start a gang, within its budget and at its queue's expense. It reports whether any of the gang was placed.
func (a *Admitter) Turn(g *state.Gang) (placed bool) {
	if a.store.Options.SearchBudget == 0 {
		return a.try(g)
	}
	line := a.parts.Line
	evaluated := a.evaluateSelectors(g)
	if !evaluated {
		line.Requeue(g)
		return false
	}
	if line.DueLongTurn(g) {
		a.parts.Preemption.MakeWayAgain(g)
	}
	return line.RunTurn(g, a.parts.Placer.Allowance(g), func() bool { return a.try(g) })
}

// evaluateSelectors spends one slice on the gang's claims, and reports whether its turn may begin.
// This work is kept, and so needs no long turn. If the devices change meanwhile it might never end, and is left to the turn.
func (a *Admitter) evaluateSelectors(g *state.Gang) (done bool) {
	r, version := gangRecords.Of(g), a.store.Versions.Catalog
	if r.selectorsFor != 0 && r.selectorsFor != version || g.Turn.Repair {
		return true
	}
	r.selectorsFor = version
	a.parts.Line.RunSlice(g, func() {
		done = !slices.ContainsFunc(g.Pending, func(p *state.Pod) bool { return !p.Info.Devices.Prepare() })
	})
	return done
}

func (a *Admitter) try(g *state.Gang) (placed bool) {
	line, placer, ledger := a.parts.Line, a.parts.Placer, a.parts.Ledger
	if until := line.BackOffEnds(g); !until.IsZero() {
		g.ReconcileBy(until)
		return false
	}
	if a.stillLacksRoom(g) {
		line.ParkAgain(g)
		return false
	}
	line.RetryInFull(g)
	placer.UpdateDemand(g)
	if a.store.Meter.Exhausted() {
		a.leaveUnfinished(g)
		return false
	}
	if level := a.store.UnknownLevel(g.Topology); level != nil {
		a.refuseLevel(g, *level)
		return false
	}
	own := ledger.Of(g)
	class := a.classOf(g, own)
	if known := a.classRefusal(g, class); known != nil {
		a.parkInClass(g, known, class)
		return false
	}

	placer.TakeObjections()
	resume := ledger.Suspend(own...) // The room that is held for the gang is free to it alone.
	found, refusal := a.decide(g)
	heldForOthers := ledger.GPUs()
	resume()
	if refusal == nil && found.assignments == nil {
		line.RequeueByShare(g)
		return false
	}
	if refusal == nil {
		a.place(g, found)
		return true
	}
	if ledger.Nomination(g) != nil {
		a.reservations.GiveUp(g)
	}
	a.endRefused(g, refusal, class, heldForOthers)
	return false
}

// room is where a gang can start now.
type room struct {
	assignments []planner.Assignment
	// backfilled is set if that is reserved for another gang.
	backfilled bool
}

// decide returns room or a refusal, or neither if the turn was only for booked room. The gang's own holds are suspended meanwhile.
func (a *Admitter) decide(g *state.Gang) (room, *state.Refusal) {
	line, ledger, preemptor := a.parts.Line, a.parts.Ledger, a.parts.Preemption
	if h := ledger.Nomination(g); h != nil {
		assignments, stands := a.followNomination(h)
		switch {
		case assignments != nil:
			return room{assignments: assignments}, nil
		case stands:
			return room{}, preemptor.AwaitVictims(g)
		}
		a.parts.Disruption.CancelPreemption(g)
	}

	assignments, refusal := a.decideInBooking(g)
	if assignments != nil || refusal != nil || line.OnlyForBooking(g) {
		return room{assignments: assignments}, refusal
	}
	assignments, refusal = a.findRoom(g)
	// A repair may be in a queue that has gone, and so has no rights.
	if refusal == nil || !refusal.LacksRoomOrQuota() || a.store.Queues.Leaf(g.Queue) == nil {
		return room{assignments: assignments}, refusal
	}
	refusal.WithinQuota = a.store.Rights(g, a.parts.Placer.Demand(g).Cost).Owed()

	if extended := ledger.Yielding(holds.ExtendedReplacement, g, refusal.WithinQuota); len(extended) > 0 && g.Wait.Possible {
		for _, h := range extended {
			ledger.RemoveReplacements(h.Gang, func(*holds.Hold) bool { return true })
		}
		return a.decide(g)
	}

	yielding := ledger.Yielding(holds.Reservation, g, refusal.WithinQuota)
	lending := slices.DeleteFunc(a.reservations.Backfillable(g), func(h *holds.Hold) bool {
		return slices.Contains(yielding, h) || a.reservations.AboutToStart(h)
	})
	defer ledger.Suspend(yielding...)()
	if len(yielding) > 0 {
		if assignments, _ := a.findRoom(g); assignments != nil {
			line.ReplanWithin(0)
			return room{assignments: assignments}, nil
		}
	}
	if len(lending) > 0 {
		resume := ledger.Suspend(lending...)
		assignments, _ := a.findRoom(g)
		resume()
		if assignments != nil {
			return room{assignments, true}, nil
		}
	}

	assignments = preemptor.Overtake(g, refusal, a.findRoom)
	if assignments != nil {
		line.ReplanWithin(0)
		return room{assignments: assignments}, nil
	}
	nominated := ledger.Nomination(g) != nil || preemptor.Nominate(g, refusal) || preemptor.Swap(g, refusal)
	if !nominated {
		return room{}, refusal
	}
	if len(yielding) > 0 {
		line.ReplanWithin(0)
	}
	return room{}, preemptor.AwaitVictims(g)
}

// followNomination returns a placement if the gang can start now. If not, it reports whether the nomination is still worth waiting for.
func (a *Admitter) followNomination(h *holds.Hold) (assignments []planner.Assignment, stands bool) {
	preemptor := a.parts.Preemption
	// A reservation may lie on top of a nomination, since it counts on gangs that have yet to end.
	resume := a.parts.Ledger.Suspend(a.parts.Ledger.All(holds.Reservation)...)
	assignments = preemptor.Vacated(h)
	stands = assignments == nil && preemptor.Stands(h)
	resume()
	if stands && !a.parts.Disruption.Begun(h.Gang) && !preemptor.NominatedInBooking(h.Gang) { // Until someone has been evicted, free room elsewhere is the better way.
		assignments, _ = a.parts.Placer.Plan(h.Gang, preemptor.NominatedDemand(h.Gang))
	}
	return assignments, stands
}

// findRoom stops a gang's surplus at its queue's entitlement while another queue has a gang that is due a turn.
func (a *Admitter) findRoom(g *state.Gang) ([]planner.Assignment, *state.Refusal) {
	placer := a.parts.Placer
	if g.Turn.Surplus && a.parts.Line.OtherQueuesActive(g) {
		if most := max(1, placer.Headroom(g)); most < len(placer.Demand(g).Pods) {
			placer.LimitSurplus(g, most)
		}
	}
	return placer.FindRoom(g)
}

// place books the room, and orders the binds.
func (a *Admitter) place(g *state.Gang, found room) {
	parts := &a.parts
	run := parts.Members.Placing(g, found.assignments[0].Pod.UID)
	parts.Placer.Placed(g)
	parts.Recovery.Placed(g)
	parts.BackOffs.Placed(g, parts.Disruption.Begun(g))
	parts.Preemption.Placed(g)
	a.reservations.Placed(g)
	parts.Ledger.Remove(parts.Ledger.MoveFor(g))
	*gangRecords.Of(g) = gangRecord{}

	place := action.Place{Gang: g.ID, Bindings: make([]action.Binding, 0, len(found.assignments))}
	for _, assignment := range found.assignments {
		p := a.store.Pod(assignment.Pod.UID)
		p.State, p.Started, p.Backfilled = state.Bound, a.store.Now, found.backfilled
		if !p.IsPlaceholder() {
			p.State = state.Binding
		}
		parts.Claims.Plan(assignment.Devices)
		parts.Books.Book(p, assignment.Node)
		if !p.IsPlaceholder() {
			// A replica of a service can be moved, and so can work that needs no GPU and no other pod.
			blocksScaleDown := g.Spec.Size > 1 || p.GPUs > 0 && !p.Info.Owner.Serves()
			place.Bindings = append(place.Bindings, action.Binding{
				Pod: assignment.Pod, Node: assignment.Node, Marks: marksFor(p, run), Devices: assignment.Devices, BlocksScaleDown: blocksScaleDown,
			})
		}
	}
	if len(place.Bindings) > 0 {
		a.store.Emit(place)
	}
	a.store.ReconcileSoon(g)
}

// marksFor is what the next leader will need to know of a pod that is being placed.
func marksFor(p *state.Pod, run workload.Run) workload.Marks {
	info := p.Info
	marks := workload.Marks{
		Rank:  workload.NoRank,
		Terms: new(info.Terms),
	}
	marks.Terms.Backfilled, marks.Terms.Spec = p.Backfilled, p.Gang.Stated
	if p.Gang.ID.Lone == "" {
		marks.Run = run
	}
	if info.Rank == workload.NoRank {
		marks.Rank = p.Rank
	}
	return marks
}

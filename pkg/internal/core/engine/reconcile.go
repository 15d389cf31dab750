package engine

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// reconcileChanged goes on until no gang is left, since to reconcile one may change others.
func (e *Engine) reconcileChanged() {
	e.nodes.RecountUnusable()
	e.claims.TellUsers()
	for e.store.AnyToReconcile() || e.bookings.Unsettled() {
		e.store.ReconcileEach(e.reconcile)
		e.claims.TellUsers()
		if !e.store.AnyToReconcile() {
			e.bookings.Settle()
		}
	}
	e.nodes.RecountUnusable()
	e.line.UpdateStandings()
}

// reconcile works a gang's state out again after a change, acts on it, and sets when time alone will next change it.
func (e *Engine) reconcile(g *state.Gang) {
	e.admission.Dequeue(g)
	for changed := true; changed; {
		changed = e.checkMembers(g)
	}
	e.preemption.Index(g)
	g.ReconcileAt(moment.Earliest(
		e.idle.Assess(g), e.members.NextDeadline(g), e.recovery.NextDeadline(g), e.admission.NextDeadline(g), e.nextOverdue(g),
	))
	e.transition(g)
	e.line.Follow(g)
	e.admission.Enqueue(g)
	e.journal.Follow(g)
	e.store.StatusChanged(g)
	if len(g.Members)+len(e.ledger.Replacements(g)) == 0 && !e.members.Remembered(g) {
		e.store.RemoveGang(g)
	}
}

// checkMembers counts a gang's members, and evicts those that must go. It reports whether that has changed them, and so must be done again.
func (e *Engine) checkMembers(g *state.Gang) (changed bool) {
	live := e.members.Count(g)
	e.placer.Reset(g)
	changed = e.members.Assemble(g, live)
	if changed {
		return true
	}
	g.Queue = e.books.QueueOf(g)
	e.controls.Apply(g, live)
	e.recovery.GiveNotices(g)
	e.disruption.GuardMinimum(g)
	for _, p := range g.Members {
		e.books.Rebill(p)
		if p.State == state.Bound {
			e.placer.AddToMix(p, p.GPUs)
		}
	}
	return e.recovery.Check(g)
}

// nextOverdue is when a terminating member is next no longer expected to go.
func (e *Engine) nextOverdue(g *state.Gang) (next time.Time) {
	for _, p := range g.Members {
		next = moment.Earliest(next, e.store.Future(p.OverdueAt))
	}
	return next
}

// transition gathers the facts that decide a gang's phase.
func (e *Engine) transition(g *state.Gang) {
	g.Transition(state.Facts{
		Placed:        len(g.Placed) > 0,
		Whole:         g.Shortfall() == 0,
		Started:       e.backOffs.AllStarted(g),
		LosingMinimum: g.UnderNotice() && g.Without((*state.Pod).UnderNotice).Shortfall() > 0,
		RoomKept:      len(e.ledger.Replacements(g)) > 0,
		Nominated:     e.ledger.Nomination(g) != nil,
		Stopping:      g.EvictedPodsStopping(e.store.Now),
		Held:          g.Held(),
		Complete:      len(g.Pending) > 0 && e.members.Missing(g) == nil,
	})
}

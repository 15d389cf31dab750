package engine

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
)

// KeepJournal makes Snapshot possible. It must come before the first Step, and the journal grows until the next snapshot.
func (e *Engine) KeepJournal() {
	e.journal = journal.New(e.store, journal.Parts{
		Line: e.line, Nodes: e.nodes, Bookings: e.bookings, Disruption: e.disruption, Placer: e.placer,
		Reservations: e.admission.Reservations(), Status: e.status,
	})
}

// Snapshot is for an engine that has caught up.
func (e *Engine) Snapshot() *journal.Snapshot { return e.journal.Snapshot() }

// Continue has a new engine go on from another's snapshot, in what no event says. It must come before the first Step,
// which must bring the pods of those waiters.
func (e *Engine) Continue(s *journal.Snapshot, waiters []journal.Waiter) {
	e.store.BeginStep(s.Now)
	e.store.Queues.RestorePastUse(s.PastUse)
	e.placer.RestoreLastEnd(s.LastEnd)
	for _, w := range waiters {
		g := e.store.EnsureGang(w.ID)
		g.Wait = w.Wait
		e.line.RestoreRuns(g, w.Submission)
		if inLine := w.Kind.Value().Priority; inLine > w.PreemptingPriority {
			g.ObjectSpec.Priority = &inLine
		}
		e.admission.Reservations().RestoreSince(g, w.ReservedSince)
	}
	e.line.ReplanTimer().Set(s.Now) // Reservations are made again before any gang can take their room.
}

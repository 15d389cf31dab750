package reservation

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// MayBackfill reports whether the gang may use another's reserved room, on the terms that it leaves when that one can start.
func (m *Manager) MayBackfill(g *state.Gang, h *holds.Hold) bool {
	if h.Gang == g || g.Spec.Preemptible == workload.Never {
		return false
	}
	owner, runtime := gangRecords.Of(h.Gang), g.Runtime(g.Pending)
	// A gang that declares a run time stays for all of it, and so must not put off a start that has an estimate.
	if h.Stalled() && (runtime == 0 || owner.startBy.IsZero()) {
		return true
	}
	return g.Spec.Preemptible == workload.Freely || runtime > 0 && !m.store.Now.Add(runtime).After(owner.startBy)
}

// Backfillable lists the reservations of which that is true.
func (m *Manager) Backfillable(g *state.Gang) (open []*holds.Hold) {
	for _, h := range m.ledger.All(holds.Reservation) {
		if m.MayBackfill(g, h) {
			open = append(open, h)
		}
	}
	return open
}

// AboutToStart reports whether the gang of a reservation has yet to have its turn, and will then find its room free.
func (m *Manager) AboutToStart(h *holds.Hold) bool {
	if !m.line.IsActive(h.Gang) {
		return false
	}
	for node := range h.Nodes() {
		if m.store.Cluster.Overbooked(node) {
			return false
		}
	}
	return true
}

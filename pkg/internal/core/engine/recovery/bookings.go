package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// findBookedRoom returns the pods that are due notice to leave before another queue's booking begins. The notice is never cut short.
func (m *Manager) findBookedRoom(g *state.Gang) (e *disruption.Eviction, again time.Time) {
	if !m.bookings.Any() {
		return nil, again
	}
	current := m.disruption.RequestFor(g)
	underNotice := current != nil && current.Cause.Reason() == reasons.Booked
	e, due := &disruption.Eviction{Gang: g}, sets.New[state.Piece]()
	for _, p := range g.Placed {
		cause, at := m.bookings.DueNotice(p, underNotice || m.disruption.Inherited(p) && m.bookings.NoticeCameBeforeStart(p))
		again = moment.Earliest(again, at)
		if cause != nil {
			e.Cause = *cause
			due.Insert(g.PieceOf(p))
		}
	}
	if len(due) == 0 {
		return nil, again
	}
	e.Pods, e.Whole = piecesOrAll(g, due)
	return e, again
}

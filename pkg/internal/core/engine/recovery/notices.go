package recovery

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// noticeFinder looks for one cause of eviction that gives notice, and that no preemptor waits for.
type noticeFinder struct {
	reason reasons.Reason
	// find returns the eviction that is due now, or nil, and when time alone will next change that answer, or zero.
	// The notice is withdrawn as soon as it returns nil. It runs before g.Occupancy is updated, so it must call g.MeasureOccupancy.
	find func(*Manager, *state.Gang) (wanted *disruption.Eviction, again time.Time)
	// report is optional. It is told after each find what keeps the eviction from going ahead, which is empty if nothing does.
	report func(*Manager, *state.Gang, *disruption.Eviction, explain.Blocker)
}

// noticeFinders are asked whenever a gang is reconciled.
var noticeFinders = []noticeFinder{
	{reason: reasons.Drained, find: (*Manager).findDrain, report: (*Manager).reportDrain},
	{reason: reasons.GPUFailing, find: (*Manager).findFailingGPUs},
	{reason: reasons.Booked, find: (*Manager).findBookedRoom},
	{reason: reasons.TimeLimitReached, find: (*Manager).findTimeLimit},
}

// piecesOrAll returns the members of those pieces if the gang can do without them, and otherwise all its placed members.
func piecesOrAll(g *state.Gang, pieces sets.Set[state.Piece]) (pods []*state.Pod, whole bool) {
	goes := func(p *state.Pod) bool { return pieces.Has(g.PieceOf(p)) }
	if g.Without(goes).Shortfall() > 0 {
		return slices.Clone(g.Placed), true
	}
	pods = state.Select(g.Placed, goes)
	return pods, len(pods) == len(g.Placed)
}

// GiveNotices gives, changes or withdraws a gang's notice, as the finders say. An eviction that is blocked is tried again shortly.
func (m *Manager) GiveNotices(g *state.Gang) {
	var next time.Time
	for _, finder := range noticeFinders {
		wanted, again := finder.find(m, g)
		blocker := m.disruption.Maintain(g, finder.reason, wanted)
		if blocker != "" {
			again = moment.Earliest(again, m.store.Now.Add(state.RefreshAfter))
		}
		if finder.report != nil {
			finder.report(m, g, wanted, blocker)
		}
		next = moment.Earliest(next, again)
	}
	gangRecords.Of(g).findNoticesAt = next
}

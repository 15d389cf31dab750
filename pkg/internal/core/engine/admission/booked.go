package admission

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// decideInBooking tries to put a gang in room that its queue has booked, since there it is safe from other queues.
// One that is larger than that room may have the rest within its queue's quota.
// It returns a placement, or a refusal if the gang is to wait for that room, or neither.
func (a *Admitter) decideInBooking(g *state.Gang) ([]planner.Assignment, *state.Refusal) {
	ledger, placer, preemptor := a.parts.Ledger, a.parts.Placer, a.parts.Preemption
	room := a.parts.Bookings.RoomOf(g.Queue)
	gpus := currency.Milli(placer.Demand(g).Cost[quota.GPU])
	if room == nil || gpus == 0 || !preemptor.CoversBeyond(g, gpus-room.GPUs()) {
		return nil, nil
	}
	// The reservations of the booking's own queues stand, or the booking would go to the small gangs.
	var others []*holds.Hold
	for _, h := range ledger.All(holds.Reservation) {
		if !room.BookedFor(h.Gang.Queue) {
			others = append(others, h)
		}
	}
	defer ledger.Suspend(others...)()
	if gpus <= room.GPUs() {
		defer placer.Confine(room)()
	}
	assignments, refusal := placer.Plan(g, placer.Demand(g))
	if refusal == nil && !preemptor.SafeInBooking(g, room, assignments) {
		return nil, nil
	}
	if refusal != nil {
		nominated := refusal.LacksRoomOrQuota() && preemptor.NominateInBooking(g, room, refusal)
		a.parts.Line.RetryBy(refusal.RetryAt)
		if !nominated && !a.parts.Line.Paused(g) {
			return nil, nil
		}
		refusal = preemptor.AwaitVictims(g)
	}
	if len(others) > 0 {
		a.parts.Line.ReplanWithin(0)
	}
	return assignments, refusal
}

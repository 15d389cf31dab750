package admission

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

// Node autoscalers buy nothing for placeholders, so a gang could wait for ever for nodes that its real pods would get.
// One that can run without its late pods therefore starts with no room for them, once it has waited HoldRoomFor.
// A queue's gangs do so one at a time, or drivers could fill the queue and leave no room for executors.

// earlyStart is such a gang. No other of its queue may follow before until, unless its late pods have come.
type earlyStart struct {
	gang  *state.Gang
	until time.Time
}

// startWithoutLateRoom is for a gang that lacks room. It reports whether the gang is to try again without its placeholders.
func (a *Admitter) startWithoutLateRoom(g *state.Gang) bool {
	members, ledger := a.parts.Members, a.parts.Ledger
	if !members.LateRoomOverdue(g) || !members.LatePodsDispensable(g) {
		return false
	}
	last := a.withoutLateRoom[g.Queue]
	if last.gang != nil && members.StartedWithoutLateRoom(last.gang) && (len(last.gang.Pending) > 0 || last.until.After(a.store.Now)) {
		g.ReconcileBy(a.store.Future(last.until))
		return false
	}
	own := a.parts.Placer.WithoutPlaceholders(g)
	if own == nil {
		return false
	}
	resume := ledger.Suspend(ledger.Of(g)...)
	_, refusal := a.parts.Placer.Plan(g, own)
	resume()
	if refusal != nil { // While its own pods lack room, autoscalers see those, and the gang keeps its reservation.
		return false
	}
	a.withoutLateRoom[g.Queue] = earlyStart{g, a.store.Now.Add(a.store.ProfileOf(g).HoldRoomFor)}
	members.StartWithoutLateRoom(g)
	return true
}

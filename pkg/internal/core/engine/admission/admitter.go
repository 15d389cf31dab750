// Package admission decides whether a gang may stand in line, and gives it its turns.
//
// A turn tries, in order: the room that the gang is nominated to, its queue's booked room, free room, held room that gives way to it, backfill, and preemption.
// It ends with a Place, or with a refusal that says why not.
package admission

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/autoscaling"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/control"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/idle"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/membership"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/preemption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/prefetch"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/recovery"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Admitter joins the parts that a turn needs.
type Admitter struct {
	store *state.Store
	parts Parts

	reservations *reservation.Manager
	nodeRequests *autoscaling.Requests
	pulls        *prefetch.Orders
	// withoutLateRoom has, for each queue, the gang that last started with no room for its late pods.
	withoutLateRoom map[quota.Name]earlyStart
}

// Parts are those that an Admitter works with.
type Parts struct {
	Line       *queueing.Line
	Claims     *devices.Claims
	Books      *accounting.Books
	Nodes      *nodehealth.Nodes
	Bookings   *booking.Bookings
	Ledger     *holds.Ledger
	BackOffs   *backoff.Tracker
	Disruption *disruption.Controller
	Members    *membership.Members
	Controls   *control.Controls
	Idle       *idle.Detector
	Placer     *placement.Placer
	Preemption *preemption.Evaluator
	Recovery   *recovery.Manager
}

// gangRecord is what this package knows of a gang.
type gangRecord struct {
	// refusal is the last, and told its message if the pods that are pending now have had that.
	refusal explain.Refusal
	told    string
	// waiting is what was last said, with any cap on its request for nodes. It is nil once the gang is placed.
	waiting *v1alpha1.Waiting
	// selectorsFor is the version of the catalog at which its claims' selectors were first evaluated.
	selectorsFor int
}

var gangRecords = state.NewGangKey[gangRecord]()

// New returns an admitter.
func New(store *state.Store, parts Parts) *Admitter {
	parts.Line.SetUserLimits(parts.Placer.OverUserLimit)
	return &Admitter{
		store: store, parts: parts, withoutLateRoom: map[quota.Name]earlyStart{},
		reservations: reservation.New(store, parts.Line, parts.Nodes, parts.Ledger, parts.Placer, parts.Preemption),
		nodeRequests: autoscaling.New(store, parts.Placer, parts.Ledger),
		pulls:        prefetch.New(store, parts.Ledger, parts.Disruption),
	}
}

// Reservations returns the part that has them.
func (a *Admitter) Reservations() *reservation.Manager { return a.reservations }

// NodeRequests returns the part that has them.
func (a *Admitter) NodeRequests() *autoscaling.Requests { return a.nodeRequests }

// Dequeue is for a gang that is about to be reconciled.
func (a *Admitter) Dequeue(g *state.Gang) {
	a.parts.Line.Remove(g)
	a.nodeRequests.Remove(g)
	gangRecords.Of(g).told = ""
}

// Enqueue is for a gang that has been reconciled. It puts it in line if it has something to ask for, and may.
// Otherwise, if its pods would wonder why, it tells them.
func (a *Admitter) Enqueue(g *state.Gang) {
	if len(g.Pending) == 0 {
		a.nodeRequests.Forget(g)
		*gangRecords.Of(g), g.Wait.LacksNodesSince = gangRecord{}, time.Time{}
	}
	obstacle, notes := a.gate(g)
	switch {
	case obstacle != nil:
		a.refuse(g, explain.Refusal{Obstacle: obstacle, Notes: notes})
		a.parts.Books.SetDemand(g, nil)
	case len(g.Pending) == 0:
		a.parts.Books.SetDemand(g, nil)
	case !a.pausesBriefly(g):
		a.parts.Line.Add(g, a.parts.Members.StartedWithoutLateRoom(g))
		a.updateDemand(g)
	}
	a.parts.Preemption.CancelIfOutdated(g)
	a.reservations.CancelIfOutdated(g)
}

// updateDemand is left to the gang's turn if its queue has had its share of the effort.
func (a *Admitter) updateDemand(g *state.Gang) {
	placer, line, meter := a.parts.Placer, a.parts.Line, a.store.Meter
	if a.store.Options.SearchBudget == 0 {
		placer.UpdateDemand(g)
		return
	}
	// Room that is held for a gang is checked against its demand.
	needed := a.parts.Ledger.Reservation(g) != nil || a.parts.Ledger.Nomination(g) != nil || a.reservations.IsHead(g)
	before := meter.Spent()
	if needed || line.HasEffortLeft(g) {
		undo := meter.Limit(placer.Allowance(g).Budget(0))
		placer.UpdateDemand(g)
		undo()
	}
	switch {
	case placer.Demand(g) != nil:
	case needed:
		placer.AskAgain(g)
	default:
		g.Wait.Lacks = ""
	}
	line.Charge(g, meter.Spent()-before)
}

// RefreshMessages brings the figures in them up to date, if that is due.
func (a *Admitter) RefreshMessages() {
	refreshed := a.parts.Line.RefreshMessages()
	if refreshed {
		a.nodeRequests.ReassignNow()
	}
}

// Next returns the gang whose turn it is, or nil. It must be followed by Turn.
func (a *Admitter) Next() *state.Gang {
	a.parts.Line.Retry(a.stillLacksRoom)
	return a.parts.Line.Next()
}

// EndTurns is for a Step in which Next has run out. It reports whether every gang has had its turn, but in queues that have long been behind.
func (a *Admitter) EndTurns() (caughtUp bool) {
	caughtUp = a.parts.Line.EndTurns()
	a.nodeRequests.Review(a.tell)
	a.nodeRequests.Reassign(a.tell)
	return caughtUp
}

// OrderPulls has images pulled on the nodes that are held.
func (a *Admitter) OrderPulls() { a.pulls.Update() }

// VolumesChanged has the gangs with volumes in a namespace, or in any, tried again each by itself. Other refusals and all estimates stand.
func (a *Admitter) VolumesChanged(namespace string) {
	line := a.parts.Line
	hasVolumes := func(p *state.Pod) bool { return p.Info.Volumes() != workload.Volumes{} }
	var affected, reserved bool
	for _, waiting := range line.Queues() {
		for _, g := range waiting {
			if (namespace == "" || g.ID.Namespace == namespace) && slices.ContainsFunc(g.Pending, hasVolumes) {
				line.RetryInFull(g)
				affected, reserved = true, reserved || a.reservations.IsHead(g)
			}
		}
	}
	if reserved {
		line.ReplanWithin(state.RefreshAfter)
	}
	if affected {
		line.RoomGrew()
		line.RecheckSoon()
	}
}

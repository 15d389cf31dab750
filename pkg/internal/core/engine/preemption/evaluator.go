// Package preemption chooses the victims that make room for a gang, and nominates the gang to that room.
// Package disruption then evicts them.
package preemption

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/coexistence"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/idle"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Evaluator has the running gangs, as possible victims.
type Evaluator struct {
	store *state.Store
	parts Parts
	// running has those of each queue that has any.
	running map[quota.Name]*runningQueue
	// backfilled counts those that were let into reserved room, and pools the searches for victims.
	backfilled, pools int
}

// Parts are those that an Evaluator works with.
type Parts struct {
	Line       *queueing.Line
	Others     *coexistence.Others
	Books      *accounting.Books
	Nodes      *nodehealth.Nodes
	Bookings   *booking.Bookings
	Ledger     *holds.Ledger
	BackOffs   *backoff.Tracker
	Disruption *disruption.Controller
	Idle       *idle.Detector
	Placer     *placement.Placer
	// MayStart reports whether policy would let a running gang start again.
	MayStart func(*state.Gang) bool
}

type runningQueue struct {
	name quota.Name
	// source is what it is to the pool with that serial number. Only the newest pool may be searched.
	source *source
	pool   int
	// gangs has the least damage first.
	gangs []*state.Gang
	// cpuOnGPUNodes counts those whose occupancy says so.
	cpuOnGPUNodes int
}

// asVictim is what this package knows of a running gang.
type asVictim struct {
	// listed is nil unless the gang is among the running. Its occupancy is fixed meanwhile.
	listed *runningQueue
	// offered are its victims in the pool with that serial number.
	offered []*planner.Victim
	pool    int
}

// asPreemptor is what this package knows of a waiting gang.
type asPreemptor struct {
	// demand is what its nomination is for, and withinQuota whether its queue was owed that.
	demand      *placement.Demand
	withinQuota bool
	// inBooking is set if that is in its queue's booked room.
	inBooking bool
	// madeWay is set once other evictions have been cancelled because its quota is overdue.
	madeWay bool
	// overtaking is set while it looks at the room of lower priorities' nominations, and overtookAt is when it last took any.
	overtaking bool
	overtookAt time.Time
	// passedDryRun stands until it is placed.
	passedDryRun bool
}

var (
	victims    = state.NewGangKey[asVictim]()
	preemptors = state.NewGangKey[asPreemptor]()
)

// New returns an evaluator with no running gangs.
func New(store *state.Store, parts Parts) *Evaluator {
	return &Evaluator{store: store, parts: parts, running: map[quota.Name]*runningQueue{}}
}

// Index measures a gang again, and lists it among the possible victims if any of it is bound.
func (ev *Evaluator) Index(g *state.Gang) {
	v := victims.Of(g)
	wasListed, lastPriority := v.listed != nil, g.Occupancy.Priority
	if wasListed {
		at, _ := slices.BinarySearchFunc(v.listed.gangs, g, compareDamage)
		v.listed.gangs = slices.Delete(v.listed.gangs, at, at+1)
		ev.count(g, -1)
		if len(v.listed.gangs) == 0 {
			delete(ev.running, v.listed.name)
		}
		v.listed = nil
	}
	occupancy, running := g.MeasureOccupancy()
	if !running {
		return
	}
	if ev.running[g.Queue] == nil {
		ev.running[g.Queue] = &runningQueue{name: g.Queue}
	}
	g.Occupancy, v.listed = occupancy, ev.running[g.Queue]
	at, _ := slices.BinarySearchFunc(v.listed.gangs, g, compareDamage)
	v.listed.gangs = slices.Insert(v.listed.gangs, at, g)
	ev.count(g, 1)
	if !wasListed || occupancy.Priority != lastPriority {
		ev.parts.Line.VictimsChanged()
	}
}

func (ev *Evaluator) count(g *state.Gang, times int) {
	if g.Occupancy.Backfilled {
		ev.backfilled += times
	}
	if g.Occupancy.CPUOnGPUNode {
		victims.Of(g).listed.cpuOnGPUNodes += times
	}
}

func compareDamage(a, b *state.Gang) int {
	x, y := &a.Occupancy, &b.Occupancy
	switch {
	case x.Priority != y.Priority:
		return state.FirstIf(x.Priority < y.Priority)
	case x.Elastic != y.Elastic:
		return state.FirstIf(x.Elastic)
	}
	if order := cmp.Or(cmp.Compare(x.GPUs, y.GPUs), y.Started.Compare(x.Started)); order != 0 {
		return order
	}
	return state.CompareIDs(a, b)
}

// hasBelow reports whether any of the gangs has a lower priority than that. It is false of nil.
func (q *runningQueue) hasBelow(priority int32) bool {
	return q != nil && len(q.gangs) > 0 && q.gangs[0].Occupancy.Priority < priority
}

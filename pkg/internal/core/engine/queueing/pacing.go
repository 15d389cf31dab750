package queueing

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Queues share the scheduler's time. What is spent on a queue's gangs without starting any is charged to that queue.
//
// In each round, a queue gets one slice of effort, and then waits until the others have had theirs. Over time it gets
// a fixed part of the clock, and rests when it has used that up. Step returns after each slice, to take in events.
const (
	slicesPerBudget = 3
	// timePerEffort is the time in which a queue earns one unit of effort. It may run up a debt of burstInBudgets.
	timePerEffort, burstInBudgets = 4, 10
	// catchUpWithin is how long what follows from every gang having had a turn waits for a queue that is behind.
	catchUpWithin = 2 * time.Second
)

// pace is a queue's account of effort.
type pace struct {
	// spent is the effort of this round, and paidAt when the queue will have earned all that it has spent.
	spent  time.Duration
	paidAt time.Time
	// onRepairs is the part of spent that went to repairs. They have a slice of their own, since their room is soon taken.
	onRepairs time.Duration
	// behind is set from when the queue is made to wait with gangs active, until none is active. Meanwhile
	// those that have been refused stay parked, or the last in line would never get a turn. missed is set if any did.
	behind, missed bool
	// frontCredit lets the front of such a line have turns all the same, for as much effort as the rest has had.
	frontCredit time.Duration
	// overloaded is set from when the queue has to rest, until it is charged again after its debt is paid.
	overloaded bool
	// charged is all the effort so far.
	charged time.Duration
	// activeSince is the end of the first round in a row that has left gangs active.
	activeSince time.Time
}

func (l *Line) budgeted() bool { return l.store.Options.SearchBudget > 0 }

// Slice is a queue's effort in one round.
func (l *Line) Slice() time.Duration { return l.store.Options.SearchBudget / slicesPerBudget }

func (l *Line) restsUntil(lane *lane) time.Time {
	return lane.pace.paidAt.Add(-timePerEffort * burstInBudgets * l.store.Options.SearchBudget)
}

// HasEffortLeft reports whether the queue of a gang in line has any for now.
func (l *Line) HasEffortLeft(g *state.Gang) bool { return l.hasEffortLeft(entries.Of(g).lane) }

func (l *Line) hasEffortLeft(lane *lane) bool {
	return lane.pace.spent < l.Slice() && !l.restsUntil(lane).After(l.store.Now)
}

// mayGo reports whether an active gang may have its turn now.
func (l *Line) mayGo(e *entry) bool {
	pace := &e.lane.pace
	switch {
	case e.lane.pausedUntil.After(l.store.Now):
		return false
	case !l.budgeted() || l.hasEffortLeft(e.lane):
		return true
	case e.gang.Turn.Repair:
		return pace.onRepairs <= l.Slice()
	}
	return pace.spent < l.Slice() && pace.frontCredit > 0 && e.atFront()
}

// atFront is true of the gangs that have the first right to room that falls free.
func (e *entry) atFront() bool {
	return e.gang.Turn.Repair || e.nominated || e.reserved || e.position() < ExactPositions
}

// mustDefer is for a gang that is tried again. Where that takes its queue seconds, new work that has room does not wait for it.
func (e *entry) mustDefer() bool { return e.lane.pace.overloaded && !e.atFront() }

// keepsUp reports whether a parked gang's queue can afford to give it another turn now.
func (l *Line) keepsUp(e *entry) bool {
	pace := &e.lane.pace
	if !pace.behind || pace.frontCredit >= 0 && e.atFront() {
		return true
	}
	pace.missed = true
	return false
}

// Charge has the queue of a gang in line pay for effort that was spent outside a turn.
func (l *Line) Charge(g *state.Gang, cost time.Duration) { l.charge(entries.Of(g).lane, cost, false) }

// Charged is all the effort that a queue has paid for.
func (l *Line) Charged(queue quota.Name) time.Duration {
	if lane := l.lanes[queue]; lane != nil {
		return lane.pace.charged
	}
	return 0
}

func (l *Line) charge(lane *lane, cost time.Duration, front bool) {
	pace, now := &lane.pace, l.store.Now
	indebted := pace.paidAt.After(now)
	pace.spent += cost
	pace.charged += cost
	pace.paidAt = moment.Latest(pace.paidAt, now).Add(timePerEffort * cost)
	pace.overloaded = pace.overloaded && indebted || l.restsUntil(lane).After(now)
	switch {
	case !pace.behind:
		pace.behind = lane.due > 0 && !l.hasEffortLeft(lane)
	case front:
		pace.frontCredit -= cost
	default:
		pace.frontCredit = min(pace.frontCredit+cost, l.Slice())
	}
}

// countPlacement begins a new round after a slice of placements, so that a queue that keeps starting work does not keep the others waiting.
func (l *Line) countPlacement(cost time.Duration) {
	l.placing += cost
	if l.placing > l.Slice() {
		l.endRound()
	}
}

// BeginTurns is for each Step, before its first Next.
func (l *Line) BeginTurns() {
	l.current = nil
	l.activateLongTurns()
}

// EndTurns is for a Step in which Next has run out. It reports whether every gang has had its turn, but in queues that have long been behind.
func (l *Line) EndTurns() (caughtUp bool) {
	l.activateLongTurns()
	l.endRound()
	for _, lane := range l.lanes {
		if lane.due > 0 && lane.pace.activeSince.Add(catchUpWithin).After(l.store.Now) {
			return false
		}
	}
	return true
}

func (l *Line) endRound() {
	var next time.Time
	l.placing = 0
	for _, lane := range l.lanes {
		pace := &lane.pace
		pace.spent, pace.onRepairs = 0, 0
		if pace.behind && lane.due == 0 {
			missed := pace.missed
			pace.behind, pace.missed, pace.frontCredit = false, false, 0
			if missed {
				l.activateParked(func(e *entry) bool { return e.lane == lane })
			}
		}
		if lane.due == 0 {
			pace.activeSince = time.Time{}
			continue
		}
		pace.activeSince = moment.Earliest(pace.activeSince, l.store.Now)
		mayGoAt := moment.Latest(l.store.Now, lane.pausedUntil)
		if l.budgeted() {
			mayGoAt = moment.Latest(mayGoAt, l.restsUntil(lane))
		}
		next = moment.Earliest(next, mayGoAt, l.store.Future(pace.activeSince.Add(catchUpWithin)))
	}
	l.nextRound.Set(next)
}

package engine

import "time"

// Queues share the scheduler's time. What is spent on a queue's gangs without starting any is charged to that queue.
//
// In each round, a queue gets one slice of effort, and then waits until the others have had theirs. Over time it gets
// a fixed part of the clock, and rests when it has used that up. Step returns after each slice, to take in news.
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
	// behind is set from when the queue is made to wait with gangs ready, until none is ready. Meanwhile
	// those that have been refused stay aside, or the last in line would never get a turn. missed is set if any did.
	behind, missed bool
	// frontCredit lets the front of such a line have turns all the same, for as much effort as the rest has had.
	frontCredit time.Duration
	// overloaded is set from when the queue has to rest, until it is charged again after its debt is paid.
	overloaded bool
	// charged is all the effort so far.
	charged time.Duration
	// readySince is the end of the first round in a row that has left gangs ready.
	readySince time.Time
}

func (e *Engine) slice() time.Duration { return e.options.SearchBudget / slicesPerBudget }

func (e *Engine) restsUntil(l *lane) time.Time {
	return l.paidAt.Add(-timePerEffort * burstInBudgets * e.options.SearchBudget)
}

// mayWork reports whether the queue has any effort left for now.
func (e *Engine) mayWork(l *lane) bool { return l.spent < e.slice() && !e.restsUntil(l).After(e.now) }

// mayGo reports whether a gang that is ready may have its turn now.
func (e *Engine) mayGo(g *gang) bool {
	l := g.lane
	switch {
	case l.dryRunUntil.After(e.now):
		return false
	case !e.budgeted() || e.mayWork(l):
		return true
	case g.turn.repair:
		return l.onRepairs <= e.slice()
	}
	return l.spent < e.slice() && l.frontCredit > 0 && g.atFront()
}

// atFront is true of the gangs that have the first right to room that falls free.
func (g *gang) atFront() bool {
	return g.turn.repair || g.claim != nil || g.reservation != nil || g.place() < exactPlaces
}

// mustDefer is for a gang that is tried again. Where that takes its queue seconds, new work that has room does not wait for it.
func (g *gang) mustDefer() bool { return g.lane.overloaded && !g.atFront() }

func (e *Engine) charge(l *lane, cost time.Duration, front bool) {
	indebted := l.paidAt.After(e.now)
	l.spent, l.charged, l.paidAt = l.spent+cost, l.charged+cost, latest(l.paidAt, e.now).Add(timePerEffort*cost)
	l.overloaded = l.overloaded && indebted || e.restsUntil(l).After(e.now)
	switch {
	case !l.behind:
		l.behind = l.due > 0 && !e.mayWork(l)
	case front:
		l.frontCredit -= cost
	default:
		l.frontCredit = min(l.frontCredit+cost, e.slice())
	}
}

// countPlacement begins a new round after a slice of placements, so that a queue that keeps starting work does not keep the others waiting.
func (e *Engine) countPlacement(cost time.Duration) {
	e.placing += cost
	if e.placing > e.slice() {
		e.endRound()
	}
}

// endRound returns when the first of the gangs that are still ready may have its turn.
func (e *Engine) endRound() (next time.Time) {
	e.placing = 0
	for _, l := range e.line.lanes {
		l.spent, l.onRepairs = 0, 0
		if l.behind && l.due == 0 {
			missed := l.missed
			l.behind, l.missed, l.frontCredit = false, false, 0
			if missed {
				e.line.resumeOnly(func(g *gang) bool { return g.lane == l })
			}
		}
		if l.due == 0 {
			l.readySince = time.Time{}
			continue
		}
		l.readySince = earliest(l.readySince, e.now)
		at := latest(e.now, l.dryRunUntil)
		if e.budgeted() {
			at = latest(at, e.restsUntil(l))
		}
		next = earliest(next, at, e.ahead(l.readySince.Add(catchUpWithin)))
	}
	return next
}

// CaughtUp reports whether every gang had had its turn at the end of the last Step, but in queues that have long been behind.
func (e *Engine) CaughtUp() bool { return e.caughtUp }

func (e *Engine) noneJustBehind() bool {
	for _, l := range e.line.lanes {
		if l.due > 0 && l.readySince.Add(catchUpWithin).After(e.now) {
			return false
		}
	}
	return true
}

// dueAgain reports whether a refused gang gets another turn, now that something has changed.
func (e *Engine) dueAgain(g *gang) bool {
	if !e.budgeted() {
		return !e.outOfReach(g)
	}
	// Whether it is out of reach is left to its turn, where that is charged.
	l := g.lane
	if !l.behind || l.frontCredit >= 0 && g.atFront() {
		return true
	}
	l.missed = true
	return false
}

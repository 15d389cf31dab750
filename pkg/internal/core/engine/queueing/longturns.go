package queueing

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// All the searches of a gang's turn share one budget. A gang that uses it up gets a long turn, with a budget that
// grows each time, up to a ceiling. A queue's gangs take its long turns in rotation, and it gets few of them.
const (
	// Growth is the factor from what one search spent in vain to the budget of the next.
	Growth = 4
	// PauseAfterLongSearch is the queue's wait for its next, as a multiple of the effort.
	PauseAfterLongSearch = 12
	// costOfTurn and costOfPod are for the work of a turn that is no search.
	costOfTurn, costOfPod = 20 * time.Microsecond, time.Microsecond
)

// Allowance bounds the searches for one gang.
type Allowance struct {
	// Ordinary is the budget of a turn. A long one has at least Least, and at most Ceiling.
	Ordinary, Least, Ceiling time.Duration
}

// Budget allows for the larger of an ordinary turn and what is wanted.
func (a Allowance) Budget(wanted time.Duration) effort.Budget {
	return effort.Budget{Search: min(max(a.Ordinary, wanted), a.Ceiling), Ceiling: a.Ceiling}
}

// search is what is known of the effort that a gang takes.
type search struct {
	// longBudget is for its next long turn. It is 0 until an ordinary budget has been too little.
	longBudget time.Duration
	// concluded is set if its last long turn came to an answer, or to the ceiling. It gets another only after a change.
	concluded bool
}

// longTurns is one queue's rotation.
type longTurns struct {
	// waiting gangs used up their last budget. The first is due a long turn at nextAt.
	waiting []*entry
	nextAt  time.Time
}

// RunTurn calls the function within the gang's budget, and at its queue's expense. The function reports whether it has placed the gang.
func (l *Line) RunTurn(g *state.Gang, allowance Allowance, turn func() bool) (placed bool) {
	e, meter := entries.Of(g), l.store.Meter
	lane, long, front := e.lane, l.DueLongTurn(g), e.atFront()
	budget := allowance.Budget(0)
	ordinary := budget.Search
	if long {
		budget = allowance.Budget(e.search.longBudget)
	}
	before := meter.Spent()
	undo := meter.Limit(budget)
	meter.Spend(costOfTurn + time.Duration(len(g.Pending))*costOfPod)
	placed = turn()
	unfinished, spent := meter.Exhausted() && !placed, meter.Spent()-before
	undo()

	if placed {
		// To start work is what the scheduler is for, so only an unusual effort is charged.
		e.search = search{}
		l.countPlacement(min(spent, ordinary))
		l.charge(lane, max(0, spent-ordinary), front)
	} else {
		l.charge(lane, spent, front)
	}
	if g.Turn.Repair {
		lane.pace.onRepairs += spent
	}

	rotation := &lane.longTurns
	switch {
	case long && lane.pausedUntil.After(l.store.Now): // It has the turn again when its dry run is answered.
	case long:
		rotation.waiting, rotation.nextAt = rotation.waiting[1:], l.store.Now.Add(PauseAfterLongSearch*spent)
		e.search.concluded = !unfinished || budget.Search == budget.Ceiling
		if !e.search.concluded {
			rotation.waiting, e.search.longBudget = append(rotation.waiting, e), Growth*spent
		}
	case !unfinished:
		rotation.waiting = slices.DeleteFunc(rotation.waiting, func(other *entry) bool { return other == e })
	case !slices.Contains(rotation.waiting, e):
		rotation.waiting = append(rotation.waiting, e)
		e.search.longBudget = max(e.search.longBudget, Growth*spent, allowance.Least)
	}
	return placed
}

// RunSlice calls the function within one slice of effort, at the expense of the gang's queue.
func (l *Line) RunSlice(g *state.Gang, work func()) {
	e, meter := entries.Of(g), l.store.Meter
	before := meter.Spent()
	undo := meter.Limit(effort.Budget{Search: l.Slice(), Ceiling: l.Slice()})
	work()
	undo()
	l.charge(e.lane, meter.Spent()-before, e.atFront())
}

// DueLongTurn reports whether the gang's present or next turn is a long one.
func (l *Line) DueLongTurn(g *state.Gang) bool {
	e := entries.Of(g)
	rotation := &e.lane.longTurns
	return len(rotation.waiting) > 0 && rotation.waiting[0] == e && !rotation.nextAt.After(l.store.Now)
}

// LongTurnFree reports whether the gang would get a long turn at once, if it needed one.
func (l *Line) LongTurnFree(g *state.Gang) bool {
	rotation := &entries.Of(g).lane.longTurns
	return len(rotation.waiting) == 0 && !rotation.nextAt.After(l.store.Now)
}

// SearchConcluded reports whether a long turn has shown all that is to be shown of the gang for now.
func (l *Line) SearchConcluded(g *state.Gang) bool {
	return entries.Of(g).search.concluded && !l.DueLongTurn(g)
}

func (l *Line) activateLongTurns() {
	if !l.budgeted() {
		return
	}
	var next time.Time
	for _, lane := range l.lanes {
		rotation := &lane.longTurns
		// A gang that is out of line or backing off is listed again if it needs to be.
		for len(rotation.waiting) > 0 && (rotation.waiting[0].lane != lane || rotation.waiting[0].backOff.until.After(l.store.Now)) {
			rotation.waiting = rotation.waiting[1:]
		}
		switch {
		case len(rotation.waiting) == 0:
		case rotation.nextAt.After(l.store.Now):
			next = moment.Earliest(next, rotation.nextAt)
		case !rotation.waiting[0].active:
			e := rotation.waiting[0]
			l.RetryInFull(e.gang)
			l.parked.Delete(e)
			l.activate(e)
		}
	}
	l.nextLongTurn.Set(next)
}

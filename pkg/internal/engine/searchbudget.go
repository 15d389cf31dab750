package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/effort"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
)

// DefaultSearchBudget keeps one turn well below what another team would notice.
const DefaultSearchBudget = 25 * time.Millisecond

// All the searches of a gang's turn share one budget. A gang that uses it up gets a long turn, with a budget that
// grows each time, up to a ceiling. A queue's gangs take its long turns in rotation, and it gets few of them.
const (
	// The budget of an ordinary turn grows by Options.SearchBudget for so many nodes beyond the first as many, and for so many pods.
	nodesPerBudget, podsPerBudget = 1000, 1500
	// growth is the factor from what one turn spent in vain to the budget of the next long one.
	growth = 4
	// pauseAfterLongTurn is the queue's wait for its next, as a multiple of the effort.
	pauseAfterLongTurn = 12
	// passesToPlace and passesToEvict are how often a search may go through all the gang's pods.
	passesToPlace, passesToEvict = 4, 256
	// Beyond passesToPlace, the ceiling is from leastCeiling up to mostCeiling and mostCeilingPerPod for each pod.
	leastCeiling, mostCeiling, mostCeilingPerPod = time.Second, 5 * time.Second, time.Millisecond
	// costOfTurn and costOfCandidate are for the work of a turn that is no search.
	costOfTurn, costOfCandidate = 20 * time.Microsecond, time.Microsecond
)

// searches is what is known of the effort that a gang takes.
type searches struct {
	// longBudget is for its next long turn, and forecastBudget for its next forecast. They are 0 until an ordinary budget has been too little.
	longBudget, forecastBudget time.Duration
	// concluded is set if its last long turn came to a verdict, or to the ceiling. It gets another only after news.
	concluded bool
	// lastForecast stands in for one that is put off or cut short.
	lastForecast *planner.Eviction
	// evaluatedIn is the value of restocks at which its selectors were first evaluated.
	evaluatedIn int
	// forecastIn is the hearing in which a forecast last came to an end, or to the ceiling.
	forecastIn int
}

// longTurns is one queue's rotation.
type longTurns struct {
	// waiting gangs used up their last budget. The first is due a long turn at nextAt.
	waiting []*gang
	nextAt  time.Time
	// forecastAt is when the queue may next have a forecast.
	forecastAt time.Time
}

func (e *Engine) budgeted() bool { return e.options.SearchBudget > 0 }

// budget allows for the larger of an ordinary turn and what is wanted. It sets no limit without Options.SearchBudget.
func (e *Engine) budget(g *gang, wanted time.Duration) effort.Budget {
	if !e.budgeted() {
		return effort.Budget{}
	}
	unit, pods, pass := e.options.SearchBudget, len(g.candidates), e.costOfPass(g)
	ordinary := unit*time.Duration(max(len(e.machines), nodesPerBudget))/nodesPerBudget + unit*time.Duration(pods)/podsPerBudget
	ceiling := ordinary + passesToPlace*pass + min(leastCeiling+passesToEvict*pass, mostCeiling+time.Duration(pods)*mostCeilingPerPod)
	return effort.Budget{Search: min(max(ordinary, wanted), ceiling), Ceiling: ceiling}
}

// costOfPass is the effort of asking the rules once about each of the gang's pods.
func (e *Engine) costOfPass(g *gang) (cost time.Duration) {
	for _, p := range g.candidates {
		cost += e.costOfPreparing(p.Pod) + costOfFilter + 2*costOfUpdate
	}
	return cost
}

// takeTurn is admit within the gang's budget, and at its queue's expense.
func (e *Engine) takeTurn(g *gang) (placed bool) {
	if !e.budgeted() {
		return e.admit(g)
	}
	evaluated := e.evaluateSelectors(g)
	if !evaluated {
		e.line.push(g)
		return false
	}
	lane, long, front, repair, before := g.lane, e.dueLongTurn(g), g.atFront(), g.turn.repair, e.meter.Spent()
	budget := e.budget(g, 0)
	ordinary := budget.Search
	if long {
		budget = e.budget(g, g.longBudget)
		g.cutIn = false // Any claims that it went ahead of in an unfinished turn have been made again.
	}
	undo := e.meter.Limit(budget)
	e.meter.Spend(costOfTurn + time.Duration(len(g.candidates))*costOfCandidate)
	placed = e.admit(g)
	unfinished, spent := e.meter.Exhausted() && !placed, e.meter.Spent()-before
	undo()
	if placed {
		// To start work is what the scheduler is for, so only an unusual effort is charged.
		e.countPlacement(min(spent, ordinary))
		e.charge(lane, max(0, spent-ordinary), front)
	} else {
		e.charge(lane, spent, front)
	}
	if repair {
		lane.onRepairs += spent
	}
	rotation := &lane.longTurns
	switch {
	case long && lane.dryRunUntil.After(e.now): // It has the turn again when the answer comes.
	case long:
		rotation.waiting, rotation.nextAt = rotation.waiting[1:], e.now.Add(pauseAfterLongTurn*spent)
		g.concluded = !unfinished || budget.Search == budget.Ceiling
		if !g.concluded {
			rotation.waiting, g.longBudget = append(rotation.waiting, g), growth*spent
		}
	case !unfinished:
		rotation.waiting = slices.DeleteFunc(rotation.waiting, func(other *gang) bool { return other == g })
	case !slices.Contains(rotation.waiting, g):
		rotation.waiting, g.longBudget = append(rotation.waiting, g), max(g.longBudget, growth*spent, passesToPlace*e.costOfPass(g))
	}
	return placed
}

// evaluateSelectors spends one slice on the gang's claims, and reports whether its turn may begin.
// This work is kept, and so needs no long turn. If the devices change meanwhile it might never end, and is left to the turn.
func (e *Engine) evaluateSelectors(g *gang) (done bool) {
	if g.evaluatedIn != 0 && g.evaluatedIn != e.restocks || g.turn.repair {
		return true
	}
	g.evaluatedIn = e.restocks
	before, undo := e.meter.Spent(), e.meter.Limit(effort.Budget{Search: e.slice(), Ceiling: e.slice()})
	done = !slices.ContainsFunc(g.candidates, func(p *pod) bool { return !p.Devices.Prepare() })
	undo()
	e.charge(g.lane, e.meter.Spent()-before, g.atFront())
	return done
}

func (e *Engine) dueLongTurn(g *gang) bool {
	rotation := &g.lane.longTurns
	return len(rotation.waiting) > 0 && rotation.waiting[0] == g && !rotation.nextAt.After(e.now)
}

// callLongTurns makes ready each gang that is due a long turn, and returns when the next one is.
func (e *Engine) callLongTurns() (next time.Time) {
	if !e.budgeted() {
		return next
	}
	for _, lane := range e.line.lanes {
		rotation := &lane.longTurns
		// A gang that is out of line or backing off is listed again if it needs to be.
		for len(rotation.waiting) > 0 && (rotation.waiting[0].lane != lane || rotation.waiting[0].notBefore.After(e.now)) {
			rotation.waiting = rotation.waiting[1:]
		}
		switch {
		case len(rotation.waiting) == 0:
		case rotation.nextAt.After(e.now):
			next = earliest(next, rotation.nextAt)
		default:
			e.line.call(rotation.waiting[0])
		}
	}
	return next
}

// leaveUnfinished ends a turn that has shown nothing about the gang. It keeps its reservation, and the verdict of its last long turn.
func (e *Engine) leaveUnfinished(g *gang) {
	rotation := &g.lane.longTurns
	resumesAtOnce := len(rotation.waiting) == 0 && !rotation.nextAt.After(e.now)
	if !resumesAtOnce && !e.verdictStands(g) {
		e.refuse(g, reasons.Searching, fmt.Sprintf("%s may fit, but the search for its nodes is long, and takes turns with other work", g.id))
	}
	e.line.park(g)
}

// verdictStands reports whether the gang has been told more than an unfinished turn could tell it.
func (e *Engine) verdictStands(g *gang) bool { return g.concluded && g.said != "" && !e.dueLongTurn(g) }

// budgetForecast runs the search of a forecast, within a budget and at the queue's expense.
func (e *Engine) budgetForecast(g *gang, search func() *planner.Eviction) *planner.Eviction {
	if !e.budgeted() {
		return search()
	}
	rotation := &g.lane.longTurns
	if !rotation.forecastAt.After(e.now) {
		before, undo := e.meter.Spent(), e.meter.Limit(e.budget(g, g.forecastBudget))
		found := search()
		unfinished, spent := found == nil && e.meter.Exhausted(), e.meter.Spent()-before
		if !unfinished || e.meter.AtCeiling() {
			g.forecastIn = e.hearing
		}
		undo()
		e.charge(g.lane, spent, false)
		if unfinished || spent > e.slice() {
			rotation.forecastAt = e.now.Add(pauseAfterLongTurn * spent)
		}
		if !unfinished {
			g.lastForecast = found
			return found
		}
		g.forecastBudget = max(growth*spent, passesToPlace*e.costOfPass(g))
	}
	if last := g.lastForecast; last != nil && e.suits(g, last.Assignments) {
		return last // So the gang keeps the room that has drained for it.
	}
	if g.forecastIn != e.hearing {
		e.reserveAt = earliest(e.reserveAt, rotation.forecastAt)
	}
	return nil
}

// suits reports whether an earlier plan is for the pods that the gang now asks for, on nodes that still exist.
func (e *Engine) suits(g *gang, assignments []planner.Assignment) bool {
	return len(assignments) == len(g.demand.Pods) && !slices.ContainsFunc(assignments, func(a planner.Assignment) bool {
		p, m := e.pods[a.Pod.UID], e.machines[a.Node]
		return p == nil || p.gang != g || p.state != waiting || p.Shape != a.Pod.Shape || m == nil || m.node == nil
	})
}

// countDemand is updateDemand for a gang under review. That is left to the gang's turn if its queue has had its share of the effort.
func (e *Engine) countDemand(g *gang) {
	if !e.budgeted() {
		e.updateDemand(g)
		return
	}
	// Room that is held for a gang is checked against its demand.
	needed := g.reservation != nil || g.claim != nil || g.lane.head == g
	before := e.meter.Spent()
	if needed || e.mayWork(g.lane) {
		undo := e.meter.Limit(e.budget(g, 0))
		e.updateDemand(g)
		undo()
	}
	switch {
	case g.demand != nil:
	case needed:
		e.askAgain(g)
	default:
		g.blocked = ""
	}
	e.charge(g.lane, e.meter.Spent()-before, false)
}

// prepare evaluates the selectors of the gang's claims and gets its quotes, as far as the budget goes.
// It reports whether that is all done. What is done is kept, and so each turn gets further.
func (e *Engine) prepare(g *gang) (done bool) {
	for i, p := range g.candidates {
		if i > 0 && p.Traits.Class == g.candidates[i-1].Traits.Class && p.Devices == nil {
			continue
		}
		prepared := p.Devices.Prepare()
		if !prepared || e.meter.Exhausted() {
			return false
		}
		e.quote(p.Pod)
	}
	return true
}

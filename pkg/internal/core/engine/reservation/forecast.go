package reservation

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/preemption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// comparedNodes is the largest cluster whose nodes are all compared for a reservation, where no run time is declared.
const comparedNodes = 128

// forecasts is what is known of the effort that a gang's take.
type forecasts struct {
	// budget is for the next. It is 0 until an ordinary budget has been too little.
	budget time.Duration
	// last stands in for one that is put off or cut short.
	last *planner.Eviction
	// concludedIn is the line's generation when one last came to an end, or to the ceiling.
	concludedIn int
}

// forecast finds the nodes that will be free for the gang soonest, and sets its estimate.
func (m *Manager) forecast(g *state.Gang) (assignments []planner.Assignment) {
	// Without run times, no node is known to be free sooner than another, so it is seldom worth comparing them all.
	search := planner.Thorough
	switch {
	case m.store.RuntimesDeclared:
	case m.nodes.Count() > comparedNodes:
		search = planner.Rough
	case len(m.placer.Demand(g).Pods) == 1:
		search = planner.Quick
	}
	resume := m.ledger.Suspend(m.ledger.Replacements(g)...)
	found := m.forecastWithinBudget(g, search)
	resume()

	var lastEnd int64
	if found != nil {
		assignments = found.Assignments
		for _, v := range found.Victims {
			lastEnd = max(lastEnd, v.Damage.Tier.EndsAt)
		}
	}
	var startBy time.Time
	if lastEnd > 0 && lastEnd != preemption.NoKnownEnd {
		startBy = time.Unix(lastEnd, 0).UTC()
	}
	r := gangRecords.Of(g)
	r.estimated = true
	if !startBy.Equal(r.startBy) {
		r.startBy = startBy
		m.line.RetryInFull(g)
		m.line.RoomGrew() // The message changes, and so may what can backfill.
	}
	return assignments
}

// forecastWithinBudget is at the expense of the gang's queue.
func (m *Manager) forecastWithinBudget(g *state.Gang, search planner.Search) *planner.Eviction {
	if m.store.Options.SearchBudget == 0 {
		return m.preemption.Forecast(g, search)
	}
	q, f, meter := m.queue(g.Queue), &gangRecords.Of(g).forecasts, m.store.Meter
	if !q.forecastAt.After(m.store.Now) {
		allowance, before := m.placer.Allowance(g), meter.Spent()
		undo := meter.Limit(allowance.Budget(f.budget))
		found := m.preemption.Forecast(g, search)
		unfinished, spent := found == nil && meter.Exhausted(), meter.Spent()-before
		if !unfinished || meter.AtCeiling() {
			f.concludedIn = m.line.Generation()
		}
		undo()
		m.line.Charge(g, spent)
		if unfinished || spent > m.line.Slice() {
			q.forecastAt = m.store.Now.Add(queueing.PauseAfterLongSearch * spent)
		}
		if !unfinished {
			f.last = found
			return found
		}
		f.budget = max(queueing.Growth*spent, allowance.Least)
	}
	if f.last != nil && m.stillSuits(g, f.last.Assignments) {
		return f.last // So the gang keeps the room that has fallen free for it.
	}
	if f.concludedIn != m.line.Generation() {
		m.review.SetBy(q.forecastAt)
	}
	return nil
}

// stillSuits reports whether an earlier plan is for the pods that the gang now asks for, on nodes that still exist.
func (m *Manager) stillSuits(g *state.Gang, assignments []planner.Assignment) bool {
	return len(assignments) == len(m.placer.Demand(g).Pods) && m.store.StillPending(g, assignments) &&
		!slices.ContainsFunc(assignments, func(a planner.Assignment) bool { return !m.nodes.Exists(a.Node) })
}

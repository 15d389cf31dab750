// Package effort counts the work of the scheduler's searches, and tells them when to stop.
//
// Work is counted and never timed, so equal histories give equal decisions. Each operation counts for about
// the time that it takes on one core, which makes a budget comparable with the clock.
package effort

import "time"

// Budget is what the searches for one gang may spend together.
type Budget struct {
	// Search is for finding a placement or victims.
	Search time.Duration
	// Ceiling is for that and for improving a placement once one is found. It is no less than Search.
	Ceiling time.Duration
}

// Meter adds up effort. Its zero value sets no limit.
type Meter struct {
	spent time.Duration
	// limit and ceiling are values of spent. They are 0 while there is no budget.
	limit, ceiling time.Duration
}

// Spend counts some work.
func (m *Meter) Spend(cost time.Duration) { m.spent += cost }

// Spent is all the work so far.
func (m *Meter) Spent() time.Duration { return m.spent }

// Exhausted reports whether searches must stop. A search that fails while it is true has proved nothing.
func (m *Meter) Exhausted() bool { return m.limit > 0 && m.spent >= m.limit }

// AtCeiling reports whether no larger budget is to be had by trying again.
func (m *Meter) AtCeiling() bool { return m.limit == m.ceiling }

// Limit puts a budget on the work from now until the undo. The zero Budget sets no limit.
func (m *Meter) Limit(budget Budget) (undo func()) {
	limit, ceiling := m.limit, m.ceiling
	m.limit, m.ceiling = 0, 0
	if budget.Search > 0 {
		m.limit, m.ceiling = m.spent+budget.Search, m.spent+budget.Ceiling
	}
	return func() { m.limit, m.ceiling = limit, ceiling }
}

// Extend allows work up to the ceiling, until the undo. That work takes nothing from what is left for searching.
func (m *Meter) Extend() (undo func()) { return m.replaceLimit(m.ceiling) }

// Lift is Extend with no ceiling. It is for work that is small by its nature, and whose result is kept.
func (m *Meter) Lift() (undo func()) { return m.replaceLimit(0) }

func (m *Meter) replaceLimit(limit time.Duration) (undo func()) {
	before, spent := m.limit, m.spent
	if before == 0 {
		return func() {}
	}
	m.limit = limit
	return func() { m.limit = min(before+m.spent-spent, m.ceiling) }
}

package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// budget is a PodDisruptionBudget.
type budget struct {
	selector labels.Selector
	// allowed is as last reported, less the evictions since.
	allowed int
}

func (e *Engine) setBudget(news BudgetSet) {
	budgets := e.budgets[news.Namespace]
	if budgets == nil {
		budgets = map[string]*budget{}
		e.budgets[news.Namespace] = budgets
	}
	if budgets[news.Name] = (&budget{news.Selector, news.Allowed}); news.Selector == nil {
		if delete(budgets, news.Name); len(budgets) == 0 {
			delete(e.budgets, news.Namespace)
		}
	}
	e.roomShrank()
}

func (e *Engine) budgetsOf(p *pod) (budgets []*budget) {
	for _, b := range e.budgets[p.Namespace] {
		if b.selector.Matches(p.labels) {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

func (e *Engine) spendBudgets(p *pod) {
	for _, b := range e.budgetsOf(p) {
		b.allowed--
	}
}

// pledged counts, by budget, the pods that are under notice and so still look healthy to it.
func (e *Engine) pledged() map[*budget]int {
	counts := map[*budget]int{}
	for p := range e.departing {
		if p.state == bound {
			for _, b := range e.budgetsOf(p) {
				counts[b]++
			}
		}
	}
	return counts
}

func (e *Engine) budgetsAllow(pods []*pod) bool {
	spent := e.pledged()
	for _, p := range pods {
		for _, b := range e.budgetsOf(p) {
			if spent[b]++; spent[b] > b.allowed {
				return false
			}
		}
	}
	return true
}

// shieldedByBudget returns the first of the evictions that a disruption budget no longer allows, or nil.
// Other pods under that budget may have failed while these had notice.
func (e *Engine) shieldedByBudget(evictions []*eviction) *eviction {
	if len(e.budgets) == 0 {
		return nil
	}
	spent := map[*budget]int{}
	for _, ev := range evictions {
		if e.outlastsBudgets(ev) {
			continue
		}
		for _, p := range ev.pods {
			// A pod that has stopped serving in order to save is already missing from the budget's count.
			if p.state != bound || p.readyWhenChosen && p.ready.IsZero() {
				continue
			}
			for _, b := range e.budgetsOf(p) {
				spent[b]++
				if spent[b] > b.allowed {
					return ev
				}
			}
		}
	}
	return nil
}

// outlastsBudgets reports whether the eviction goes ahead whatever the budgets say: for quota that is overdue,
// or because the gang has begun to exit, and what is left of it serves nobody.
func (e *Engine) outlastsBudgets(ev *eviction) bool {
	if ev.pastBudgets || ev.whole && slices.ContainsFunc(ev.pods, func(p *pod) bool { return !p.holdsNode() }) {
		return true
	}
	if !ev.byQuota {
		return false
	}
	due := e.dueAt(ev.claimant)
	return !due.IsZero() && !due.Truncate(time.Second).After(e.now) // As the notice's deadline is.
}

// awaitReplacementFor is how long a move waits for the last one's replacement to give the budget back.
const awaitReplacementFor = 15 * time.Minute

// postponeMoves takes the moves that a budget does not allow yet out of the evictions that are due, and returns until when they may wait.
func (e *Engine) postponeMoves(c *claim, due []*eviction) (allowed []*eviction, until time.Time) {
	var postponed bool
	for _, ev := range due {
		if ev.move != nil && e.shieldedByBudget(append(slices.Clip(allowed), ev)) == ev {
			postponed = true
			continue
		}
		allowed = append(allowed, ev)
	}
	if !postponed || len(allowed) > 0 {
		c.postponedSince = time.Time{}
	}
	if !postponed {
		return due, time.Time{}
	}
	c.postponedSince = earliest(c.postponedSince, e.now)
	until = e.ahead(c.postponedSince.Add(awaitReplacementFor))
	if until.IsZero() {
		return due, until
	}
	return allowed, until
}

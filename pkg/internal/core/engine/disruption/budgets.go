package disruption

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// budget is a PodDisruptionBudget.
type budget struct {
	selector labels.Selector
	// allowed is as last reported, less the evictions since.
	allowed int
}

// SetBudget takes in a disruption budget.
func (c *Controller) SetBudget(set event.DisruptionBudgetSet) {
	if c.budgets[set.Namespace] == nil {
		c.budgets[set.Namespace] = map[string]*budget{}
	}
	budgets := c.budgets[set.Namespace]
	budgets[set.Name] = &budget{set.Selector, set.Allowed}
	if set.Selector == nil {
		delete(budgets, set.Name)
	}
	if len(budgets) == 0 {
		delete(c.budgets, set.Namespace)
	}
	c.line.VictimsChanged()
}

func (c *Controller) budgetsOf(p *state.Pod) (budgets []*budget) {
	for _, b := range c.budgets[p.Info.Namespace] {
		if b.selector.Matches(victims.Of(p).labels) {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

func (c *Controller) spendBudgets(p *state.Pod) {
	for _, b := range c.budgetsOf(p) {
		b.allowed--
	}
}

// BudgetUse counts, for a what-if, the pods that would be missing from each disruption budget.
type BudgetUse struct {
	controller *Controller
	// missing is nil until a pod under a budget is counted.
	missing map[*budget]int
}

// NewBudgetUse starts from the victims that are under notice, and so still look healthy to their budgets.
func (c *Controller) NewBudgetUse() BudgetUse { return BudgetUse{controller: c} }

// Count adds pods, or with -1 takes them off again.
func (u *BudgetUse) Count(pods []*state.Pod, times int) {
	for _, p := range pods {
		for _, b := range u.controller.budgetsOf(p) {
			if u.missing == nil {
				u.missing = u.controller.victimsByBudget()
			}
			u.missing[b] += times
		}
	}
}

func (c *Controller) victimsByBudget() map[*budget]int {
	counts := map[*budget]int{}
	for p := range c.books.Leaving() {
		if p.State == state.Bound {
			for _, b := range c.budgetsOf(p) {
				counts[b]++
			}
		}
	}
	return counts
}

// Allows reports whether the budgets of pods that have been counted hold.
// Pods that are only moved can go one gang after another, as each one's replacement comes up.
func (u *BudgetUse) Allows(pods []*state.Pod, moved bool) bool {
	for _, p := range pods {
		for _, b := range u.controller.budgetsOf(p) {
			inTurn := moved && len(pods) <= b.allowed
			if u.missing[b] > b.allowed && !inTurn {
				return false
			}
		}
	}
	return true
}

// budgetsAllow leaves out the pods under notice, which their budgets have allowed. Those that are due at their time limit are
// missing already, but no budget has been asked: an eviction that took them over, and that a budget then stopped, would undo the limit.
func (c *Controller) budgetsAllow(evictions []*Eviction) bool {
	var pods, unasked []*state.Pod
	for _, e := range evictions {
		for _, p := range e.Pods {
			switch current := c.EvictionOf(p); {
			case !p.UnderNotice():
				pods = append(pods, p)
			case current != nil && explain.ClassOf(current.Cause) == explain.Deadline:
				unasked = append(unasked, p)
			}
		}
	}
	use := c.NewBudgetUse()
	use.Count(pods, 1)
	use.Count(unasked, 0)
	return use.Allows(append(pods, unasked...), false)
}

// firstOverBudget returns the first of the evictions that a disruption budget no longer allows, or nil.
// Other pods under that budget may have failed while these had notice.
func (c *Controller) firstOverBudget(evictions []*Eviction) *Eviction {
	if len(c.budgets) == 0 {
		return nil
	}
	missing := map[*budget]int{}
	for _, e := range evictions {
		if !c.heedsBudgets(e) {
			continue
		}
		for _, p := range e.Pods {
			// A pod that has stopped serving in order to save is already missing from the budget's count.
			if p.State != state.Bound || victims.Of(p).wasReady && p.Ready.IsZero() {
				continue
			}
			for _, b := range c.budgetsOf(p) {
				missing[b]++
				if missing[b] > b.allowed {
					return e
				}
			}
		}
	}
	return nil
}

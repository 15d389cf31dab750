package disruption

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// rule is what the evictions of one class must respect. A pause stops them all.
type rule struct {
	// precedence decides between two evictions that want the same pod. The higher cancels the other while that is
	// still under notice. Of equals, the first stands.
	precedence int
	// notice gives the gang its checkpoint timeout. Without it the pods are deleted at once.
	notice bool
	// budgets are asked when the pods are chosen, and again before they are deleted.
	budgets bool
	// rate counts the pods toward evictionsPerMinute, and dryRun stops the eviction in that mode.
	rate, dryRun bool
}

// overdueQuota is a Preemption whose gang has waited its reclaimWithin for what is its own.
const overdueQuota explain.Class = "OverdueQuota"

// deadlinePassed is a Deadline whose gang has reached its time limit. Until then, an eviction that needs the room sooner may take over.
const deadlinePassed explain.Class = "DeadlinePassed"

// rules is the one table of precedence. explain.Causes gives the class of each cause.
var rules = map[explain.Class]rule{
	explain.Failure:      {precedence: 4},
	overdueQuota:         {precedence: 3, notice: true, rate: true, dryRun: true},
	deadlinePassed:       {precedence: 3, notice: true},
	explain.Maintenance:  {precedence: 2, notice: true, budgets: true},
	explain.Preemption:   {precedence: 1, notice: true, budgets: true, rate: true, dryRun: true},
	explain.Deadline:     {precedence: 1, notice: true},
	explain.Housekeeping: {precedence: 1, notice: true, budgets: true, rate: true, dryRun: true},
}

func (c *Controller) ruleOf(e *Eviction) rule {
	// The deadline of a notice is cut to whole seconds too.
	if e.IgnoresBudgets || e.ByQuota && e.preemptor != nil && c.store.Passed(c.store.QuotaDueAt(e.preemptor).Truncate(time.Second)) {
		return rules[overdueQuota]
	}
	class := explain.ClassOf(e.Cause)
	if class == explain.Deadline && c.store.Passed(e.Gang.TimeLimit.Ends) {
		class = deadlinePassed
	}
	return rules[class]
}

// Blocker returns what keeps evictions of one class from going ahead now, and until when if that is known. It is empty if nothing does.
// It leaves out disruption budgets, which a search for victims asks as it goes.
func (c *Controller) Blocker(evictions ...*Eviction) (blocker explain.Blocker, until time.Time) {
	if len(evictions) == 0 {
		return "", until
	}
	rule := c.ruleOf(evictions[0])
	if rule.rate {
		until = c.rate.blockedUntil(c.store.Now, newVictims(evictions))
	}
	switch {
	case rule.dryRun && c.store.Options.DryRun:
		return explain.DryRun, time.Time{}
	case c.paused:
		return explain.Paused, time.Time{}
	case !until.IsZero():
		return explain.RateLimit, until
	}
	return "", until
}

// outranked reports whether one of the gang's pods is part of an eviction that this one may not cancel.
func (c *Controller) outranked(e *Eviction) bool {
	return slices.ContainsFunc(e.Gang.Placed, func(p *state.Pod) bool {
		other := c.EvictionOf(p)
		return other != nil && (c.ruleOf(other).precedence >= c.ruleOf(e).precedence || other.noticeOver(c.store.Now))
	})
}

// noticeOver is true of an eviction that is about to happen. To cancel it would only have its preemptor wait out another notice.
func (e *Eviction) noticeOver(now time.Time) bool {
	return !e.deadline.IsZero() && !e.deadline.After(now)
}

// MakeWayForOverdue cancels the other evictions that are still giving notice: their victims may be the ones that a gang
// whose quota is overdue needs now. It reports whether there were any. They are made again at their turn.
func (c *Controller) MakeWayForOverdue(g *state.Gang) (cancelled bool) {
	yields := func(e *Eviction) bool {
		return e.UnderNotice(c.store.Now) && c.ruleOf(e).precedence < rules[overdueQuota].precedence
	}
	for _, h := range slices.Clone(c.ledger.All(holds.Nomination)) {
		if h.Gang != g && slices.ContainsFunc(c.EvictionsFor(h.Gang), yields) {
			c.CancelPreemption(h.Gang)
			cancelled = true
		}
	}
	for _, e := range slices.Clone(c.requests) {
		if yields(e) {
			c.Cancel(e)
			cancelled = true
		}
	}
	return cancelled
}

// heedsBudgets is false for quota that is overdue, and for a gang that has begun to exit, since what is left of it serves nobody.
func (c *Controller) heedsBudgets(e *Eviction) bool {
	if e.Whole && slices.ContainsFunc(e.Pods, func(p *state.Pod) bool { return !p.Placed() }) {
		return false
	}
	return c.ruleOf(e).budgets
}

package disruption

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// This file has the evictions that no preemptor waits for. A gang has at most one of them under notice.

var requested = state.NewGangKey[*Eviction]()

// RequestFor returns the gang's, or nil.
func (c *Controller) RequestFor(g *state.Gang) *Eviction { return requested.Peek(g) }

func (c *Controller) removeRequest(e *Eviction) {
	*requested.Of(e.Gang) = nil
	c.requests = slices.DeleteFunc(c.requests, func(other *Eviction) bool { return other == e })
}

// Request hands in evictions of one gang and one class. There may be several only if that class gives no notice.
// It returns what keeps them from going ahead, if anything does.
// The controller does not try again: the cause will still be there when the gang is next reconciled.
func (c *Controller) Request(evictions ...*Eviction) explain.Blocker {
	if len(evictions) == 0 {
		return ""
	}
	first, rule := evictions[0], c.ruleOf(evictions[0])
	if rule.notice && c.outranked(first) {
		return explain.OtherEviction
	}
	if blocker, _ := c.Blocker(evictions...); blocker != "" {
		return blocker
	}
	if rule.budgets && !c.budgetsAllow(evictions) {
		return explain.DisruptionBudget
	}
	if rule.rate {
		c.rate.spend(c.store.Now, newVictims(evictions))
	}
	if !rule.notice {
		c.evict(evictions...)
		return ""
	}
	// The preemptor of an eviction that is cancelled here then finds these pods leaving anyway.
	c.Cancel(c.RequestFor(first.Gang))
	for _, p := range first.Gang.Placed {
		c.Cancel(c.EvictionOf(p))
	}
	c.requests, *requested.Of(first.Gang) = append(c.requests, first), first
	c.giveNotice(first)
	return ""
}

// Maintain makes a gang's eviction for one reason the one that is wanted now, which is nil if there should be none.
// It leaves one that is under way alone, unless its pods or its latest time differ. It returns what Request does.
func (c *Controller) Maintain(g *state.Gang, reason reasons.Reason, wanted *Eviction) explain.Blocker {
	if current := c.RequestFor(g); current != nil && current.Cause.Reason() == reason {
		if wanted != nil && slices.Equal(current.Pods, wanted.Pods) && current.Latest.Equal(wanted.Latest) && !c.paused {
			return ""
		}
		c.Cancel(current)
	}
	if wanted == nil || g.Binding > 0 { // The last bind has it reconciled again.
		return ""
	}
	return c.Request(wanted)
}

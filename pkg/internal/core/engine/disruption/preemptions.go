package disruption

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// preemption is the evictions that one nomination waits for.
type preemption struct {
	evictions []*Eviction
	// postponedSince is when a move began to wait for its disruption budget, with none made since.
	postponedSince time.Time
}

var preemptions = state.NewGangKey[preemption]()

// Preempt holds a nomination's room, and gives its victims notice. Blocker must have let the evictions through.
func (c *Controller) Preempt(nomination *holds.Hold, evictions []*Eviction) {
	c.rate.spend(c.store.Now, newVictims(evictions))
	c.ledger.Add(nomination)
	*preemptions.Of(nomination.Gang) = preemption{evictions: evictions}
	for _, e := range evictions {
		e.preemptor = nomination.Gang
		c.giveNotice(e)
	}
	c.line.RoomGrew() // What the victims leave over may be within reach of a gang whose turn has just been skipped.
}

// EvictionsFor lists those that a preemptor waits for, or has had. The caller must not change it.
func (c *Controller) EvictionsFor(g *state.Gang) []*Eviction { return preemptions.Peek(g).evictions }

// Begun reports whether any pod has been deleted for the gang's nomination.
func (c *Controller) Begun(g *state.Gang) bool {
	return slices.ContainsFunc(c.EvictionsFor(g), (*Eviction).Done)
}

// CancelPreemption ends a gang's nomination, if it has one, and spares the victims that are left.
func (c *Controller) CancelPreemption(g *state.Gang) {
	nomination := c.ledger.Nomination(g)
	if nomination == nil {
		return
	}
	c.ledger.Remove(nomination)
	for _, e := range c.EvictionsFor(g) {
		if !e.done {
			c.spare(e)
		}
	}
	*preemptions.Of(g) = preemption{}
}

// CancelUnderOldTerms is for a change to the queues, or a pause. It cancels the preemptions that have evicted nothing yet,
// which are made again under the new terms. A pause stops the others too.
func (c *Controller) CancelUnderOldTerms() {
	for _, h := range slices.Clone(c.ledger.All(holds.Nomination)) {
		unfinished := slices.ContainsFunc(c.EvictionsFor(h.Gang), func(e *Eviction) bool { return !e.done })
		if unfinished && (c.paused || !c.Begun(h.Gang)) {
			c.CancelPreemption(h.Gang)
		}
	}
}

// Transfer has the picked evictions of one preemptor go ahead for another, with the notice that they have.
func (c *Controller) Transfer(from, to *state.Gang, picked func(*Eviction) bool) {
	var rest []*Eviction
	taker := preemptions.Of(to)
	for _, e := range c.EvictionsFor(from) {
		if picked(e) {
			e.preemptor, taker.evictions = to, append(taker.evictions, e)
		} else {
			rest = append(rest, e)
		}
	}
	preemptions.Of(from).evictions = rest
}

// GuardMinimum cancels the preemptions of a gang's surplus once that is no longer surplus. A drain widens to the whole gang by itself.
func (c *Controller) GuardMinimum(g *state.Gang) {
	var partial []*Eviction
	for _, p := range g.Placed {
		switch e := c.EvictionOf(p); {
		case e == nil:
		case e.Whole:
			return
		case e.preemptor != nil:
			partial = append(partial, e)
		}
	}
	if len(partial) > 0 && g.Without(func(p *state.Pod) bool { return p.Victim }).Shortfall() > 0 {
		for _, e := range partial {
			c.Cancel(e)
		}
	}
}

// evictDueFor returns the preemptor's next deadline. Victims that take no notice wait for the others:
// they lose nothing by it, and the preemption may yet be cancelled.
func (c *Controller) evictDueFor(g *state.Gang) (next time.Time) {
	var due []*Eviction
	for _, e := range c.EvictionsFor(g) {
		switch {
		case e.done:
		case e.saving(c.store.Now):
			next = moment.Earliest(next, e.deadline)
		default:
			due = append(due, e)
		}
	}
	if !next.IsZero() {
		due = slices.DeleteFunc(due, func(e *Eviction) bool { return e.deadline.IsZero() })
	}
	due, postponedUntil := c.postponeMoves(preemptions.Of(g), due)
	if over := c.firstOverBudget(due); over != nil {
		c.CancelPreemption(g)
		c.withdrawNotice(over.Pods)
	} else {
		c.evict(due...)
	}
	return moment.Earliest(next, postponedUntil)
}

// awaitReplacementFor is how long a move waits for the last one's replacement to give the budget back.
const awaitReplacementFor = 15 * time.Minute

// postponeMoves takes the moves that a budget does not allow yet out of the evictions that are due, and returns until when they may wait.
func (c *Controller) postponeMoves(p *preemption, due []*Eviction) (allowed []*Eviction, until time.Time) {
	for _, e := range due {
		if e.Move == nil || c.firstOverBudget(append(slices.Clip(allowed), e)) != e {
			allowed = append(allowed, e)
		}
	}
	if len(allowed) == len(due) {
		p.postponedSince = time.Time{}
		return due, time.Time{}
	}
	if len(allowed) > 0 || p.postponedSince.IsZero() {
		p.postponedSince = c.store.Now
	}
	until = c.store.Future(p.postponedSince.Add(awaitReplacementFor))
	if until.IsZero() {
		return due, until
	}
	return allowed, until
}

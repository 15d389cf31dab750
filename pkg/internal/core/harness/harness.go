// Package harness drives the engine on a virtual clock, for muster plan, muster simulate and the engine's tests.
//
// It owns the clock, the events that wait for the engine, and the order of a step. What an action does is left to
// a Cluster, because that is where its users differ: a bind takes no time in one, and may be refused in another.
package harness

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// Scheduler is the engine, or a policy that stands in for it. Step must not keep the slice of events.
type Scheduler interface {
	Step(now time.Time, events ...event.Event) (actions []action.Action, wake time.Time)
}

// Cluster plays the API server, the kubelets and the controllers. It reports each change with Harness.Send.
type Cluster interface {
	// BeforeStep makes the changes that the scheduler is to see in this step. An error ends the run.
	BeforeStep() error
	// CarryOut is given all the actions of a step, in order, even if there are none.
	CarryOut(actions []action.Action)
	// NextChange is when the cluster next changes by itself, or zero if it never will.
	NextChange() time.Time
}

// Limit ends a run that does not settle, which would otherwise never return.
type Limit struct {
	// Steps may be taken in each Period of virtual time. A zero Period is the whole run.
	Steps  int
	Period time.Duration
}

// LimitFor leaves room for that many pods to be placed and evicted many times over, each in a step of its own.
func LimitFor(pods int) Limit { return Limit{Steps: 100_000 + 100*pods, Period: time.Minute} }

// Harness steps a scheduler against a cluster. Its clock never goes back, and stands still during a step.
type Harness struct {
	scheduler Scheduler
	cluster   Cluster
	limit     Limit

	now, wake time.Time
	events    []event.Event
}

// New returns a harness whose clock is at start.
func New(scheduler Scheduler, cluster Cluster, start time.Time, limit Limit) *Harness {
	return &Harness{scheduler: scheduler, cluster: cluster, limit: limit, now: start}
}

// Now is the virtual time.
func (h *Harness) Now() time.Time { return h.now }

// Wake is when the scheduler last asked to be stepped again, or zero if it waits for an event.
func (h *Harness) Wake() time.Time { return h.wake }

// Send keeps events for the next step, which comes before the clock moves.
func (h *Harness) Send(events ...event.Event) { h.events = append(h.events, events...) }

// Pending reports whether any events wait for the next step.
func (h *Harness) Pending() bool { return len(h.events) > 0 }

// Step calls the scheduler once, and has its actions carried out.
func (h *Harness) Step() error {
	if err := h.cluster.BeforeStep(); err != nil {
		return err
	}
	var actions []action.Action
	actions, h.wake = h.scheduler.Step(h.now, h.events...)
	h.events = h.events[:0]
	h.cluster.CarryOut(actions)
	return nil
}

// RunWhile steps at least once, and then until all is settled at the present time. It then asks goOn whether to move
// the clock to the next time at which something is due, and so on. It also returns if nothing will ever be due.
func (h *Harness) RunWhile(ctx context.Context, goOn func(next time.Time) bool) error {
	steps, since := 0, h.now
	for ctx.Err() == nil {
		if h.limit.Period > 0 && h.now.Sub(since) >= h.limit.Period {
			steps, since = 0, h.now
		}
		if steps == h.limit.Steps {
			return fmt.Errorf("the scheduler does not settle: it has taken %d steps in %s of virtual time", steps, h.now.Sub(since))
		}
		steps++
		if err := h.Step(); err != nil {
			return err
		}
		if h.Pending() {
			continue
		}
		switch next := moment.Earliest(h.wake, h.cluster.NextChange()); {
		case next.IsZero():
			return nil
		case !next.After(h.now):
		case goOn(next):
			h.now = next
		default:
			return nil
		}
	}
	return context.Cause(ctx)
}

// RunFor does all that is due within that time, its end included, and leaves the clock there.
func (h *Harness) RunFor(ctx context.Context, duration time.Duration) error {
	end := h.now.Add(duration)
	if err := h.RunWhile(ctx, func(next time.Time) bool { return !next.After(end) }); err != nil {
		return err
	}
	h.now = end
	return nil
}

package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// fakeScheduler logs its steps. It taints each node that goes, and takes no note of other events.
type fakeScheduler struct {
	wake  func(now time.Time) time.Time
	steps []string
}

func (s *fakeScheduler) Step(now time.Time, events ...event.Event) (actions []action.Action, wake time.Time) {
	step := now.Sub(start).String()
	for _, ev := range events {
		step += fmt.Sprintf(" %T%v", ev, ev)
		if gone, is := ev.(event.NodeGone); is {
			actions = append(actions, action.Taint{Node: gone.Name})
		}
	}
	s.steps = append(s.steps, step)
	return actions, s.wake(now)
}

// fakeCluster removes nodes on a schedule, and answers each action with an event.
type fakeCluster struct {
	*Harness
	removals Schedule[types.NodeName]
	answer   event.Event
	failure  error
}

func (c *fakeCluster) BeforeStep() error {
	for name := range c.removals.TakeDue(c.Now()) {
		c.Send(event.NodeGone{Name: name})
	}
	return c.failure
}

func (c *fakeCluster) CarryOut(actions []action.Action) {
	for range actions {
		c.Send(c.answer)
	}
}

func (c *fakeCluster) NextChange() time.Time { return c.removals.Next() }

func newFakes(limit Limit, wake func(now time.Time) time.Time) (*fakeScheduler, *fakeCluster) {
	s, c := &fakeScheduler{wake: wake}, &fakeCluster{answer: event.RulesChanged{}}
	c.Harness = New(s, c, start, limit)
	return s, c
}

func never(time.Time) time.Time { return time.Time{} }

func every(period time.Duration) func(time.Time) time.Time {
	return func(now time.Time) time.Time { return now.Truncate(period).Add(period) }
}

func always(time.Time) bool { return true }

func expectSteps(t *testing.T, s *fakeScheduler, err error, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, s.steps); diff != "" || err != nil {
		t.Errorf("the error is %v, and the steps differ (-want +got):\n%s", err, diff)
	}
}

func TestTheClockStopsAtEachWakeAndChange(t *testing.T) {
	s, c := newFakes(LimitFor(0), every(time.Minute))
	c.removals.Add(start.Add(90*time.Second), "n1")
	c.removals.Add(start.Add(time.Hour), "n2")
	c.Send(event.Paused(true))
	err := c.RunFor(t.Context(), 2*time.Minute)
	expectSteps(t, s, err, "0s event.Pausedtrue", "1m0s", "1m30s event.NodeGone{n1}", "1m30s event.RulesChanged{}", "2m0s")
	if want := start.Add(3 * time.Minute); !c.Wake().Equal(want) {
		t.Errorf("the wake is %v, want %v", c.Wake(), want)
	}
}

func TestRunForLeavesTheClockAtItsEnd(t *testing.T) {
	s, c := newFakes(LimitFor(0), never)
	err := errors.Join(c.RunFor(t.Context(), time.Hour), c.RunFor(t.Context(), 0))
	expectSteps(t, s, err, "0s", "1h0m0s")
}

func TestARunEndsWhenNothingWillBeDue(t *testing.T) {
	s, c := newFakes(LimitFor(0), never)
	c.removals.Add(start.Add(time.Hour), "n1")
	err := c.RunWhile(t.Context(), always)
	expectSteps(t, s, err, "0s", "1h0m0s event.NodeGone{n1}", "1h0m0s event.RulesChanged{}")
}

func TestAWakeThatHasPassedIsServedWithoutMovingTheClock(t *testing.T) {
	wakes := []time.Duration{0, -time.Hour, time.Hour}
	s, c := newFakes(LimitFor(0), func(now time.Time) time.Time {
		wake := now.Add(wakes[0])
		wakes = wakes[1:]
		return wake
	})
	err := c.RunWhile(t.Context(), func(time.Time) bool { return false })
	expectSteps(t, s, err, "0s", "0s", "0s")
}

func TestARunThatDoesNotSettleIsStopped(t *testing.T) {
	perMinute := Limit{Steps: 100, Period: time.Minute}
	for name, tc := range map[string]struct {
		limit   Limit
		wake    func(time.Time) time.Time
		answer  event.Event
		stopped bool
	}{
		"always due":             {perMinute, func(now time.Time) time.Time { return now }, event.RulesChanged{}, true},
		"crawling":               {perMinute, every(time.Nanosecond), event.RulesChanged{}, true},
		"each answer acted on":   {perMinute, never, event.NodeGone{Name: "n1"}, true},
		"within the rate":        {perMinute, every(time.Second), event.RulesChanged{}, false},
		"over a limit on totals": {Limit{Steps: 100}, every(time.Second), event.RulesChanged{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := newFakes(tc.limit, tc.wake)
			c.answer = tc.answer
			c.Send(event.NodeGone{Name: "n1"})
			err := c.RunFor(t.Context(), time.Hour)
			stopped := err != nil && strings.Contains(err.Error(), "does not settle") && len(s.steps) == 100
			if stopped != tc.stopped || !stopped && err != nil {
				t.Errorf("after %d steps, the error is %v", len(s.steps), err)
			}
		})
	}
}

func TestARunEndsWithTheCauseOfItsFailure(t *testing.T) {
	cause := errors.New("the cause")
	s, c := newFakes(LimitFor(0), every(time.Second))
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	err := c.RunWhile(ctx, func(time.Time) bool {
		cancel(cause)
		return true
	})
	if !errors.Is(err, cause) || len(s.steps) != 1 {
		t.Errorf("cancelled: after %d steps, the error is %v", len(s.steps), err)
	}
	c.failure = cause
	if err := c.RunFor(t.Context(), time.Hour); !errors.Is(err, cause) || len(s.steps) != 1 {
		t.Errorf("failed: after %d steps, the error is %v", len(s.steps), err)
	}
}

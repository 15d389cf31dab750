package backoff

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// startup is how a bound pod's containers stand.
type startup struct {
	workload.Startup
	// troubledSince is when the present trouble began. The short runs of a crash loop do not end it.
	troubledSince time.Time
	// runningSince is when the containers were last seen to start running, and crashedBefore is set if a crash came before that.
	runningSince  time.Time
	crashedBefore bool
}

func (s *startup) update(now time.Time, latest workload.Startup) {
	troubled := s.Obstacle != ""
	seen := troubled || !s.runningSince.IsZero()
	switch {
	case latest.Obstacle == "" && (troubled || !seen):
		s.runningSince, s.crashedBefore = now, s.Crashed
	case latest.Obstacle == "":
	case !seen:
		s.troubledSince = cmp.Or(latest.Since, now)
	case troubled && latest.Crashed && !s.Crashed:
		s.troubledSince = now // It has started and crashed between two updates.
	case troubled:
		s.troubledSince = moment.Latest(s.troubledSince, latest.Since)
	case !s.crashedBefore || now.Sub(s.runningSince) >= workload.StableAfter:
		s.troubledSince = now
	}
	s.Startup = latest
}

// stable reports whether the containers have run for long enough to make up for earlier failures.
func (s *startup) stable(now time.Time) bool {
	return s.Obstacle == "" && now.Sub(s.runningSince) >= workload.StableAfter
}

// ReadyTimeout is how long a member's containers may fail to run. 0 is for ever.
func (t *Tracker) ReadyTimeout(g *state.Gang) time.Duration {
	return cmp.Or(g.Spec.ReadyTimeout.Duration, t.store.ProfileOf(g).ReadyTimeout)
}

// SetStartup takes in how a pod's containers stand. It only moves the gang's timer:
// to reconcile it for every container that starts would cost the square of its size.
func (t *Tracker) SetStartup(p *state.Pod, latest workload.Startup) {
	if p.Gang == nil || p.State != state.Bound {
		return
	}
	podRecords.Of(p).startup.update(t.store.Now, latest)
	if latest.Obstacle == "" && p.GPUs > 0 {
		t.nodes.PodStarted(p)
	}
	p.Gang.ReconcileBy(t.StartDeadline(p, t.ReadyTimeout(p.Gang)))
}

// Startup is how the containers of a pod last stood.
func (t *Tracker) Startup(p *state.Pod) workload.Startup { return podRecords.Of(p).startup.Startup }

// StartDeadline is when a pod will have been stuck for the timeout. It is zero while its containers run.
func (t *Tracker) StartDeadline(p *state.Pod, timeout time.Duration) time.Time {
	s := &podRecords.Of(p).startup
	if s.Obstacle == "" || timeout == 0 {
		return time.Time{}
	}
	return s.troubledSince.Add(timeout)
}

// AllStarted reports whether the containers of every placed member run.
func (t *Tracker) AllStarted(g *state.Gang) bool {
	return !slices.ContainsFunc(g.Placed, func(p *state.Pod) bool {
		return !p.IsPlaceholder() && (p.State != state.Bound || t.Startup(p).Obstacle != "")
	})
}

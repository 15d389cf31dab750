package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// symptoms are the faults that a device has shown.
type symptoms struct {
	failed, degraded episode
	// forgiven is when a failure last ended with no cure, and doublings how much longer the next must wait for that.
	forgiven  time.Time
	doublings int
}

// episode is an unbroken time of trouble.
type episode struct {
	since time.Time
	// causes are in the order in which they first showed.
	causes []cause
}

type cause struct {
	reason string
	seen   time.Time
	// contained is set for a failure that spares the work which runs.
	contained bool
}

func (s *episode) note(reason string, now time.Time) { s.add(cause{reason: reason, seen: now}) }

func (s *episode) add(c cause) {
	if len(s.causes) == 0 {
		s.since = c.seen
	}
	i := s.find(c.reason)
	if i < 0 {
		s.causes = append(s.causes, c)
		return
	}
	s.causes[i].seen, s.causes[i].contained = c.seen, s.causes[i].contained && c.contained
}

// noteWhile is for a state that the hardware shows for as long as it lasts, and that leaves no doubt once it has ended.
func (s *episode) noteWhile(holds bool, c cause) {
	if holds {
		s.add(c)
	} else {
		s.causes = slices.DeleteFunc(s.causes, func(known cause) bool { return known.reason == c.reason })
	}
}

func (s *episode) find(reason string) int {
	return slices.IndexFunc(s.causes, func(c cause) bool { return c.reason == reason })
}

func (s *symptoms) note(gravity Gravity, reason string, now time.Time) {
	switch gravity {
	case Fatal, Contained:
		s.failed.add(cause{reason: reason, seen: now, contained: gravity == Contained})
	case Degrading:
		s.degraded.note(reason, now)
	}
}

// The wait doubles for each failure in a row, up to maxDoublings. A row ends after twice the longest wait.
const maxDoublings = 4

// forgive forgets what has not been seen for the wait. A failure is forgotten whole or not at all, so that it goes on
// being named after its first cause and not after what came of that.
func (s *symptoms) forgive(now time.Time, wait time.Duration) {
	s.degraded.causes = slices.DeleteFunc(s.degraded.causes, func(c cause) bool { return now.Sub(c.seen) >= wait })
	// Times are halved, where a doubled wait could overflow.
	recent := func(c cause) bool { return now.Sub(c.seen)>>s.doublings < wait }
	switch {
	case len(s.failed.causes) == 0:
		if now.Sub(s.forgiven)>>(maxDoublings+1) >= wait {
			s.doublings = 0
		}
	case !slices.ContainsFunc(s.failed.causes, recent):
		s.failed, s.forgiven, s.doublings = episode{}, now, min(s.doublings+1, maxDoublings)
	}
}

// adopt counts a stored verdict as seen now, since nothing says when it last was.
func (s *symptoms) adopt(stored v1alpha1.Health, now time.Time) {
	target := &s.degraded
	switch stored.State {
	case v1alpha1.Failed:
		target = &s.failed
	case v1alpha1.Degraded:
	default:
		return
	}
	later := target.causes
	*target = episode{}
	target.add(cause{reason: stored.Reason, seen: now, contained: stored.Contained})
	for _, c := range later {
		c.seen = now
		target.add(c)
	}
	if !stored.Since.IsZero() {
		target.since = stored.Since.Time
	}
}

// health is unknown for a device that was not seen, unless it had failed.
func (s *symptoms) health(seen bool) v1alpha1.Health {
	switch {
	case len(s.failed.causes) > 0:
		return s.failed.health(v1alpha1.Failed)
	case !seen:
		return v1alpha1.Health{}
	case len(s.degraded.causes) > 0:
		return s.degraded.health(v1alpha1.Degraded)
	}
	return v1alpha1.Health{State: v1alpha1.Healthy}
}

// health is named after the first cause that is not contained, if there is one.
func (s *episode) health(state v1alpha1.HealthState) v1alpha1.Health {
	first := s.causes[max(0, slices.IndexFunc(s.causes, func(c cause) bool { return !c.contained }))]
	return v1alpha1.Health{State: state, Reason: first.reason, Since: stamp(s.since), Contained: first.contained}
}

// counter is the last value of a count that starts again from zero at a reset.
type counter struct {
	value uint64
	known bool
}

// move returns 1 if the count has risen, and -1 if it has fallen.
func (c *counter) move(to *uint64) (direction int) {
	if to == nil {
		return 0
	}
	if c.known {
		direction = cmp.Compare(*to, c.value)
	}
	*c = counter{*to, true}
	return direction
}

// errorRate tells a link that keeps making errors from a sound one, which makes one now and then.
type errorRate struct {
	base uint64
	at   time.Time
}

// errorLimit is the least number of errors that is too many for a span of time.
type errorLimit struct {
	count  float64
	within time.Duration
}

func (r *errorRate) high(errors *uint64, limit errorLimit, now time.Time) bool {
	if errors == nil {
		return false
	}
	elapsed := now.Sub(r.at)
	high := !r.at.IsZero() && *errors > r.base && float64(*errors-r.base) >= limit.count*max(1, float64(elapsed)/float64(limit.within))
	if high || *errors < r.base || elapsed >= limit.within {
		*r = errorRate{*errors, now}
	}
	return high
}

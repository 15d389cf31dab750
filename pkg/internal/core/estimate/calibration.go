package estimate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// mostTrials are remembered, and a queue adds one every trialEvery at most, so that one burst does not replace all the others.
	mostTrials = 1000
	trialEvery = 5 * time.Minute
	// grain is added to both sides of a ratio of waits, since an error of seconds says nothing.
	grain = time.Minute
	// likeness is how far apart two estimates may be, as the logarithm of their ratio, and still have much the same errors.
	likeness = 1.5
	// priorTrials is the weight of what is assumed before any trial: that nine in ten waits are within about three times the estimate.
	priorTrials = 10
	priorSpread = 0.85
)

// calibration compares past estimates with what happened.
type calibration struct {
	// trials are oldest first.
	trials []*trial
	lastOf map[quota.Name]time.Time
}

// trial is the first estimate for one gang, before any correction.
type trial struct {
	// gang is zero once the wait is over, or will not be seen to end.
	gang     workload.GangID
	made     time.Time
	estimate time.Duration
	// waited is only a lower bound unless started is set.
	waited  time.Duration
	started bool
}

func logOf(wait time.Duration) float64 { return math.Log((wait + grain).Seconds()) }

// waitOf undoes logOf.
func waitOf(log float64) time.Duration {
	return time.Duration(min(math.Exp(log), forever.Seconds())*float64(time.Second)) - grain
}

// follow brings the open trials up to date.
func (c *calibration) follow(s *journal.Snapshot) {
	waiting := make(sets.Set[workload.GangID], len(s.Waiting))
	for _, w := range s.Waiting {
		waiting.Insert(w.ID)
	}
	for _, t := range c.trials {
		switch at, started := s.Started[t.gang]; {
		case t.gang == workload.GangID{}:
		case started:
			t.gang, t.waited, t.started = workload.GangID{}, max(0, at.Sub(t.made)), true
		case waiting.Has(t.gang):
			t.waited = s.Now.Sub(t.made)
		default:
			t.gang = workload.GangID{}
		}
	}
}

// add begins a trial, unless the job's queue has had one lately, or the job was there at that time.
func (c *calibration) add(job *journal.Job, estimate time.Duration, now time.Time) {
	queue := job.Kind.Value().Queue
	if last := c.lastOf[queue]; now.Sub(last) < trialEvery || !job.Submitted.After(last) || !job.Started.IsZero() {
		return
	}
	c.lastOf[queue] = now
	c.trials = append(c.trials[max(0, len(c.trials)-mostTrials+1):], &trial{gang: job.ID, made: now, estimate: estimate})
}

// miss is the logarithm of a wait over its estimate.
type miss struct {
	by, weight float64
	// atLeast is set for a wait that is not over.
	atLeast bool
}

// missAt returns that quantile of the misses of estimates near this one, by Kaplan and Meier's method.
// The waits that are not over count too, or the long ones would be known last.
func (c *calibration) missAt(logOfEstimate, quantile float64) float64 {
	misses, atRisk := make([]miss, 0, priorTrials+len(c.trials)), float64(priorTrials)
	for i := range priorTrials {
		misses = append(misses, miss{by: priorSpread * math.Sqrt2 * math.Erfinv((2*float64(i)+1)/priorTrials-1), weight: 1})
	}
	for _, t := range c.trials {
		distance := (logOf(t.estimate) - logOfEstimate) / likeness
		m := miss{logOf(t.waited) - logOf(t.estimate), math.Exp(-distance * distance / 2), !t.started}
		misses, atRisk = append(misses, m), atRisk+m.weight
	}
	slices.SortStableFunc(misses, func(a, b miss) int { return cmp.Compare(a.by, b.by) })
	beyond := 1.0
	for _, m := range misses {
		if !m.atLeast {
			beyond *= 1 - m.weight/atRisk
		}
		if beyond <= 1-quantile {
			return m.by
		}
		atRisk -= m.weight
	}
	return misses[len(misses)-1].by
}

// ninetieths returns a function from an estimate to the wait that nine in ten such gangs have stayed within.
func (c *calibration) ninetieths() func(time.Duration) time.Duration {
	// The misses are worked out for whole logarithms only, since a backlog has thousands of estimates.
	known := map[float64]float64{}
	missAt := func(log float64) float64 {
		if _, found := known[log]; !found {
			known[log] = max(0, c.missAt(log, 0.9))
		}
		return known[log]
	}
	return func(estimate time.Duration) time.Duration {
		whole, part := math.Modf(logOf(estimate))
		return max(estimate, waitOf(logOf(estimate)+(1-part)*missAt(whole)+part*missAt(whole+1)))
	}
}

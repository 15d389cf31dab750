package estimate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
	"unique"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func TestJobsThatStillRunKeepRunTimesFromSeemingShort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var jobs tally
	for range 20_000 {
		takes, age := time.Duration(random.ExpFloat64()*float64(hour)), time.Duration(random.Float64()*float64(3*hour))
		jobs.add(min(takes, age), takes <= age, 1)
	}
	// Such jobs have the same time left at any age.
	for _, age := range []time.Duration{0, hour} {
		if median := jobs.fit(nil).left(age, 0.5); math.Abs(median.Hours()-math.Ln2) > 0.05 {
			t.Errorf("at an age of %s, the median time left is %s", age, median)
		}
	}
}

func TestTheTimeLeftGrowsWithItsQuantile(t *testing.T) {
	duration := rapid.Map(rapid.Int64Range(0, int64(forever)), func(n int64) time.Duration { return time.Duration(n) })
	rapid.Check(t, func(t *rapid.T) {
		var jobs tally
		for _, age := range rapid.SliceOf(duration).Draw(t, "ages") {
			jobs.add(age, rapid.Bool().Draw(t, "ended"), 1)
		}
		fitted, age := jobs.fit(jobs.fit(nil)), duration.Draw(t, "age")
		var last time.Duration
		for _, quantile := range []float64{0, 0.1, 0.5, 0.9, 0.999} {
			left := fitted.left(age, quantile)
			if left < last || left > forever {
				t.Fatalf("quantile %v is %s, after %s", quantile, left, last)
			}
			last = left
		}
	})
}

func TestTheNinetiethPercentileFollowsPastErrors(t *testing.T) {
	for _, errors := range []struct{ bias, spread float64 }{{0, 0.2}, {1, 0.5}, {-0.5, 1.5}} {
		random, c := rand.New(rand.NewPCG(1, 1)), calibration{}
		wait := func() time.Duration {
			return time.Duration(math.Exp(errors.bias+errors.spread*random.NormFloat64()) * float64(hour))
		}
		for range mostTrials {
			// The longer a wait, the likelier it is not to be over.
			takes, watched := wait(), time.Duration(random.Float64()*float64(12*hour))
			c.trials = append(c.trials, &trial{estimate: hour, waited: min(takes, watched), started: takes <= watched})
		}
		late, within := c.ninetieths()(hour), 0
		for range 10_000 {
			if wait() <= late {
				within++
			}
		}
		if within < 8700 || within > 9300 {
			t.Errorf("with errors of %+v, %d of 10,000 waits are within %s", errors, within, late)
		}
	}
}

func TestBusyQueuesGiveWayInTheHistory(t *testing.T) {
	h := history{}
	add := func(queue quota.Name, jobs int) {
		ended := make([]journal.Record, jobs)
		for i := range ended {
			ended[i].Kind = unique.Make(journal.Kind{Account: quota.Account{Queue: queue}})
		}
		h.add(ended)
	}
	add("small", 100)
	for i := range 20 {
		add(quota.Name(fmt.Sprint("busy", i)), mostEndedInQueue+1)
	}
	var total int
	for _, records := range h {
		total += len(records)
	}
	if total > mostEnded || total < mostEnded/2 || len(h["small"]) != 100 {
		t.Errorf("%d jobs are remembered, and %d of the small queue's", total, len(h["small"]))
	}
}

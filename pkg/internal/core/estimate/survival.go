package estimate

import (
	"math"
	"time"
)

// Ages are counted in bins that each end a quarter later than the last, from a second to over a year.
const (
	bins      = 80
	binGrowth = 1.25
	// tailHazard is for ages at which no job has been seen to end. One in three is then taken to end before its age has doubled.
	tailHazard = 0.13
	// borrowedJobs is the weight that a group gives to what is known of the wider one, in each bin.
	borrowedJobs = 1
)

// forever is longer than any forward run, and far from overflowing a sum.
const forever = 10 * 365 * 24 * time.Hour

// position is an age as a count of bins.
func position(age time.Duration) float64 {
	if age < time.Second {
		return max(0, age.Seconds())
	}
	return min(1+math.Log(age.Seconds())/math.Log(binGrowth), bins-0.5)
}

func ageAt(position float64) time.Duration {
	seconds := position
	if position > 1 {
		seconds = math.Pow(binGrowth, position-1)
	}
	return time.Duration(seconds * float64(time.Second))
}

// tally counts how old the jobs of a group have become. Jobs that still run count too, or only the short ones would be known at first.
type tally struct {
	// ended and reached count the jobs whose age is in each bin, and within is how far into it they have come.
	ended, reached, within [bins]float64
	endedInAll             int
}

func (t *tally) add(age time.Duration, ended bool, weight float64) {
	whole, part := math.Modf(position(age))
	bin := int(whole)
	t.reached[bin] += weight
	t.within[bin] += weight * part
	if ended {
		t.ended[bin] += weight
		t.endedInAll++
	}
}

// survival has the rate at which jobs end, in each bin of age. It is a piecewise exponential model.
type survival [bins]float64

// fit leans on the wider group where this one has few jobs. That is nil for the widest.
func (t *tally) fit(wider *survival) *survival {
	var s survival
	var older float64
	var anyEndedLater bool
	for bin := bins - 1; bin >= 0; bin-- {
		exposure := older + t.within[bin]
		anyEndedLater = anyEndedLater || t.ended[bin] > 0
		switch {
		case wider != nil:
			s[bin] = (t.ended[bin] + borrowedJobs*wider[bin]) / (exposure + borrowedJobs)
		case anyEndedLater:
			s[bin] = t.ended[bin] / max(exposure, 0.1)
		default:
			s[bin] = tailHazard / (exposure + 1)
		}
		older += t.reached[bin]
	}
	return &s
}

// left is that quantile of the time that jobs of that age have yet to run.
func (s *survival) left(age time.Duration, quantile float64) time.Duration {
	hazard := -math.Log1p(-quantile)
	for at := position(age); at < bins; at = math.Floor(at) + 1 {
		rate := s[int(at)]
		inBin := rate * (math.Floor(at) + 1 - at)
		if inBin > hazard {
			return max(0, ageAt(at+hazard/rate)-age)
		}
		hazard -= inBin
	}
	return forever
}

package disruption

import "time"

// rateLimit bounds how many pods are evicted in a minute.
type rateLimit struct {
	// perMinute is 0 for no limit.
	perMinute float64
	// credit is how many more pods were allowed at creditAt. It is negative after a debt.
	credit   float64
	creditAt time.Time
}

func (r *rateLimit) creditBy(now time.Time) float64 {
	return min(r.perMinute, r.credit+r.perMinute*now.Sub(r.creditAt).Minutes())
}

// blockedUntil is zero if that many pods may be evicted now. More than a minute's worth goes ahead on a full credit, and leaves a debt.
func (r *rateLimit) blockedUntil(now time.Time, pods int) time.Time {
	lacking := min(float64(pods), r.perMinute) - r.creditBy(now)
	if r.perMinute == 0 || pods == 0 || lacking <= 0 {
		return time.Time{}
	}
	return now.Add(time.Duration(lacking/r.perMinute*float64(time.Minute)) + time.Millisecond)
}

func (r *rateLimit) spend(now time.Time, pods int) {
	r.credit, r.creditAt = r.creditBy(now)-float64(pods), now
}

// newVictims leaves out the pods that have a notice, which the rate has counted already.
func newVictims(evictions []*Eviction) (count int) {
	for _, e := range evictions {
		for _, p := range e.Pods {
			if p.Notice.IsZero() {
				count++
			}
		}
	}
	return count
}

package driver

import "time"

const (
	// retryAfter covers what no event tells of, such as a plugin that asks another service.
	retryAfter = 10 * time.Second
	// hintInterval limits the retries that events bring, since every update of a bound pod is one.
	hintInterval = time.Second
)

// pluginRetry has gangs tried again after an out-of-tree plugin has objected. It does nothing while none has.
type pluginRetry struct {
	// timerAt is when everything is worked out afresh, and hintAt when only the waiting gangs are tried. Each is zero unless due.
	timerAt, hintAt time.Time
	lastHint        time.Time
}

// arm is for a step in which a plugin objected.
func (r *pluginRetry) arm(now time.Time) {
	if r.timerAt.IsZero() {
		r.timerAt = now.Add(retryAfter)
	}
}

// addDue takes in the news of a step, and adds to it any retry that is due.
func (r *pluginRetry) addDue(now time.Time, n *news) {
	if r.timerAt.IsZero() {
		return
	}
	if n.hinted {
		r.hintAt = r.lastHint.Add(hintInterval)
	}
	switch {
	case !now.Before(r.timerAt):
		n.rulesChanged, r.timerAt, r.hintAt = true, time.Time{}, time.Time{}
	case !r.hintAt.IsZero() && !now.Before(r.hintAt):
		n.neighboursChanged, r.lastHint, r.hintAt = true, now, time.Time{}
	}
}

// wake returns the engine's next wake-up, or an earlier retry. Zero is never.
func (r *pluginRetry) wake(wake time.Time) time.Time {
	for _, due := range []time.Time{r.timerAt, r.hintAt} {
		if !due.IsZero() && (wake.IsZero() || due.Before(wake)) {
			wake = due
		}
	}
	return wake
}

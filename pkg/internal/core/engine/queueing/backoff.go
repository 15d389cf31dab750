package queueing

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

// The first retry comes soon, since most failures are races with another scheduler.
const (
	// FirstBackOff is the wait after one failed bind or plugin.
	FirstBackOff   = 250 * time.Millisecond
	longestBackOff = 10 * time.Second
)

type backOff struct {
	length time.Duration
	until  time.Time
}

// BackOff delays the gang's next turn after an error, for longer each time. The errors of one attempt count once.
func (l *Line) BackOff(g *state.Gang) {
	b := &entries.Of(g).backOff
	if !b.until.After(l.store.Now) {
		b.length = min(max(2*b.length, FirstBackOff), longestBackOff)
		b.until = l.store.Now.Add(b.length)
	}
}

// BackOffEnds is zero unless the gang is backing off.
func (l *Line) BackOffEnds(g *state.Gang) time.Time {
	return l.store.Future(entries.Of(g).backOff.until)
}

// ResetBackOff has the next one start from the shortest again.
func (l *Line) ResetBackOff(g *state.Gang) { entries.Of(g).backOff.length = 0 }

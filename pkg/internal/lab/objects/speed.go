package objects

import (
	"math"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Speed is how many seconds of a trace pass in one real second.
type Speed float64

const century = 100 * 365 * 24 * time.Hour

// Real rounds up, so that nothing happens earlier or lasts less than the trace says.
func (s Speed) Real(span trace.Seconds) time.Duration {
	return time.Duration(min(math.Ceil(float64(span)/float64(s)*float64(time.Second)), float64(century)))
}

// Trace is the inverse of Real.
func (s Speed) Trace(span time.Duration) trace.Seconds {
	return trace.Seconds(span.Seconds() * float64(s))
}

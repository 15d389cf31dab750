package simulation

import (
	"math"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// realTime has a second of the trace last a second of the engine's clock.
const realTime objects.Speed = 1

var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// at puts the first submission at the epoch.
func (s *simulation) at(t trace.Seconds) time.Time { return epoch.Add(realTime.Real(t - s.origin)) }

// seconds is now on the trace's clock, to a millisecond.
func (s *simulation) seconds() trace.Seconds {
	return trace.Seconds(math.Round((float64(s.origin)+s.Now().Sub(epoch).Seconds())*1000) / 1000)
}

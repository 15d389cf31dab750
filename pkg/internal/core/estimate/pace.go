package estimate

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// noWait is what a gang that has room may take to start.
const noWait = 3 * time.Second

// pace is how fast one user's line has moved: how long, while any of their jobs waited, it took to start the latest so many GPUs.
type pace []paceMark

type paceMark struct {
	gpus currency.Milli
	took time.Duration
}

// paceOf takes the user's jobs with the latest to start first. oldest is when the oldest that waits now was submitted.
func paceOf(observed []observation, oldest, now time.Time) (p pace) {
	var mark paceMark
	// Some job has waited for all the time between these two.
	from, until := oldest, now
	for _, o := range observed {
		gpus := o.Kind.Value().GPUs
		if o.Started.Sub(o.Submitted) <= noWait || gpus == 0 {
			continue
		}
		mark.gpus, mark.took = mark.gpus+gpus, mark.took+max(0, until.Sub(moment.Latest(from, o.Started)))
		from, until = moment.Earliest(from, o.Submitted), o.Started
		p = append(p, mark)
	}
	return p
}

// wait is how long that many GPUs would take to start at that pace. It reports false if none of the user's jobs has had to wait.
func (p pace) wait(gpus currency.Milli) (wait time.Duration, known bool) {
	if len(p) == 0 || gpus == 0 {
		return 0, false
	}
	at, _ := slices.BinarySearchFunc(p, gpus, func(m paceMark, gpus currency.Milli) int { return cmp.Compare(m.gpus, gpus) })
	mark := p[min(at, len(p)-1)]
	return rescale(mark.took, time.Duration(mark.gpus), time.Duration(gpus)), true
}

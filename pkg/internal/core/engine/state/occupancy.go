package state

import (
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Occupancy describes a running gang as a possible victim.
type Occupancy struct {
	Priority int32
	GPUs     currency.Milli
	// Elastic is set if the gang has more than its minimum.
	Elastic bool
	// CPUOnGPUNode is set for a gang that uses no GPU, and has a pod on a node with some.
	CPUOnGPUNode bool
	// Serves is set if a controller keeps the gang running for good.
	Serves bool
	// Started is when its first member was placed, and Ends when it has said it will be done, if it has.
	Started, Ends time.Time
	// Backfilled is set if any member was let into reserved room, and BackfillEnds is when the first of those has overrun.
	Backfilled   bool
	BackfillEnds time.Time
}

// MeasureOccupancy returns the gang's as it stands. It reports false unless a member is bound.
func (g *Gang) MeasureOccupancy() (o Occupancy, running bool) {
	placed := Select(g.Placed, (*Pod).Placed)
	if !slices.ContainsFunc(placed, func(p *Pod) bool { return p.State == Bound }) {
		return o, false
	}
	o = Occupancy{Priority: math.MinInt32, Elastic: g.Present.Total() > g.Spec.Size}
	var lastStarted time.Time
	var onGPUNode bool
	for _, p := range placed {
		o.Priority = max(o.Priority, g.RunningPriorityOf(p.Info))
		o.GPUs += p.GPUs
		o.Started, lastStarted = moment.Earliest(o.Started, p.Started), moment.Latest(lastStarted, p.Started)
		onGPUNode = onGPUNode || p.Host != nil && p.Host.Room.Total > 0
		if p.Backfilled {
			o.Backfilled = true
			// An extension must not keep room that the gang got for being short.
			o.BackfillEnds = moment.Earliest(o.BackfillEnds, p.Started.Add(g.runtimeWithin(g.TimeLimit.Unextended(), []*Pod{p})))
		}
	}
	if runtime := g.Runtime(placed); runtime > 0 {
		o.Ends = moment.Earliest(lastStarted.Add(runtime), g.TimeLimit.Ends)
	}
	o.CPUOnGPUNode = onGPUNode && o.GPUs == 0
	o.Serves = o.Ends.IsZero() && placed[0].Info.Owner.Serves()
	return o, true
}

// BackfillOver reports whether a gang that was let into reserved room must leave it on demand.
func (g *Gang) BackfillOver(now time.Time) bool {
	return g.Occupancy.Backfilled && (g.Spec.Preemptible == workload.Freely || !g.Occupancy.BackfillEnds.After(now))
}

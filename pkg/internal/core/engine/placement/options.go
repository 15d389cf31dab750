package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// This file is for claims whose requests list several options, as firstAvailable does.

// Plan looks for free room for one demand. The planner turns to a claim's later options only for want of devices,
// so where the queue's limit is the obstacle, the earlier ones are taken away one by one. The refusal is that of the first.
func (pl *Placer) Plan(g *state.Gang, d *Demand) ([]planner.Assignment, *state.Refusal) {
	assignments, first := pl.planAsAsked(g, d)
	if first == nil || first.Reason != reasons.QueueLimit {
		return assignments, first
	}
	for more := range d.laterOptions() {
		assignments, refusal := pl.planAsAsked(g, pl.demandSkipping(g, d, gangRecords.Of(g).skippedOptions+more+1))
		if refusal == nil || refusal.Cause == planner.Unfinished {
			return assignments, refusal
		}
		first.General = first.General && refusal.General
		first.RetryBy(refusal.RetryAt)
	}
	return nil, first
}

// optionsNeverAllowed counts the first options to leave out so that the gang could start some day, or is 0 if none would do.
// The gang then waits, reserves and evicts for the rest, as if its claims named no others.
func (pl *Placer) optionsNeverAllowed(g *state.Gang, d *Demand) int {
	for skipped := 1; skipped <= d.laterOptions(); skipped++ {
		later := pl.demandSkipping(g, d, skipped)
		if pl.store.Queues.Ever(pl.store.Ask(g, later.Cost)) && pl.fitsEmptied(later, later.Topology) {
			return skipped
		}
	}
	return 0
}

// laterOptions is the most that any request has after its first.
func (d *Demand) laterOptions() (most int) {
	if d.atFace {
		return 0
	}
	for _, m := range d.Pods {
		most = max(most, m.Pod.Devices.LastChoice())
	}
	return most
}

// demandSkipping returns the demand without that many of the first options of each request, at its lowest cost if that matters.
func (pl *Placer) demandSkipping(g *state.Gang, d *Demand, options int) *Demand {
	narrow := func(members []planner.Member) []planner.Member {
		members = slices.Clone(members)
		for i, m := range members {
			pod := devices.Skipping(m.Pod, options)
			members[i].Pod, members[i].GPUs = pod, pl.estimate(pod).GPUs()
		}
		return members
	}
	later := &Demand{Request: d.Request, Product: d.Product, estimatedAt: d.estimatedAt}
	later.Pods, later.Spare = narrow(d.Pods), narrow(d.Spare)
	if d.crowded != nil {
		later.crowded = map[fabric.Constraints]crowdedAnswer{}
	}
	pods := later.sign(len(g.Pending))
	later.Cost = pl.Estimate(g, pods)
	if len(pl.store.Excesses(g, later.Cost, quota.Now)) > 0 {
		pl.lowerEstimates(later.Pods)
		later.Cost = pl.Estimate(g, pods)
	}
	return later
}

func skipOptions(g *state.Gang, options int) {
	r := gangRecords.Of(g)
	if options == r.skippedOptions {
		return
	}
	r.skippedOptions = options
	for _, p := range g.Pending {
		p.Info = devices.Skipping(p.Info, options)
	}
}

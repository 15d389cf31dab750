package engine

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// plan looks for free room. The planner turns to a claim's later firstAvailable options only for want of devices,
// so where the queue's limit is the obstacle, the earlier ones are taken away one by one. The verdict is on the first.
func (e *Engine) plan(g *gang, d *demand) ([]planner.Assignment, *verdict) {
	assignments, first := e.planAsAsked(g, d)
	if first == nil || first.reason != reasons.QueueLimit {
		return assignments, first
	}
	for more := range d.laterChoices() {
		assignments, refusal := e.planAsAsked(g, e.demandSkipping(g, d, g.skippedChoices+more+1))
		if refusal == nil || refusal.Cause == planner.Unfinished {
			return assignments, refusal
		}
		first.General, first.retryAt = first.General && refusal.General, earliest(first.retryAt, refusal.retryAt)
	}
	return nil, first
}

// choicesNeverAllowed counts the first options to leave out so that the gang could start some day, or is 0 if none would do.
// The gang then waits, reserves and evicts for the rest, as if its claims named no others.
func (e *Engine) choicesNeverAllowed(g *gang, d *demand) int {
	for skipped := 1; skipped <= d.laterChoices(); skipped++ {
		later := e.demandSkipping(g, d, skipped)
		if e.tree.Ever(e.asking(g, later.cost)) && e.fitsEmptied(later, later.Topology) {
			return skipped
		}
	}
	return 0
}

// laterChoices is the most options that any request has after its first.
func (d *demand) laterChoices() (most int) {
	if d.atFace {
		return 0
	}
	for _, m := range d.Pods {
		most = max(most, m.Pod.Devices.LastChoice())
	}
	return most
}

// demandSkipping returns the demand without that many of the first options of each request, at its lowest cost if that matters.
func (e *Engine) demandSkipping(g *gang, d *demand, options int) *demand {
	narrow := func(members []planner.Member) []planner.Member {
		members = slices.Clone(members)
		for i, m := range members {
			pod := skipping(m.Pod, options)
			members[i].Pod, members[i].GPUs = pod, e.quote(pod).gpus()
		}
		return members
	}
	later := &demand{Request: d.Request, quoteRound: d.quoteRound, product: d.product}
	later.Pods, later.Spare = narrow(d.Pods), narrow(d.Spare)
	if d.crowded != nil {
		later.crowded = map[fabric.Constraints]crowdedAnswer{}
	}
	pods := later.sign(len(g.candidates))
	later.cost = e.quoted(g, pods)
	if len(e.exceeds(g, later.cost, share.Now)) > 0 {
		e.haggle(later.Pods)
		later.cost = e.quoted(g, pods)
	}
	return later
}

func (g *gang) skipChoices(options int) {
	if options == g.skippedChoices {
		return
	}
	g.skippedChoices = options
	for _, p := range g.candidates {
		p.Pod = skipping(p.Pod, options)
	}
}

func skipping(pod *workload.Pod, options int) *workload.Pod {
	devices := pod.Devices.Skipping(options)
	if devices == pod.Devices {
		return pod
	}
	return pod.Equipped(devices)
}

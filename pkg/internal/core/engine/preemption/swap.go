package preemption

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// A reservation lies on nodes that still run other work. That must not shield the work from the higher priorities of its own
// queue, or a reservation that never comes due would suspend those priorities for good. So a gang may swap: take the place of
// such work, if it takes no more GPUs than that gives up. The reservation loses none of the room that has fallen free for it.

// MaySwap reports whether another queue has reserved a node on which the gang's queue runs work of a lower priority.
func (ev *Evaluator) MaySwap(g *state.Gang) bool {
	_, swappable := ev.swappableNodes(g)
	return len(swappable) > 0
}

// swappableNodes returns those nodes, and all that other queues have reserved.
func (ev *Evaluator) swappableNodes(g *state.Gang) (reserved, swappable sets.Set[types.NodeName]) {
	own, reservations := ev.running[g.Queue], ev.parts.Ledger.All(holds.Reservation)
	if len(reservations) == 0 || g.Turn.Surplus || !own.hasBelow(g.PreemptingPriority()) {
		return nil, nil
	}
	reserved, swappable = sets.New[types.NodeName](), sets.New[types.NodeName]()
	for _, h := range reservations {
		if h.Gang.Queue != g.Queue {
			maps.Copy(reserved, nodesOf(h))
		}
	}
	for _, victim := range own.gangs {
		if victim.Occupancy.Priority >= g.PreemptingPriority() || len(reserved) == 0 {
			break
		}
		for _, p := range victim.Placed {
			if reserved.Has(p.Node) {
				swappable.Insert(p.Node)
			}
		}
	}
	return reserved, swappable
}

// Swap is Nominate for a gang to which those reservations do not give way.
func (ev *Evaluator) Swap(g *state.Gang, refusal *state.Refusal) bool {
	if refusal.WithinQuota {
		return false
	}
	reserved, swappable := ev.swappableNodes(g)
	// Nominate has already noted on the refusal what there is to say.
	scratch := &state.Refusal{}
	defer func() { refusal.RetryBy(scratch.RetryAt) }()
	if len(swappable) == 0 || ev.WaitsForNodes(g, refusal) || !ev.mayEvict(g, scratch) {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(ev.parts.Ledger.All(holds.Reservation)), func(h *holds.Hold) bool { return h.Gang.Queue == g.Queue })
	defer ev.parts.Ledger.Suspend(others...)()
	found := ev.search(g, ev.parts.Placer.Demand(g), reclaim, reserved.Difference(swappable), scratch)
	return found != nil && found.isSwap() && ev.preempt(g, found, refusal)
}

func (c *candidate) isSwap() bool {
	var givenUp currency.Milli
	for _, e := range c.evictions {
		if e.Cause.Reason() != reasons.Preempted {
			return false
		}
		for _, p := range e.Pods {
			givenUp += p.GPUs
		}
	}
	return len(c.evictions) > 0 && givenUp >= currency.Milli(c.demand.Cost[quota.GPU])
}

package placement

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// maxSubstitutions bounds how often one turn sets aside the pods that found no node, to try others in their place.
const maxSubstitutions = 8

// FindRoom looks for free room for the gang's first choice of pods, and then for others. The refusal is that of the first choice.
func (pl *Placer) FindRoom(g *state.Gang) ([]planner.Assignment, *state.Refusal) {
	r := gangRecords.Of(g)
	assignments, first := pl.Plan(g, r.demand)
	// Surplus goes in a pod at a time if it must. Halving gets there in few plans for a large gang.
	for first != nil && first.Cause != planner.Unfinished && g.Turn.Surplus && r.stride != 1 && len(r.demand.Pods) > 1 {
		asked := len(r.demand.Pods)
		pl.LimitSurplus(g, max(1, min(cmp.Or(r.stride, asked), asked)/2))
		assignments, first = pl.Plan(g, r.demand)
	}
	if first == nil || first.Cause == planner.Unfinished || len(r.demand.Pods) == len(g.Pending) {
		return assignments, first
	}
	refusal, pending := first, slices.Clone(g.Pending)
	for range maxSubstitutions {
		pending = withoutLike(pending, pl.store.Pod(refusal.Pod.UID))
		other := pl.askAmong(g, pending, r.stride)
		if other == nil {
			break
		}
		assignments, refusal = pl.Plan(g, other)
		if refusal == nil {
			return assignments, nil
		}
		if refusal.Cause == planner.Unfinished {
			break
		}
	}
	return nil, first
}

// withoutLike takes out a pod that found no node, with its segment or else the pods that would fare the same.
func withoutLike(pending []*state.Pod, refused *state.Pod) []*state.Pod {
	return slices.DeleteFunc(pending, func(p *state.Pod) bool {
		if refused.Segment != nil {
			return p.Segment == refused.Segment
		}
		return p == refused || p.Position == refused.Position && p.Info.Traits == refused.Info.Traits && p.Info.Traits.Coupling == workload.Independent
	})
}

// LimitSurplus has the gang ask for no more than that many pods of it.
func (pl *Placer) LimitSurplus(g *state.Gang, pods int) {
	r := gangRecords.Of(g)
	r.stride, r.demand = pods, pl.Ask(g, pods)
}

// Headroom counts the pods like the gang's first pending one that its queue could add within its entitlement.
func (pl *Placer) Headroom(g *state.Gang) int {
	return pl.store.Queues.Headroom(pl.store.Queues.Leaf(g.Queue), pl.Estimate(g, state.Infos(g.Pending[:1])))
}

// Request completes a demand with what changes from turn to turn.
func (pl *Placer) Request(g *state.Gang, d *Demand) planner.Request {
	request := d.Request
	if holdOut := pl.HoldOut(g, d); holdOut.Level != "" && pl.confinedTo == nil {
		request.Topology.Required = holdOut.Level
	}
	if request.Spread {
		request.Replicas = pl.replicaNodes(g, d.Pods[0].Pod.Service)
	}
	if d.Product != "" {
		request.Avoid = func(node *cluster.Node) bool { return node.Product() != d.Product }
	} else {
		request = pl.WithinProductLimits(request, g, d.Cost)
	}
	if room := pl.confinedTo; room != nil {
		request = request.Avoiding(func(node *cluster.Node) bool { return node.Room.Total > 0 && room.On(node.Name) == 0 })
	}
	if pl.keptOffGPUNodes(g, d) {
		request = request.Avoiding(func(node *cluster.Node) bool { return node.Room.Total > 0 })
	}
	return request
}

// Confine keeps every request off the GPU nodes outside some booked room, until the function that it returns is called.
func (pl *Placer) Confine(room *booking.Room) (undo func()) {
	pl.confinedTo = room
	return func() { pl.confinedTo = nil }
}

// WithinProductLimits keeps a request off the GPU products of which the gang's queue may not have that much more.
func (pl *Placer) WithinProductLimits(request planner.Request, g *state.Gang, cost quota.Amounts) planner.Request {
	ask := pl.store.Ask(g, cost)
	if ask.Queue == nil {
		return request
	}
	spent := pl.store.Queues.Spent(ask)
	if len(spent) == 0 {
		return request
	}
	return request.Avoiding(func(node *cluster.Node) bool { return slices.Contains(spent, node.Product()) })
}

// keptOffGPUNodes is true of work without GPUs that could keep guaranteed ones idle for good.
func (pl *Placer) keptOffGPUNodes(g *state.Gang, d *Demand) bool {
	ask := pl.store.Ask(g, d.Cost)
	usesGPUs := d.Cost[quota.GPU] > 0 || slices.ContainsFunc(g.Placed, func(p *state.Pod) bool { return p.Placed() && p.GPUs > 0 })
	return ask.Pinned && ask.Queue != nil && !usesGPUs && !pl.store.Queues.MayPinGPUNodes(ask)
}

// replicaNodes has the node of each pod of the service that runs, or that is nominated and is not of that gang.
func (pl *Placer) replicaNodes(g *state.Gang, service workload.Service) (nodes []types.NodeName) {
	for p := range pl.books.Replicas(service) {
		if p.State != state.Terminating {
			nodes = append(nodes, p.Node)
		}
	}
	for _, h := range pl.ledger.All(holds.Nomination) {
		if h.Gang != g && pl.store.ProfileOf(h.Gang).Spread && h.Assignments[0].Pod.Service == service {
			for _, a := range h.Assignments {
				nodes = append(nodes, a.Node)
			}
		}
	}
	return nodes
}

// Avoided has the nodes that the gang gets only if it fits nowhere else. The caller must not change it.
func (pl *Placer) Avoided(g *state.Gang) sets.Set[types.NodeName] {
	failedBinds, failedPods := pl.backOffs.FailedNodes(g), pl.nodes.Avoided(g.Pending[0].Info)
	if len(failedPods) == 0 {
		return failedBinds
	}
	return sets.New(failedPods...).Union(failedBinds)
}

func (pl *Placer) planAsAsked(g *state.Gang, d *Demand) ([]planner.Assignment, *state.Refusal) {
	// A faulty claim has no cost to speak of, and is the plainer obstacle.
	faulty := slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Devices.Fault() != nil })
	if refusal := pl.overLimit(g, d, d.Cost); refusal != nil && !faulty {
		return nil, refusal
	}
	request := pl.Request(g, d)
	if avoided := pl.Avoided(g); len(avoided) > 0 {
		elsewhere, _ := planner.Place(pl.store.Cluster, pl.rules, request.Avoiding(func(node *cluster.Node) bool { return avoided.Has(node.Name) }))
		if elsewhere != nil {
			return pl.afford(g, d, request, elsewhere)
		}
	}
	assignments, refusal := planner.Place(pl.store.Cluster, pl.rules, request)
	if refusal != nil {
		return nil, pl.complete(g, d, request, refusal)
	}
	return pl.afford(g, d, request, assignments)
}

// complete adds to the planner's refusal what only the engine knows.
func (pl *Placer) complete(g *state.Gang, d *Demand, request planner.Request, planned *planner.Refusal) *state.Refusal {
	refusal := &state.Refusal{Refusal: *planned, Reason: explain.ReasonOf(planned.Obstacle), RetryAt: pl.HoldOut(g, d).Until}
	if planned.Unoffered {
		if hint := pl.store.Catalog.Hint(); hint != "" {
			refusal.Note(explain.OfferedByDRA{Hint: hint})
		}
	}
	switch {
	case pl.confinedTo != nil: // Nobody is told of this refusal.
	case pl.keptOffGPUNodes(g, d):
		refusal.General = false
		refusal.Note(explain.KeptOffGPUNodes{Queue: g.Queue})
	case request.Avoid != nil:
		refusal.Note(explain.ProductsAtLimit{})
		// If there is room on those, new nodes would go unused for the same reason.
		if _, anywhere := planner.Place(pl.store.Cluster, pl.rules, d.Request); anywhere == nil {
			refusal.Obstacle = explain.OverProductLimit{Needed: currency.Milli(d.Cost[quota.GPU])}
			refusal.Reason, refusal.Notes = explain.ReasonOf(refusal.Obstacle), nil
		}
	}
	return refusal
}

// afford checks a placement at its true cost. If that is too much, it looks among the nodes where the pods cost what was estimated.
func (pl *Placer) afford(g *state.Gang, d *Demand, request planner.Request, assignments []planner.Assignment) ([]planner.Assignment, *state.Refusal) {
	refusal := pl.overLimit(g, d, pl.Cost(g, d, assignments))
	if refusal == nil {
		return assignments, nil
	}
	cheaper, _ := planner.Place(pl.store.Cluster, pl.rules, request.Avoiding(pl.dearerThanEstimated(d)))
	if cheaper != nil && pl.overLimit(g, d, pl.Cost(g, d, cheaper)) == nil {
		return cheaper, nil
	}
	return nil, refusal
}

// OverUserLimit reports whether a gang in line would take its user past a limit.
func (pl *Placer) OverUserLimit(g *state.Gang) bool {
	return pl.store.Queues.LimitsUsers() && pl.Demand(g) != nil && pl.store.Queues.OverUserLimit(pl.store.Ask(g, pl.Demand(g).Cost))
}

func (pl *Placer) overLimit(g *state.Gang, d *Demand, cost quota.Amounts) *state.Refusal {
	excesses := pl.store.Excesses(g, cost, quota.Now)
	if len(excesses) == 0 {
		return nil
	}
	refusal := state.NewRefusal(explain.OverBound(excesses[0]))
	refusal.Pod, refusal.General = d.Pods[0].Pod, true
	refusal.Pinned = slices.ContainsFunc(excesses, func(x quota.Excess) bool { return x.Queue == nil })
	return refusal
}

package engine

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// maxSubstitutions bounds how often one turn sets aside the pods that found no node, to try others in their place.
const maxSubstitutions = 8

// findRoom looks for free room for the gang's first choice of pods, and then for others. The verdict is on the first choice.
func (e *Engine) findRoom(g *gang) ([]planner.Assignment, *verdict) {
	if g.turn.surplus {
		e.rationSurplus(g)
	}
	assignments, first := e.plan(g, g.demand)
	// Surplus goes in a pod at a time if it must. Halving gets there in few plans for a large gang.
	for first != nil && g.turn.surplus && g.stride != 1 && len(g.demand.Pods) > 1 {
		if g.stride == 0 {
			g.stride = len(g.demand.Pods)
		}
		g.stride = max(1, min(g.stride, len(g.demand.Pods))/2)
		g.demand = e.ask(g, g.candidates, g.stride)
		assignments, first = e.plan(g, g.demand)
	}
	if first == nil || len(g.demand.Pods) == len(g.candidates) {
		return assignments, first
	}
	refusal, candidates := first, slices.Clone(g.candidates)
	for range maxSubstitutions {
		culprit, numbered := e.pods[refusal.Pod.UID], g.segments()
		candidates = slices.DeleteFunc(candidates, func(p *pod) bool {
			if numbered != nil {
				return numbered[p] == numbered[culprit]
			}
			return p == culprit || p.Traits == culprit.Traits && p.Traits.Coupling == workload.Independent
		})
		other := e.ask(g, candidates, g.stride)
		if other == nil {
			break
		}
		if assignments, refusal = e.plan(g, other); refusal == nil {
			return assignments, nil
		}
		first.Effort += refusal.Effort
	}
	return nil, first
}

// rationSurplus stops at the queue's entitlement while another queue has a gang ready.
func (e *Engine) rationSurplus(g *gang) {
	if e.line.ready == len(g.lane.ready) {
		return
	}
	if most := max(1, e.headroom(g)); most < len(g.demand.Pods) {
		g.stride = most
		g.demand = e.ask(g, g.candidates, g.stride)
	}
}

func (e *Engine) headroom(g *gang) int {
	return e.tree.Headroom(e.tree.Leaf(g.queue), costOf(podsOf(g.candidates[:1])))
}

func (e *Engine) asking(g *gang, cost share.Amounts) share.Ask {
	return share.Ask{Queue: e.tree.Leaf(g.queue), Cost: cost, Pinned: g.spec.Preemptible == workload.Never}
}

// exceeds finds no bounds for a repair in a queue that has gone.
func (e *Engine) exceeds(g *gang, cost share.Amounts, horizon share.Horizon) []share.Excess {
	if ask := e.asking(g, cost); ask.Queue != nil {
		return e.tree.Exceeds(ask, horizon)
	}
	return nil
}

// request completes a demand with what changes from turn to turn.
func (e *Engine) request(g *gang, d *demand) planner.Request {
	request := d.Request
	if request.Spread {
		for p := range e.replicas[d.Pods[0].Pod.Service] {
			if p.state != leaving {
				request.Replicas = append(request.Replicas, p.node)
			}
		}
	}
	if d.product != "" {
		request.Avoid = func(node *cluster.Node) bool { return e.products[node.Name] != d.product }
	} else if ask := e.asking(g, d.cost); ask.Queue != nil {
		if spent := e.tree.Spent(ask); len(spent) > 0 {
			request.Avoid = func(node *cluster.Node) bool { return slices.Contains(spent, e.products[node.Name]) }
		}
	}
	return request
}

var reasonFor = map[planner.Cause]reasons.Reason{
	planner.NoRoom:  reasons.Unschedulable,
	planner.Blocked: reasons.Blocked,
	planner.Failed:  reasons.SchedulerError,
}

func (e *Engine) plan(g *gang, d *demand) ([]planner.Assignment, *verdict) {
	if excesses := e.exceeds(g, d.cost, share.Now); len(excesses) > 0 {
		return nil, &verdict{Refusal: planner.Refusal{Pod: d.Pods[0].Pod, Detail: excesses[0].Detail, General: true}, reason: reasons.QueueLimit,
			pinned: slices.ContainsFunc(excesses, func(x share.Excess) bool { return x.Queue == nil })}
	}
	request := e.request(g, d)
	if len(g.avoid) > 0 {
		elsewhere := request
		elsewhere.Avoid = func(node *cluster.Node) bool {
			return g.avoid.Has(node.Name) || request.Avoid != nil && request.Avoid(node)
		}
		if assignments, refusal := planner.Place(e.cluster, e.rules, elsewhere); refusal == nil {
			return assignments, nil
		}
	}
	assignments, refusal := planner.Place(e.cluster, e.rules, request)
	if refusal == nil {
		return assignments, nil
	}
	v := &verdict{Refusal: *refusal, reason: reasonFor[refusal.Cause]}
	if request.Avoid != nil {
		v.Detail += "; it is kept off the GPU products of which its queue may have no more"
		// If there is room on those, new nodes would go unused for the same reason.
		if _, anywhere := planner.Place(e.cluster, e.rules, d.Request); anywhere == nil {
			v.reason, v.Detail = reasons.QueueLimit, "needs "+share.GPU.Describe(d.cost[share.GPU])+", and there is room only on GPU products of which its queue may have no more"
		}
	}
	return nil, v
}

// countDemand adds the gang's waiting pods to its queue's demand, unless it could not start even on an emptied cluster.
func (e *Engine) countDemand(g *gang) {
	if g.demand == nil {
		g.demand, g.wants = e.ask(g, g.candidates, g.stride), costOf(podsOf(g.candidates))
	}
	least := g.demand
	if g.turn.surplus && len(least.Pods) > 1 {
		least = e.ask(g, g.candidates, 1)
	}
	fits, known := e.possible[least.shape]
	if !known {
		request := planner.Request{Policy: planner.Policy{Levels: least.Levels}, Topology: least.Topology, Pods: least.Pods}
		if e.unknownLevel(least.Topology) == "" {
			_, refusal := planner.Place(e.emptied, planner.Lasting{Rules: e.rules}, request)
			fits = refusal == nil
		}
		e.possible[least.shape] = fits
	}
	ask := e.asking(g, least.cost)
	g.fits, g.possible = fits, fits && ask.Queue != nil && e.tree.Ever(ask)
	if g.possible {
		e.setWaiting(g, g.wants)
	} else {
		e.setWaiting(g, nil)
	}
}

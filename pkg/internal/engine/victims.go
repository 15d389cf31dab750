package engine

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// findVictims asks for as much surplus as the queue is entitled to, and then for less.
func (e *Engine) findVictims(g *gang, v *verdict) (*demand, *planner.Eviction, *pool) {
	stride := 1
	if g.turn.surplus {
		stride = min(e.headroom(g), len(g.candidates))
		if stride < 1 {
			stride = len(g.candidates)
		}
	}
	// The nodes that are its last choice are so here too.
	avoidances := []sets.Set[types.NodeName]{nil}
	if avoided := e.avoided(g); len(avoided) > 0 {
		avoidances = []sets.Set[types.NodeName]{avoided, nil}
	}
	for ; stride > 0; stride /= 2 {
		d := g.demand
		if g.turn.surplus {
			d = e.ask(g, g.candidates, stride)
		}
		for _, purpose := range e.purposes(g, v) {
			for _, d := range e.byProduct(g, d) {
				for _, avoided := range avoidances {
					if d, found, p := e.preempt(g, d, purpose, v, avoided); found != nil {
						return d, found, p
					}
				}
			}
		}
	}
	if v.shielded {
		v.Detail += "; a disruption budget or minRuntime protects work that it could evict"
	}
	return nil, nil, nil
}

// preempt finds victims for one demand. If the room that they leave costs more than was quoted, the
// claimant's right to it is weighed again at that cost.
func (e *Engine) preempt(g *gang, d *demand, why purpose, v *verdict, avoided sets.Set[types.NodeName]) (*demand, *planner.Eviction, *pool) {
	unmovable, repriced := sets.New[*gang](), false
	for len(unmovable) < maxMoveSearches {
		p := e.newPool(g, d, why, e.rights(g, d))
		if p == nil || why == reclaim && !g.overtaking && p.onlyShares() && e.bides(g, v) {
			break
		}
		p.unmovable = unmovable
		found := p.search(d, avoided)
		v.shielded, v.retryAt = v.shielded || p.shielded, earliest(v.retryAt, p.retryAt)
		if found == nil {
			break
		}
		if why == consolidate {
			stranded := p.rehouse(found)
			if stranded != nil {
				unmovable.Insert(stranded)
				continue
			}
		}
		cost := e.actual(g, d, found.Assignments)
		if cost[share.GPU] <= d.cost[share.GPU] {
			return d, found, p
		}
		if repriced {
			break
		}
		dearer := *d
		dearer.cost, d, repriced = cost, &dearer, true
	}
	return nil, nil, nil
}

func (p *pool) search(d *demand, avoided sets.Set[types.NodeName]) *planner.Eviction {
	g := p.claimant
	leaving := p.leavingPods(g)
	if !p.anyHope(d, leaving) {
		return nil
	}
	request := p.request(g, d)
	if p.horizon(g) > 0 {
		request = request.Avoiding(p.tooLate(g))
	}
	if len(avoided) > 0 {
		request = request.Avoiding(func(node *cluster.Node) bool { return avoided.Has(node.Name) })
	}
	return planner.Preempt(p.cluster, p.rules, request, leaving, p, planner.Quick)
}

// byProduct returns the demand, and then the same on each product whose limit evictions could make room under.
func (e *Engine) byProduct(g *gang, d *demand) []*demand {
	demands := []*demand{d}
	for _, product := range e.tree.Spent(e.asking(g, d.cost)) {
		tied := *d
		tied.product, tied.cost = product, maps.Clone(d.cost)
		tied.cost[share.OfProduct(product)] = d.cost[share.GPU]
		demands = append(demands, &tied)
	}
	return demands
}

func (e *Engine) purposes(g *gang, v *verdict) []purpose {
	purposes := []purpose{reclaim}
	if v.owed && e.urgent(g) {
		purposes = append(purposes, insist)
	}
	if v.reason == reasons.Unschedulable && (v.owed || e.options.Consolidate) && e.consolidates(g) {
		purposes = append(purposes, consolidate)
	}
	return purposes
}

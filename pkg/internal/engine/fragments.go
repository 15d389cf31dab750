package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// maxMoveSearches bounds how often victims are sought again, without a gang that turned out to have nowhere to go.
const maxMoveSearches = 4

// consolidates reports whether running work may be moved to join free GPUs for the gang.
func (e *Engine) consolidates(g *gang) bool {
	return !g.turn.surplus && (e.options.Consolidate || e.urgent(g))
}

// mayMove reports whether the gang may be restarted elsewhere for the claimant.
func (p *pool) mayMove(g *gang, s *source) bool {
	return p.purpose == consolidate && p.toleratesMove(g, s) && !p.unmovable.Has(g) && p.wouldBeAdmitted(g) && p.hasElsewhere(g)
}

// wouldBeAdmitted is false of running work whose queue has since been closed to it. Its replacement would wait for good.
func (p *pool) wouldBeAdmitted(g *gang) bool {
	return p.options.Quotaless || p.tree.Admit(g.queue, g.id.Namespace, p.namespaces[g.id.Namespace]) == nil
}

// toleratesMove is true, by default, only of work that has shown that a restart costs it little, or that runs on borrowed GPUs.
func (p *pool) toleratesMove(g *gang, s *source) bool {
	if len(g.holders) == 0 {
		return false
	}
	owner := g.holders[0].Owner
	switch {
	case owner.UID == "": // A pod without a controller does not come back.
		return false
	case g.spec.Preemptible == workload.Never, g.queue == p.claimant.queue && g.tenure.priority > p.priority:
		return false
	}
	return p.options.Consolidate || s.right != nil && s.right.ByQuota ||
		owner.Kind == "ReplicaSet" || g.spec.CheckpointTimeout.Duration > 0 || g.spec.Preemptible == workload.Freely
}

// hasElsewhere is a quick test that a gang's first pod could go on some node besides its own.
func (p *pool) hasElsewhere(g *gang) bool {
	first := g.holders[0]
	if first.grant != nil || len(p.departing) > 0 {
		return true
	}
	tree := p.cluster.Tree(p.claimant.demand.Levels, p.claimant.spec.Topology)
	gauge := tree.Gauge(cluster.Need{Shape: first.Shape, Requests: first.Requests, Terms: gpu.Terms{Choice: gpu.AnyChoice}})
	slots := gauge.Slots(tree.Root())
	if own := tree.Spot(first.node); own != nil {
		slots -= gauge.Slots(own)
	}
	return slots > 0
}

// rehouse finds each victim that is to be moved a place for once the claimant is in. It returns the first that has none, or nil.
func (p *pool) rehouse(found *planner.Eviction) (stranded *gang) {
	gone := p.leavingPods(p.claimant)
	for _, v := range found.Victims {
		gone = append(gone, v.Pods...)
	}
	seen := map[*workload.Pod]bool{} // A gang's surplus and the whole gang may both be victims.
	gone = slices.DeleteFunc(gone, func(a planner.Assignment) bool {
		twice := seen[a.Pod]
		seen[a.Pod] = true
		return twice
	})
	defer planner.Vacate(p.cluster, p.rules, gone)()
	var taken []planner.Assignment
	defer func() {
		for _, a := range taken {
			p.cluster.Refund(a.Node, a.Load())
		}
	}()
	take := func(assignments []planner.Assignment) {
		for _, a := range assignments {
			p.cluster.Charge(a.Node, a.Load())
		}
		taken = append(taken, assignments...)
	}
	take(found.Assignments)
	for _, u := range p.movedUnits(found) {
		request := p.terms(u.gang)
		request.Pods = p.replacements(u.pods, u.gang.segments())
		if ask := p.asking(u.gang, u.cost); ask.Queue != nil {
			// Its new GPUs must not be of a product of which its queue may have no more.
			spent := p.tree.Spent(ask)
			request = request.Avoiding(func(node *cluster.Node) bool { return slices.Contains(spent, node.Product()) })
		}
		u.moveTo, _ = planner.Place(p.cluster, p.rules, request)
		if u.moveTo == nil {
			return u.gang
		}
		take(u.moveTo)
	}
	return nil
}

// movedUnits has the largest pods first, since they fit the fewest places.
func (p *pool) movedUnits(found *planner.Eviction) (units []*unit) {
	for _, v := range found.Victims {
		if u := p.units[v.Serial]; u.moved {
			units = append(units, u)
		}
	}
	slices.SortStableFunc(units, func(a, b *unit) int { return cmp.Compare(b.pods[0].gpus, a.pods[0].gpus) })
	return units
}

// fragmentsNote ends the message of a gang within its quota, if enough GPUs are free and it is their spread that keeps it out.
func (e *Engine) fragmentsNote(g *gang) string {
	d := g.demand
	wanted, tree := currency.Milli(d.cost[share.GPU]), e.cluster.Tree(d.Levels, d.Topology)
	if wanted == 0 || tree.Root().FreeGPUs < wanted {
		return ""
	}
	largest := slices.MaxFunc(d.Pods, func(a, b planner.Member) int { return cmp.Compare(a.GPUs, b.GPUs) }).GPUs
	var fragments []*cluster.Domain
	var usable, scattered currency.Milli
	for _, spot := range tree.Root().Spots {
		if spot.FreeGPUs == 0 || largest == 0 || !e.inService(spot.Node.Name) {
			continue
		}
		rest := spot.FreeGPUs % largest
		usable, scattered = usable+spot.FreeGPUs-rest, scattered+rest
		if rest > 0 {
			fragments = append(fragments, spot)
		}
	}
	if usable >= wanted || usable+scattered < wanted {
		return ""
	}
	slices.SortStableFunc(fragments, func(a, b *cluster.Domain) int { return cmp.Compare(b.FreeGPUs%largest, a.FreeGPUs%largest) })
	const listed = 3
	var names []string
	for _, spot := range fragments[:min(len(fragments), listed)] {
		names = append(names, fmt.Sprintf("%s on %s", share.GPU.Quantity(int64(spot.FreeGPUs%largest)), spot.Node.Name))
	}
	return fmt.Sprintf(`; it is within its quota, but %s are free only in fragments on %d nodes, such as %s; after its reclaimWithin Muster joins them, by moving borrowers, `+
		`Deployment replicas, and gangs with %s or %s: "true"`, share.GPU.Describe(int64(scattered)), len(fragments), strings.Join(names, ", "), keys.CheckpointTimeout, keys.Preemptible)
}

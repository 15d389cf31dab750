package preemption

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file is for consolidation: running work is restarted elsewhere, to join free GPUs that are spread too thinly.

func (ev *Evaluator) consolidates(g *state.Gang) bool {
	return !g.Turn.Surplus && (ev.store.Options.Consolidate || ev.store.QuotaOverdue(g))
}

// mayMove is false of running work that policy would not let start again, as when its queue has since been closed to it.
func (p *pool) mayMove(g *state.Gang, s *source) bool {
	ev := p.evaluator
	return p.purpose == consolidate && p.toleratesMove(g, s) && !p.unmovable.Has(g) &&
		(ev.store.Options.Quotaless || ev.parts.MayStart(g)) && p.hasElsewhere(g)
}

// toleratesMove is true, by default, only of work that has shown that a restart costs it little, or that runs on borrowed GPUs.
func (p *pool) toleratesMove(g *state.Gang, s *source) bool {
	if len(g.Placed) == 0 {
		return false
	}
	owner := g.Placed[0].Info.Owner
	switch {
	case owner.UID == "": // A pod without a controller does not come back.
		return false
	case g.Spec.Preemptible == workload.Never, g.Queue == p.preemptor.Queue && g.Occupancy.Priority > p.priority:
		return false
	case p.evaluator.parts.Disruption.RepairCutsNotice(p.preemptor, g): // A gang that is moved is owed the time to save its work.
		return false
	}
	return p.evaluator.store.Options.Consolidate || s.right != nil && s.right.ByQuota ||
		owner.Kind == "ReplicaSet" || g.Spec.CheckpointTimeout.Duration > 0 || g.Spec.Preemptible == workload.Freely
}

// hasElsewhere is a quick test that a gang's first pod could go on some node besides its own.
func (p *pool) hasElsewhere(g *state.Gang) bool {
	ev, first := p.evaluator, g.Placed[0]
	if first.Devices != nil || len(ev.parts.Books.Leaving()) > 0 {
		return true
	}
	tree := ev.store.Cluster.Tree(ev.parts.Placer.Demand(p.preemptor).Levels, p.preemptor.Topology)
	gauge := tree.Gauge(cluster.Need{Shape: first.Info.Shape, Requests: first.Info.Requests, Terms: dra.Terms{Choice: dra.AnyChoice}})
	slots := gauge.Slots(tree.Root())
	if own := tree.Host(first.Node); own != nil {
		slots -= gauge.Slots(own)
	}
	return slots > 0
}

// placeMoved finds each victim that is to be moved a place for once the preemptor is in. It returns the first that has none, or nil.
func (p *pool) placeMoved(found *planner.Eviction) (stranded *state.Gang) {
	ev := p.evaluator
	nodes, placer := ev.store.Cluster, ev.parts.Placer
	gone := ev.parts.Books.Vacating(p.preemptor)
	for _, v := range found.Victims {
		gone = append(gone, v.Pods...)
	}
	seen := sets.New[*workload.Pod]() // A gang's surplus and the whole gang may both be victims.
	gone = slices.DeleteFunc(gone, func(a planner.Assignment) bool {
		twice := seen.Has(a.Pod)
		seen.Insert(a.Pod)
		return twice
	})
	defer planner.Vacate(nodes, placer.Rules(), gone)()
	var taken []planner.Assignment
	defer func() {
		for _, a := range taken {
			nodes.Refund(a.Node, a.Load())
		}
	}()
	take := func(assignments []planner.Assignment) {
		for _, a := range assignments {
			nodes.Charge(a.Node, a.Load())
		}
		taken = append(taken, assignments...)
	}
	take(found.Assignments)
	for _, u := range p.movedUnits(found) {
		request := placer.WithinProductLimits(placer.RequestReplacements(u.gang, u.pods, nil), u.gang, u.cost)
		u.moveTo, _ = planner.Place(nodes, placer.Rules(), request)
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
	slices.SortStableFunc(units, func(a, b *unit) int { return cmp.Compare(b.pods[0].GPUs, a.pods[0].GPUs) })
	return units
}

// noteFragments is for a gang within its quota. It says so if enough GPUs are free, and it is their spread that keeps the gang out.
func (ev *Evaluator) noteFragments(g *state.Gang, refusal *state.Refusal) {
	d := ev.parts.Placer.Demand(g)
	wanted, root := currency.Milli(d.Cost[quota.GPU]), ev.store.Cluster.Tree(d.Levels, d.Topology).Root()
	if wanted == 0 || root.FreeGPUs < wanted {
		return
	}
	largest := slices.MaxFunc(d.Pods, func(a, b planner.Member) int { return cmp.Compare(a.GPUs, b.GPUs) }).GPUs
	var fragments []explain.Fragment
	var usable, scattered currency.Milli
	for _, host := range root.Hosts {
		if host.FreeGPUs == 0 || largest == 0 || !ev.parts.Nodes.InService(host.Node.Name) {
			continue
		}
		rest := host.FreeGPUs % largest
		usable, scattered = usable+host.FreeGPUs-rest, scattered+rest
		if rest > 0 {
			fragments = append(fragments, explain.Fragment{Node: host.Node.Name, GPUs: rest})
		}
	}
	if usable < wanted && usable+scattered >= wanted {
		slices.SortStableFunc(fragments, func(a, b explain.Fragment) int { return cmp.Compare(b.GPUs, a.GPUs) })
		refusal.Note(explain.Fragmented{Fragments: fragments})
	}
}

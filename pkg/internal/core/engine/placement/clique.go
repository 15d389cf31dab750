package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// requireClique keeps the members that claim an IMEX channel in one clique, since they are to reach each other over NVLink.
// It does nothing if the gang requires a topology of its own, or no clique is large enough. A node has one channel, and so
// takes one such pod. The request's first anchors must be those of the placed members.
func (pl *Placer) requireClique(g *state.Gang, r *planner.Request, placed []*state.Pod) {
	claimsChannel := func(m planner.Member) bool { return m.Pod.Devices.MultiNode() }
	if g.Spec.Size < 2 || r.Topology.Hard() != (fabric.Constraints{}) || !slices.ContainsFunc(r.Pods, claimsChannel) || !pl.store.Cluster.HasLabel(fabric.Clique) {
		return
	}
	withChannel := g.Spec.Size
	for _, m := range r.Pods {
		if !claimsChannel(m) {
			withChannel--
		}
	}
	withChannel -= len(state.Select(placed, func(p *state.Pod) bool { return lacksChannel(p.Info) }))
	tree := pl.store.Cluster.Tree(r.Levels, fabric.Constraints{Required: fabric.Clique})
	largeEnough := func(clique *cluster.Domain) bool { return clique.Labelled && len(clique.Hosts) >= withChannel }
	if withChannel < 2 || !slices.ContainsFunc(tree.Layers[tree.Depth(fabric.Clique)], largeEnough) {
		return
	}
	r.Topology.Required = fabric.Clique
	exempt := func(position *planner.Position, pod *workload.Pod) {
		position.Exempt = position.Exempt || lacksChannel(pod) && pod.Exemption != workload.NotExempt
	}
	for _, members := range [][]planner.Member{r.Pods, r.Spare} {
		for i := range members {
			exempt(&members[i].Position, members[i].Pod)
		}
	}
	for i, p := range placed {
		exempt(&r.Placed[i].Position, p.Info)
	}
}

// lacksChannel is false of a pod whose claims have not been read, as those of a pod that an earlier leader placed.
func lacksChannel(pod *workload.Pod) bool {
	return !pod.Devices.MultiNode() && (pod.Devices != nil || len(pod.Claims) == 0)
}

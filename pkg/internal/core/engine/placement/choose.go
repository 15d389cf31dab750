package placement

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// This file chooses which of a gang's pending pods it asks for.

// minimum picks the lowest ranks that complete each role, and then the gang, in whole replicas. It returns nil if they are too few.
func minimum(g *state.Gang, pending []*state.Pod) state.PodSet {
	if g.Branches != nil {
		start := g.Branches.Start(sets.New(pending...).Has)
		if !start.Possible() {
			return nil
		}
		return sets.New(start.Pods...)
	}
	chosen, present, groups := state.PodSet{}, maps.Clone(g.Present), inWholeReplicas(pending)
	for _, pods := range groups {
		if slices.ContainsFunc(pods, func(p *state.Pod) bool { return present[p.Info.Role] < g.Spec.RoleSizes[p.Info.Role] }) {
			chosen.Insert(pods...)
			for _, p := range pods {
				present[p.Info.Role]++
			}
		}
	}
	for role, size := range g.Spec.RoleSizes {
		if present[role] < size {
			return nil
		}
	}
	missing := g.Shortfall()
	for i := 0; len(chosen) < missing; i++ {
		if i == len(groups) {
			return nil
		}
		chosen.Insert(groups[i]...)
	}
	return chosen
}

// someSurplus picks the lowest ranks, up to the stride and then to the end of a replica and of a segment.
func someSurplus(pending []*state.Pod, stride int) state.PodSet {
	chosen, begun := state.PodSet{}, sets.New[*planner.Subgroup]()
	for _, pods := range inWholeReplicas(pending) {
		segment := pods[0].Segment
		if stride == 0 || len(chosen) < stride || segment != nil && begun.Has(segment) {
			chosen.Insert(pods...)
			begun.Insert(pods[len(pods)-1].Segment)
		}
	}
	return chosen
}

// inWholeReplicas groups pending pods into the least that can be placed: the rest of a replica, or a pod that is in none.
// It leaves out the replicas that those pods would not complete. Replicas that are partly placed come first.
func inWholeReplicas(pending []*state.Pod) [][]*state.Pod {
	groups := make([][]*state.Pod, 0, len(pending))
	var indexOf map[*state.Replica]int
	for i, p := range pending {
		if index, begun := indexOf[p.Replica]; begun {
			groups[index] = append(groups[index], p)
			continue
		}
		if p.Replica != nil {
			if indexOf == nil {
				indexOf = map[*state.Replica]int{}
			}
			indexOf[p.Replica] = len(groups)
		}
		groups = append(groups, pending[i:i+1:i+1])
	}
	if indexOf == nil {
		return groups
	}
	groups = slices.DeleteFunc(groups, func(pods []*state.Pod) bool {
		r := pods[0].Replica
		return r != nil && len(r.Placed)+len(pods) < r.Size
	})
	slices.SortStableFunc(groups, func(a, b []*state.Pod) int {
		if a[0].Replica.PartlyPlaced() == b[0].Replica.PartlyPlaced() {
			return 0
		}
		return state.FirstIf(a[0].Replica.PartlyPlaced())
	})
	return groups
}

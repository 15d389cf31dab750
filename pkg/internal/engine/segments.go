package engine

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// segments numbers the runs of ranks. It is nil for a gang without them, and lacks the pods that are in none.
type segments map[*pod]planner.Segment

// segments counts ranks within each series. Pods that have no rank get the lowest free ones.
func (g *gang) segments() segments {
	if g.spec.SegmentSize == 0 {
		return nil
	}
	type series struct {
		role  workload.Role
		owner workload.Owner
		named workload.Series
	}
	seriesOf := func(p *pod) series {
		if p.Series != "" {
			return series{named: p.Series}
		}
		return series{role: p.Role, owner: p.Owner}
	}
	type rank struct {
		series
		workload.Rank
	}
	members, taken := slices.Concat(g.holders, g.candidates), sets.New[rank]()
	slices.SortFunc(members, func(a, b *pod) int { return workload.CompareRanks(a.Pod, b.Pod) })
	for _, p := range members {
		if p.Rank != workload.NoRank || !p.holdsNode() {
			p.rank = p.Rank
		}
		taken.Insert(rank{seriesOf(p), p.rank})
	}
	numbered, numbers, free := segments{}, map[rank]planner.Segment{}, map[series]workload.Rank{}
	for _, p := range members {
		s, size := seriesOf(p), cmp.Or(int(p.OwnSegmentSize), g.spec.SegmentSize)
		if size < 0 {
			continue
		}
		for ; p.rank == workload.NoRank; free[s]++ {
			if !taken.Has(rank{s, free[s]}) {
				p.rank = free[s]
			}
		}
		start := rank{s, p.rank - p.rank%workload.Rank(size)}
		if numbers[start] == 0 {
			numbers[start] = planner.Segment(len(numbers) + 1)
		}
		numbered[p] = numbers[start]
	}
	return numbered
}

// minimum picks the lowest ranks that complete each role, and then the gang, in whole replicas.
func (c *census) minimum(candidates []*pod) sets.Set[*pod] {
	chosen, present, groups := sets.New[*pod](), maps.Clone(c.present), inWholeReplicas(candidates)
	for _, pods := range groups {
		if slices.ContainsFunc(pods, func(p *pod) bool { return present[p.Role] < c.spec.RoleSizes[p.Role] }) {
			chosen.Insert(pods...)
			for _, p := range pods {
				present[p.Role]++
			}
		}
	}
	for role, size := range c.spec.RoleSizes {
		if present[role] < size {
			return nil
		}
	}
	missing := c.shortfall()
	for i := 0; len(chosen) < missing; i++ {
		if i == len(groups) {
			return nil
		}
		chosen.Insert(groups[i]...)
	}
	return chosen
}

// someSurplus picks the lowest ranks, up to the stride and then to the end of a replica and of a segment.
func someSurplus(candidates []*pod, numbered segments, stride int) sets.Set[*pod] {
	chosen, begun := sets.New[*pod](), sets.New[planner.Segment]()
	for _, pods := range inWholeReplicas(candidates) {
		segment := numbered[pods[0]]
		if stride == 0 || len(chosen) < stride || segment != 0 && begun.Has(segment) {
			chosen.Insert(pods...)
			begun.Insert(numbered[pods[len(pods)-1]])
		}
	}
	return chosen
}

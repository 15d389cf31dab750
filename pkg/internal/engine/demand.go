package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// demand is a request that a gang could make.
type demand struct {
	planner.Request
	// signature is empty unless other gangs with the same one must get the same refusal.
	signature signature
}

type signature string

// segments numbers the runs of ranks. It is nil for a gang without them.
type segments map[*pod]planner.Segment

// segments counts ranks within each role and owner. Pods that have no rank get the lowest free ones.
func (g *gang) segments() segments {
	if g.spec.SegmentSize == 0 {
		return nil
	}
	type series struct {
		role  workload.Role
		owner workload.Owner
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
		taken.Insert(rank{series{p.Role, p.Owner}, p.rank})
	}
	numbered, numbers, free := segments{}, map[rank]planner.Segment{}, map[series]workload.Rank{}
	for _, p := range members {
		s := series{p.Role, p.Owner}
		for ; p.rank == workload.NoRank; free[s]++ {
			if !taken.Has(rank{s, free[s]}) {
				p.rank = free[s]
			}
		}
		start := rank{s, p.rank - p.rank%workload.Rank(g.spec.SegmentSize)}
		if numbers[start] == 0 {
			numbers[start] = planner.Segment(len(numbers) + 1)
		}
		numbered[p] = numbers[start]
	}
	return numbered
}

// ask returns what the gang wants next out of those candidates, or nil if they are too few.
func (e *Engine) ask(g *gang, candidates []*pod) *demand {
	numbered := g.segments()
	var chosen sets.Set[*pod]
	if g.turn.surplus {
		chosen = g.someSurplus(candidates, numbered)
	} else {
		chosen = g.minimum(candidates)
	}
	if len(chosen) == 0 {
		return nil
	}
	d := &demand{Request: planner.Request{Policy: e.profiles[g.spec.Profile].Policy, Topology: g.spec.Topology}}
	for _, p := range candidates {
		if member := (planner.Member{Pod: p.Pod, Segment: numbered[p]}); chosen.Has(p) {
			d.Pods = append(d.Pods, member)
		} else if !g.turn.surplus {
			d.Spare = append(d.Spare, member)
		}
	}
	for _, p := range g.holders {
		d.Placed = append(d.Placed, planner.Anchor{Node: p.node, Segment: numbered[p]})
	}
	d.sign()
	return d
}

// minimum picks the lowest ranks that complete each role, and then the gang.
func (c *census) minimum(candidates []*pod) sets.Set[*pod] {
	chosen, present := sets.New[*pod](), maps.Clone(c.present)
	for _, p := range candidates {
		if role := p.Role; present[role] < c.spec.RoleSizes[role] {
			chosen.Insert(p)
			present[role]++
		}
	}
	for role, size := range c.spec.RoleSizes {
		if present[role] < size {
			return nil
		}
	}
	missing := c.shortfall()
	for i := 0; len(chosen) < missing; i++ {
		if i == len(candidates) {
			return nil
		}
		chosen.Insert(candidates[i])
	}
	return chosen
}

// someSurplus picks the lowest ranks, up to the stride and then to the end of a segment.
func (g *gang) someSurplus(candidates []*pod, numbered segments) sets.Set[*pod] {
	chosen, begun := sets.New[*pod](), sets.New[planner.Segment]()
	for _, p := range candidates {
		if segment := numbered[p]; g.stride == 0 || len(chosen) < g.stride || segment != 0 && begun.Has(segment) {
			chosen.Insert(p)
			begun.Insert(segment)
		}
	}
	return chosen
}

func (d *demand) sign() {
	// Messages about mixed pods name one, and coupled pods' rules are their own.
	first := d.Pods[0].Pod.Traits
	if len(d.Placed) > 0 || first.Coupling != workload.Independent ||
		slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Traits != first }) {
		return
	}
	var text strings.Builder
	fmt.Fprint(&text, d.Pods[0].Pod.Profile, d.Topology, first.Class, len(d.Pods))
	for _, member := range d.Pods {
		if member.Segment != 0 {
			fmt.Fprint(&text, " ", member.Segment)
		}
	}
	d.signature = signature(text.String())
}

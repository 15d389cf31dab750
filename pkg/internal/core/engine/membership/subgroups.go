package membership

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file gives each member its position in the gang's topology. From the outside in, a member lies in the subgroups
// that its group object declares, in its role, and in its segments.

// series is the members among which ranks are counted.
type series struct {
	role  workload.Role
	owner workload.Owner
	named workload.Series
}

func seriesOf(p *state.Pod) series {
	if p.Info.Series != "" {
		return series{named: p.Info.Series}
	}
	return series{role: p.Info.Role, owner: p.Info.Owner}
}

type rank struct {
	series
	workload.Rank
}

// subgroupID is equal for the members of one subgroup.
type subgroupID struct {
	parent *planner.Subgroup
	name   string
	// These are set for a segment.
	first rank
	size  int
	level fabric.Key
}

type positioner struct {
	*Members
	gang      *state.Gang
	subgroups map[subgroupID]*planner.Subgroup
	// parents has the subgroup in which each segment was first seen.
	parents map[subgroupID]*planner.Subgroup
	// taken has the ranks in use, and nextFree the lowest in each series that may not be.
	taken    sets.Set[rank]
	nextFree map[series]workload.Rank
	fault    error
}

// position sets the gang's topology and the positions of its members. It returns what is wrong with them, if anything is.
func (m *Members) position(g *state.Gang) error {
	g.Topology = fabric.Constraints{Required: m.resolve(g, g.Spec.Topology.Required), Preferred: m.resolve(g, g.Spec.Topology.Preferred)}
	usesGPU := func(p *state.Pod) bool {
		return len(p.Info.Claims) > 0 || p.Info.Devices != nil || m.store.Cluster.Face().Worth(p.Info.Requests) > 0
	}
	several := len(g.Placed)+len(g.Pending) > 1
	anyGPU, nested := several && (slices.ContainsFunc(g.Placed, usesGPU) || slices.ContainsFunc(g.Pending, usesGPU)), g.Spec.SegmentSize > 0
	for _, pods := range [...][]*state.Pod{g.Placed, g.Pending} {
		for _, p := range pods {
			levels := roleLevels(g, p)
			asks := p.Info.OwnRoleTopology && levels.Required == g.Spec.Topology.Required || p.Info.OwnSegmentSize > 0
			exempt := p.Info.Exemption == workload.Exempt || p.Info.Exemption == "" && anyGPU && !asks && !usesGPU(p)
			p.Position, p.Segment, p.Indivisible = planner.Position{Exempt: exempt}, nil, nil
			nested = nested || levels != workload.Levels{} || len(p.Info.Subgroups) > 0
		}
	}
	if !nested {
		return nil
	}
	ps := &positioner{
		Members: m, gang: g, subgroups: map[subgroupID]*planner.Subgroup{}, parents: map[subgroupID]*planner.Subgroup{},
		taken: sets.New[rank](), nextFree: map[series]workload.Rank{},
	}
	return ps.positionAll()
}

// resolve puts a label in place of a tier.
func (m *Members) resolve(g *state.Gang, key fabric.Key) fabric.Key {
	if !key.IsTier() {
		return key
	}
	m.tiered = true
	return key.Resolve(m.store.Cluster.Tree(m.store.ProfileOf(g).Levels, fabric.Constraints{}).Levels)
}

// roleLevels are those that the pods of a role agree on. A placeholder has its own, for a role that has no pod yet.
func roleLevels(g *state.Gang, p *state.Pod) workload.Levels {
	return cmp.Or(g.Spec.RoleTopologies[p.Info.Role], p.Info.RoleTopologies[p.Info.Role])
}

func (ps *positioner) positionAll() error {
	g := ps.gang
	members := slices.Concat(g.Placed, g.Pending)
	slices.SortFunc(members, state.CompareRanks)
	for _, p := range members {
		if p.Info.Rank != workload.NoRank || !p.Placed() {
			p.Rank = p.Info.Rank
		}
		ps.taken.Insert(rank{seriesOf(p), p.Rank})
	}
	for _, p := range members {
		ps.place(p)
	}
	ps.hoist(members)
	for _, s := range ps.subgroups {
		g.Topology.SubgroupsRequire, g.Topology.SubgroupsPrefer = g.Topology.SubgroupsRequire.With(s.Required), g.Topology.SubgroupsPrefer.With(s.Preferred)
	}
	if levels := len(g.Topology.Keys()); levels > fabric.MaxGangLevels {
		g.Topology = fabric.Constraints{}
		return fmt.Errorf("it names %d topology levels, and a gang may name at most %d", levels, fabric.MaxGangLevels)
	}
	return ps.fault
}

func (ps *positioner) place(p *state.Pod) {
	role := "role " + string(p.Info.Role)
	if p.Info.Role == "" {
		role = "the unnamed role"
	}
	for _, s := range p.Info.Subgroups {
		switch {
		case ps.repeatsGang(p, s):
		case s.SegmentSize > 0:
			ps.enterSegment(p, s.SegmentSize, s.SegmentSize, s.Levels)
		case s.Name == "":
			ps.enter(p, subgroupID{name: role}, s.Levels)
		default:
			ps.enter(p, subgroupID{name: "subgroup " + s.Name}, s.Levels)
		}
		if s.Indivisible && p.Indivisible == nil {
			p.Indivisible = p.Subgroup
		}
	}
	if levels := roleLevels(ps.gang, p); levels != (workload.Levels{}) && (!p.Exempt || p.Info.OwnRoleTopology) {
		ps.enter(p, subgroupID{name: role}, levels)
	}
	segments := ps.gang.Spec.Segments()
	if p.Exempt || len(segments) == 0 || p.Info.OwnSegmentSize < 0 {
		return
	}
	segments[0].Size = cmp.Or(int(p.Info.OwnSegmentSize), segments[0].Size)
	for _, s := range segments {
		id := ps.enterSegment(p, s.Size, segments[0].Size, workload.Levels{Required: s.Level})
		parent, seen := ps.parents[id]
		if seen && parent != p.Subgroup.Parent {
			ps.fault = fmt.Errorf("the segment of pod %s has pods of roles or subgroups that have topologies of their own; use %s or those, and not both",
				p.Info.Name, keys.SegmentTopology)
		}
		ps.parents[id] = p.Subgroup.Parent
	}
}

// repeatsGang reports whether a subgroup asks only what the keys of a gang with segments ask already. It is left out, so that its
// pods share their segments with members that have only the keys, as those whose marks were written from Kueue's slices may.
func (ps *positioner) repeatsGang(p *state.Pod, s workload.Subgroup) bool {
	spec := &ps.gang.Spec
	switch {
	case spec.SegmentSize == 0 || p.Exempt || s.Indivisible || s.Minimum > 0:
		return false
	case s.SegmentSize > 0:
		return slices.Contains(spec.Segments(), workload.Segment{Size: s.SegmentSize, Level: s.Required})
	}
	return (s.Required == "" || s.Required == spec.Topology.Required) && (s.Preferred == "" || s.Preferred == spec.Topology.Preferred)
}

// enter moves a pod into a subgroup within the one that it is in.
func (ps *positioner) enter(p *state.Pod, id subgroupID, levels workload.Levels) {
	id.parent = p.Subgroup
	if ps.subgroups[id] == nil {
		ps.subgroups[id] = &planner.Subgroup{
			Parent: p.Subgroup, Name: id.name, SegmentSize: id.size,
			Required: ps.resolve(ps.gang, levels.Required), Preferred: ps.resolve(ps.gang, levels.Preferred),
		}
	}
	p.Subgroup = ps.subgroups[id]
}

// enterSegment counts the runs of that size afresh within each run of the outer size. A pod that has no rank gets the lowest free one.
func (ps *positioner) enterSegment(p *state.Pod, size, outer int, levels workload.Levels) subgroupID {
	s := seriesOf(p)
	for ; p.Rank == workload.NoRank; ps.nextFree[s]++ {
		if !ps.taken.Has(rank{s, ps.nextFree[s]}) {
			p.Rank = ps.nextFree[s]
		}
	}
	id := subgroupID{first: rank{s, p.Rank - p.Rank%workload.Rank(outer)%workload.Rank(size)}, size: size, level: levels.Required}
	ps.enter(p, id, levels)
	p.Segment = cmp.Or(p.Segment, p.Subgroup)
	return id
}

// hoist makes the level of a subgroup the gang's own, if that has none and the subgroup has every member that is not exempt.
// The planner then compares whole domains, as it does for any gang with a required level.
func (ps *positioner) hoist(members []*state.Pod) {
	outermost := func(p *state.Pod) (outer *planner.Subgroup) {
		for s := range p.Subgroup.Outwards() {
			if s.Required != "" {
				outer = s
			}
		}
		return outer
	}
	first := state.Find(members, func(p *state.Pod) bool { return !p.Exempt })
	if first == nil || ps.gang.Topology.Required != "" {
		return
	}
	whole := outermost(first)
	if whole == nil || whole.Name == "" || slices.ContainsFunc(members, func(p *state.Pod) bool { return !p.Exempt && outermost(p) != whole }) {
		return
	}
	for _, p := range members {
		p.Exempt = p.Exempt && outermost(p) != whole
	}
	ps.gang.Topology.Required, whole.Required = whole.Required, ""
}

package membership

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// A gang whose minimum counts subgroups has no fixed size: that depends on which of them start. So at each count the subgroups
// that are nearest to running are taken for its minimum, as roles with sizes. Each of the others is a replica of its surplus.

func everyPod(*state.Pod) bool { return true }

// countBranches sets the gang's branches, and the sizes that follow from them. It does nothing for a gang without any.
func countBranches(g *state.Gang, live []*state.Pod) {
	r := gangRecords.Of(g)
	g.Branches, r.missingSubgroups = nil, nil
	if !g.Spec.Derived || !slices.ContainsFunc(live, func(p *state.Pod) bool { return p.Info.HasSubgroupMinimums() }) {
		return
	}
	g.Branches = buildBranches(g, live)
	start, sizes := g.Branches.Start(everyPod), workload.Headcount{}
	for _, role := range start.Roles {
		sizes[role.Role] = role.Minimum
	}
	for _, b := range start.Lacking {
		// No pod has this role, so the gang stays short by a pod for each subgroup that it has yet to see.
		sizes[workload.Role("subgroups of "+b.Name)] = b.Minimum - b.Countable()
		r.missingSubgroups = explain.MissingSubgroups{Of: b.Name, Exist: b.Countable(), Minimum: b.Minimum}
	}
	g.Spec.Size, g.Spec.RoleSizes = max(1, sizes.Total()), sizes
	g.Stated.Size = g.Spec.Size
}

func buildBranches(g *state.Gang, live []*state.Pod) *state.Branch {
	type address struct {
		parent *state.Branch
		name   string
	}
	var top state.Branch
	branches, roles := map[address]*state.Branch{}, sets.New[workload.Role]()
	innermost := func(pod *workload.Pod) *state.Branch {
		b := &top
		for _, subgroup := range pod.Subgroups {
			at := address{b, subgroup.Name}
			if branches[at] == nil {
				branches[at] = &state.Branch{Name: subgroup.Name, Minimum: max(1, subgroup.Minimum), Optional: subgroup.Minimum == 0}
				b.Children = append(b.Children, branches[at])
			}
			b = branches[at]
		}
		b.Role, b.Present = pod.Role, g.Present[pod.Role]
		roles.Insert(pod.Role)
		return b
	}
	// Pending pods come first, since they have the minimums as they now stand.
	for _, p := range slices.Concat(g.Pending, live) {
		if p.Info.HasSubgroupMinimums() {
			innermost(p.Info)
		}
	}
	succeeded := runOf(g).succeeded
	for _, uid := range slices.Sorted(maps.Keys(succeeded)) {
		if pod := succeeded[uid]; pod.HasSubgroupMinimums() && g.Present[pod.Role] > 0 {
			innermost(pod)
		}
	}
	for _, p := range slices.Concat(g.Placed, g.Pending) {
		switch {
		case !p.Info.HasSubgroupMinimums():
		case p.Placed():
			b := innermost(p.Info)
			b.Placed = append(b.Placed, p)
		default:
			b := innermost(p.Info)
			b.Pending = append(b.Pending, p)
		}
	}
	// Once the pods of a finished subgroup are deleted, nothing says where it was. It counts everywhere, so that no gang looks broken for it.
	for role, present := range g.Present {
		if present == 0 || roles.Has(role) {
			continue
		}
		for _, b := range branches {
			if b.Children != nil {
				b.Minimum = max(1, b.Minimum-1)
			}
		}
	}
	return top.Children[0]
}

// groupSurplusBranches makes a replica of the minimum of each subgroup that the gang does not need. It returns the pending pods
// that must wait until that has nodes.
func groupSurplusBranches(g *state.Gang) (later []*state.Pod) {
	if g.Branches == nil {
		return nil
	}
	for surplus := g.Branches.Start(everyPod).Others; len(surplus) > 0; surplus = surplus[1:] {
		b := surplus[0]
		start := b.Start(everyPod)
		replica := &state.Replica{ID: state.ReplicaID{Name: b.Name}, Pending: start.Pods}
		for _, role := range start.Roles {
			finished := role.Present - len(role.Placed)
			replica.Placed = append(replica.Placed, role.Placed[:min(len(role.Placed), max(0, role.Minimum-finished))]...)
		}
		replica.Size = len(replica.Placed) + len(replica.Pending) + start.Absent + len(start.Lacking)
		for _, p := range slices.Concat(replica.Placed, replica.Pending) {
			p.Replica = replica
		}
		g.Replicas = append(g.Replicas, replica)
		if len(replica.Placed) == replica.Size {
			surplus = append(surplus, start.Others...)
			continue
		}
		for _, p := range b.AllPending() {
			if p.Replica != replica {
				p.Replica, later = replica, append(later, p)
			}
		}
	}
	return later
}

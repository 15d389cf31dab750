package membership

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// groupReplicas gives each member its replica, if it is part of one.
func groupReplicas(g *state.Gang) {
	g.Replicas = nil
	var byID map[state.ReplicaID]*state.Replica
	var unnamed workload.Headcount
	for _, p := range slices.Concat(g.Placed, g.Pending) {
		p.Replica = nil
		stated := podRecords.Of(p).replica
		if stated.Size == 0 || g.ID.Lone != "" || g.Branches != nil {
			continue
		}
		if byID == nil {
			byID, unnamed = map[state.ReplicaID]*state.Replica{}, workload.Headcount{}
		}
		id := state.ReplicaID{Name: stated.Name}
		if id.Name == "" {
			id.Role, id.Number = p.Info.Role, unnamed[p.Info.Role]/stated.Size
			unnamed[p.Info.Role]++
		}
		if byID[id] == nil {
			byID[id] = &state.Replica{ID: id, Size: stated.Size}
			g.Replicas = append(g.Replicas, byID[id])
		}
		p.Replica = byID[id]
		p.Replica.Size = min(p.Replica.Size, stated.Size)
		if p.Placed() {
			p.Replica.Placed = append(p.Replica.Placed, p)
		} else {
			p.Replica.Pending = append(p.Replica.Pending, p)
		}
	}
}

// setAsideIncomplete takes the pods whose replica lacks others out of the pending, and those that are to come later.
// A gang that lacks members anyway just says so.
func (m *Members) setAsideIncomplete(g *state.Gang, later []*state.Pod) {
	if len(g.Replicas) == 0 || m.Missing(g) != nil {
		return
	}
	incomplete := func(p *state.Pod) bool {
		r := p.Replica
		return r != nil && len(r.Placed)+len(r.Pending) < r.Size
	}
	g.Incomplete = state.Select(g.Pending, incomplete)
	g.Pending = slices.DeleteFunc(g.Pending, incomplete)
	if len(later) > 0 {
		isLater := sets.New(later...).Has
		g.Incomplete = append(g.Incomplete, state.Select(g.Pending, isLater)...)
		g.Pending = slices.DeleteFunc(g.Pending, isLater)
	}
}

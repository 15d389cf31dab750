package membership

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// splitRevisions gives a new revision a gang of its own where it cannot share one with the old: their keys disagree, the old
// has never started and may never fit, or the old one's required domain may have no node to spare. It reports whether it has moved any pod.
func (m *Members) splitRevisions(g *state.Gang, live []*state.Pod) (changed bool) {
	firsts := oneOfEachRolling(live)
	if len(firsts) == 0 {
		return false
	}
	changed = m.followRevisions(g, live)
	if changed {
		return true
	}
	var newer, older []*state.Pod
	updated := sets.New[*workloadState]()
	for _, p := range live {
		switch {
		case p.IsPlaceholder():
		case p.State == state.Pending && revisionOf(p).Name != "" && !revisionOf(p).Superseded:
			newer = append(newer, p)
			updated.Insert(workloadOf(p))
		default:
			older = append(older, p)
		}
	}
	// A workload that keeps its pods would be left without the others.
	stays := func(p *state.Pod) bool { return !revisionOf(p).Superseded || !updated.Has(workloadOf(p)) }
	if len(newer) == 0 || len(older) == 0 || slices.ContainsFunc(older, stays) {
		return false
	}
	spec, fault := workload.Agree(workload.Spec{}, state.Infos(newer))
	if fault != nil {
		return false
	}
	agreed := runOf(g).agreed
	_, disagreement := workload.Agree(agreed, state.RealInfos(live))
	// Members that leave a key out follow the others, so a key that the update removes would stand for as long as the gang runs.
	removed := len(g.Placed) > 0 && (spec.Size == 0 && !agreed.Derived || spec.Topology != agreed.Topology || dropsRoleTopology(spec, agreed, newer))
	// A StatefulSet replaces its pods in place, and may keep two revisions for good.
	surges := newer[0].Info.Owner != older[0].Info.Owner
	hindered := surges && (len(g.Placed) == 0 || newer[0].Info.RequiresTopology() || spec.Topology.Required != "")
	wholeGang := len(firsts) == 1 && spec.Size <= originOf(newer[0]).Pods
	to := g.ID.Split(revisionOf(newer[0]).Name)
	apart := disagreement != nil || wholeGang && (removed || hindered)
	if !apart || to == g.ID {
		return false
	}
	m.reassign(newer, to)
	return true
}

func dropsRoleTopology(spec, agreed workload.Spec, newer []*state.Pod) bool {
	return slices.ContainsFunc(newer, func(p *state.Pod) bool { return spec.RoleTopologies[p.Info.Role] != agreed.RoleTopologies[p.Info.Role] })
}

// followRevisions sends the replacement of a superseded pod to the gang in which the rest of its revision runs.
func (m *Members) followRevisions(g *state.Gang, live []*state.Pod) (changed bool) {
	for _, p := range live {
		if p.State != state.Pending || !revisionOf(p).Superseded || len(workloadOf(p).gangs) < 2 {
			continue
		}
		if to := gangOfRevision(p); to != nil && to != g {
			m.reassign([]*state.Pod{p}, to.ID)
			changed = true
		}
	}
	return changed
}

// gangOfRevision returns the gang of the pod's name in which its revision has nodes, or nil.
func gangOfRevision(p *state.Pod) *state.Gang {
	runs := func(q *state.Pod) bool { return q.Placed() && revisionOf(q).Name == revisionOf(p).Name }
	for _, g := range workloadOf(p).sortedGangs() {
		if g.ID.Declared() == p.Info.Gang.Declared() && slices.ContainsFunc(g.Members, runs) {
			return g
		}
	}
	return nil
}

// anchorAgainAfter is how soon room that has come free elsewhere is noticed.
const anchorAgainAfter = 10 * time.Second

// Anchors stand for members in the required domain that has been chosen for a new revision.
func (m *Members) Anchors(g *state.Gang) []planner.Anchor { return gangRecords.Of(g).rollout.anchors }

// anchorRollout chooses the required domain for a new revision that has yet to start. Its first pods would fit almost any, and the
// rest must follow them. That is the old revision's domain, unless the update needs a spare node that only another has.
func (m *Members) anchorRollout(g *state.Gang) {
	r, level := &gangRecords.Of(g).rollout, g.Topology.Required
	r.anchors, r.anchorAgainAt = nil, time.Time{}
	if !r.rolling || level == "" || len(g.Pending) == 0 || len(g.Placed) > 0 || m.store.UnknownLevel(g.Topology) != nil {
		return
	}
	first := g.Pending[0]
	tree := m.store.Cluster.Tree(m.store.ProfileOf(g).Levels, fabric.Constraints{Required: level})
	depth, gauge := tree.Depth(level), tree.Gauge(cluster.Need{Shape: first.Info.Shape, Requests: first.Info.Requests, Devices: first.Info.Devices})
	// freed counts, by domain, the room that the old revision will leave.
	freed := map[*cluster.Domain]int{}
	var staying int
	for q := range workloadOf(first).pods {
		if host := tree.Host(q.Node); host != nil && otherRevision(first, q) {
			freed[host.At(depth)]++
			if q.State != state.Terminating {
				staying++
			}
		}
	}
	shrinking := staying < originOf(first).Pods
	var old, others []*cluster.Domain
	for _, domain := range tree.Layers[depth] {
		free := gauge.Slots(domain)
		switch {
		case !domain.Labelled || free+freed[domain] < g.Stated.Size:
		case freed[domain] > 0 && (free > 0 || shrinking):
			old = append(old, domain)
		case freed[domain] == 0:
			others = append(others, domain)
		}
	}
	choices := slices.Concat(old, others)
	if len(choices) == 0 {
		// Wherever the first pods went, the rest could not follow. In the old domain they can at least evict, or wait.
		choices = slices.DeleteFunc(slices.Clone(tree.Layers[depth]), func(domain *cluster.Domain) bool { return freed[domain] == 0 })
	}
	if len(choices) == 0 {
		return
	}
	// Free room says nothing of taints and selectors, so each domain gets a turn. The old one has as long as its pods take to stop.
	turn := max(0, int(m.store.Now.Sub(first.Info.Created)/state.RecheckEvery))
	if len(old) > 0 && shrinking && freed[old[0]] > staying {
		turn = 0
	}
	r.anchors = []planner.Anchor{{Node: choices[turn%len(choices)].Hosts[0].Node.Name}}
	r.anchorAgainAt = m.store.Now.Add(anchorAgainAfter)
}

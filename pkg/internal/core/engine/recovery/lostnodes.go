package recovery

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

func isLost(p *state.Pod) bool { return podRecords.Of(p).lost }

// findLostNodes removes the members that are on lost nodes, so that their controllers replace them.
//
// Their deletion is forced, since a StatefulSet, and a Job with a failure policy, makes no new pod until the old one is gone.
// A kubelet that comes back kills the containers of the pods that no longer exist.
func (m *Manager) findLostNodes(g *state.Gang) (evictions []*disruption.Eviction) {
	if !m.nodes.AnyOutages() {
		return nil
	}
	lost := state.Select(g.Members, func(p *state.Pod) bool {
		// A pod that is by itself and has no controller gains nothing by going, and its node may yet come back.
		irreplaceable := g.ID.Lone != "" && p.Info.Owner.UID == ""
		return p.Node != "" && p.State != state.Binding && !isLost(p) && !irreplaceable && m.nodes.OnLostNode(p)
	})
	if len(lost) == 0 {
		return nil
	}
	for _, p := range lost {
		podRecords.Of(p).lost = true
		e := &disruption.Eviction{Gang: g, Pods: []*state.Pod{p}, Cause: explain.NodeLost{Pod: p.Info.Name, Node: p.Node}, Force: true, Unreachable: true}
		if p.Info.AtMostOne {
			e.Cause, e.Force = explain.NeedsFencing{Pod: p.Info.Name, Node: p.Node}, false
		}
		evictions = append(evictions, e)
	}
	switch unfenced := m.Unfenced(g); {
	case unfenced == nil:
		m.keepRoomElsewhere(g, state.Select(lost, (*state.Pod).Placed))
	case g.Without(isLost).Shortfall() > 0:
		// No replacement can come until a person acts, so the others would keep their GPUs for nothing.
		evictions = append(evictions, &disruption.Eviction{Gang: g, Pods: slices.DeleteFunc(slices.Clone(g.Placed), isLost), Cause: *unfenced})
	}
	return evictions
}

// Unfenced describes a member on a lost node whose deletion may not be forced. It is nil if there is none.
func (m *Manager) Unfenced(g *state.Gang) *explain.NeedsFencing {
	p := state.Find(g.Members, func(p *state.Pod) bool { return p.Info.AtMostOne && isLost(p) })
	if p == nil {
		return nil
	}
	return &explain.NeedsFencing{Pod: p.Info.Name, Node: p.Node}
}

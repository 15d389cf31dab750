package recovery

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// faultFinders are tried in this order. Each returns the evictions for one kind of fault, if the gang has it.
// They are all of the class Failure, and so are carried out at once. A cause that gives notice belongs in noticeFinders.
var faultFinders = []func(*Manager, *state.Gang) []*disruption.Eviction{
	(*Manager).findLostNodes,
	(*Manager).findFailedGPUs,
	(*Manager).findDeviceConflicts,
	(*Manager).findStuckContainers,
	(*Manager).findCrashLoop,
}

func (m *Manager) findDeviceConflicts(g *state.Gang) []*disruption.Eviction {
	return m.replaceEach(g, func(p *state.Pod) explain.Cause {
		if conflict := m.claims.Conflict(p); conflict != nil {
			return *conflict
		}
		return nil
	})
}

// replaceEach returns an eviction for each placed member that has a cause, and keeps room for their replacements beside the rest.
func (m *Manager) replaceEach(g *state.Gang, causeOf func(*state.Pod) explain.Cause) (evictions []*disruption.Eviction) {
	var going []*state.Pod
	for _, p := range g.Placed {
		if cause := causeOf(p); cause != nil {
			going = append(going, p)
			evictions = append(evictions, &disruption.Eviction{Gang: g, Pods: []*state.Pod{p}, Cause: cause})
		}
	}
	m.keepRoomElsewhere(g, going)
	return evictions
}

// findStuckContainers takes the GPUs from members whose containers have not run for the ready timeout, and from the whole gang if it needs those.
func (m *Manager) findStuckContainers(g *state.Gang) []*disruption.Eviction {
	timeout := m.backOffs.ReadyTimeout(g)
	isStuck := func(p *state.Pod) bool {
		// The status of a pod on a silent node says nothing of the present.
		return m.store.Passed(m.backOffs.StartDeadline(p, timeout)) && !m.nodes.Silent(p.Node)
	}
	stuck := state.Select(g.Placed, isStuck)
	if g.Binding > 0 || len(stuck) == 0 {
		return nil
	}
	first, startup := stuck[0], m.backOffs.Startup(stuck[0])
	cause := explain.StartFailed{Crashed: startup.Crashed, Pods: len(stuck), Failure: explain.NotStarted(g.ID, first.Info.Name, first.Node, timeout, startup)}
	e := &disruption.Eviction{Gang: g, Pods: stuck}
	if g.Without(isStuck).Shortfall() > 0 {
		e.Pods, e.Whole, cause.Pods = slices.Clone(g.Placed), true, 0
	}
	// Where no member has started, the fault is hardly that of the nodes.
	if len(stuck) < len(g.Placed) || len(stuck) == 1 {
		for _, p := range stuck {
			m.nodes.PodNotStarted(p)
		}
	}
	e.Cause, e.BackOff = cause, m.backOffs.Next(g, e.Pods, cause.Failure)
	return []*disruption.Eviction{e}
}

// findCrashLoop takes the GPUs from the rest of a gang that a crash loop keeps breaking.
func (m *Manager) findCrashLoop(g *state.Gang) []*disruption.Eviction {
	if g.Binding > 0 || !g.PartlyPlaced() {
		return nil
	}
	cause := m.backOffs.TakeTimedOutLoop(g)
	if cause == nil {
		return nil
	}
	return []*disruption.Eviction{{Gang: g, Pods: slices.Clone(g.Placed), Whole: true, Cause: *cause}}
}

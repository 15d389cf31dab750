package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// findFailedGPUs leaves a contained failure to findFailingGPUs, unless the pod came after it and so has no work to save.
func (m *Manager) findFailedGPUs(g *state.Gang) []*disruption.Eviction {
	if !m.nodes.AnyQuarantined() {
		return nil
	}
	return m.replaceEach(g, func(p *state.Pod) explain.Cause {
		failure := m.nodes.FailureUnder(p)
		if failure == nil || failure.Contained && !m.nodes.StartedInQuarantine(p) {
			return nil
		}
		m.nodes.NoteFailedPod(p)
		return explain.GPUFailed{Pod: p.Info.Name, Node: p.Node, Failure: *failure}
	})
}

// findFailingGPUs treats a GPU with a contained failure as a drain treats a node. The whole gang gets the notice, since its
// members save a checkpoint together.
func (m *Manager) findFailingGPUs(g *state.Gang) (e *disruption.Eviction, again time.Time) {
	if !m.nodes.AnyQuarantined() {
		return nil, again
	}
	var cause explain.GPUFailing
	due := sets.New[state.Piece]()
	for _, p := range g.Placed {
		if failure := m.nodes.FailureUnder(p); failure != nil && failure.Contained {
			cause = explain.GPUFailing{Node: p.Node, Failure: *failure}
			due.Insert(g.PieceOf(p))
		}
	}
	if len(due) == 0 {
		return nil, again
	}
	e = &disruption.Eviction{Gang: g, Cause: cause}
	e.Pods, e.Whole = piecesOrAll(g, due)
	return e, again
}

package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// reportDrain says what keeps a gang on a drained node: in its status, and once in an event on the node.
func (m *Manager) reportDrain(g *state.Gang, wanted *disruption.Eviction, blocker explain.Blocker) {
	r := gangRecords.Of(g)
	switch blocker {
	case "":
		r.drainBlocked = explain.DrainBlocked{}
	case explain.OtherEviction: // That one is about to happen.
	default:
		drained, _ := wanted.Cause.(explain.Drained)
		blocked := explain.DrainBlocked{Gang: g.ID, Node: drained.Node, Pods: len(wanted.Pods), Blocker: blocker}
		if blocked != r.drainBlocked {
			m.store.Emit(action.AboutNode(blocked.Render()))
		}
		r.drainBlocked = blocked
	}
}

// DrainBlocked is nil unless something keeps the gang on a node that it should have left.
func (m *Manager) DrainBlocked(g *state.Gang) *v1alpha1.Finding {
	if blocked := gangRecords.Of(g).drainBlocked; blocked.Blocker != "" {
		return new(blocked.Render())
	}
	return nil
}

// findDrain returns the pods that are due notice to leave for maintenance: the surplus on such nodes if that is all, or else the whole gang.
func (m *Manager) findDrain(g *state.Gang) (e *disruption.Eviction, again time.Time) {
	if !m.nodes.AnyWindows() {
		return nil, again
	}
	var node types.NodeName // Its window comes first.
	var grace time.Duration
	for _, p := range g.Placed {
		grace = max(grace, p.Info.Grace)
	}
	e = &disruption.Eviction{Gang: g}
	due, runtime := sets.New[state.Piece](), g.Runtime(g.Placed)
	for _, p := range g.Placed {
		window := m.nodes.Window(p.Node)
		if window.From.IsZero() || p.IsPlaceholder() {
			continue
		}
		noticeAt := window.From.Add(-grace - g.Spec.CheckpointTimeout.Duration)
		if window.Spares(p.Started, runtime) { // It is taken at its word until it overruns.
			noticeAt = moment.Latest(noticeAt, p.Started.Add(runtime))
		}
		if noticeAt.After(m.store.Now) {
			again = moment.Earliest(again, noticeAt)
			continue
		}
		if node == "" || window.From.Before(m.nodes.Window(node).From) {
			node = p.Node
		}
		if !window.Begun(m.store.Now) { // The pods must be deleted by then, to be gone in time.
			e.Latest = moment.Earliest(e.Latest, window.From.Add(-grace))
		}
		due.Insert(g.PieceOf(p))
	}
	if len(due) == 0 {
		return nil, again
	}
	e.Pods, e.Whole = piecesOrAll(g, due)
	e.Cause = explain.Drained{Node: node, Window: m.nodes.Window(node)}
	return e, again
}

// Evicting holds free room for the replacements of a gang that leaves whole for maintenance.
// That is done last, so that no room stands empty through a long notice.
func (m *Manager) Evicting(e *disruption.Eviction) {
	if explain.ClassOf(e.Cause) != explain.Maintenance || !e.Whole {
		return
	}
	pods := state.Select(e.Pods, func(p *state.Pod) bool { return p.State == state.Bound && !p.IsPlaceholder() })
	if len(pods) == 0 || pods[0].Info.Owner.UID == "" {
		return
	}
	if assignments := m.placer.PlaceReplacements(e.Gang, pods, nil); assignments != nil {
		move := m.ledger.Price(holds.Move, e.Gang, assignments)
		// A Job that has lost several pods backs off for longer than the room of one is kept.
		move.Until = m.store.Now.Add(pods[0].Info.Grace + m.store.ProfileOf(e.Gang).RepairTimeout)
		m.disruption.SetMove(e, move)
	}
}

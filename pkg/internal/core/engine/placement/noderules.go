package placement

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// nodeRules add to the driver's rules that a node must be fit to run pods, and that work must be gone before a node's maintenance or booking.
type nodeRules struct {
	planner.Rules
	placer *Placer
}

func (r nodeRules) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	if objection := r.objection(pod, node); objection != nil {
		return objection
	}
	return r.Rules.Check(pod, node)
}

func (r nodeRules) Assume(pod *workload.Pod, node types.NodeName) (undo func(), objection *planner.Objection) {
	if objection := r.objection(pod, node); objection != nil {
		return nil, objection
	}
	return r.Rules.Assume(pod, node)
}

// objection to a window or a booking is General, because the key of an equivalence class has the gang's horizon and notice in it.
func (r nodeRules) objection(pod *workload.Pod, node types.NodeName) *planner.Objection {
	pl, now := r.placer, r.placer.store.Now
	if objection := pl.nodes.Objection(pod, node); objection != nil {
		return objection
	}
	if pl.bookings.Any() {
		g := pl.store.Pod(pod.UID).Gang
		if booked := pl.bookings.Closes(node, g, now); booked != nil && !pl.repairsOn(g, node) {
			return &planner.Objection{General: true, Code: explain.NodesBooked, Reason: booked.RulesOut()}
		}
	}
	window := pl.nodes.Window(node)
	switch {
	case window.From.IsZero():
		return nil
	case window.Begun(now):
		return &planner.Objection{General: true, Code: explain.NodesDrained, Reason: explain.InMaintenance(window)}
	}
	if g := pl.store.Pod(pod.UID).Gang; window.Spares(now, pl.nodes.Horizon(g)) || pl.repairEndsBy(g, window.From) {
		return nil
	}
	return &planner.Objection{General: true, Code: explain.NodesDueMaintenance, Reason: explain.DueMaintenance(window)}
}

// repairsOn reports whether the gang is being repaired, and the room of a lost member is kept for it on that node.
func (pl *Placer) repairsOn(g *state.Gang, node types.NodeName) bool {
	for _, h := range pl.ledger.Replacements(g) {
		for kept := range h.Nodes() {
			if kept == node {
				return g.PartlyPlaced()
			}
		}
	}
	return false
}

// repairEndsBy reports whether the gang is being repaired, and must end or leave by then wherever its new members go.
func (pl *Placer) repairEndsBy(g *state.Gang, deadline time.Time) bool {
	if !g.PartlyPlaced() {
		return false
	}
	ends := g.Occupancy.Ends
	for _, p := range g.Placed {
		ends = moment.Earliest(ends, pl.nodes.Window(p.Node).From)
	}
	for _, h := range pl.ledger.Replacements(g) {
		for node := range h.Nodes() {
			ends = moment.Earliest(ends, pl.nodes.Window(node).From)
		}
	}
	return !ends.IsZero() && !ends.After(deadline)
}

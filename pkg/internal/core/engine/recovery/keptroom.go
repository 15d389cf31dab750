package recovery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

// KeepRoomOf holds the room that a member is about to give up. When its gang is reconciled, in the same Step,
// the hold ends unless the gang turns out to need it.
func (m *Manager) KeepRoomOf(p *state.Pod) {
	if p.Node != "" && p.Gang.ID.Lone == "" && !m.members.HasSucceeded(p.Info.UID) {
		m.ledger.KeepRoomOf(p, m.backOffs.AfterEvictions(p.Gang))
	}
}

// keepRoomElsewhere holds free room beside the rest of the gang, for members whose own room is of no use.
func (m *Manager) keepRoomElsewhere(g *state.Gang, going []*state.Pod) {
	if len(going) == 0 {
		return
	}
	if staying := state.Select(g.Placed, func(p *state.Pod) bool { return !slices.Contains(going, p) }); len(staying) > 0 {
		m.ledger.KeepRoomAt(g, m.placer.PlaceReplacements(g, going, staying), true)
	}
}

// updateKeptRoom leaves the gang just the replacement holds that it still needs.
func (m *Manager) updateKeptRoom(g *state.Gang) {
	r, partlyPlaced := gangRecords.Of(g), g.PartlyPlaced()
	// A gang under notice is short of pods because it is being evicted, and their room is its preemptor's.
	if partlyPlaced && !r.seen && !g.UnderNotice() {
		m.keepRoomAgain(g)
	}
	r.seen = true
	if len(m.ledger.Replacements(g)) == 0 {
		r.checkOwnerAt = time.Time{}
		return
	}
	m.extendThroughJobBackOff(g)
	m.handOverToSuccessor(g)
	bindsRetried := g.Shortfall() > 0 && m.backOffs.KeepsRoom(g)
	m.ledger.RemoveReplacements(g, func(h *holds.Hold) bool {
		lost := h.Replaces
		// A controller may restart the whole gang, so its room is kept even with no member left.
		restarting := len(g.Placed) == 0 && lost.State == state.Gone && lost.Info.Owner.UID != ""
		needed := partlyPlaced || restarting || bindsRetried && lost.State == state.Pending || leftReplicaShort(g, lost)
		return !needed || !h.Until.After(m.store.Now)
	})
	m.checkOwner(g)
}

func leftReplicaShort(g *state.Gang, lost *state.Pod) bool {
	return lost.Replica != nil && slices.ContainsFunc(g.Replicas, func(r *state.Replica) bool { return r.ID == lost.Replica.ID && r.PartlyPlaced() })
}

// keepRoomAgain is for a gang that this leader finds below its minimum. The room that an earlier leader kept is not stored,
// so free room is held for pods like the survivors, before any other gang has a turn.
func (m *Manager) keepRoomAgain(g *state.Gang) {
	absent, exist := g.Shortfall()-len(g.Pending), maps.Clone(g.Present)
	for _, p := range g.Pending {
		exist[p.Info.Role]++
	}
	var models []*state.Pod
	for _, p := range slices.Backward(g.Placed) {
		role := p.Info.Role
		lacking := len(g.Spec.RoleSizes) == 0 || exist[role] < g.Spec.RoleSizes[role]
		if len(models) < absent && p.State == state.Bound && lacking {
			models = append(models, p)
			exist[role]++
		}
	}
	if len(models) > 0 && m.store.ProfileOf(g).KeepRoomFor != 0 && m.store.UnknownLevel(g.Topology) == nil {
		m.ledger.KeepRoomAt(g, m.placer.PlaceCopies(g, models), false)
	}
}

// handOverToSuccessor gives the room of an old revision's pods to the gang of the latest.
// On a full cluster other work would take it, and the update would stall.
func (m *Manager) handOverToSuccessor(g *state.Gang) {
	if len(g.Pending) > 0 {
		return
	}
	for _, h := range slices.Clone(m.ledger.Replacements(g)) {
		if successor := m.members.Successor(h.Replaces); successor != nil && successor != g {
			m.ledger.HandOver(h, successor)
			m.store.ReconcileSoon(successor)
		}
	}
}

// checkOwner asks whether a gang that has lost every member will get new ones.
func (m *Manager) checkOwner(g *state.Gang) {
	switch r, kept := gangRecords.Of(g), m.ledger.Replacements(g); {
	case len(kept) == 0 || len(g.Placed) > 0 || kept[0].Replaces.State == state.Pending:
		r.checkOwnerAt = time.Time{}
	case !r.checkOwnerAt.After(m.store.Now):
		r.checkOwnerAt = m.store.Now.Add(holds.CheckOwnerEvery)
		lost := kept[0].Replaces.Info
		m.store.Emit(action.CheckOwner{Gang: g.ID, Owner: cmp.Or(lost.Workload, lost.Owner)})
	}
}

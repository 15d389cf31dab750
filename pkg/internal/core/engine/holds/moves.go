package holds

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// CheckOwnerEvery is how often a controller is looked up while room waits for its pods.
// It allows for a Job that is marked as failed a little after its pods are.
const CheckOwnerEvery = 2 * time.Second

type moveState struct {
	// open is set once the pods have been evicted. Until then the room is nobody's to take.
	open bool
	// checkAt is when their controller is next looked up.
	checkAt time.Time
}

// OpenMove lets the replacements take the room of a move whose pods have been evicted.
func (l *Ledger) OpenMove(h *Hold) {
	first := h.Replaces.Info
	h.move.open = true
	h.Until = moment.Latest(h.Until, l.store.Now.Add(first.Grace+l.store.Profiles[first.Profile].KeepRoomFor))
}

// MoveFor returns an open move whose room the gang may take, or nil.
// The replacement of a pod that is scheduled by itself is another gang, and is known by its controller.
func (l *Ledger) MoveFor(g *state.Gang) *Hold {
	for _, h := range l.byKind[Move] {
		sibling := h.Gang.ID.Lone != "" && g.ID.Lone != "" && len(g.Pending) > 0 && h.Replaces.Info.Owner == g.Pending[0].Info.Owner
		if h.move.open && (h.Gang.ID == g.ID || sibling) {
			return h
		}
	}
	return nil
}

// OwnerGone ends the holds for pods that will never be created.
func (l *Ledger) OwnerGone(id workload.GangID) {
	if at := slices.IndexFunc(l.byKind[Move], func(h *Hold) bool { return h.Gang.ID == id && h.move.open }); at >= 0 {
		l.Remove(l.byKind[Move][at])
	}
	if g := l.store.Gang(id); g != nil && len(g.Placed) == 0 {
		l.RemoveReplacements(g, func(*Hold) bool { return true })
		l.store.ReconcileSoon(g)
	}
}

// ExpireMoves ends the open moves that have lapsed, and has the controllers of the others looked up.
func (l *Ledger) ExpireMoves() {
	var next time.Time
	now := l.store.Now
	for _, h := range slices.Clone(l.byKind[Move]) {
		first := h.Replaces.Info
		switch {
		case !h.move.open: // It stands for as long as its eviction.
			continue
		case !h.Until.After(now):
			l.Remove(h)
			continue
		case h.move.checkAt.IsZero(): // A controller that is alive has had its chance by then.
			h.move.checkAt = now.Add(first.Grace + CheckOwnerEvery)
		case !h.move.checkAt.After(now):
			h.move.checkAt = now.Add(CheckOwnerEvery)
			l.store.Emit(action.CheckOwner{Gang: h.Gang.ID, Owner: cmp.Or(first.Workload, first.Owner)})
		}
		next = moment.Earliest(next, h.Until, h.move.checkAt)
	}
	l.moveExpiry.Set(next)
}

package holds

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Replacements lists the room that is kept for a gang's lost members, the first to lapse first. The caller must not change it.
func (l *Ledger) Replacements(g *state.Gang) []*Hold { return heldFor.Of(g).replacements }

// KeepRoomOf holds the room that a member is about to give up. forEviction is set if others were evicted for that room.
func (l *Ledger) KeepRoomOf(p *state.Pod, forEviction bool) {
	cost := l.claims.Relief(p)
	l.Add(&Hold{
		Kind: Replacement, Gang: p.Gang, Replaces: p, Until: l.store.Now.Add(l.store.Profiles[p.Info.Profile].KeepRoomFor),
		account: p.Bill.Account, pinned: p.Gang.Spec.Preemptible == workload.Never, forEviction: forEviction,
		charges: []charge{{node: p.Node, load: p.Assignment().Load(), cost: cost, gpus: currency.Milli(cost[quota.GPU])}},
	})
}

// KeepRoomAt holds other room for the replacements of the members that a placement names.
// If those are being evicted, the time allows for their grace period.
func (l *Ledger) KeepRoomAt(g *state.Gang, assignments []planner.Assignment, evicted bool) {
	all := l.Price(Replacement, g, assignments)
	for i, a := range assignments {
		h := *all
		h.Assignments, h.charges, h.forEviction = nil, all.charges[i:i+1], evicted
		h.Replaces, h.Until = l.store.Pod(a.Pod.UID), l.store.Now.Add(l.store.ProfileOf(g).KeepRoomFor)
		if evicted {
			h.Until = h.Until.Add(a.Pod.Grace)
		}
		l.Add(&h)
	}
}

// RemoveReplacements ends those of the gang's that are picked.
func (l *Ledger) RemoveReplacements(g *state.Gang, picked func(*Hold) bool) {
	own := heldFor.Of(g)
	for _, h := range own.replacements {
		if picked(h) {
			l.takeOff(h)
			l.line.RoomGrew()
		}
	}
	own.replacements = slices.DeleteFunc(own.replacements, func(h *Hold) bool { return !h.live })
}

// ExtendReplacements has all of the gang's last until then, at the price of giving way to some gangs.
func (l *Ledger) ExtendReplacements(g *state.Gang, until time.Time) {
	for _, h := range l.Replacements(g) {
		h.Until = moment.Latest(h.Until, until)
		if h.Kind == Replacement {
			h.Kind = ExtendedReplacement
			l.byKind[h.Kind] = append(l.byKind[h.Kind], h)
		}
	}
	l.line.RulesChanged() // A gang that has been refused may have the better right to that room from now on.
}

// HandOver makes a replacement another gang's.
func (l *Ledger) HandOver(h *Hold, to *state.Gang) {
	l.RemoveToReplan(h)
	h.Gang, h.Kind = to, Replacement
	l.Add(h)
}

package holds

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Kind is what room is held for.
type Kind int

const (
	// Replacement keeps the room of a lost member for the pod that replaces it.
	Replacement Kind = iota
	// ExtendedReplacement is that, once it has been renewed because a Job is backing off.
	ExtendedReplacement
	// Nomination keeps a preemptor's room while its victims leave.
	Nomination
	// Move keeps the new room of a gang that is evicted in order to restart elsewhere.
	Move
	// Reservation keeps room for a gang that has waited long, as the work in it ends. Nobody is evicted for it.
	Reservation
)

// rule is how one kind of hold counts, and to which waiting gangs it gives way.
type rule struct {
	// category is where it counts in its queue. Promised room counts as used, and Reserved room only toward limits.
	category quota.Category
	// toHigherPriority is within the hold's own queue, and toWithinQuota for the other queues.
	toHigherPriority, toWithinQuota bool
	toRepair, toOlderReservation    bool
	// costsWork is set if to give way can cost some gang its work. Only a priority that may evict counts for that.
	costsWork bool
	// notIfRepair keeps the hold from all of those, if its own gang is being repaired.
	notIfRepair bool
}

// rules is the one table of who yields to whom. Package reservation also lends its room to backfill, package preemption
// swaps the work that still runs in it, and package disruption cancels a nomination together with its evictions.
var rules = [...]rule{
	Replacement:         {category: quota.Promised},
	Move:                {category: quota.Promised},
	Nomination:          {category: quota.Promised, toHigherPriority: true, costsWork: true, notIfRepair: true},
	ExtendedReplacement: {category: quota.Promised, toHigherPriority: true, toWithinQuota: true, costsWork: true},
	// Two reservations that share a node would each wait for the other, if the younger did not give way.
	Reservation: {category: quota.Reserved, toHigherPriority: true, toWithinQuota: true, toRepair: true, toOlderReservation: true},
}

// Yields reports whether a hold gives way to a gang in line.
func (l *Ledger) Yields(h *Hold, g *state.Gang, withinQuota bool) bool {
	rule, owner := &rules[h.Kind], h.Gang
	switch {
	case owner == g, rule.notIfRepair && owner.Turn.Repair:
		return false
	case rule.toRepair && g.Turn.Repair:
		return true
	case rule.toOlderReservation && l.Reservation(g) != nil && state.CompareWaits(g, owner) < 0:
		return true
	case owner.Queue != g.Queue:
		return rule.toWithinQuota && withinQuota
	}
	return rule.toHigherPriority && g.Turn.Priority > h.priority() && (!rule.costsWork || g.PreemptingPriority() > h.priority())
}

// priority is that of the pods which the room is for. Replacements do not exist yet, so the survivors speak for them.
func (h *Hold) priority() int32 {
	if h.Kind == ExtendedReplacement {
		return h.Gang.Occupancy.Priority
	}
	return h.Gang.Turn.Priority
}

// Yielding lists the holds of one kind that give way to a gang in line.
func (l *Ledger) Yielding(kind Kind, g *state.Gang, withinQuota bool) (yielding []*Hold) {
	for _, h := range l.byKind[kind] {
		if l.Yields(h, g, withinQuota) {
			yielding = append(yielding, h)
		}
	}
	return yielding
}

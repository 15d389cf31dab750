package planner

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// Counting slots says nothing of pods that must share a domain. So room is made for one subgroup after another, and each
// is placed for now, which keeps the next from counting on the same room.

// makeRoomForSubgroups takes victims until the batches fit in the scope together. If it finds no way, it takes none.
func (e *evictor) makeRoomForSubgroups(all []*batch, scope *cluster.Domain) {
	e.evictAndPlaceAll(all, scope)
	e.undoPlacements(0)
}

// evictAndPlaceAll makes room for the batches and takes proposals for them, or else changes nothing.
func (e *evictor) evictAndPlaceAll(all []*batch, scope *cluster.Domain) bool {
	proposals, victims := len(e.trail), len(e.taken)
	return reorder(all, func(order []*batch) *batch {
		for _, b := range order {
			placed := e.evictAndPlace(b, e.scopeOf(b, scope))
			if !placed {
				e.undoPlacements(proposals)
				e.giveBack(victims)
				return b
			}
		}
		return nil
	})
}

func (e *evictor) undoPlacements(keep int) {
	e.rewind(keep)
	clear(e.moves)
}

// evictAndPlace is evictAndPlaceAll for one batch, and may leave some of its work behind if it fails.
func (e *evictor) evictAndPlace(b *batch, scope *cluster.Domain) bool {
	switch {
	case b.parts != nil:
		home := e.cheapestHome(b, scope)
		return home != nil && e.evictAndPlaceAll(b.parts, home)
	case b.runs != nil:
		return !slices.ContainsFunc(b.bySubgroup(), func(one *batch) bool { return !e.evictAndPlace(one, scope) })
	}
	pod := b.pods[0]
	open := func(host *cluster.Domain) int {
		if !e.open(pod, host) {
			return 0
		}
		return len(b.pods)
	}
	for !e.exhausted() {
		if shares := e.splitter(b, len(b.pods), open).into([]*cluster.Domain{scope}); shares != nil {
			clear(e.moves)
			return e.distribute(b.pods, shares)
		}
		// Looking again after each slot would take long where many are lacking.
		for range max(1, len(b.pods)-e.gauge(pod).Slots(scope)) {
			freed := e.freeSlot(pod, scope)
			if !freed {
				return false
			}
		}
	}
	return false
}

// cheapestHome returns the domain in which room for a subgroup does least damage, and of equals the nearest. It is nil if there is none.
func (e *evictor) cheapestHome(b *batch, scope *cluster.Domain) (best *cluster.Domain) {
	homes := e.possibleHomes(b, scope)
	if len(homes) == 1 {
		return homes[0]
	}
	proposals, victims := len(e.trail), len(e.taken)
	var least Damage
	// Those that may need no victim come first, since one such ends the search.
	roomy := e.homesFor(b, scope)
	others := slices.DeleteFunc(homes, func(d *cluster.Domain) bool { return slices.Contains(roomy, d) })
	for _, home := range append(roomy, e.nearestFirst(others)...) {
		if e.exhausted() {
			return nil
		}
		placed := e.evictAndPlaceAll(b.parts, home)
		needed := slices.Clone(e.taken[victims:])
		e.undoPlacements(proposals)
		e.giveBack(victims)
		switch damage := damageOf(needed); {
		case !placed:
		case len(needed) == 0:
			return home
		case best == nil || damage.Compare(&least) < 0:
			best, least = home, damage
		}
	}
	return best
}

// freeMore is for a pod that the planner still cannot place, as when the rules keep pods from sharing a node.
// It frees a slot for the pod, or room for one more of its subgroup.
func (e *evictor) freeMore(pod int, scope *cluster.Domain) bool {
	if e.Pods[pod].Exempt {
		scope = e.tree.Root()
	}
	var unplaced *Subgroup
	for s := range e.Pods[pod].Subgroup.Outwards() {
		switch home := e.homes[s]; {
		case e.requiredDepth(s) <= scope.Depth:
		case home != nil:
			scope = home
		case unplaced == nil || e.requiredDepth(s) > e.requiredDepth(unplaced):
			unplaced = s
		}
	}
	if unplaced == nil || e.requiredDepth(unplaced) <= scope.Depth {
		return e.freeSlot(pod, scope)
	}
	size := len(slices.DeleteFunc(e.bySubgroup()[unplaced], func(other int) bool { return e.class(other) != e.class(pod) }))
	widen := func(d *cluster.Domain) bool {
		for want := (e.gauge(pod).Slots(d)/size + 1) * size; e.gauge(pod).Slots(d) < want; {
			freed := e.freeSlot(pod, d)
			if !freed {
				return false
			}
		}
		return true
	}
	var best *cluster.Domain
	var least Damage
	before := len(e.taken)
	for _, d := range e.tree.Layers[e.requiredDepth(unplaced)] {
		widened := d.Labelled && scope.Contains(d) && widen(d)
		if damage := damageOf(e.taken[before:]); widened && (best == nil || damage.Compare(&least) < 0) {
			best, least = d, damage
		}
		e.giveBack(before)
	}
	return best != nil && widen(best)
}

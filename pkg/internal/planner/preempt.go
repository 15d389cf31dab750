package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

const (
	// maxProofs is how many required domains, least damage first, get the rules' verdict.
	maxProofs = 8
	// spareRounds bounds the victims that are added because the planner still refuses, beyond two for each pod.
	spareRounds = 64
	// maxExhaustive is the most victims of which every subset is tried.
	maxExhaustive = 10
)

// Search is how far Preempt looks for each node that it frees.
type Search int

const (
	// Quick compares a few dozen of the nodes that hold the cheapest victims.
	Quick Search = iota
	// Thorough compares every node.
	Thorough
)

// evictor frees room node by node, cheapest first, until the gang can be placed.
type evictor struct {
	*plan
	pool   Pool
	search Search

	taken []*Victim
	// out counts the victims, and the departure, that each absent pod is part of.
	out map[types.UID]int
	// moves remembers the cheapest way to free one more slot on a node, until that node changes.
	moves map[workload.Class]map[*cluster.Domain]*move
	// constrained is set once a choice has been refused, so that other choices might have done better.
	constrained bool
}

// Preempt finds victims that make room for the request, on top of the pods that are leaving anyway.
// It returns nil if it finds none, and leaves the cluster, the rules and the pool as they were.
func Preempt(c *cluster.Cluster, rules Rules, request Request, leaving []Assignment, pool Pool, search Search) *Eviction {
	defer Vacate(c, rules, leaving)()
	request.Spare = nil
	e := &evictor{plan: newPlan(c, rules, request), pool: pool, search: search, out: map[types.UID]int{}, moves: map[workload.Class]map[*cluster.Domain]*move{}}
	for _, a := range leaving {
		e.out[a.Pod.UID]++
	}
	defer e.giveBack(0)
	scopes := e.rank()
	found := slices.ContainsFunc(scopes[:min(len(scopes), maxProofs)], func(scope *cluster.Domain) bool {
		e.giveBack(0)
		return e.makeRoom(scope) && e.prove(scope)
	})
	if !found && !e.exhaust() {
		return nil
	}
	e.prune()
	assignments, _ := Place(c, rules, request)
	if assignments == nil {
		return nil
	}
	return &Eviction{assignments, slices.Clone(e.taken)}
}

// rank lists the domains in which room could be made, going by totals, least damage first.
func (e *evictor) rank() []*cluster.Domain {
	if len(e.bounds) == 1 {
		return e.bounds
	}
	var scopes []*cluster.Domain
	damage := map[*cluster.Domain]*Damage{}
	for _, scope := range e.bounds {
		if e.makeRoom(scope) {
			total := damageOf(e.taken)
			scopes, damage[scope] = append(scopes, scope), &total
		}
		e.giveBack(0)
	}
	slices.SortStableFunc(scopes, func(a, b *cluster.Domain) int { return damage[a].Compare(damage[b]) })
	return scopes
}

// makeRoom takes victims until the domain has a slot for each pod, counting each class by itself.
func (e *evictor) makeRoom(scope *cluster.Domain) bool {
	for _, b := range batches(e.plan, e.class) {
		pod, useless := b.pods[0], 0
		if b.run > 0 || e.gauge(pod).Slots(scope) >= len(b.pods) && e.coupling != workload.Independent {
			continue // Only the planner can say what these lack.
		}
		if e.gauge(pod).Slots(scope) > 0 {
			for _, spot := range scope.Spots {
				if slots := e.gauge(pod).Slots(spot); slots > 0 && !e.open(pod, spot) {
					useless += slots
				}
			}
		}
		for e.gauge(pod).Slots(scope)-useless < len(b.pods) {
			if !e.freeSlot(pod, scope) {
				return false
			}
		}
	}
	return true
}

// prove takes more victims, for whichever pod the planner cannot place, until it places them all.
func (e *evictor) prove(scope *cluster.Domain) bool {
	for range spareRounds + 2*len(e.Pods) {
		_, refusal := Place(e.cluster, e.rules, e.Request)
		if refusal == nil {
			return e.pay()
		}
		e.constrained = true
		culprit := slices.IndexFunc(e.Pods, func(m Member) bool { return m.Pod == refusal.Pod })
		others := func(pods []int) bool { return e.class(pods[0]) != e.class(culprit) && e.freeMore(pods[0], scope) }
		if refusal.Cause != NoRoom || !e.freeMore(culprit, scope) && !slices.ContainsFunc(groupBy(e.everyPod(), e.class), others) {
			return false
		}
	}
	return false
}

func (e *evictor) pay() bool {
	if !e.pool.Owing() {
		return true
	}
	for v := range e.pool.All() {
		if e.pool.Pays(v) && e.takeVictim(v) && !e.pool.Owing() {
			return true
		}
	}
	return false
}

// freeMore frees a slot for the pod, or room for its whole segment.
func (e *evictor) freeMore(pod int, scope *cluster.Domain) bool {
	segment := e.Pods[pod].Segment
	if segment == 0 || e.segment <= scope.Depth {
		return e.freeSlot(pod, scope)
	}
	if home := e.homes[segment]; home != nil {
		return e.freeSlot(pod, home)
	}
	var run int
	for _, m := range e.Pods {
		if m.Segment == segment {
			run++
		}
	}
	widen := func(d *cluster.Domain) bool {
		for want := (e.gauge(pod).Slots(d)/run + 1) * run; e.gauge(pod).Slots(d) < want; {
			if !e.freeSlot(pod, d) {
				return false
			}
		}
		return true
	}
	var best *cluster.Domain
	var least Damage
	before := len(e.taken)
	for _, d := range e.tree.Layers[e.segment] {
		if d.Labelled && scope.Contains(d) && widen(d) {
			if damage := damageOf(e.taken[before:]); best == nil || damage.Compare(&least) < 0 {
				best, least = d, damage
			}
		}
		e.giveBack(before)
	}
	return best != nil && widen(best)
}

func (e *evictor) fits() bool {
	if e.pool.Owing() || len(e.holding(e.bounds, e.everyPod())) == 0 {
		return false
	}
	_, refusal := Place(e.cluster, e.rules, e.Request)
	return refusal == nil
}

// exhaust tries every allowed set of a few victims. Taking the cheapest first can use up what a queue may lose.
func (e *evictor) exhaust() bool {
	if e.giveBack(0); !e.constrained {
		return false
	}
	var all []*Victim
	for v := range e.pool.All() {
		if all = append(all, v); len(all) > maxExhaustive {
			return false
		}
	}
	var try func(rest []*Victim) bool
	try = func(rest []*Victim) bool {
		if len(rest) == 0 {
			return e.fits()
		}
		before := len(e.taken)
		if e.takeVictim(rest[0]) && try(rest[1:]) {
			return true
		}
		e.giveBack(before)
		return try(rest[1:])
	}
	return try(all)
}

// prune spares every victim that the placement can do without, the most damaged first.
func (e *evictor) prune() {
	victims := slices.Clone(e.taken)
	slices.SortStableFunc(victims, func(a, b *Victim) int { return b.Damage.Compare(&a.Damage) })
	for _, v := range victims {
		e.taken = slices.DeleteFunc(e.taken, func(other *Victim) bool { return other == v })
		e.pool.Return(v)
		if e.shift(v, -1); !e.fits() && e.pool.Take(v) {
			e.taken = append(e.taken, v)
			e.shift(v, 1)
		}
	}
}

func (e *evictor) takeVictim(v *Victim) bool {
	if !slices.ContainsFunc(v.Pods, e.present) {
		return false
	}
	if !e.pool.Take(v) {
		e.constrained = true
		return false
	}
	e.taken = append(e.taken, v)
	e.shift(v, 1)
	return true
}

// giveBack spares all but the first few victims.
func (e *evictor) giveBack(keep int) {
	for _, v := range slices.Backward(e.taken[keep:]) {
		e.pool.Return(v)
		e.shift(v, -1)
	}
	if keep < len(e.taken) {
		clear(e.moves) // What the pool refused, it may now allow.
	}
	e.taken = e.taken[:keep]
}

func (e *evictor) present(a Assignment) bool { return e.out[a.Pod.UID] == 0 }

// shift takes a victim's pods out, or puts them back.
func (e *evictor) shift(v *Victim, change int) {
	for _, a := range v.Pods {
		was := e.present(a)
		switch e.out[a.Pod.UID] += change; {
		case was:
			e.cluster.Refund(a.Node, a.Pod.Requests)
			e.rules.Remove(a.Pod, a.Node)
		case e.present(a):
			e.cluster.Charge(a.Node, a.Pod.Requests)
			e.rules.Restore(a.Pod, a.Node)
		}
		for _, moves := range e.moves {
			delete(moves, e.tree.Spot(a.Node))
		}
	}
}

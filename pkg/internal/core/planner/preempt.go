package planner

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// maxProofs is how many required domains, least damage first, get the rules' verdict.
	maxProofs = 8
	// spareRounds bounds the victims that are added because the planner still refuses, beyond two for each pod.
	spareRounds = 64
	// maxStalls is how many of those may get no more pods placed, before it is checked whether any victim would.
	maxStalls = 2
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
	// Rough compares a few dozen of the emptiest nodes, or a few of the emptiest required domains.
	Rough
)

// knownMoves has the cheapest way to free one more slot on a node, until that node changes.
type knownMoves map[workload.Class]map[*cluster.Domain]*move

// evictor frees room node by node, cheapest first, until the gang can be placed.
type evictor struct {
	*plan
	pool   Pool
	search Search

	// order has the nodes of the cluster as a Rough search visits them.
	order []*cluster.Domain

	// shapes has the gang's pods that are not exempt, grouped by shape.
	shapes [][]int
	// listed has all the pool's victims, once many are taken. The first few of it, up to skipped, have no pod left.
	listed  []*Victim
	skipped int

	taken []*Victim
	// out counts the victims, and the departure, that each absent pod is part of.
	out   map[types.UID]int
	moves knownMoves
	// lastPodsOn is kept for its memory.
	lastPodsOn []Assignment
	// constrained is set once a choice has been refused, so that other choices might have done better.
	constrained bool
	// futile is set once the pods are known to be in the way of each other, whoever leaves.
	futile bool
	// rivals has, for each class whose pods exclude each other from a node, the gang's pods of other classes.
	rivals map[workload.Class]int
	// remote is set if a pod may use devices that belong to no node. remoteHolders has, for each ask, the victims that have some.
	remote        bool
	remoteHolders map[dra.Key][]*Victim
}

// Preempt finds victims that make room for the request, on top of the pods that are leaving anyway.
// It returns nil if it finds none before the meter is exhausted, and leaves the cluster, the rules and the pool as they were.
//
// Room is freed a node at a time, which scatters a gang. So one that names no topology is also tried under
// one leaf, and goes there if the pool does not mind the difference.
func Preempt(c *cluster.Cluster, rules Rules, request Request, leaving []Assignment, pool Pool, search Search) *Eviction {
	moves := knownMoves{} // Most of them serve for the second search too.
	found := preempt(c, rules, request, leaving, pool, search, moves)
	if found == nil || len(found.Victims) == 0 || request.Flat || request.Spread || request.Topology != (fabric.Constraints{}) || len(request.Placed) > 0 {
		return found
	}
	tree := request.tree(c)
	leaf := tree.Host(found.Assignments[0].Node).Parent
	if !slices.ContainsFunc(found.Assignments, func(a Assignment) bool { return tree.Host(a.Node).Parent != leaf }) {
		return found
	}
	request.Topology.Required = tree.Levels[len(tree.Levels)-1]
	switch tight := preempt(c, rules, request, leaving, pool, search, moves); {
	case tight != nil && pool.Accepts(damageOf(tight.Victims), damageOf(found.Victims)):
		return tight
	case tight == nil && c.Meter().Exhausted() && !c.Meter().AtCeiling():
		return nil // A larger budget will finish the comparison.
	}
	return found
}

func preempt(c *cluster.Cluster, rules Rules, request Request, leaving []Assignment, pool Pool, search Search, moves knownMoves) *Eviction {
	if c.Meter().Exhausted() {
		return nil
	}
	defer Vacate(c, rules, leaving)()
	request.Spare = nil
	e := &evictor{plan: newPlan(c, rules, request), pool: pool, search: search, out: map[types.UID]int{}, moves: moves}
	for _, a := range leaving {
		e.out[a.Pod.UID]++
	}
	defer func() {
		e.giveBack(0)
		if e.constrained || e.exhausted() {
			clear(moves) // They may rest on a refusal, or on a search that was cut short.
		}
	}()
	e.shapes = e.byShape(e.confined())
	e.remote = slices.ContainsFunc(e.Pods, func(m Member) bool { return m.Pod.Devices.Remote() })
	e.countRivals()
	scopes := e.rank()
	found := slices.ContainsFunc(scopes[:min(len(scopes), maxProofs)], func(scope *cluster.Domain) bool {
		e.giveBack(0)
		return !e.futile && e.makeRoom(scope) && e.complete(scope)
	})
	if !found && !e.exhaust() {
		return nil
	}
	e.prune()
	if c.Meter().Exhausted() && !c.Meter().AtCeiling() {
		return nil // A larger budget may spare more.
	}
	// The gang is known to fit.
	defer c.Meter().Lift()()
	assignments, _ := Place(c, rules, request)
	if assignments == nil {
		return nil
	}
	return &Eviction{assignments, slices.Clone(e.taken)}
}

func (e *evictor) countRivals() {
	e.rivals = map[workload.Class]int{}
	for _, alike := range groupBy(e.everyPod(), e.class) {
		pod := e.Pods[alike[0]].Pod
		if pod.Traits.Coupling < workload.ByFilters {
			continue
		}
		own := e.rules.Exclusions(pod)
		if len(own) > 0 && !slices.ContainsFunc(alike, func(other int) bool { return !slices.Equal(own, e.rules.Exclusions(e.Pods[other].Pod)) }) {
			e.rivals[pod.Traits.Class] = len(e.Pods) - len(alike)
		}
	}
}

// try plans the gang in the room that has been made so far.
func (e *evictor) try(patience int) (attempt *plan, fits bool) {
	attempt = newPlan(e.cluster, e.rules, e.Request)
	attempt.anyLayout, attempt.patience = true, patience
	attempt, proposals := attempt.find()
	return attempt, proposals != nil
}

// tryAgain is try for the many plans that are expected to fail. They share one plan's patience.
func (e *evictor) tryAgain() (attempt *plan, fits bool) {
	patience := max(e.patience, leastPatience)
	attempt, fits = e.try(patience)
	e.patience -= patience - attempt.patience
	return attempt, fits
}

// rank lists the domains in which room could be made, going by totals, least damage first.
func (e *evictor) rank() []*cluster.Domain {
	if len(e.bounds) == 1 {
		return e.bounds
	}
	var scopes []*cluster.Domain
	damage := map[*cluster.Domain]*Damage{}
	bounds := e.bounds
	if e.search == Rough {
		bounds = emptiestFirst(bounds)
	}
	for _, scope := range bounds {
		if e.exhausted() || e.search == Rough && len(scopes) == maxProofs {
			break
		}
		if e.makeRoom(scope) {
			total := damageOf(e.taken)
			scopes, damage[scope] = append(scopes, scope), &total
		}
		e.giveBack(0)
	}
	slices.SortStableFunc(scopes, func(a, b *cluster.Domain) int { return damage[a].Compare(damage[b]) })
	return scopes
}

func emptiestFirst(domains []*cluster.Domain) []*cluster.Domain {
	domains = slices.Clone(domains)
	slices.SortFunc(domains, func(a, b *cluster.Domain) int {
		return cmp.Or(cmp.Compare(a.GPUs-a.FreeGPUs, b.GPUs-b.FreeGPUs), a.Index-b.Index)
	})
	return domains
}

// makeRoom takes victims until the domain has a slot for each pod, counting each class by itself.
func (e *evictor) makeRoom(gangScope *cluster.Domain) bool {
	all := batches(e.plan, e.class)
	if slices.ContainsFunc(all, func(b *batch) bool { return b.together() > 0 }) {
		e.makeRoomForSubgroups(all, gangScope)
	}
	for _, b := range all {
		pod, useless, scope := b.pods[0], 0, e.scopeOf(b, gangScope)
		if pin := e.pins[pod]; pin != nil && scope.Contains(pin) {
			scope = pin
		}
		if b.together() > 0 || e.tether(pod) > 0 || e.gauge(pod).Slots(scope) >= len(b.pods) && e.coupling != workload.Independent {
			continue // Only the planner can say what these lack.
		}
		if e.gauge(pod).Slots(scope) > 0 {
			for _, host := range scope.Hosts {
				if slots := e.gauge(pod).Slots(host); slots > 0 && !e.open(pod, host) {
					useless += slots
				}
			}
		}
		// Pods with volumes of their own take turns, since room that is made for one may be closed to the others.
		turns := groupBy(b.pods, e.peers)
		for e.gauge(pod).Slots(scope)-useless < len(b.pods) {
			if len(turns) == 0 {
				return false
			}
			next := turns[0]
			turns = turns[1:]
			freed := e.freeSlot(next[0], scope)
			if freed && len(next) > 1 {
				turns = append(turns, next[1:])
			}
		}
	}
	return true
}

// complete takes more victims, for whichever pod the planner cannot place, until it places them all.
func (e *evictor) complete(scope *cluster.Domain) bool {
	var furthest, stalls int
	for range spareRounds + 2*len(e.Pods) {
		attempt, fits := e.tryAgain()
		if fits {
			return e.pay()
		}
		refusal := attempt.explain()
		e.constrained = true
		if end := attempt.deadEnd; end != nil && e.coupling >= workload.ByFilters {
			if end.progress <= furthest {
				stalls++
			}
			furthest = max(furthest, end.progress)
			if stalls == maxStalls {
				stalls++
				e.futile = e.noVictimHelps(furthest)
			}
		}
		if e.futile {
			return false
		}
		culprit := slices.IndexFunc(e.Pods, func(m Member) bool { return m.Pod == refusal.Pod })
		// Slots leave remote devices out, so a lack of them shows as a node that had fewer devices than it promised.
		freed := refusal.Cause == NoRoom && attempt.inexact && e.freeRemote(culprit)
		if freed {
			continue
		}
		others := func(pods []int) bool { return e.peers(pods[0]) != e.peers(culprit) && e.freeMore(pods[0], scope) }
		if refusal.Cause != NoRoom || !e.freeMore(culprit, scope) && !slices.ContainsFunc(groupBy(e.everyPod(), e.peers), others) {
			return false
		}
	}
	return false
}

// noVictimHelps reports whether just as many pods find a node with every victim gone. If fewer do, the gang needs some of them to stay, and nothing follows.
func (e *evictor) noVictimHelps(progress int) bool {
	all := slices.Collect(e.pool.All())
	e.look(len(all) * looksPerVictim)
	for _, v := range all {
		e.shift(v, 1)
	}
	attempt, fits := e.tryAgain()
	for _, v := range all {
		e.shift(v, -1)
	}
	return !fits && attempt.deadEnd != nil && attempt.deadEnd.progress == progress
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

// mightFit goes by totals.
func (e *evictor) mightFit() bool {
	return !e.exhausted() && !e.pool.Owing() && len(e.holdingAll(e.bounds, e.shapes)) > 0
}

func (e *evictor) fits() (fits bool) {
	if e.mightFit() {
		_, fits = e.try(patiencePerPlan)
	}
	return fits
}

// exhaust tries every allowed set of a few victims. Taking the cheapest first can use up what a queue may lose.
func (e *evictor) exhaust() bool {
	e.giveBack(0)
	if !e.constrained || e.futile {
		return false
	}
	var all []*Victim
	for v := range e.pool.All() {
		all = append(all, v)
		if len(all) > maxExhaustive {
			return false
		}
	}
	var try func(rest []*Victim) bool
	try = func(rest []*Victim) bool {
		switch {
		case e.exhausted() || len(rest) == 0 && !e.mightFit():
			return false
		case len(rest) == 0:
			_, fits := e.tryAgain()
			return fits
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
		if e.exhausted() {
			return
		}
		e.taken = slices.DeleteFunc(e.taken, func(other *Victim) bool { return other == v })
		e.pool.Return(v)
		e.shift(v, -1)
		if !e.fits() && e.pool.Take(v) {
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
	if keep < len(e.taken) && e.constrained {
		clear(e.moves) // What the pool refused, it may now allow.
	}
	e.taken = e.taken[:keep]
}

func (e *evictor) present(a Assignment) bool { return e.out[a.Pod.UID] == 0 }

// shift takes a victim's pods out, or puts them back.
func (e *evictor) shift(v *Victim, change int) {
	for _, a := range v.Pods {
		was := e.present(a)
		e.out[a.Pod.UID] += change
		switch {
		case was:
			e.cluster.Refund(a.Node, a.Load())
			e.rules.Remove(a.Pod, a.Node)
		case e.present(a):
			e.skipped = 0
			e.cluster.Charge(a.Node, a.Load())
			e.rules.Restore(a.Pod, a.Node)
		}
		if e.remote && a.Devices != nil {
			clear(e.moves) // Any node may reach its devices.
		}
		for _, moves := range e.moves {
			delete(moves, e.tree.Host(a.Node))
		}
	}
}

package planner

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// lookahead is how many nodes that can be freed a Quick or Rough search compares.
const lookahead = 24

// looksPerVictim is the effort of listing and weighing one victim on one node.
const looksPerVictim = 20

// move is the victims whose going frees one more slot on a node.
type move struct {
	host    *cluster.Domain
	victims []*Victim
	damage  Damage
}

// freeSlot makes the cheapest move within a domain. Where there is none, it frees remote devices until there is.
func (e *evictor) freeSlot(pod int, scope *cluster.Domain) bool {
	if pin := e.pins[pod]; pin != nil && scope.Contains(pin) {
		scope = pin
	}
	for {
		best := e.cheapestMove(pod, scope)
		if e.exhausted() {
			return false
		}
		if best == nil {
			slots := e.gauge(pod).Slots(scope)
			freed := e.freeRemote(pod)
			if !freed || e.gauge(pod).Slots(scope) > slots {
				return freed
			}
			continue
		}
		before := len(e.taken)
		if !slices.ContainsFunc(best.victims, func(v *Victim) bool { return !e.takeVictim(v) }) {
			return true
		}
		// The move was worked out before the last victims were counted.
		e.giveBack(before)
		if moves := e.moves[e.class(pod)]; moves != nil {
			delete(moves, best.host)
		}
	}
}

func (e *evictor) cheapestMove(pod int, scope *cluster.Domain) (best *move) {
	var last *cluster.Domain
	if len(e.taken) > 0 {
		last = e.tree.Host(e.taken[len(e.taken)-1].Pods[0].Node)
	}
	// distance counts the levels up to the switch that a node shares with the last victim.
	distance := func(d *cluster.Domain) (levels int) {
		for ; last != nil && !d.Contains(last); d = d.Parent {
			levels++
		}
		return levels
	}
	// Of two nodes that cost the same, pods that are to be kept apart take the farther one.
	crowd := e.crowd()
	nearer := func(a, b *cluster.Domain) int {
		if e.scatter {
			return lonelier(crowd, a, b)
		}
		return cmp.Or(distance(a)-distance(b), lonelier(crowd, a, b))
	}
	seen := map[*cluster.Domain]bool{}
	consider := func(host *cluster.Domain) {
		if e.exhausted() {
			return
		}
		e.look(1)
		m := e.move(pod, host)
		if m == nil {
			return
		}
		seen[host] = true
		if best == nil || cmp.Or(m.damage.weigh(&best.damage), nearer(host, best.host), m.damage.Compare(&best.damage)) < 0 {
			best = m
		}
	}
	if scope.Depth > 0 || e.search == Thorough {
		for _, host := range scope.Hosts {
			consider(host)
		}
		return best
	}
	if last != nil && e.leaves > 0 {
		for _, host := range last.Parent.Children {
			consider(host)
		}
	}
	enough := len(seen) + lookahead
	if e.search == Rough {
		if e.order == nil {
			e.order = emptiestFirst(scope.Hosts)
		}
		for i := 0; i < len(e.order) && len(seen) < enough; i++ {
			consider(e.order[i])
		}
		return best
	}
	for v := range e.remaining() {
		if len(seen) >= enough || e.exhausted() {
			break
		}
		e.look(len(v.Pods))
		for _, a := range v.Pods {
			if host := e.tree.Host(a.Node); host != nil && e.present(a) {
				consider(host)
			}
		}
	}
	return best
}

// remaining is the pool's All, less some victims that have no pod left. Passing over thousands of them for each pod would add up.
func (e *evictor) remaining() iter.Seq[*Victim] {
	const many = 256
	if len(e.taken) < many {
		return e.pool.All()
	}
	if e.listed == nil {
		e.listed = slices.Collect(e.pool.All())
		e.look(len(e.listed) * looksPerVictim)
	}
	for e.skipped < len(e.listed) && !slices.ContainsFunc(e.listed[e.skipped].Pods, e.present) {
		e.skipped++
	}
	return slices.Values(e.listed[e.skipped:])
}

// crowd counts the replicas in each domain. Where each pod is one, a victim so far stands for the pod that takes its place.
func (e *evictor) crowd() map[*cluster.Domain]int {
	if !e.scatter {
		return e.replicas
	}
	crowd := maps.Clone(e.replicas)
	for _, v := range e.taken {
		count(crowd, e.tree.Host(v.Pods[0].Node), 1)
	}
	return crowd
}

// lonelier orders two nodes by the crowd in their domains, widest first.
func lonelier(crowd map[*cluster.Domain]int, a, b *cluster.Domain) int {
	if a == b || len(crowd) == 0 {
		return 0
	}
	return cmp.Or(lonelier(crowd, a.Parent, b.Parent), crowd[a]-crowd[b])
}

// open is false where no eviction would let the pod onto the node.
func (e *evictor) open(pod int, host *cluster.Domain) bool {
	return cmp.Or(e.pins[pod], host) == host && e.reachable(host, pod) &&
		!e.barred(nil, host) && (Lasting{Rules: e.rules}).Check(e.Pods[pod].Pod, host.Node.Name) == nil
}

func (e *evictor) move(pod int, host *cluster.Domain) *move {
	if e.coupling != workload.Independent {
		return e.findMove(pod, host)
	}
	moves := e.moves[e.class(pod)]
	if moves == nil {
		moves = map[*cluster.Domain]*move{}
		e.moves[e.class(pod)] = moves
	}
	m, known := moves[host]
	if !known {
		m = e.findMove(pod, host)
		moves[host] = m
	}
	return m
}

// lack is how much more of a resource a node needs.
type lack struct {
	name   corev1.ResourceName
	amount int64
}

// findMove compares two ways to free a slot: the cheapest victims that add up to it, and the cheapest that does alone.
func (e *evictor) findMove(pod int, host *cluster.Domain) *move {
	subject, node := e.Pods[pod].Pod, host.Node
	victims := e.pool.On(node)
	e.look((1 + len(victims)) * looksPerVictim)
	if len(victims) == 0 || !e.open(pod, host) {
		return nil
	}
	slots, coupled := e.gauge(pod).Slots(host), e.coupling != workload.Independent
	if coupled && e.rules.Check(subject, node.Name) != nil {
		slots = 0 // The room is no use until the port is free, or the rival gone.
	}
	if rivals, apart := e.rivals[e.class(pod)]; apart && slots > rivals {
		return nil // The node takes one such pod, and has room for it.
	}
	need, tether := e.need(pod), e.tether(pod)
	if tether > 0 && !e.canTake(host, pod, tether) {
		slots = tether - 1 // The pods that share a claim come together or not at all.
	}
	// Which devices a victim has matters, and not only how many.
	particular := need.Devices != nil || need.Links != dra.Best
	var lacks []lack
	for name, each := range subject.Requests {
		switch amount := int64(slots+1) * each; {
		case !node.Counts(need, name):
		case amount > node.Allocatable[name]:
			return nil
		case amount > node.Free[name]:
			lacks = append(lacks, lack{name, amount - node.Free[name]})
		}
	}
	suffice := func(chosen ...*Victim) bool {
		if e.exhausted() {
			return false
		}
		e.look(len(chosen))
		pods := e.podsOn(host, chosen)
		for _, l := range lacks {
			for _, a := range pods {
				l.amount -= a.Pod.Requests[l.name]
			}
			if l.amount > 0 {
				return false
			}
		}
		if !coupled && !particular {
			return true
		}
		rules := e.rules
		if !coupled {
			rules = NoRules{}
		}
		defer Vacate(e.cluster, rules, pods)()
		return rules.Check(subject, node.Name) == nil && (!particular || e.canTake(host, pod, slots+1))
	}
	helps := func(v *Victim) bool {
		return slices.ContainsFunc(v.Pods, func(a Assignment) bool {
			return a.Node == node.Name && e.present(a) &&
				(coupled || need.Devices != nil && a.Devices != nil || slices.ContainsFunc(lacks, func(l lack) bool { return a.Pod.Requests[l.name] > 0 }))
		})
	}
	var best *move
	var enoughAlone []*Victim
	for _, v := range victims {
		if suffice(v) {
			enoughAlone = append(enoughAlone, v)
		}
	}
	for _, order := range [][]*Victim{victims, enoughAlone} {
		if chosen := e.gather(order, helps, suffice); chosen != nil {
			if damage := damageOf(chosen); best == nil || damage.Compare(&best.damage) < 0 {
				best = &move{host, chosen, damage}
			}
		}
	}
	return best
}

// gather adds victims in order until they suffice, and then leaves out those that turned out not to be needed.
func (e *evictor) gather(order []*Victim, helps func(*Victim) bool, suffice func(...*Victim) bool) []*Victim {
	chosen := make([]*Victim, 0, len(order))
	enough := slices.ContainsFunc(order, func(v *Victim) bool {
		if !helps(v) {
			return false
		}
		if !e.pool.Take(v) {
			e.constrained = true
			return false
		}
		chosen = append(chosen, v)
		return suffice(chosen...)
	})
	for _, v := range slices.Backward(chosen) {
		e.pool.Return(v)
	}
	if !enough {
		return nil
	}
	for i := len(chosen) - 2; i >= 0; i-- {
		if fewer := slices.Concat(chosen[:i], chosen[i+1:]); suffice(fewer...) {
			chosen = fewer
		}
	}
	return chosen
}

// podsOn lists the victims' pods that are still on a node, once each. The list is valid until the next call.
func (e *evictor) podsOn(host *cluster.Domain, victims []*Victim) []Assignment {
	pods := e.lastPodsOn[:0]
	for _, v := range victims {
		for _, a := range v.Pods {
			if a.Node == host.Node.Name && e.present(a) && !slices.Contains(pods, a) {
				pods = append(pods, a)
			}
		}
	}
	e.lastPodsOn = pods
	return pods
}

package planner

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Placing mixed or coupled pods is NP-hard, so backtracking is rationed. The unit is a look at one node.
// The first descent in each domain and order takes no patience, so that no domain goes untried.
const (
	patiencePerPlan    = 200_000
	patiencePerAttempt = 50_000
	// leastPatience is for each plan of a search for victims, once its plans have used up patiencePerPlan between them.
	leastPatience = 4_000
	// costOfQuestion and costOfAssuming are what the rules add to a look.
	costOfQuestion = 20
	costOfAssuming = 200
	// narrowerTries is how many domains of each narrower level are tried once the gang is known to fit.
	narrowerTries = 3
)

// deadEnd is a point at which the next pod had no node.
type deadEnd struct {
	// progress counts the pods that had been placed, and pod is the next.
	progress, pod int
	// ruledOut has the nodes that had room.
	ruledOut explain.RuledOut
}

// searcher places pods one at a time, and backtracks.
type searcher struct {
	*plan
	subgroups map[*Subgroup][]int
	// These describe one attempt. hosts are those of its scope, and anywhere goes on with all the others.
	order           []int
	scope           *cluster.Domain
	hosts, anywhere []*cluster.Domain
	stuck           *deadEnd
	giveUpAt        int
}

// search looks for any layout where arranging by batches found none.
func (p *plan) search() layout {
	scopes := p.scopes(p.required)
	if len(scopes) == 0 || p.stopped() {
		return nil
	}
	all := batches(p, p.class)
	if p.coupling == workload.Independent && len(all) == 1 && all[0].parts == nil && !p.inexact {
		return nil // Arranging is exact for these.
	}
	p.surveyFirmly()
	if p.coupling != workload.Independent {
		p.crowding = p.findCrowding()
		if p.crowding != nil || slices.ContainsFunc(all, p.lacksRoom) {
			return nil
		}
	}
	s := &searcher{plan: p, subgroups: p.bySubgroup()}
	proposals := s.inAny(scopes, all)
	if proposals == nil || p.anyLayout || p.scatter {
		return proposals
	}
	defer p.cluster.Meter().Extend()()
	for depth := p.leaves; depth > p.required; depth-- {
		roomiest := p.scopes(depth)
		slices.Reverse(roomiest)
		if narrower := s.inAny(roomiest[:min(len(roomiest), narrowerTries)], all); narrower != nil {
			return narrower
		}
	}
	return proposals
}

// lacksRoom reports whether a batch of coupled pods would not fit even by itself, on the nodes that are open to it.
func (p *plan) lacksRoom(b *batch) bool {
	if b.parts != nil || p.Pods[b.pods[0]].Pod.Traits.Coupling == workload.Independent {
		return false
	}
	_, room := p.roomiest(b)
	return room < len(b.pods)
}

// roomiest returns the domain that takes most of a batch without parts, among those that it may use, and how many pods that is.
func (p *plan) roomiest(b *batch) (best *cluster.Domain, room int) {
	scopes := p.boundsOf(b.exempt)
	if pin := p.pins[b.pods[0]]; pin != nil {
		return pin, min(len(b.pods), p.roomAtPin(b.pods[0], scopes))
	}
	s := p.splitter(b, len(b.pods), p.allowed(b.pods[0]))
	best = slices.MaxFunc(scopes, func(a, b *cluster.Domain) int { return cmp.Compare(s.capacity(a), s.capacity(b)) })
	return best, s.capacity(best)
}

func (s *searcher) inAny(scopes []*cluster.Domain, all []*batch) layout {
	for _, scope := range scopes {
		if s.stopped() {
			break
		}
		s.look(len(scope.Hosts))
		s.scope, s.hosts, s.anywhere = scope, s.walk(nil, scope, s.gauge(all[0].pods[0])), nil
		if reorder(all, s.attempt) {
			return s.lift()
		}
	}
	return nil
}

// walk lists a domain's nodes so that the first few span few switches.
func (s *searcher) walk(hosts []*cluster.Domain, d *cluster.Domain, gauge *cluster.Gauge) []*cluster.Domain {
	if d.Node != nil {
		return append(hosts, d)
	}
	children := slices.Clone(d.Children)
	slices.SortStableFunc(children, func(a, b *cluster.Domain) int {
		return cmp.Or(cmp.Compare(s.members[b], s.members[a]), cmp.Compare(gauge.Slots(b), gauge.Slots(a)))
	})
	for _, child := range children {
		hosts = s.walk(hosts, child, gauge)
	}
	return hosts
}

// candidates lists the nodes that a pod is tried on, in order.
func (s *searcher) candidates(pod int) []*cluster.Domain {
	switch pin := s.pins[pod]; {
	case pin != nil:
		return pin.Hosts // Each scope holds the pins of the pods that are not exempt.
	case !s.Pods[pod].Exempt:
		return s.hosts
	case s.anywhere == nil:
		s.look(len(s.tree.Root().Hosts))
		s.anywhere = slices.Concat(s.hosts, slices.DeleteFunc(slices.Clone(s.tree.Root().Hosts), s.scope.Contains))
	}
	return s.anywhere
}

func (s *searcher) attempt(order []*batch) (failed *batch) {
	placed := s.placeStuckPodsFirst(flatten(order))
	if placed {
		return nil
	}
	s.order, s.stuck, s.giveUpAt = flatten(order), nil, max(0, s.patience-patiencePerAttempt)
	if s.descend(0, 0) {
		return nil
	}
	if s.deadEnd == nil || s.stuck.progress > s.deadEnd.progress {
		s.deadEnd = s.stuck
	}
	return order[slices.IndexFunc(order, func(b *batch) bool { return slices.Contains(b.pods, s.stuck.pod) })]
}

// descend places the pods from the nth on. The one before is on its candidate with the index from.
func (s *searcher) descend(n, from int) bool {
	if n == len(s.order) {
		return true
	}
	pod := s.order[n]
	hosts := s.candidates(pod)
	looks := len(hosts)
	switch {
	case n == 0 || s.class(pod) != s.class(s.order[n-1]) || s.Pods[pod].Exempt != s.Pods[s.order[n-1]].Exempt:
		from = 0
	case s.coupling == workload.Independent && s.Pods[pod].Subgroup == s.Pods[s.order[n-1]].Subgroup:
		looks -= from // Alike pods are interchangeable, so the earlier nodes were tried in effect.
	}
	end := &deadEnd{progress: n, pod: pod, ruledOut: explain.RuledOut{}}
	for look := 0; look < looks && s.spend(1); look++ {
		at := (from + look) % len(hosts)
		if !s.try(proposal{pod, hosts[at]}, end) {
			continue
		}
		if s.descend(n+1, at) {
			return true
		}
		s.rewind(n)
	}
	if s.stuck == nil || n > s.stuck.progress {
		s.stuck = end
	}
	return false
}

// spend reports whether the attempt may go on.
func (s *searcher) spend(cost int) bool {
	if s.stuck != nil {
		s.patience -= cost
	}
	s.look(1)
	return !s.stopped() && (s.stuck == nil || s.patience > s.giveUpAt)
}

// try takes a proposal if it can, and otherwise notes the rule that was in the way.
func (s *searcher) try(st proposal, end *deadEnd) bool {
	if s.gauge(st.pod).Slots(st.host) == 0 || !s.keepsSubgroups(st) {
		return false
	}
	known := s.surveys[s.class(st.pod)]
	if objection, barred := known.barred[st.host]; barred {
		if s.coupling != workload.Independent {
			end.ruledOut.Add(objection.Code, objection.Reason, st.host.Node.Name)
		}
		return false
	}
	if s.barred(nil, st.host) {
		return false
	}
	if objection := s.admit(st); objection != nil {
		end.ruledOut.Add(objection.Code, objection.Reason, st.host.Node.Name)
		s.spend(costOfQuestion)
		return false
	}
	if s.coupling != workload.Independent {
		s.spend(costOfAssuming)
	}
	return true
}

func (s *searcher) keepsSubgroups(st proposal) bool {
	for subgroup := range s.Pods[st.pod].Subgroup.Outwards() {
		switch domain, home := st.host.At(s.requiredDepth(subgroup)), s.homes[subgroup]; {
		case domain.Depth == 0 || domain == home:
		case home != nil || !domain.Labelled || len(s.holding([]*cluster.Domain{domain}, s.subgroups[subgroup])) == 0:
			return false
		}
	}
	return true
}

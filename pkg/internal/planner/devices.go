package planner

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
)

var noDevices = Objection{Reason: "node(s) had no free devices that match"}

// checkClaims ends the plan if a pod's claims are at fault.
func (p *plan) checkClaims() {
	for pod, member := range p.Pods {
		if fault := member.Pod.Devices.Fault(); fault != nil {
			p.note(rejection{seat: seat{pod: pod}, Objection: Objection{Kind: NoNode, Reason: fault.Error()}})
			return
		}
	}
}

func (p *plan) lastChoice() (last int) {
	for _, member := range p.Pods {
		last = max(last, member.Pod.Devices.LastChoice())
	}
	return last
}

// under returns a fresh plan for the same request on other terms.
func (p *plan) under(terms gpu.Terms) *plan {
	other := newPlan(p.cluster, p.rules, p.Request)
	other.terms, other.anyLayout, other.patience = terms, p.anyLayout, p.patience
	return other
}

func (p *plan) improve(seats layout) (*plan, layout) {
	if seats == nil || p.anyLayout {
		return p, seats
	}
	defer p.cluster.Meter().Extend()()
	p, seats = p.heal(seats)
	return p.relink(seats)
}

// heal returns a layout without degraded GPUs, if there is one that the pods' own preferences like as well.
// Otherwise it returns the one that it was given.
func (p *plan) heal(seats layout) (*plan, layout) {
	if !p.cluster.Degraded() {
		return p, seats
	}
	sound := p.under(gpu.Terms{Choice: p.terms.Choice, Links: p.terms.Links, Sound: true})
	sound.patience = patiencePerPlan
	if sound.hasRoom(seats) {
		return sound, seats
	}
	better := sound.solve()
	if better == nil {
		return p, seats
	}
	if !p.content(better) {
		s := p.scorer()
		before, _ := s.regret(seats)
		if after, _ := s.regret(better); after > before {
			return p, seats
		}
	}
	return sound, better
}

// relink returns a layout in which each pod's GPUs share NVLink, if there is one on no more switches
// and no pod has preferences of its own. Otherwise it returns the one that it was given.
func (p *plan) relink(seats layout) (*plan, layout) {
	several := func(m Member) bool { return m.Pod.Devices != nil || m.Pod.Requests.GPUs() > 1 }
	if p.terms.Links != gpu.Best || !p.cluster.KnowsLinks() || !slices.ContainsFunc(p.Pods, several) {
		return p, seats
	}
	linked := p.under(gpu.Terms{Choice: p.terms.Choice, Links: gpu.Wanted, Sound: p.terms.Sound})
	if linked.hasRoom(seats) || !p.content(seats) {
		return p, seats
	}
	better := linked.withSpare()
	if better == nil {
		if better = linked.negotiate(); better == nil {
			return p, seats
		}
	}
	a, b := p.priceOf(better), p.priceOf(seats)
	if a.span.switches().compare(b.span.switches()) > 0 || slices.Compare(a.crowd[:], b.crowd[:]) > 0 || !p.content(better) {
		return p, seats
	}
	return linked, better
}

// hasRoom reports whether a layout fits, rules aside.
func (p *plan) hasRoom(seats layout) bool {
	defer p.rewind(0)
	return !slices.ContainsFunc(seats, func(s seat) bool { return s.spot.Node.Slots(p.need(s.pod)) == 0 || !p.take(s) })
}

// prove gives each pod its devices, and has the allocator confirm them.
func (p *plan) prove(seats layout) ([]Assignment, *rejection) {
	defer p.rewind(0)
	assignments := make([]Assignment, len(seats))
	devices := slices.ContainsFunc(p.Pods, func(m Member) bool { return m.Pod.Devices != nil })
	// The first pod to be given a shared claim's devices writes them when it binds, which a placeholder never does.
	var actual, placeholders []int
	for i, s := range seats {
		if p.Pods[s.pod].Pod.Like == nil {
			actual = append(actual, i)
		} else {
			placeholders = append(placeholders, i)
		}
	}
	for _, i := range append(actual, placeholders...) {
		s := seats[i]
		pod, node := p.Pods[s.pod].Pod, s.spot.Node
		if assignments[i] = (Assignment{Pod: pod, Node: node.Name}); !devices {
			continue
		}
		grant, fits := node.Choose(p.need(s.pod), p.ties)
		if !fits {
			return nil, &rejection{seat: s, Objection: Objection{Kind: Failure, Reason: noDevices.Reason}}
		}
		if grant != nil {
			var err error
			if grant, err = node.Site().Prove(pod.Devices, grant, p.ties); err != nil {
				return nil, &rejection{seat: s, Objection: Objection{Kind: Failure, Reason: "on node " + string(node.Name) + ", " + err.Error()}}
			}
		}
		p.sit(s, grant)
		assignments[i].Devices = grant
	}
	return assignments, nil
}

// tether returns how many alike pods must go on one node with this one, because they share a claim that has no devices yet.
// It is 0 for a pod that shares none.
func (p *plan) tether(pod int) (pods int) {
	ask := p.Pods[pod].Pod.Devices
	switch shared := ask.Shared(); {
	case shared == nil:
		return 0
	case ask.Remote() || !slices.ContainsFunc(shared, func(id gpu.ClaimID) bool { return p.ties[id] == nil }):
		return 1
	}
	for other := range p.Pods {
		if p.class(other) == p.class(pod) {
			pods++
		}
	}
	return pods
}

// hosts reports whether a node has room for that many pods, and the devices that they share.
func (p *plan) hosts(spot *cluster.Domain, pod, pods int) bool {
	if p.gauge(pod).Slots(spot) < pods {
		return false
	}
	_, fits := spot.Node.Choose(p.need(pod), p.ties)
	return fits
}

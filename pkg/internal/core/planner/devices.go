package planner

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
)

var noDevices = Objection{Reason: "node(s) had no free devices that match"}

// checkClaims ends the plan if a pod's claims are at fault.
func (p *plan) checkClaims() {
	for pod, member := range p.Pods {
		if fault := member.Pod.Devices.Fault(); fault != nil {
			p.note(rejection{proposal: proposal{pod: pod}, Objection: Objection{Kind: NoNode, Reason: fault.Error()}})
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
func (p *plan) under(terms dra.Terms) *plan {
	other := newPlan(p.cluster, p.rules, p.Request)
	other.terms, other.anyLayout, other.patience = terms, p.anyLayout, p.patience
	return other
}

func (p *plan) improve(proposals layout) (*plan, layout) {
	if proposals == nil || p.anyLayout {
		return p, proposals
	}
	defer p.cluster.Meter().Extend()()
	p, proposals = p.heal(proposals)
	return p.relink(proposals)
}

// heal returns a layout without degraded GPUs, if there is one that the pods' own preferences like as well.
// Otherwise it returns the one that it was given.
func (p *plan) heal(proposals layout) (*plan, layout) {
	if !p.cluster.Degraded() {
		return p, proposals
	}
	sound := p.under(dra.Terms{Choice: p.terms.Choice, Links: p.terms.Links, Sound: true})
	sound.patience = patiencePerPlan
	if sound.hasRoom(proposals) {
		return sound, proposals
	}
	better := sound.solve()
	if better == nil {
		return p, proposals
	}
	if !p.content(better) {
		s := p.scorer()
		before, _ := s.scoreGap(proposals)
		if after, _ := s.scoreGap(better); after > before {
			return p, proposals
		}
	}
	return sound, better
}

// relink returns a layout in which each pod's GPUs share NVLink, if there is one on no more switches
// and no pod has preferences of its own. Otherwise it returns the one that it was given.
func (p *plan) relink(proposals layout) (*plan, layout) {
	several := func(m Member) bool { return m.Pod.Devices != nil || m.Pod.Requests.GPUs() > 1 }
	if p.terms.Links != dra.Best || !p.cluster.KnowsLinks() || !slices.ContainsFunc(p.Pods, several) {
		return p, proposals
	}
	linked := p.under(dra.Terms{Choice: p.terms.Choice, Links: dra.Wanted, Sound: p.terms.Sound})
	if linked.hasRoom(proposals) || !p.content(proposals) {
		return p, proposals
	}
	better := linked.withSpare()
	if better == nil {
		better = linked.negotiate()
		if better == nil {
			return p, proposals
		}
	}
	a, b := p.priceOf(better), p.priceOf(proposals)
	if a.span.switches().compare(b.span.switches()) > 0 || slices.Compare(a.crowd[:], b.crowd[:]) > 0 || !p.content(better) {
		return p, proposals
	}
	return linked, better
}

// hasRoom reports whether a layout fits, rules aside.
func (p *plan) hasRoom(proposals layout) bool {
	defer p.rewind(0)
	return !slices.ContainsFunc(proposals, func(s proposal) bool { return s.host.Node.Slots(p.need(s.pod)) == 0 || !p.take(s) })
}

// prove gives each pod its devices, and has the allocator confirm them.
func (p *plan) prove(proposals layout) ([]Assignment, *rejection) {
	defer p.rewind(0)
	assignments := make([]Assignment, len(proposals))
	devices := slices.ContainsFunc(p.Pods, func(m Member) bool { return m.Pod.Devices != nil })
	// The first pod to be given a shared claim's devices writes them when it binds, which a placeholder never does.
	var actual, placeholders []int
	for i, s := range proposals {
		if p.Pods[s.pod].Pod.Like == nil {
			actual = append(actual, i)
		} else {
			placeholders = append(placeholders, i)
		}
	}
	for _, i := range append(actual, placeholders...) {
		s := proposals[i]
		pod, node := p.Pods[s.pod].Pod, s.host.Node
		assignments[i] = (Assignment{Pod: pod, Node: node.Name})
		if !devices {
			continue
		}
		grant, fits := node.Choose(p.need(s.pod), p.ties)
		if !fits {
			return nil, &rejection{proposal: s, Objection: Objection{Kind: Failure, Reason: noDevices.Reason}}
		}
		if grant != nil {
			var err error
			grant, err = node.Site().Prove(pod.Devices, grant, p.ties)
			if err != nil {
				return nil, &rejection{proposal: s, Objection: Objection{Kind: Failure, Reason: "on node " + string(node.Name) + ", " + err.Error()}}
			}
		}
		p.occupy(s, grant)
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
	case ask.Remote() || !slices.ContainsFunc(shared, func(id dra.ClaimID) bool { return p.ties[id] == nil }):
		return 1
	}
	for other := range p.Pods {
		if p.class(other) == p.class(pod) {
			pods++
		}
	}
	return pods
}

// canTake reports whether a node has room for that many pods, and the devices that they share.
func (p *plan) canTake(host *cluster.Domain, pod, pods int) bool {
	if p.gauge(pod).Slots(host) < pods {
		return false
	}
	_, fits := host.Node.Choose(p.need(pod), p.ties)
	return fits
}

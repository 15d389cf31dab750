package planner

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// A pod is pinned if its node selector has a host name, as Kueue gives each pod that it has placed by topology. Each such pod
// is a class by itself, so the planner looks only at its one node: every node for every pod would be too many.

// findPins notes the node of each pinned pod, and ends the plan if one does not exist. A pod by itself needs no such care.
func (p *plan) findPins() {
	if len(p.Pods) < 2 {
		return
	}
	for pod, member := range p.Pods {
		name := member.Pod.Traits.Hostname
		if name == "" {
			continue
		}
		switch hosts := p.tree.HostsNamed(name); len(hosts) {
		case 0:
			reason := fmt.Sprintf("it selects %s=%s, and no node has that label", corev1.LabelHostname, name)
			p.note(rejection{proposal: proposal{pod: pod}, Objection: Objection{Kind: NoNode, Reason: reason}})
		case 1:
			if p.pins == nil {
				p.pins = map[int]*cluster.Domain{}
			}
			p.pins[pod] = hosts[0]
		}
	}
}

// hostsFor returns the nodes that are worth asking about for a pod.
func (p *plan) hostsFor(pod int) []*cluster.Domain {
	if pin := p.pins[pod]; pin != nil {
		return pin.Hosts
	}
	return p.tree.Root().Hosts
}

// holdsPins reports whether each of the pods that is pinned has its node in the domain.
func (p *plan) holdsPins(d *cluster.Domain, pods []int) bool {
	return p.pins == nil || !slices.ContainsFunc(pods, func(pod int) bool { return p.pins[pod] != nil && !d.Contains(p.pins[pod]) })
}

// roomAtPin counts the pods like a pinned one that its node can take, if that is in one of the scopes.
func (p *plan) roomAtPin(pod int, scopes []*cluster.Domain) int {
	pin := p.pins[pod]
	if !p.reachable(pin, pod) || !slices.ContainsFunc(scopes, func(scope *cluster.Domain) bool { return scope.Contains(pin) }) {
		return 0
	}
	return min(p.gauge(pod).Slots(pin), p.allowed(pod)(pin))
}

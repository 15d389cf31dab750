package driver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func (d *driver) translate(n *news) []event.Event {
	var events []event.Event
	for name := range n.claims {
		events = append(events, d.claimEvent(name))
	}
	events = append(events, n.events...)
	events = append(events, takeUnchanged(&d.standby.nodes, n.nodes)...)
	for name := range n.nodes {
		events = append(events, d.nodeEvent(name))
	}
	events = append(events, takeUnchanged(&d.standby.boundPods, n.pods)...)
	for _, pod := range n.pods {
		events = append(events, d.podEvents(pod)...)
	}
	for namespace := range n.volumes {
		events = append(events, event.VolumesChanged{Namespace: namespace})
	}
	if n.neighboursChanged {
		events = append(events, event.NeighboursChanged{})
	}
	if n.rulesChanged {
		events = append(events, event.RulesChanged{})
	}
	return events
}

func (d *driver) nodeEvent(name types.NodeName) event.Event {
	node := d.scheduler.Node(name)
	if node == nil {
		return event.NodeGone{Name: name}
	}
	return event.ReadNode(node)
}

// podEvents says how a pod stands. Bound pods come from the cache, which is what the filters will see.
func (d *driver) podEvents(changed *corev1.Pod) []event.Event {
	// In this order: a pod that is bound between the two looks must not seem to be neither.
	listed, err := d.pods.Pods(changed.Namespace).Get(changed.Name)
	exists := err == nil && listed.UID == changed.UID
	if cached := d.scheduler.BoundPod(changed); cached != nil {
		delete(d.waiting, cached.UID)
		if d.scheduler.Serves(cached) {
			return d.memberEvents(cached)
		}
		return []event.Event{event.PodSet{Pod: workload.Occupant(cached)}}
	}
	switch {
	case !exists:
		d.forget(changed.UID)
		return []event.Event{event.PodGone{UID: changed.UID}}
	case listed.Spec.NodeName != "":
		return nil // The cache is about to take it, and will tell us.
	case !d.scheduler.Serves(listed):
		return otherPendingEvents(listed)
	}
	d.waiting[listed.UID] = listed
	return d.memberEvents(listed)
}

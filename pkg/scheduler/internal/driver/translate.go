package driver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// start runs once this process leads. It opens the inbox and then posts all that exists, so nothing is missed.
func (d *driver) start() {
	gangs := make(chan []v1alpha1.Gang, 1)
	go func() { gangs <- d.loadGangs() }()
	d.catchUp()
	d.inbox.drain()
	d.leads.Store(true)
	for _, f := range d.feeds {
		f.replay(d.ctx)
	}
	d.replayDevices()
	// A lister's error is only ever that of the selector.
	nodes, _ := d.nodes.List(labels.Everything())
	for _, node := range nodes {
		d.inbox.NodeChanged(node)
	}
	pods, _ := d.pods.List(labels.Everything())
	for _, pod := range pods {
		d.inbox.PodChanged(pod)
	}
	d.awaitOwners(pods)
	stored := <-gangs
	for _, gang := range stored {
		d.inbox.event(event.GangFound{Gang: &gang})
		d.groups.Set(types.NamespacedName{Namespace: gang.Namespace, Name: gang.Name}, gang.Status)
	}
	go d.estimator.Run(d.ctx, stored)
	go d.publisher.Run(d.ctx)
	go d.checkOutcomes()
	go d.writer.Run(d.ctx)
	go d.tainter.Run(d.ctx)
	go d.scaleDown.Run(d.ctx)
	d.groups.Start(d.ctx)
}

// loadGangs returns what it could read. Without the rest, their gangs only lose what status.handover has.
func (d *driver) loadGangs() []v1alpha1.Gang {
	gangs, err := d.publisher.Load(d.ctx)
	if err != nil && d.ctx.Err() == nil {
		klog.FromContext(d.ctx).Error(err, "Could not read all the Gang objects of the last leader", "read", len(gangs))
	}
	return gangs
}

func (d *driver) translate(n *news) []event.Event {
	var events []event.Event
	for name := range n.claims {
		events = append(events, d.claimEvent(name))
	}
	events = append(events, n.events...)
	for name := range n.nodes {
		events = append(events, d.nodeEvent(name))
	}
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

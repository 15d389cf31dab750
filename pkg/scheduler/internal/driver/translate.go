package driver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// start runs once this process leads. It opens the inbox and then posts all that exists, so nothing is missed.
func (d *driver) start() {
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
		d.inbox.nodeChanged(node)
	}
	pods, _ := d.pods.List(labels.Everything())
	for _, pod := range pods {
		d.inbox.podChanged(pod)
	}
	d.awaitOwners(pods)
	go d.writer.Run(d.ctx)
	go d.tainter.Run(d.ctx)
	d.groups.Start(d.ctx)
}

func (d *driver) translate(n *news) []engine.Event {
	var events []engine.Event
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
		events = append(events, engine.VolumesChanged{Namespace: namespace})
	}
	if n.neighboursChanged {
		events = append(events, engine.NeighboursChanged{})
	}
	if n.rulesChanged {
		events = append(events, engine.RulesChanged{})
	}
	return events
}

func (d *driver) nodeEvent(name types.NodeName) engine.Event {
	info, err := d.scheduler.Cache.GetNode(string(name))
	if err != nil || info.Node() == nil {
		return engine.NodeGone{Name: name}
	}
	return engine.ReadNode(info.Node())
}

// podEvents says how a pod stands. Bound pods come from the cache, which is what the filters will see.
func (d *driver) podEvents(changed *corev1.Pod) []engine.Event {
	// In this order: a pod that is bound between the two looks must not seem to be neither.
	listed, err := d.pods.Pods(changed.Namespace).Get(changed.Name)
	exists := err == nil && listed.UID == changed.UID
	if cached := d.boundPod(changed); cached != nil {
		delete(d.waiting, cached.UID)
		if d.serves(cached) {
			return d.memberEvents(cached)
		}
		return []engine.Event{engine.PodSet{Pod: workload.Occupant(cached)}}
	}
	switch {
	case !exists:
		d.forget(changed.UID)
		return []engine.Event{engine.PodGone{UID: changed.UID}}
	case listed.Spec.NodeName != "":
		return nil // The cache is about to take it, and will tell us.
	case !d.serves(listed):
		return otherPendingEvents(listed)
	}
	d.waiting[listed.UID] = listed
	return d.memberEvents(listed)
}

// boundPod returns the cache's copy of a pod, unless the pod is only assumed. Only this goroutine
// assumes pods, so one that is not assumed at the first look is not at the second.
func (d *driver) boundPod(pod *corev1.Pod) *corev1.Pod {
	if assumed, err := d.scheduler.Cache.IsAssumedPod(pod); assumed || err != nil {
		return nil
	}
	cached, _ := d.scheduler.Cache.GetPod(pod)
	return cached
}

func (d *driver) serves(pod *corev1.Pod) bool {
	return d.scheduler.Profiles.HandlesSchedulerName(pod.Spec.SchedulerName)
}

package driver

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// standbyInterval is how often a standby reads the nodes and pods that have changed.
	standbyInterval = 250 * time.Millisecond
	// standbyRenewal is how often it starts again with a new engine. One that makes no Step never sweeps what it keeps
	// of the namespaces and nodes that have gone.
	standbyRenewal = 6 * time.Hour
)

// standby is what a replica works out before it leads, so that it has little left to do then. It decides and writes nothing.
type standby struct {
	// nodes and boundPods are those that have been read, as of the inbox's last drain. Each has its event for the first step,
	// or nil if the engine has preloaded that.
	nodes     map[types.NodeName]event.Event
	boundPods map[types.UID]event.Event
	// stop returns once the driver belongs to the caller.
	stop func()
}

// standBy lends the driver to a goroutine until the standby is stopped.
func (d *driver) standBy(newEngine func() *engine.Engine, pods, nodes cache.SharedInformer) {
	ctx, cancel := context.WithCancel(d.ctx)
	var running wait.Group
	d.standby.stop = func() {
		cancel()
		running.Wait()
	}
	reset := func() {
		d.engine, d.standby.nodes, d.standby.boundPods = newEngine(), map[types.NodeName]event.Event{}, map[types.UID]event.Event{}
	}
	reset()
	running.Start(func() {
		synced := cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, nodes.HasSynced)
		for synced && ctx.Err() == nil {
			d.keepWarm(ctx) // This opens the inbox.
			reset()
			d.postUnread()
			untilRenewal, release := context.WithTimeout(ctx, standbyRenewal)
			wait.UntilWithContext(untilRenewal, d.keepWarm, standbyInterval)
			release()
		}
	})
}

// postUnread posts the nodes and pods that have not been read, and returns those pods.
func (d *driver) postUnread() (pods []*corev1.Pod) {
	nodes, _ := d.nodes.List(labels.Everything()) // A lister's error is only ever that of the selector.
	for _, node := range nodes {
		if _, read := d.standby.nodes[types.NodeName(node.Name)]; !read {
			d.inbox.NodeChanged(node)
		}
	}
	for _, pod := range d.allPods() {
		if _, read := d.standby.boundPods[pod.UID]; !read {
			d.inbox.PodChanged(pod)
			pods = append(pods, pod)
		}
	}
	return pods
}

// keepWarm drops all news but that of nodes and pods. The rest is cheap to list again.
func (d *driver) keepWarm(ctx context.Context) {
	news := d.inbox.drain()
	for name := range news.nodes {
		ev := d.nodeEvent(name)
		d.standby.nodes[name] = d.preloadOrKeep(ev)
		if _, gone := ev.(event.NodeGone); gone {
			delete(d.standby.nodes, name)
		}
	}
	for _, pod := range news.pods {
		d.readAhead(pod)
	}
	_ = d.scheduler.Refresh(klog.FromContext(ctx)) // The first step refreshes again, and reports any error.
}

// readAhead also starts the watches of the pod's owners. It leaves a pending pod alone, since to read one may emit a warning.
func (d *driver) readAhead(changed *corev1.Pod) {
	delete(d.standby.boundPods, changed.UID)
	switch pod := d.scheduler.BoundPod(changed); {
	case pod == nil:
		d.forget(changed.UID)
		d.preloadOrKeep(event.PodGone{UID: changed.UID})
	case !d.scheduler.Serves(pod):
		d.standby.boundPods[pod.UID] = d.preloadOrKeep(event.PodSet{Pod: workload.Occupant(pod)})
	default:
		result, err := d.derive(pod)
		if err == nil {
			d.standby.boundPods[pod.UID] = event.PodSet{Pod: d.member(pod, result)}
		}
	}
}

// preloadOrKeep returns the event if it must be kept for the first step, and nil if the engine has taken it in.
func (d *driver) preloadOrKeep(ev event.Event) event.Event {
	taken := d.engine.Preload(time.Now(), ev)
	if taken {
		return nil
	}
	return ev
}

// takeUnchanged empties a standby's map. It returns the events that no news has outdated.
func takeUnchanged[K comparable, V any](read *map[K]event.Event, changed map[K]V) (events []event.Event) {
	for key, ev := range *read {
		if _, outdated := changed[key]; ev != nil && !outdated {
			events = append(events, ev)
		}
	}
	*read = nil
	return events
}

func (d *driver) allPods() []*corev1.Pod {
	pods, _ := d.pods.List(labels.Everything()) // A lister's error is only ever that of the selector.
	return pods
}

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

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// standbyInterval is how often a standby reads the pods that have changed.
const standbyInterval = 250 * time.Millisecond

// standby is what a replica works out before it leads, so that it has little left to do then. It decides and writes nothing.
// The engine stays empty, so a new leader takes up the same state whether or not it has been a standby.
type standby struct {
	// boundPods has the events for the pods that are on nodes, as of the inbox's last drain.
	boundPods map[types.UID][]event.Event
	// stop returns once the driver belongs to the caller.
	stop func()
}

// standBy lends the driver to a goroutine until the standby is stopped.
func (d *driver) standBy(pods cache.SharedInformer) {
	ctx, cancel := context.WithCancel(d.ctx)
	var running wait.Group
	d.standby = standby{boundPods: map[types.UID][]event.Event{}, stop: func() {
		cancel()
		running.Wait()
	}}
	running.Start(func() {
		synced := cache.WaitForCacheSync(ctx.Done(), pods.HasSynced)
		if !synced {
			return
		}
		d.inbox.drain()
		for _, pod := range d.allPods() {
			d.inbox.PodChanged(pod)
		}
		wait.UntilWithContext(ctx, d.keepWarm, standbyInterval)
	})
}

// keepWarm drops all news but that of pods. The rest is cheap to list again.
func (d *driver) keepWarm(ctx context.Context) {
	for _, pod := range d.inbox.drain().pods {
		d.readAhead(pod)
	}
	_ = d.scheduler.Refresh(klog.FromContext(ctx)) // The first step refreshes again, and reports any error.
}

// readAhead also starts the watches of the pod's owners. It leaves a pending pod alone, since to read one may emit a warning.
func (d *driver) readAhead(changed *corev1.Pod) {
	delete(d.standby.boundPods, changed.UID)
	pod := d.scheduler.BoundPod(changed)
	if pod == nil {
		d.forget(changed.UID)
		return
	}
	if d.ownersKnown(pod) {
		d.standby.boundPods[pod.UID] = d.podEvents(pod)
	}
}

// takeEvents returns those of the pods that have not changed since. It returns none after the first call.
func (s *standby) takeEvents(changed map[types.UID]*corev1.Pod) []event.Event {
	events := make([]event.Event, 0, len(s.boundPods))
	for uid, read := range s.boundPods {
		if changed[uid] == nil {
			events = append(events, read...)
		}
	}
	s.boundPods = nil
	return events
}

func (d *driver) allPods() []*corev1.Pod {
	pods, _ := d.pods.List(labels.Everything()) // A lister's error is only ever that of the selector.
	return pods
}

package framework

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

// scheduledReason is that of kube-scheduler's event for a bind.
const scheduledReason = "Scheduled"

// gangEvents has, for the first pod of each placement that is being bound, what its event adds about the others.
// They get no Scheduled event of their own, which would double the writes that a gang costs.
type gangEvents struct {
	mu    sync.Mutex
	notes map[types.UID]string
}

func (g *gangEvents) expect(place action.Place) {
	var note string
	if len(place.Bindings) > 1 {
		nodes := sets.New[types.NodeName]()
		for _, b := range place.Bindings {
			nodes.Insert(b.Node)
		}
		note = fmt.Sprintf(", as one of %d pods of %s on %d node(s)", len(place.Bindings), place.Gang, nodes.Len())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.notes[place.Bindings[0].Pod.UID] = note
}

func (g *gangEvents) take(pod types.UID) (note string, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	note, found = g.notes[pod]
	delete(g.notes, pod)
	return note, found
}

// terseProfile is a profile that records one Scheduled event for each placement.
type terseProfile struct {
	upstream.Framework
	gangEvents *gangEvents
}

func (p terseProfile) EventRecorder() events.EventRecorderLogger {
	return terseRecorder{p.Framework.EventRecorder(), p.gangEvents}
}

type terseRecorder struct {
	events.EventRecorderLogger
	gangEvents *gangEvents
}

func (r terseRecorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return terseRecorder{r.EventRecorderLogger.WithLogger(logger), r.gangEvents}
}

func (r terseRecorder) Eventf(regarding, related runtime.Object, kind, reason, action, format string, args ...any) {
	if pod, is := regarding.(*corev1.Pod); is && reason == scheduledReason {
		note, found := r.gangEvents.take(pod.UID)
		if !found {
			return
		}
		format, args = format+"%s", append(args, note)
	}
	r.EventRecorderLogger.Eventf(regarding, related, kind, reason, action, format, args...)
}

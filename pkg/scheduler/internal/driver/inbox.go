package driver

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// news names the pods, nodes and claims that changed, and not how. The driver looks up how they stand when it
// gets to them, so the order in which several goroutines report on one pod does not matter.
type news struct {
	pods         map[types.UID]*corev1.Pod
	nodes        map[types.NodeName]struct{}
	claims       map[types.NamespacedName]struct{}
	events       []event.Event
	rulesChanged bool
	// volumes has the namespaces whose volumes have changed. An empty name stands for all.
	volumes           sets.Set[string]
	neighboursChanged bool
	// hinted is set after an event that may matter to an out-of-tree plugin.
	hinted bool
}

func (n *news) size() int { return len(n.pods) + len(n.nodes) + len(n.claims) + len(n.events) }

// inbox is the framework.Listener, and collects news for the scheduling goroutine. It discards all until it is opened.
type inbox struct {
	mu   sync.Mutex
	news *news
	bell chan struct{}
}

func newInbox() *inbox { return &inbox{bell: make(chan struct{}, 1)} }

// drain returns the news so far. The first call opens the inbox.
func (in *inbox) drain() *news {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-in.bell:
	default:
	}
	taken := cmp.Or(in.news, &news{})
	in.news = &news{pods: map[types.UID]*corev1.Pod{}, nodes: map[types.NodeName]struct{}{}, claims: map[types.NamespacedName]struct{}{}, volumes: sets.New[string]()}
	return taken
}

func (in *inbox) post(write func(*news)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.news == nil {
		return
	}
	write(in.news)
	select {
	case in.bell <- struct{}{}:
	default:
	}
}

// wait blocks until there is news or the deadline, if one is set, has come. It reports false on a stop.
func (in *inbox) wait(ctx context.Context, deadline time.Time) bool {
	var due <-chan time.Time
	if !deadline.IsZero() {
		due = time.After(time.Until(deadline))
	}
	select {
	case <-in.bell:
	case <-due:
	case <-ctx.Done():
		return false
	}
	return true
}

func (in *inbox) PodChanged(pod *corev1.Pod) {
	in.post(func(n *news) {
		// A pod whose owner has changed is posted with only its name. That must not hide the version that lastHeardOf looks for.
		if pod.ResourceVersion != "" || n.pods[pod.UID] == nil {
			n.pods[pod.UID] = pod
		}
	})
}

// lastHeardOf is a lookUp of the pods that have changed since the last drain.
func (in *inbox) lastHeardOf(o metav1.Object) (metav1.Object, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	pod := in.news.pods[o.GetUID()]
	if pod == nil || pod.ResourceVersion == "" {
		return nil, errors.New("no news of the pod")
	}
	return pod, nil
}

func (in *inbox) NodeChanged(node *corev1.Node) {
	in.post(func(n *news) { n.nodes[types.NodeName(node.Name)] = struct{}{} })
}

func (in *inbox) DeviceChanged(old, object any) {
	in.post(func(n *news) { n.deviceChanged(old, object) })
}

func (in *inbox) VolumesChanged(namespace string) {
	in.post(func(n *news) { n.volumes.Insert(namespace) })
}

func (in *inbox) NeighboursChanged() { in.post(func(n *news) { n.neighboursChanged = true }) }

func (in *inbox) RulesChanged() { in.post(func(n *news) { n.rulesChanged = true }) }

func (in *inbox) HintArrived() { in.post(func(n *news) { n.hinted = true }) }

func (in *inbox) event(events ...event.Event) {
	if len(events) == 0 {
		return
	}
	in.post(func(n *news) { n.events = append(n.events, events...) })
}

// BindFailed has the pod looked up again too: kube-scheduler passes on no update while a pod is assumed.
// So are its claims, or their devices might seem free until the news that they were written.
func (in *inbox) BindFailed(pod *corev1.Pod, cause string) {
	in.post(func(n *news) {
		n.events = append(n.events, event.BindFailed{UID: pod.UID, Cause: cause})
		n.pods[pod.UID], n.neighboursChanged = pod, true
		n.volumes.Insert(pod.Namespace)
		for _, claim := range workload.Occupant(pod).Claims {
			n.claims[types.NamespacedName{Namespace: pod.Namespace, Name: claim.Name}] = struct{}{}
		}
	})
}

package driver

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// news names the pods, nodes and claims that changed, and not how. The driver looks up how they stand when it
// gets to them, so the order in which several goroutines report on one pod does not matter.
type news struct {
	pods         map[types.UID]*corev1.Pod
	nodes        map[types.NodeName]struct{}
	claims       map[types.NamespacedName]struct{}
	events       []engine.Event
	rulesChanged bool
	// volumes has the namespaces whose volumes have changed. An empty name stands for all.
	volumes           sets.Set[string]
	neighboursChanged bool
}

func (n *news) size() int { return len(n.pods) + len(n.nodes) + len(n.claims) + len(n.events) }

// inbox collects news for the scheduling goroutine. It discards all until it is opened, so a standby keeps nothing.
type inbox struct {
	mu   sync.Mutex
	news *news
	bell chan struct{}
}

func newInbox() *inbox { return &inbox{bell: make(chan struct{}, 1)} }

// drain returns the news so far. The first call opens the inbox, and returns nil.
func (in *inbox) drain() *news {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-in.bell:
	default:
	}
	taken := in.news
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

func (in *inbox) podChanged(pod *corev1.Pod) {
	in.post(func(n *news) { n.pods[pod.UID] = pod })
}

func (in *inbox) nodeChanged(node *corev1.Node) {
	in.post(func(n *news) { n.nodes[types.NodeName(node.Name)] = struct{}{} })
}

func (in *inbox) event(events ...engine.Event) {
	if len(events) == 0 {
		return
	}
	in.post(func(n *news) { n.events = append(n.events, events...) })
}

// bindFailed has the pod looked up again too: kube-scheduler passes on no update while a pod is assumed.
// So are its claims, or their devices might seem free until the news that they were written.
func (in *inbox) bindFailed(pod *corev1.Pod, cause string) {
	in.post(func(n *news) {
		n.events = append(n.events, engine.BindFailed{UID: pod.UID, Cause: cause})
		n.pods[pod.UID], n.neighboursChanged = pod, true
		n.volumes.Insert(pod.Namespace)
		for _, claim := range workload.Occupant(pod).Claims {
			n.claims[types.NamespacedName{Namespace: pod.Namespace, Name: claim.Name}] = struct{}{}
		}
	})
}

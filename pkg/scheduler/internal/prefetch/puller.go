// Package prefetch carries out the engine's Prefetch orders, with pods that have each node's kubelet pull.
package prefetch

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

const (
	// The puller has its own rate limit, so it holds up neither binds nor evictions.
	requestsPerSecond = 50
	requestTimeout    = 30 * time.Second
	// pullWithin ends a pull that hangs, so that others get their turn.
	pullWithin = time.Hour
	// retryAfter is how long a gang's pulls rest once the API server has refused one.
	retryAfter = time.Minute
)

// Puller keeps one pod on each node where images are wanted and missing, until they have come.
type Puller struct {
	client   kubernetes.Interface
	pods     corelisters.PodLister
	nodes    corelisters.NodeLister
	recorder events.EventRecorder
	limit    int

	mu     sync.Mutex
	orders map[workload.GangID]action.Prefetch
	bell   chan struct{}

	// The rest belongs to Run.
	tours   map[workload.GangID]*tour
	errands map[types.NamespacedName]*errand
	// line has the tours with errands to start. Each starts one in its turn.
	line []*tour
	// live has the pull pods that exist, including those that the watch has yet to report.
	live map[types.UID]*corev1.Pod
	// saidUnauthorized is set once the log has said that a right is missing.
	saidUnauthorized bool
}

// tour is the errands of one gang's order.
type tour struct {
	errands, todo []*errand
	notBefore     time.Time
	warned        bool
}

// errand is the images that one member needs on its node, and that no member before it does.
type errand struct {
	images.Pull
	tour   *tour
	member *corev1.Pod
	// begun is set once it has had a pod, or needed none. A node lists an image late or not at all, so it never gets another.
	begun, over bool
}

// New returns a puller that has at most limit pods at a time, and queues its orders until Run.
func New(connection *rest.Config, pods corelisters.PodLister, nodes corelisters.NodeLister, recorder events.EventRecorder, limit int) (*Puller, error) {
	connection = rest.CopyConfig(connection)
	connection.QPS = min(connection.QPS, requestsPerSecond)
	connection.Burst = max(1, int(connection.QPS))
	client, err := kubernetes.NewForConfig(connection)
	return &Puller{
		client: client, pods: pods, nodes: nodes, recorder: recorder, limit: limit,
		orders: map[workload.GangID]action.Prefetch{}, bell: make(chan struct{}, 1),
		tours: map[workload.GangID]*tour{}, errands: map[types.NamespacedName]*errand{}, live: map[types.UID]*corev1.Pod{},
	}, err
}

// Order replaces the gang's last order. It does not block.
func (p *Puller) Order(order action.Prefetch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.orders[order.Gang] = order
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

// sighting is what the watch says of a pull pod.
type sighting struct {
	pod  *corev1.Pod
	gone bool
}

// Run works until the context ends. It removes those pods of an earlier leader that the orders so far do not want, even with a limit of 0.
func (p *Puller) Run(ctx context.Context) {
	go wait.UntilWithContext(ctx, p.removeAbandoned, sweepEvery)
	sightings := make(chan sighting)
	if err := p.watch(ctx, sightings); err != nil {
		klog.FromContext(ctx).Error(err, "Could not watch the pods that pull images, so none is prefetched")
		return
	}
	for {
		var later <-chan time.Time
		if len(p.live)+len(p.line) > 0 {
			later = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-later:
		case <-p.bell:
		case s := <-sightings:
			p.live[s.pod.UID] = s.pod
			if s.gone || s.pod.DeletionTimestamp != nil {
				delete(p.live, s.pod.UID)
			}
		}
		p.takeOrders()
		p.tidy(ctx)
		p.dispatch(ctx)
	}
}

// watch is our own because kube-scheduler's leaves out pods that have ended. It returns once those that exist are in live.
func (p *Puller) watch(ctx context.Context, sightings chan<- sighting) error {
	informer := coreinformers.NewFilteredPodInformer(p.client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = fmt.Sprintf("%s=%s", keys.Prefetch, images.ByScheduler)
		options.FieldSelector = "spec.schedulerName=" + images.PullerName
	})
	post := func(object any, gone bool) {
		if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = last.Obj
		}
		if pod, ok := object.(*corev1.Pod); ok {
			select {
			case sightings <- sighting{pod, gone}:
			case <-ctx.Done():
			}
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { post(object, false) },
		UpdateFunc: func(_, object any) { post(object, false) },
		DeleteFunc: func(object any) { post(object, true) },
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	for _, object := range informer.GetStore().List() {
		if pod, ok := object.(*corev1.Pod); ok {
			p.live[pod.UID] = pod
		}
	}
	return nil
}

func (p *Puller) takeOrders() {
	p.mu.Lock()
	orders := maps.Clone(p.orders)
	clear(p.orders)
	p.mu.Unlock()
	for id, order := range orders {
		t := p.tours[id]
		if t == nil {
			t = &tour{}
			p.tours[id] = t
		}
		errands := p.plan(t, order)
		for _, e := range t.errands {
			delete(p.errands, e.NamespacedName)
		}
		for _, e := range errands {
			p.errands[e.NamespacedName] = e
		}
		t.errands, t.todo = errands, errands
		p.line = slices.DeleteFunc(p.line, func(other *tour) bool { return other == t })
		if len(errands) > 0 {
			p.line = append(p.line, t)
		} else {
			delete(p.tours, id)
		}
	}
}

// plan keeps the errands that the tour has already. Their names follow from the node and the images, so a pull
// goes on when members change places, and under a new leader.
func (p *Puller) plan(t *tour, order action.Prefetch) (errands []*errand) {
	for _, node := range slices.Sorted(maps.Keys(order.Nodes)) {
		var covered []images.Reference
		for _, m := range order.Nodes[node] {
			member, err := p.pods.Pods(m.Namespace).Get(m.Name)
			if err != nil || member.UID != m.UID {
				continue // Another order follows.
			}
			wanted := slices.DeleteFunc(images.Needed(&member.Spec), func(image images.Reference) bool { return slices.Contains(covered, image) })
			covered = append(covered, wanted...)
			if len(wanted) == 0 {
				continue
			}
			hash := fnv.New64a()
			fmt.Fprintf(hash, "%#v %s %q", order.Gang, node, wanted)
			name := types.NamespacedName{Namespace: member.Namespace, Name: fmt.Sprintf("%s-%016x", images.PullerName, hash.Sum64())}
			e := p.errands[name]
			if e == nil {
				e = &errand{tour: t}
			}
			e.member, e.Pull = member, images.Pull{
				NamespacedName: name, Sender: images.ByScheduler, Node: node, Images: wanted, Within: pullWithin,
				Account: member.Spec.ServiceAccountName, Secrets: member.Spec.ImagePullSecrets,
				Tolerations: member.Spec.Tolerations, RuntimeClass: member.Spec.RuntimeClassName,
			}
			errands = append(errands, e)
		}
	}
	return errands
}

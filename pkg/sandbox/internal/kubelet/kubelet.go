// Package kubelet plays the kubelet of every Node in a cluster. It admits, starts and ends pods, and runs no container.
package kubelet

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/kubelet/events"
)

const (
	workers     = 16
	rereadAfter = 200 * time.Millisecond
)

// Kubelets are those of every node.
type Kubelets struct {
	client   kubernetes.Interface
	nodes    listers.NodeLister
	pods     listers.PodLister
	podIndex cache.Indexer
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
	reporter *nodeReporter

	mu     sync.Mutex
	ledger *ledger
}

// Start serves every node until the context ends. The caller starts the informers.
func Start(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory) (*Kubelets, error) {
	pods, nodes := factory.Core().V1().Pods(), factory.Core().V1().Nodes()
	k := &Kubelets{
		client:   client,
		nodes:    nodes.Lister(),
		pods:     pods.Lister(),
		podIndex: pods.Informer().GetIndexer(),
		queue:    newQueue[cache.ObjectName](),
		reporter: startNodeReporter(ctx, client),
		ledger:   newLedger(),
	}
	if err := controller.AddPodNodeNameIndexer(pods.Informer()); err != nil {
		return nil, err
	}
	if _, err := pods.Informer().AddEventHandler(PodHandler(func(pod *v1.Pod) { k.observe(ctx, pod) }, k.forget)); err != nil {
		return nil, err
	}
	if _, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(node any) { k.observeNode(ctx, nil, node) },
		UpdateFunc: func(before, node any) { k.observeNode(ctx, before, node) },
	}); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, k.queue.ShutDown)
	for range workers {
		go k.work(ctx)
	}
	return k, nil
}

func newQueue[T comparable]() workqueue.TypedRateLimitingInterface[T] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](5*time.Millisecond, 5*time.Second))
}

// PodHandler adapts an informer's events. A pod that was replaced under its name counts as deleted.
func PodHandler(changed, deleted func(*v1.Pod)) cache.ResourceEventHandler {
	with := func(object any, handle func(*v1.Pod)) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if pod, ok := object.(*v1.Pod); ok {
			handle(pod)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { with(object, changed) },
		DeleteFunc: func(object any) { with(object, deleted) },
		UpdateFunc: func(before, after any) {
			with(after, func(pod *v1.Pod) {
				if old, ok := before.(*v1.Pod); ok && old.UID != pod.UID {
					deleted(old)
				}
				changed(pod)
			})
		},
	}
}

// observeNode takes a change to a node. A new one has nothing before.
func (k *Kubelets) observeNode(ctx context.Context, old, current any) {
	node, ok := current.(*v1.Node)
	if !ok {
		return
	}
	before, _ := old.(*v1.Node)
	if before != nil && before.UID != node.UID {
		before = nil
	}
	k.reporter.observe(before, node)
	if runsPods(node) && (before == nil || !runsPods(before)) {
		k.adopt(ctx, node)
	}
}

// adopt takes up the pods of a node whose kubelet has just started. As on a real one, the oldest is admitted first.
func (k *Kubelets) adopt(ctx context.Context, node *v1.Node) {
	// Listing under the lock keeps a pod's deletion from being handled between the listing and the admission.
	k.mu.Lock()
	defer k.mu.Unlock()
	objects, err := k.podIndex.ByIndex(controller.PodNodeNameKeyIndex, node.Name)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Listing a node's pods", "node", node.Name)
	}
	var pods []*v1.Pod
	for _, object := range objects {
		if pod, ok := object.(*v1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range pods {
		k.record(ctx, pod)
	}
}

func (k *Kubelets) observe(ctx context.Context, pod *v1.Pod) {
	if pod.Spec.NodeName == "" {
		return
	}
	// An ended pod is recorded on any node, so that its gang stops counting it.
	if node, err := k.nodes.Get(pod.Spec.NodeName); err == nil && !runsPods(node) && !podutil.IsPodTerminal(pod) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.record(ctx, pod)
}

func (k *Kubelets) forget(pod *v1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ledger.forget(pod)
}

// record brings the ledger up to date with a pod. The caller holds the lock.
func (k *Kubelets) record(ctx context.Context, pod *v1.Pod) {
	switch {
	case pod.Status.Phase == v1.PodSucceeded:
		k.ledger.free(pod)
	case pod.Status.Phase == v1.PodFailed:
		k.ledger.forget(pod)
	case pod.DeletionTimestamp == nil && !k.ledger.decided(pod):
		k.admit(ctx, pod)
	}
	if r := k.ledger.admittedPod(pod); r != nil {
		r.pod = pod
		r.trackNotice(pod, Now())
	}
	if pod.Status.Phase == v1.PodRunning {
		for _, member := range k.ledger.arrive(pod) {
			k.queue.Add(cache.MetaObjectToName(member))
		}
	}
	k.queue.Add(cache.MetaObjectToName(pod))
}

func (k *Kubelets) admit(ctx context.Context, pod *v1.Pod) {
	node, err := k.nodes.Get(pod.Spec.NodeName)
	if err != nil || k.admitTo(ctx, node, pod) {
		return
	}
	// A refusal is final, so it must not rest on a node that the scheduler has seen change and this cache has not.
	node, err = insist(ctx, func() (*v1.Node, error) {
		return k.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	})
	if err == nil {
		k.admitTo(ctx, node, pod)
	}
}

func (k *Kubelets) admitTo(ctx context.Context, node *v1.Node, pod *v1.Pod) (admitted bool) {
	devices, err := claimedBy(ctx, k.client.ResourceV1(), node, pod)
	if err != nil {
		k.ledger.refusals[pod.UID] = &refusal{events.FailedPrepareDynamicResources, err.Error()}
		return false
	}
	admitted = k.ledger.admit(ctx, node, pod)
	if admitted {
		k.ledger.admittedPod(pod).claimed = devices
	}
	return admitted
}

// insist repeats a read until the API server answers it, since a server that is away is no reason to refuse a pod.
func insist[T any](ctx context.Context, read func() (T, error)) (object T, err error) {
	_ = wait.PollUntilContextCancel(ctx, rereadAfter, true, func(context.Context) (bool, error) {
		object, err = read()
		return err == nil || apierrors.IsNotFound(err), nil
	}) // If the context ends, the read's own error stands.
	return object, err
}

func (k *Kubelets) work(ctx context.Context) {
	for {
		name, closed := k.queue.Get()
		if closed {
			return
		}
		// After a conflict the newer pod is on its way through the informer, and is queued when it comes.
		if err := k.sync(ctx, name); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "Updating a pod", "pod", name)
			k.queue.AddRateLimited(name)
		} else {
			k.queue.Forget(name)
		}
		k.queue.Done(name)
	}
}

// sync takes a pod one step. Each update carries the resource version that it was decided on, so it cannot overwrite
// a phase that someone else has set since.
func (k *Kubelets) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	// A deleted node has no kubelet; the pod garbage collector sees to its pods.
	node, err := k.nodes.Get(pod.Spec.NodeName)
	if err != nil || !runsPods(node) {
		return err
	}
	pods := k.client.CoreV1().Pods(name.Namespace)
	if podutil.IsPodTerminal(pod) {
		if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace == 0 {
			return nil
		}
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	}
	next, err := k.pull(ctx, node, pod)
	pause := pullPeriod
	if next == nil && err == nil {
		next, pause = k.next(pod)
	}
	if pause > 0 {
		k.queue.AddAfter(name, pause)
	}
	if next != nil && next != pod {
		_, err = pods.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	}
	return err
}

// next returns what a live pod should be, if anything is known of it, and how long until it should be looked at again.
func (k *Kubelets) next(pod *v1.Pod) (*v1.Pod, time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	r, why := k.ledger.admittedPod(pod), k.ledger.refusals[pod.UID]
	switch {
	case why != nil:
		return refused(pod, why), 0
	case r != nil:
		return r.step(pod, Now())
	case pod.DeletionTimestamp != nil:
		return finished(pod, exitTerminated, ""), 0
	}
	return nil, 0
}

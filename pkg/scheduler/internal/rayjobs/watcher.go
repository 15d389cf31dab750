package rayjobs

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	byCluster = "cluster"
	// A write that fails is repeated after pauses that grow from the one to the other.
	firstPause, lastPause = 100 * time.Millisecond, 30 * time.Second
)

// clusterKey is the namespace and name of a RayCluster.
type clusterKey string

func keyOf(namespace, cluster string) clusterKey { return clusterKey(namespace + "/" + cluster) }

// Watcher retries the RayJobs that Retry cannot: those that fail of a notice or of the loss of a worker, and those
// on a cluster that is not their own, which must wait until that has a head again.
type Watcher struct {
	client     dynamic.Interface
	pods, jobs cache.SharedIndexInformer
	queue      workqueue.TypedRateLimitingInterface[clusterKey]
	// rayInUse is closed at the first pod of a RayCluster. Until then there may be no such kind as RayJob.
	rayInUse chan struct{}
	firstPod sync.Once

	mu          sync.Mutex
	disruptions map[clusterKey]disruption
}

// NewWatcher returns a watcher that does nothing until Run.
func NewWatcher(core kubernetes.Interface, client dynamic.Interface) (*Watcher, error) {
	index := func() cache.Indexers { return cache.Indexers{byCluster: indexByCluster} }
	w := &Watcher{
		client: client,
		pods: coreinformers.NewFilteredPodInformer(core, metav1.NamespaceAll, 0, index(), func(options *metav1.ListOptions) {
			options.LabelSelector = nodeTypeLabel
		}),
		jobs:        dynamicinformer.NewFilteredDynamicInformer(client, jobs, metav1.NamespaceAll, 0, index(), nil).Informer(),
		queue:       workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[clusterKey](firstPause, lastPause)),
		rayInUse:    make(chan struct{}),
		disruptions: map[clusterKey]disruption{},
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { w.see(object, false) },
		UpdateFunc: func(_, object any) { w.see(object, false) },
		DeleteFunc: func(object any) { w.see(object, true) },
	}
	var errs []error
	for _, informer := range []cache.SharedIndexInformer{w.pods, w.jobs} {
		_, err := informer.AddEventHandler(handler)
		errs = append(errs, err, informer.SetTransform(trim))
	}
	errs = append(errs, w.jobs.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if !apierrors.IsNotFound(err) { // RayCluster may be installed without RayJob.
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}))
	return w, errors.Join(errs...)
}

func trim(object any) (any, error) {
	switch object := object.(type) {
	case *corev1.Pod:
		return readPod(object), nil
	case *unstructured.Unstructured:
		return readJob(object), nil
	}
	return object, nil
}

func indexByCluster(object any) ([]string, error) {
	switch object := object.(type) {
	case *rayPod:
		return []string{string(keyOf(object.Namespace, object.cluster))}, nil
	case *rayJob:
		return []string{string(keyOf(object.Namespace, object.cluster))}, nil
	}
	return nil, nil
}

// ofCluster lists an informer's objects that belong to the cluster.
func ofCluster[T any](informer cache.SharedIndexInformer, key clusterKey) (found []T) {
	objects, _ := informer.GetIndexer().ByIndex(byCluster, string(key)) // It fails only for an index that does not exist.
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// Run works until the context ends.
func (w *Watcher) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	defer w.queue.ShutDown()
	group.Go(func() { w.pods.RunWithContext(ctx) })
	select {
	case <-ctx.Done():
		return
	case <-w.rayInUse:
	}
	group.Go(func() { w.jobs.RunWithContext(ctx) })
	synced := cache.WaitForCacheSync(ctx.Done(), w.pods.HasSynced, w.jobs.HasSynced)
	if synced {
		group.Go(func() { w.work(ctx) })
		<-ctx.Done()
	}
}

func (w *Watcher) see(object any, gone bool) {
	if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = last.Obj
	}
	switch object := object.(type) {
	case *rayJob:
		w.queue.Add(keyOf(object.Namespace, object.cluster))
	case *rayPod:
		if object.cluster != "" {
			w.seePod(object, gone)
		}
	}
}

// seePod records an eviction at once, since its pod may be gone before the cluster's turn comes.
func (w *Watcher) seePod(pod *rayPod, gone bool) {
	w.firstPod.Do(func() { close(w.rayInUse) })
	key := keyOf(pod.Namespace, pod.cluster)
	defer w.queue.Add(key)
	if pod.noticedAt.IsZero() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	d := w.disruptions[key]
	d.ended = time.Time{}
	if d.began.IsZero() || pod.noticedAt.Before(d.began) {
		d.began = pod.noticedAt
	}
	if pod.head && (gone || pod.DeletionTimestamp != nil) {
		d.headLost = time.Now()
	}
	w.disruptions[key] = d
}

func (w *Watcher) work(ctx context.Context) {
	for key, stopped := w.queue.Get(); !stopped; key, stopped = w.queue.Get() {
		done := w.reconcile(ctx, key)
		if done {
			w.queue.Forget(key)
		} else {
			w.queue.AddRateLimited(key)
		}
		w.queue.Done(key)
	}
}

// reconcile reports whether every RayJob on the cluster is now in the state that it should be in.
func (w *Watcher) reconcile(ctx context.Context, key clusterKey) (done bool) {
	now := time.Now()
	d, serves := w.takeStock(key, now)
	done = true
	for _, job := range ofCluster[*rayJob](w.jobs, key) {
		next := d.nextState(job, serves, now)
		if next == job.state {
			continue
		}
		err := job.moveTo(ctx, w.client, next)
		switch {
		case err == nil:
			klog.FromContext(ctx).Info("Kept an eviction from failing a RayJob", "rayJob", klog.KObj(job), "from", job.state, "to", next)
		case apierrors.IsNotFound(err):
		case apierrors.IsConflict(err) || ctx.Err() != nil:
			done = false
		default:
			utilruntime.HandleErrorWithContext(ctx, err, "Could not keep an eviction from failing a RayJob; will retry", "rayJob", klog.KObj(job))
			done = false
		}
	}
	if done && serves {
		w.forgetHeadLoss(key, d.headLost)
	}
	return done
}

// takeStock brings the cluster's disruption up to date with its pods, and drops it once nothing can be put down to it any more.
func (w *Watcher) takeStock(key clusterKey, now time.Time) (d disruption, serves bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods := ofCluster[*rayPod](w.pods, key)
	serves = serving(pods)
	d, found := w.disruptions[key]
	switch {
	case !found:
		return d, serves
	case !serves && len(pods) > 0:
		d.ended = time.Time{}
	case d.ended.IsZero():
		d.ended = now
	case now.Sub(d.ended) >= blameFor:
		delete(w.disruptions, key)
		return d, serves
	}
	w.disruptions[key] = d
	if !d.ended.IsZero() {
		w.queue.AddAfter(key, d.ended.Add(blameFor).Sub(now))
	}
	return d, serves
}

// forgetHeadLoss lets jobs run on the new head, unless that one has been evicted too.
func (w *Watcher) forgetHeadLoss(key clusterKey, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if d, found := w.disruptions[key]; found && d.headLost.Equal(at) {
		d.headLost = time.Time{}
		w.disruptions[key] = d
	}
}

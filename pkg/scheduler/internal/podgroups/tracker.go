package podgroups

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	workers = 4
	// What has failed, or was another scheduler's, is tried again at intervals that double between these.
	soonest, latest = time.Second, 10 * time.Minute
)

// tracker follows one kind of group for as long as it is served.
type tracker struct {
	*Reporter
	dialect
	resource     schema.GroupVersionResource
	subresources []string

	groups     cache.Store
	queue      workqueue.TypedRateLimitingInterface[cache.ObjectName]
	gangs      *gangIndex
	ownerships ownerships
}

// follow returns why it has stopped.
func (t *tracker) follow(ctx context.Context) error {
	// This finds a missing right without a watch, and has the API server build the cache that a watch needs.
	if _, err := t.dynamic.Resource(t.resource).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	informer := dynamicinformer.NewFilteredDynamicInformer(t.dynamic, t.resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	t.groups, t.ownerships.byGroup = informer.GetStore(), map[cache.ObjectName]ownership{}
	t.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](soonest, latest))
	defer t.queue.ShutDown()
	t.gangs.notify(t.queue.Add)
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			t.queue.Add(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }})
	err = errors.Join(err, informer.SetTransform(toPodGroup), informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			stop(err)
		}
	}))
	if err != nil {
		return err
	}
	for range workers {
		go t.work(ctx)
	}
	informer.RunWithContext(ctx)
	return context.Cause(ctx)
}

func (t *tracker) work(ctx context.Context) {
	for name, stopped := t.queue.Get(); !stopped; name, stopped = t.queue.Get() {
		// After a conflict, the watch is about to bring the group as it now is.
		if err := t.update(ctx, name); err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			t.queue.Forget(name)
		} else if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not write a PodGroup's status", "podGroup", name)
			t.queue.AddRateLimited(name)
		}
		t.queue.Done(name)
	}
}

func (t *tracker) update(ctx context.Context, name cache.ObjectName) error {
	item, _, _ := t.groups.GetByKey(name.String())
	g, exists := item.(*podGroup)
	if !exists {
		t.ownerships.forget(name)
		return nil
	}
	gangs := sum(t.gangs.of(g))
	if !t.isOurs(ctx, g, gangs) {
		return nil
	}
	next := t.status(g, gangs)
	if equality.Semantic.DeepEqual(next, g.Status) {
		return nil
	}
	patch, err := statusPatch(g, next)
	if err == nil {
		_, err = t.dynamic.Resource(t.resource).Namespace(g.Namespace).Patch(ctx, g.Name, types.MergePatchType, patch, metav1.PatchOptions{}, t.subresources...)
	}
	return err
}

// statusPatch fails if the group has changed, since it may replace conditions that are not ours.
func statusPatch(g *podGroup, next status) ([]byte, error) {
	type object struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   status            `json:"status"`
	}
	// Strings, numbers and times always encode.
	before, _ := json.Marshal(object{Status: g.Status})
	after, _ := json.Marshal(object{metav1.ObjectMeta{ResourceVersion: g.ResourceVersion}, next})
	return jsonpatch.CreateMergePatch(before, after)
}

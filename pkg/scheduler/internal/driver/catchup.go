package driver

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"
)

const (
	firstRelist, lastRelist = 250 * time.Millisecond, 10 * time.Second
	catchUpPoll             = 10 * time.Millisecond
	// catchUpPage is in objects, of which only the metadata is sent.
	catchUpPage = 5000
)

// catchUp returns once the caches show the pods that are bound and the claims as they are now. A standby's watches
// can be half a minute behind, as after a restart of the API server, and it would give away room that the last leader gave.
func (d *driver) catchUp() {
	var both wait.Group
	both.Start(d.awaitPods)
	both.Start(d.awaitClaims)
	both.Wait()
}

func (d *driver) awaitPods() {
	client, pods := d.metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")), d.allPods()
	usable := func(pod *corev1.Pod) bool { return d.scheduler.Serves(pod) && pod.DeletionTimestamp == nil }
	// A bound pod has marks already, so one that a crash leaves there changes nothing for its owner.
	ours := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && usable(pod) })
	if ours < 0 {
		ours = slices.IndexFunc(pods, usable)
	}
	// The inbox hears of a pod, bound or not, after kube-scheduler's cache has taken in all that came before.
	caughtUp := len(pods) > listedAtMost && ours >= 0 && patchMarker(client, pods[ours], "status").provesCaughtUp(d.ctx, d.inbox.lastHeardOf)
	if caughtUp {
		return
	}
	const onNodes = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	awaitCache(d.ctx, client, onNodes, func(o metav1.Object) (metav1.Object, error) {
		return d.scheduler.CachedPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID()}})
	})
}

func (d *driver) awaitClaims() {
	cached := func(o metav1.Object) (metav1.Object, error) {
		return d.devices.ResourceClaims().Get(o.GetNamespace(), o.GetName())
	}
	claims, _ := d.devices.ResourceClaims().List() // It lists from memory, and cannot fail.
	caughtUp := len(claims) > listedAtMost && d.claimMarker(claims[0]).provesCaughtUp(d.ctx, cached)
	if !caughtUp {
		awaitCache(d.ctx, d.metadata.Resource(resourceapi.SchemeGroupVersion.WithResource("resourceclaims")), "", cached)
	}
}

// lookUp returns a cache's version of an object.
type lookUp func(metav1.Object) (metav1.Object, error)

// shows reports whether the cache has that version of the object, or a later one.
func (cached lookUp) shows(o metav1.Object) bool {
	have, err := cached(o)
	if err != nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(have.GetResourceVersion(), o.GetResourceVersion())
	return err != nil || order >= 0
}

// awaitCache waits for the objects of one list. Later lists only strike out those that have gone, so churn cannot keep it waiting.
func awaitCache(ctx context.Context, client metadata.ResourceInterface, selector string, cached lookUp) {
	known := func(_ types.UID, o metav1.ObjectMeta) bool { return cached.shows(&o) }
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = catchUpPage, 1
	var missing map[types.UID]metav1.ObjectMeta
	for pause := firstRelist; ctx.Err() == nil; pause = min(2*pause, lastRelist) {
		still := map[types.UID]metav1.ObjectMeta{}
		err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector}, func(item runtime.Object) error {
			if o, ok := item.(*metav1.PartialObjectMetadata); ok && missing == nil && !known(o.UID, o.ObjectMeta) {
				still[o.UID] = metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion}
			} else if ok && missing[o.UID].UID != "" {
				still[o.UID] = missing[o.UID]
			}
			return nil
		})
		if err == nil {
			missing = still
		}
		if wait.PollUntilContextTimeout(ctx, catchUpPoll, pause, true, func(context.Context) (bool, error) {
			maps.DeleteFunc(missing, known)
			return missing != nil && len(missing) == 0, nil
		}) == nil {
			return
		}
		klog.FromContext(ctx).Info("Waiting for a watch to catch up before the first decision", "behindOn", len(missing), "listError", err)
	}
}

package driver

import (
	"context"
	"maps"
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
	client := metadata.NewForConfigOrDie(d.scheduler.Handle.KubeConfig()) // Other clients have been made of it.
	const onNodes = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	awaitCache(d.ctx, client.Resource(corev1.SchemeGroupVersion.WithResource("pods")), onNodes, func(o metav1.ObjectMeta) (metav1.Object, error) {
		return d.scheduler.CachedPod(&corev1.Pod{ObjectMeta: o})
	})
	awaitCache(d.ctx, client.Resource(resourceapi.SchemeGroupVersion.WithResource("resourceclaims")), "", func(o metav1.ObjectMeta) (metav1.Object, error) {
		return d.devices.ResourceClaims().Get(o.Namespace, o.Name)
	})
}

// awaitCache waits for the objects of one list. Later lists only strike out those that have gone, so churn cannot keep it waiting.
func awaitCache(ctx context.Context, client metadata.ResourceInterface, selector string, cached func(metav1.ObjectMeta) (metav1.Object, error)) {
	known := func(_ types.UID, o metav1.ObjectMeta) bool {
		have, err := cached(o)
		if err != nil {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(have.GetResourceVersion(), o.ResourceVersion)
		return err != nil || order >= 0
	}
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

package driver

import (
	"context"
	"encoding/json"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// To list a large cluster takes seconds. A watch delivers writes in order, so there is a quicker way to know that one has caught up:
// make a write, and wait until the watch shows it.

const (
	// listedAtMost is how many objects of a kind are listed instead, which takes no write.
	listedAtMost = 500
	// markerWithin bounds each write, and the wait for it. The object may be deleted meanwhile, and then it never shows.
	markerWithin = 2 * time.Second
	markerPoll   = 2 * time.Millisecond
)

// marker sets workload.TakeoverMark on one object, or with nil removes it. It returns the object as written.
type marker func(ctx context.Context, value *string) (metav1.Object, error)

// provesCaughtUp reports whether the cache has every write that was made before the call.
//
// It takes two writes. A watch that has broken lists again, in no order, so the first may be seen in the middle of such a list.
// The second is made after that, and so is seen only after all of it.
func (m marker) provesCaughtUp(ctx context.Context, cached lookUp) bool {
	awaitWrite := func(written metav1.Object, err error) error {
		if err != nil {
			return err
		}
		return wait.PollUntilContextTimeout(ctx, markerPoll, markerWithin, true, func(context.Context) (bool, error) { return cached.shows(written), nil })
	}
	// To write the value that is there would be no write.
	err := awaitWrite(m.write(ctx, new(time.Now().UTC().Format(time.RFC3339Nano))))
	unmarked, removalErr := m.write(context.WithoutCancel(ctx), nil)
	if err == nil {
		err = awaitWrite(unmarked, removalErr)
	}
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Info("Listing all objects of a kind, since its watch did not show a write in time", "cause", err)
	}
	return err == nil
}

func (m marker) write(ctx context.Context, value *string) (written metav1.Object, err error) {
	ctx, cancel := context.WithTimeout(ctx, markerWithin)
	defer cancel()
	err = retry.OnError(retry.DefaultRetry, func(error) bool { return ctx.Err() == nil }, func() (err error) {
		written, err = m(ctx, value)
		return err
	})
	return written, err
}

func patchMarker(client metadata.Getter, object metav1.Object, subresources ...string) marker {
	return func(ctx context.Context, value *string) (metav1.Object, error) {
		type annotations map[string]*string
		patch, _ := json.Marshal(map[string]map[string]annotations{"metadata": {"annotations": {workload.TakeoverMark: value}}}) // Strings always encode.
		return client.Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresources...)
	}
}

// claimMarker updates the claim, since the scheduler has no right to patch one.
func (d *driver) claimMarker(claim *resourceapi.ResourceClaim) marker {
	claims := d.client.ResourceV1().ResourceClaims(claim.Namespace)
	return func(ctx context.Context, value *string) (metav1.Object, error) {
		latest, err := claims.Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		delete(latest.Annotations, workload.TakeoverMark)
		if value != nil {
			metav1.SetMetaDataAnnotation(&latest.ObjectMeta, workload.TakeoverMark, *value)
		}
		return claims.Update(ctx, latest, metav1.UpdateOptions{})
	}
}

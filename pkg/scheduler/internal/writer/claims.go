package writer

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

// Deallocate deallocates a claim.
func (w *Writer) Deallocate(a action.Deallocate) { w.claims.Add(a.Claim) }

// deallocate writes over the version that the engine saw. Any later one reaches the engine, which then decides again.
func (w *Writer) deallocate(ctx context.Context, claim *resourceapi.ResourceClaim) {
	emptied := claim.DeepCopy()
	emptied.Status = resourceapi.ResourceClaimStatus{}
	_, err := w.client.ResourceV1().ResourceClaims(claim.Namespace).UpdateStatus(ctx, emptied, metav1.UpdateOptions{})
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !stopping(ctx) {
		utilruntime.HandleErrorWithContext(ctx, err, "Could not deallocate a claim; will retry", "claim", klog.KObj(claim))
		w.claims.AddAfter(claim, retryAfter)
	}
}

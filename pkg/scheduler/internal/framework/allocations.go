package framework

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/kube/outcome"
)

// settlingHandle gives upstream's plugin a client that leaves no allocation in doubt. Upstream takes any error to mean
// that nothing was written, and the same devices would then go to a second claim.
type settlingHandle struct{ fwk.Handle }

type (
	settlingClient    struct{ kubernetes.Interface }
	settlingResources struct {
		resourceclient.ResourceV1Interface
	}
	settlingClaims struct {
		resourceclient.ResourceClaimInterface
	}
)

func (h settlingHandle) ClientSet() kubernetes.Interface { return settlingClient{h.Handle.ClientSet()} }

func (c settlingClient) ResourceV1() resourceclient.ResourceV1Interface {
	return settlingResources{c.Interface.ResourceV1()}
}

func (r settlingResources) ResourceClaims(namespace string) resourceclient.ResourceClaimInterface {
	return settlingClaims{r.ResourceV1Interface.ResourceClaims(namespace)}
}

func (c settlingClaims) UpdateStatus(ctx context.Context, claim *resourceapi.ResourceClaim, options metav1.UpdateOptions) (stored *resourceapi.ResourceClaim, err error) {
	if claim.Status.Allocation == nil { // This takes no devices, and is sent from the scheduling goroutine.
		return c.ResourceClaimInterface.UpdateStatus(ctx, claim, options)
	}
	attempts := 0
	err = outcome.Settle(ctx, func() (err error) {
		stored, err = c.ResourceClaimInterface.UpdateStatus(ctx, claim, options)
		attempts++
		if attempts == 1 || !apierrors.IsConflict(err) {
			return err
		}
		conflict := err
		stored, err = c.Get(ctx, claim.Name, metav1.GetOptions{})
		if err == nil && !equality.Semantic.DeepEqual(stored.Status.ReservedFor, claim.Status.ReservedFor) {
			return conflict
		}
		return err
	})
	return stored, err
}

package framework

import (
	"context"
	"io"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
)

// forgetfulServer loses its first answer, by when the claim is as stored.
type forgetfulServer struct {
	resourceclient.ResourceClaimInterface
	stored *resourceapi.ResourceClaim
	asked  bool
}

func (s *forgetfulServer) UpdateStatus(context.Context, *resourceapi.ResourceClaim, metav1.UpdateOptions) (*resourceapi.ResourceClaim, error) {
	if s.asked {
		return nil, apierrors.NewConflict(resourceapi.Resource("resourceclaims"), "c", io.EOF)
	}
	s.asked = true
	return nil, io.ErrUnexpectedEOF
}

func (s *forgetfulServer) Get(context.Context, string, metav1.GetOptions) (*resourceapi.ResourceClaim, error) {
	return s.stored, nil
}

func TestAllocationWhoseAnswerIsLost(t *testing.T) {
	reservedFor := func(pod types.UID) *resourceapi.ResourceClaim {
		return &resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{
			Allocation: &resourceapi.AllocationResult{}, ReservedFor: []resourceapi.ResourceClaimConsumerReference{{UID: pod}},
		}}
	}
	ours := reservedFor("ours")
	if got, err := (settlingClaims{&forgetfulServer{stored: ours}}).UpdateStatus(t.Context(), reservedFor("ours"), metav1.UpdateOptions{}); err != nil || got != ours {
		t.Errorf("a write that was applied gave %v, %v", got, err)
	}
	if _, err := (settlingClaims{&forgetfulServer{stored: reservedFor("theirs")}}).UpdateStatus(t.Context(), ours, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a write that another overtook gave %v", err)
	}
}

package plan

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// whoAmI is the one request of a plan that is no GET. The API server stores nothing for it.
const whoAmI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"

// fillInUser gives the caller's name to the workloads that have none, where the cluster's policy would on apply.
// Turns and perUserLimit go by it.
func (c *cluster) fillInUser(ctx context.Context, workloads []manifest) {
	if len(workloads) == 0 {
		return
	}
	_, err := c.client.AdmissionregistrationV1().MutatingAdmissionPolicyBindings().Get(ctx, "muster-fill-user", metav1.GetOptions{})
	if err != nil {
		return // The cluster has no such policy, or too old an API server for one.
	}
	review, err := c.client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		c.notes.add("Your name could not be found out, so work that has no %s is planned as its namespace's: %v", keys.User, err)
		return
	}
	for _, m := range workloads {
		if _, named := keys.User.Lookup(m); !named {
			m.SetAnnotations(labels.Merge(m.GetAnnotations(), labels.Set{string(keys.User): review.Status.UserInfo.Username}))
		}
	}
}

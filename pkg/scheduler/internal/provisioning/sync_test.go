package provisioning

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
)

func TestHowLongARequestIsWaitedFor(t *testing.T) {
	const forever, queued = -1, "queued-provisioning.gke.io"
	accepted := metav1.Condition{Type: "Accepted", Status: metav1.ConditionTrue}
	for name, test := range map[string]struct {
		class      string
		conditions []metav1.Condition
		want       time.Duration
	}{
		"unanswered":          {queued, nil, 5 * time.Minute},
		"queued for capacity": {queued, []metav1.Condition{accepted}, forever},
		"failed":              {queued, []metav1.Condition{accepted, {Type: failed, Status: metav1.ConditionTrue}}, 0},
		"unfilled":            {policy.DefaultProvisioningClass, []metav1.Condition{accepted, {Type: provisioned, Status: metav1.ConditionFalse}}, 15 * time.Minute},
		"filled":              {policy.DefaultProvisioningClass, []metav1.Condition{accepted, {Type: provisioned, Status: metav1.ConditionTrue}}, forever},
	} {
		var request provisioningRequest
		request.Spec.ProvisioningClassName, request.Status.Conditions = test.class, test.conditions
		deadline, limited := request.deadline()
		if limited != (test.want != forever) || limited && deadline.Sub(request.CreationTimestamp.Time) != test.want {
			t.Errorf("%s: the deadline is %v (%v), want %v after its creation", name, deadline, limited, test.want)
		}
	}
}

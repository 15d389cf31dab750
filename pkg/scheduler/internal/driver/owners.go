package driver

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/intent"
)

// checkOwner frees the gang's room unless its controller is known to be alive.
func (d *driver) checkOwner(check action.CheckOwner) {
	owner, err := d.lookUp(check.Gang.Namespace, check.Owner)
	if err != nil || !owner.WantsPods() {
		d.inbox.event(event.OwnerGone{Gang: check.Gang})
	}
}

// mostOutcomeChecks bounds those that wait. The engine asks again for any that gets no answer.
const mostOutcomeChecks = 1024

func (d *driver) queueOutcomeCheck(check action.CheckOutcome) {
	select {
	case d.outcomeChecks <- check:
	default:
	}
}

// checkOutcomes makes one request at a time, so that many jobs that end together leave the client's rate limit to the others.
func (d *driver) checkOutcomes() {
	for {
		select {
		case <-d.ctx.Done():
			return
		case check := <-d.outcomeChecks:
			owner, err := d.lookUp(check.Namespace, check.Workload)
			if err == nil && !owner.WantsPods() {
				d.inbox.event(workloadEnded(check.Workload.UID, owner))
			}
		}
	}
}

func (d *driver) workloadEdited(uid types.UID) { d.inbox.event(event.WorkloadEdited{UID: uid}) }

func workloadEnded(uid types.UID, owner intent.Intent) event.WorkloadEnded {
	ended := event.WorkloadEnded{UID: uid}
	switch {
	case owner.Succeeded != nil:
		ended.Outcome = v1alpha1.GangSucceeded
	case owner.Failed != nil:
		ended.Outcome, ended.Message = v1alpha1.GangFailed, fmt.Sprintf("%.63s: %.300s", owner.Failed.Reason, owner.Failed.Message)
	case !owner.Deleted:
		ended.Outcome = v1alpha1.GangSuspended
	}
	return ended
}

// lookUp reports a workload that has gone, or whose name another now has, as Deleted.
func (d *driver) lookUp(namespace string, reference workload.Owner) (intent.Intent, error) {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(d.ctx, timeout)
	defer cancel()
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	object, err := d.dynamic.Resource(resource).Namespace(namespace).Get(ctx, reference.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && object.GetUID() != reference.UID:
		return intent.Intent{Deleted: true}, nil
	case err != nil:
		return intent.Intent{}, err
	}
	return intent.Read(object), nil
}

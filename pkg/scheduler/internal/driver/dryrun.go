package driver

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/kube/outcome"
)

// dryRunWithin is short because the gang's queue waits meanwhile.
const dryRunWithin = time.Second

// dryRun puts binds through the API server's admission, and posts the answer. Only a clear refusal counts: with any other answer, the real bind decides.
func (d *driver) dryRun(run action.DryRun) {
	ctx, cancel := context.WithTimeout(d.ctx, dryRunWithin)
	defer cancel()
	errs := make([]error, len(run.Binds))
	var requests sync.WaitGroup
	for i, bind := range run.Binds {
		requests.Go(func() { errs[i] = d.tryBind(ctx, bind) })
	}
	requests.Wait()
	answer := event.DryRunEnded{Queue: run.Queue, Gang: run.Gang}
	for i, err := range errs {
		if outcome.Refused(err) && !apierrors.IsConflict(err) {
			answer.Refused, answer.Cause = &run.Binds[i], err.Error()
			break
		}
	}
	d.inbox.event(answer)
}

func (d *driver) tryBind(ctx context.Context, bind planner.Assignment) error {
	pod := bind.Pod
	return d.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: string(bind.Node)},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

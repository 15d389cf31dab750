package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

const (
	approvalName = "Approval"
	// approvalKey is an annotation of a pod.
	approvalKey = "example.com/approval"
	pending     = "pending"
	denied      = "denied"

	approvalTimeout = 5 * time.Minute
	approvalPoll    = 200 * time.Millisecond
	deniedMessage   = "its approval was denied"
)

// approval keeps a pod from binding while its approval is pending, and rejects one whose approval is denied.
// It knows nothing of gangs: Muster binds no member until all have passed.
type approval struct {
	pods corelisters.PodLister
}

var _ fwk.PermitPlugin = &approval{}

func newApproval(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	a := &approval{pods: handle.SharedInformerFactory().Core().V1().Pods().Lister()}
	go wait.Until(func() { handle.IterateOverWaitingPods(a.review) }, approvalPoll, ctx.Done())
	return a, nil
}

func (*approval) Name() string { return approvalName }

func (*approval) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	switch pod.Annotations[approvalKey] {
	case pending:
		return fwk.NewStatus(fwk.Wait), approvalTimeout
	case denied:
		return fwk.NewStatus(fwk.Unschedulable, deniedMessage), 0
	}
	return nil, 0
}

func (a *approval) review(waiting fwk.WaitingPod) {
	pod, err := a.pods.Pods(waiting.GetPod().Namespace).Get(waiting.GetPod().Name)
	switch {
	case err != nil, pod.Annotations[approvalKey] == pending:
	case pod.Annotations[approvalKey] == denied:
		waiting.Reject(approvalName, deniedMessage)
	default:
		waiting.Allow(approvalName)
	}
}

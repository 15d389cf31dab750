package driver

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// endedPod is all that is kept of a pod that has succeeded or failed, of which a cluster may have thousands.
type endedPod struct {
	metav1.ObjectMeta
	events []event.Event
	// retrack is set on a Job's pod that succeeded while Muster had it out of the Job's count.
	retrack *workload.Pod
	// untrack is set on a Job's pod that its kubelet rejected, and that the Job has yet to count.
	untrack *workload.Pod
	// exited is set on a Job's pod that has answered its notice by failing.
	exited *workload.Pod
}

// watchEnded reports one profile's pods of a final phase, which kube-scheduler's own watch leaves out.
func (d *driver) watchEnded(ctx context.Context, client kubernetes.Interface, profile string, phase corev1.PodPhase) (*feed, error) {
	selector := fields.SelectorFromSet(fields.Set{"status.phase": string(phase), "spec.schedulerName": profile})
	informer := coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = selector.String()
	})
	if err := informer.SetTransform(toEndedPod); err != nil {
		return nil, err
	}
	defer func() { go informer.RunWithContext(ctx) }()
	return reading[*endedPod]{
		set: func(p *endedPod) []event.Event {
			d.correctTracking(p)
			return p.events
		},
		gone: func(p *endedPod) []event.Event { return []event.Event{event.SuccessDeleted{UID: p.UID}} },
		// A success counts once its Job can count it too.
		changed: func(old, p *endedPod) bool { return old.retrack != nil && p.retrack == nil },
	}.feed(informer, d.inbox)
}

// correctTracking does not wait for the scheduling goroutine, since the Job controller acts on the same pod within a second.
func (d *driver) correctTracking(p *endedPod) {
	switch {
	case !d.leads.Load():
	case p.retrack != nil:
		d.writer.Retrack(p.retrack)
	case p.untrack != nil:
		d.writer.Untrack(p.untrack)
	case p.exited != nil:
		d.writer.RemoveExited(p.exited)
	}
}

func toEndedPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	ended := &endedPod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	if pod.Status.Phase == corev1.PodSucceeded {
		ended.events = translation.Success(pod)
		if workload.Untracked(pod) && pod.DeletionTimestamp == nil {
			ended.retrack = workload.Member(pod)
			ended.events = []event.Event{event.SuccessUncounted{Job: ended.retrack.Owner.UID}}
		}
		return ended, nil
	}
	ended.events = translation.Failure(pod)
	if _, rejected := workload.ReadRejection(pod); rejected && workload.Tracked(pod) {
		ended.untrack = workload.Occupant(pod)
	}
	if workload.ExitedUnderNotice(pod) {
		ended.exited = workload.Member(pod)
	}
	return ended, nil
}

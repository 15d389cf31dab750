package writer

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/provisioning"
)

const (
	// Most gangs are complete, and many placed, within these times, and so cost no write at all.
	settleAfter        = 100 * time.Millisecond
	settleMembersAfter = time.Second
	// restAfter is the least time between two rounds of writes that give one gang the same reason.
	restAfter = 3 * time.Second
	// podsPerTurn keeps a large gang from delaying the explanations of others.
	podsPerTurn = 8
	retryAfter  = time.Second
)

// explanation is the latest refusal of a gang, and how far it has been written.
type explanation struct {
	action.Refuse
	// left counts the pods still to visit, from cursor on. The cursor goes round, so that a message
	// that keeps changing still reaches the last pod of a large gang.
	cursor, left int
	// notBefore is when the next visit is due. With no pods left, the explanation is then dropped.
	notBefore time.Time
	// wrote is set once this round has changed a pod.
	wrote bool
}

// Refuse has the gang's waiting pods say why they wait. A later refusal replaces one not yet written.
func (w *Writer) Refuse(refusal action.Refuse) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.explanations[refusal.Gang]
	if n == nil {
		n = &explanation{}
		w.explanations[refusal.Gang] = n
	}
	if n.Reason != refusal.Reason {
		n.notBefore = time.Now().Add(settleAfter)
		if refusal.Reason == reasons.WaitingForMembers {
			n.notBefore = time.Now().Add(settleMembersAfter)
		}
	}
	n.Refuse, n.left = refusal, len(refusal.Pods)
	w.gangs.AddAfter(refusal.Gang, time.Until(n.notBefore))
}

// CancelRefusal drops what has not been written of a gang's refusal.
func (w *Writer) CancelRefusal(gang workload.GangID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.explanations, gang)
}

// explain gives one gang its turn.
func (w *Writer) explain(ctx context.Context, gang workload.GangID) {
	var wrote, failed bool
	turn := w.takeTurn(gang)
	for _, pod := range turn.Pods {
		changed, err := w.setWaiting(ctx, pod, turn.Refuse)
		wrote, failed = wrote || changed, failed || err != nil
		if err != nil && !apierrors.IsConflict(err) && !stopping(ctx) {
			utilruntime.HandleErrorWithContext(ctx, err, "Could not say why a pod waits", "pod", klog.KRef(pod.Namespace, pod.Name))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.explanations[gang]
	if n == nil {
		return
	}
	n.wrote = n.wrote || wrote
	switch {
	case n.Reason != turn.Reason:
	case failed:
		n.left, n.notBefore = len(n.Pods), time.Now().Add(retryAfter)
	case n.wrote && turn.last:
		n.wrote, n.notBefore = false, time.Now().Add(restAfter)
	}
	w.gangs.AddAfter(gang, time.Until(n.notBefore))
}

// turn is a refusal cut down to the pods to visit now.
type turn struct {
	action.Refuse
	last bool
}

func (w *Writer) takeTurn(gang workload.GangID) (t turn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.explanations[gang]
	switch {
	case n == nil || time.Now().Before(n.notBefore):
		return t
	case n.left == 0:
		delete(w.explanations, gang)
		return t
	}
	t.Reason, t.Message, t.Capped = n.Reason, n.Message, n.Capped
	for ; n.left > 0 && len(t.Pods) < podsPerTurn; n.left-- {
		t.Pods = append(t.Pods, n.Pods[n.cursor%len(n.Pods)])
		n.cursor++
	}
	t.last = n.left == 0
	return t
}

// requestChange has the pod name the ProvisioningRequest that stands for it, or stop naming one. It is nil if the pod is up to date.
// It goes in one write with the condition, so that no autoscaler sees the pod as Unschedulable and by itself in between.
func (w *Writer) requestChange(pod *workload.Pod, object *corev1.Pod) edits {
	named := object.Annotations[provisioning.ConsumeAnnotation]
	wanted, known := w.consumed(pod)
	switch {
	case !known || named == wanted || named != "" && !provisioning.IsOwn(named):
		return nil
	case wanted == "":
		return edits{provisioning.ConsumeAnnotation: nil}
	}
	return edits{provisioning.ConsumeAnnotation: &wanted}
}

// setWaiting writes the condition and one event, unless the pod says as much already.
func (w *Writer) setWaiting(ctx context.Context, pod *workload.Pod, refusal action.Refuse) (changed bool, err error) {
	object := w.current(pod)
	if object == nil || object.Spec.NodeName != "" || object.DeletionTimestamp != nil {
		return false, nil
	}
	// With the version in the patch, a pod that has been bound meanwhile cannot be made to say that it waits.
	meta := metadata{ResourceVersion: object.ResourceVersion, Annotations: w.requestChange(pod, object)}
	condition := corev1.PodCondition{
		Type:               corev1.PodScheduled,
		Status:             corev1.ConditionFalse,
		Reason:             string(refusal.ReasonOf(pod)),
		Message:            refusal.Message,
		ObservedGeneration: object.Generation,
		LastTransitionTime: metav1.Now(),
	}
	if _, old := podutil.GetPodCondition(&object.Status, corev1.PodScheduled); old != nil && old.Status == condition.Status {
		if old.Reason == condition.Reason && old.Message == condition.Message && meta.Annotations == nil {
			return false, nil
		}
		condition.LastTransitionTime = old.LastTransitionTime
	}
	patched, err := w.patch(ctx, pod, withConditions(meta, condition))
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, err
	}
	w.warn(patched, "FailedScheduling", "Scheduling", refusal.Message)
	return true, nil
}

package writer

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

// unanswered removes the answer to an earlier notice.
func unanswered() metadata {
	return metadata{Annotations: edits{string(keys.CheckpointDone): nil}, Labels: edits{string(keys.CheckpointDone): nil}}
}

// GiveNotice writes the deadline twice: in an annotation for the pod to read, and in its status, which its owner cannot change.
func (w *Writer) GiveNotice(notice action.GiveNotice) {
	by := notice.By.UTC().Format(time.RFC3339)
	for _, pod := range notice.Pods {
		w.assign(pod, w.byTerms(pod, func(terms jobTerms) step {
			return w.patching(pod, func(object *corev1.Pod) podPatch {
				meta := unanswered()
				if isTrue(object, reasons.Evicting) { // Only the deadline changes, so an answer stands.
					meta = metadata{Annotations: edits{}}
				}
				meta.Annotations[string(keys.CheckpointBy)] = &by
				conditions := []corev1.PodCondition{condition(reasons.Evicting, corev1.ConditionTrue, notice.Reason, notice.Message, notice.By)}
				if terms.needsDisruptionTarget {
					conditions = append(conditions, comingDisruption(notice))
				}
				return withConditions(meta, conditions...).untracked()
			}, evicting, reasons.CheckpointNotice, "Save by "+by+": "+notice.Message)
		}))
	}
}

// comingDisruption is dated at the deadline, because the disruption controller resets a DisruptionTarget
// that is two minutes old on a pod that is not being deleted.
func comingDisruption(notice action.GiveNotice) corev1.PodCondition {
	mark := condition(corev1.DisruptionTarget, corev1.ConditionTrue, notice.Reason, notice.Message, notice.By)
	mark.LastTransitionTime = metav1.NewTime(notice.By)
	return mark
}

// WithdrawNotice takes a notice back.
func (w *Writer) WithdrawNotice(withdrawal action.WithdrawNotice) {
	const message = "The pod is not to be evicted after all: its room is no longer needed, it is no longer idle, its node is no longer drained, or evictions are paused"
	for _, pod := range withdrawal.Pods {
		w.assign(pod, w.byTerms(pod, func(terms jobTerms) step {
			return w.patching(pod, func(object *corev1.Pod) podPatch {
				meta := unanswered()
				meta.Annotations[string(keys.CheckpointBy)] = nil
				showToKubeflow(pod, object.Labels, meta.Labels)
				conditions := []corev1.PodCondition{condition(reasons.Evicting, corev1.ConditionFalse, reasons.NoticeWithdrawn, message, time.Time{})}
				// The notice came with that mark, which the watch may not show yet. Or an earlier leader had marked the pod, and stopped.
				if terms.needsDisruptionTarget || isTrue(object, corev1.DisruptionTarget) {
					conditions = append(conditions, condition(corev1.DisruptionTarget, corev1.ConditionFalse, reasons.NoticeWithdrawn, message, time.Time{}))
				}
				return withConditions(meta, conditions...)
			}, evicting, reasons.NoticeWithdrawn, message)
		}))
		if pod.Owner.IsJob() {
			w.Retrack(pod)
		}
	}
}

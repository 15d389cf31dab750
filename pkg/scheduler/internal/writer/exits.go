package writer

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// RemoveExited deletes and hides a pod that has answered its notice by exiting, if its Job would fail for that exit or for the
// restarts that follow. Any other such pod stays, with its logs.
func (w *Writer) RemoveExited(pod *workload.Pod) {
	w.assign(pod, func(ctx context.Context, _ *corev1.Pod) (bool, error) {
		terms, err := w.termsOf(ctx, pod.Namespace, pod.Owner)
		if err != nil || !terms.failsOnExitCode && !terms.countsRestarts {
			return true, err
		}
		// The watch may show neither the exit nor a withdrawal of the notice yet.
		object, err := w.urgent.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil || object.UID != pod.UID {
			return true, err
		}
		if object.DeletionTimestamp == nil {
			if !workload.ExitedUnderNotice(object) {
				return true, nil
			}
			err = w.markDisrupted(ctx, pod, object)
			if apierrors.IsConflict(err) {
				return false, nil
			}
			if err != nil {
				return true, err
			}
		}
		err = w.urgent.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err != nil {
			return true, unlessReplaced(err)
		}
		return true, w.hide(ctx, pod, terms)
	})
}

// markDisrupted gives a pod under notice the mark of an eviction, for the same reason.
// It meets a conflict if the pod has changed, since the notice may have been withdrawn.
func (w *Writer) markDisrupted(ctx context.Context, pod *workload.Pod, object *corev1.Pod) error {
	_, notice := podutil.GetPodCondition(&object.Status, reasons.Evicting)
	mark := condition(corev1.DisruptionTarget, corev1.ConditionTrue, reasons.Reason(notice.Reason), notice.Message, time.Time{})
	patched, err := patchPod(ctx, w.urgent, pod, withConditions(metadata{ResourceVersion: object.ResourceVersion}, mark))
	if err == nil {
		w.warn(patched, notice.Reason, evicting, notice.Message)
	}
	return err
}

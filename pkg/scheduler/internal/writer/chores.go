package writer

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// chore is a change to a bound pod. It is retried until it is done or the pod has ended.
type chore struct {
	pod *workload.Pod
	do  func(context.Context) error
}

func (w *Writer) do(ctx context.Context, c *chore) {
	if w.current(c.pod) != nil {
		if err := c.do(ctx); err != nil && !apierrors.IsNotFound(err) {
			utilruntime.HandleErrorWithContext(ctx, err, "Could not change a bound pod; will retry", "pod", klog.KRef(c.pod.Namespace, c.pod.Name))
			w.chores.AddRateLimited(c)
			return
		}
	}
	w.chores.Forget(c)
}

// Evict deletes the pods, each with its grace period. It first sets DisruptionTarget, by which a Job's
// pod failure policy can tell that the pod was not at fault.
func (w *Writer) Evict(eviction engine.Evict) {
	for _, pod := range eviction.Pods {
		var announced bool
		w.chores.Add(&chore{pod, func(ctx context.Context) error {
			if !announced {
				patched, err := w.patch(ctx, pod, podPatch{Status: &corev1.PodStatus{Conditions: []corev1.PodCondition{{
					Type:               corev1.DisruptionTarget,
					Status:             corev1.ConditionTrue,
					Reason:             string(eviction.Reason),
					Message:            eviction.Message,
					LastTransitionTime: metav1.Now(),
				}}}})
				if err != nil {
					return err
				}
				announced = true
				w.warn(patched, string(eviction.Reason), "Evicting", eviction.Message)
			}
			return w.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		}})
	}
}

// Mark writes marks on a bound pod.
func (w *Writer) Mark(mark engine.Mark) {
	w.chores.Add(&chore{mark.Pod, func(ctx context.Context) error {
		_, err := w.patch(ctx, mark.Pod, podPatch{Metadata: precondition{Annotations: mark.Marks.Annotations()}})
		return err
	}})
}

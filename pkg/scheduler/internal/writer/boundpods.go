package writer

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/outcome"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/rayjobs"
)

// markPoll is how often a marked victim looks whether the others have been marked.
const markPoll = 20 * time.Millisecond

// refusalPatience keeps one pod whose status may not be written from sparing itself, and all the other victims.
// An API server that is away refuses nothing, so an outage leaves no pod to be deleted without its mark.
const refusalPatience = 10 * time.Second

// evicting is the action of the events on the way to an eviction.
const evicting = "Evicting"

// step is one change to a bound pod. It gets the pod as last seen, or nil if that has ended.
type step func(ctx context.Context, pod *corev1.Pod) (done bool, err error)

// writeList is what remains to be done to one pod, in order: a notice must not be overtaken by its withdrawal.
type writeList struct {
	pod   *workload.Pod
	steps []step
	// refused is since when the API server has turned the first step down at every attempt.
	refused time.Time
}

// givesUp takes in the outcome of an attempt, and reports whether it is time to give the step up.
func (w *Writer) givesUp(ctx context.Context, f *writeList, err error) bool {
	if err == nil || !outcome.Refused(err) && !w.answers(ctx, f.pod) {
		f.refused = time.Time{}
	} else if f.refused.IsZero() {
		f.refused = time.Now()
	}
	return !f.refused.IsZero() && time.Since(f.refused) > refusalPatience
}

// answers tells an outage from an error that only one pod's writes get, such as that it has grown too large.
func (w *Writer) answers(ctx context.Context, pod *workload.Pod) bool {
	_, err := w.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	return err == nil
}

func (w *Writer) assign(pod *workload.Pod, steps ...step) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.podWrites[pod.UID] == nil {
		w.podWrites[pod.UID] = &writeList{pod: pod}
	}
	w.podWrites[pod.UID].steps = append(w.podWrites[pod.UID].steps, steps...)
	w.podQueue.Add(pod.UID)
}

// carryOut does a pod's steps, and retries until each is done.
func (w *Writer) carryOut(ctx context.Context, uid types.UID) {
	for finished := 0; ; finished = 1 {
		w.mu.Lock()
		f := w.podWrites[uid]
		if f != nil {
			f.steps = f.steps[finished:]
		}
		if f == nil || len(f.steps) == 0 {
			delete(w.podWrites, uid)
			w.mu.Unlock()
			w.podQueue.Forget(uid)
			return
		}
		next, followed := f.steps[0], len(f.steps) > 1
		w.mu.Unlock()
		switch done, err := next(ctx, w.current(f.pod)); {
		case followed && w.givesUp(ctx, f, err), apierrors.IsNotFound(err):
			f.refused = time.Time{}
		case stopping(ctx):
			return
		case err != nil:
			utilruntime.HandleErrorWithContext(ctx, err, "Could not change a bound pod; will retry", "pod", klog.KRef(f.pod.Namespace, f.pod.Name))
			w.podQueue.AddRateLimited(uid)
			return
		case !done:
			w.podQueue.AddAfter(uid, markPoll)
			return
		}
	}
}

// patching is a step that writes a patch, and then an event if it has a reason.
func (w *Writer) patching(pod *workload.Pod, patch func(*corev1.Pod) podPatch, doing string, reason reasons.Reason, message string) step {
	return func(ctx context.Context, object *corev1.Pod) (bool, error) {
		if object == nil {
			return true, nil
		}
		changes := patch(object)
		if changes.untrack {
			var err error
			changes, err = w.untracking(ctx, pod, object, changes)
			if err != nil {
				return true, err
			}
		}
		patched, err := w.patch(ctx, pod, changes)
		if err == nil && reason != "" {
			w.warn(patched, string(reason), doing, message)
		}
		return true, err
	}
}

func condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason reasons.Reason, message string, deadline time.Time) corev1.PodCondition {
	return corev1.PodCondition{Type: kind, Status: status, Reason: string(reason), Message: message, LastProbeTime: metav1.NewTime(deadline), LastTransitionTime: metav1.Now()}
}

func isTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	_, c := podutil.GetPodCondition(&pod.Status, kind)
	return c != nil && c.Status == corev1.ConditionTrue
}

// Evict marks every pod, and then deletes each with its grace period. If this process stops in between,
// the marks lead the next to the same victims.
// No rank is stopped until every rank is out of its Job's count, since the others may crash when it stops.
// Nor is any until guarded reports that other schedulers are being kept out of the room,
// or until each RayJob that loses its head is set to be retried.
func (w *Writer) Evict(evict action.Evict, guarded func() bool) {
	var unmarked, unretried atomic.Int64
	heads := map[types.UID]*corev1.Pod{}
	for _, e := range evict.Evictions {
		unmarked.Add(int64(len(e.Pods)))
		for _, pod := range e.Pods {
			if object := w.current(pod); object != nil && rayjobs.IsHead(object) {
				heads[pod.UID] = object
			}
		}
	}
	unretried.Add(int64(len(heads)))
	mayStop := func() bool { return unmarked.Load() == 0 && guarded() }
	for _, e := range evict.Evictions {
		for _, pod := range e.Pods {
			mark := w.patching(pod, func(*corev1.Pod) podPatch {
				patch := withConditions(metadata{Labels: hidingFromKubeflow(pod)},
					condition(reasons.Evicting, corev1.ConditionTrue, e.Reason, e.Message, time.Now()),
					condition(corev1.DisruptionTarget, corev1.ConditionTrue, e.Reason, e.Message, time.Time{})).untracked()
				patch.forced = e.Force
				return patch
			}, evicting, e.Reason, e.Message)
			steps := []step{mark, countingDown(&unmarked)}
			if head := heads[pod.UID]; head != nil {
				steps = append(steps, w.retryingRayJob(head, mayStop), countingDown(&unretried))
			}
			hide := w.hiding(pod)
			remove := func(ctx context.Context, object *corev1.Pod) (bool, error) {
				// A pod on a lost node may have ended only by its mark.
				if object == nil && !e.Force {
					return true, nil
				}
				if unretried.Load() > 0 || !mayStop() {
					return false, nil
				}
				options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
				if e.Force {
					options.GracePeriodSeconds = new(int64(0))
				}
				if err := w.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options); err != nil {
					return true, unlessReplaced(err)
				}
				return hide(ctx, object)
			}
			w.assign(pod, append(steps, remove)...)
		}
	}
}

// countingDown is a step of its own so that it is done even if the one before it is given up.
func countingDown(left *atomic.Int64) step {
	return func(context.Context, *corev1.Pod) (bool, error) {
		left.Add(-1)
		return true, nil
	}
}

// retryingRayJob waits as a deletion does, since KubeRay deletes the cluster's pods in answer.
func (w *Writer) retryingRayJob(head *corev1.Pod, mayStop func() bool) step {
	return func(ctx context.Context, _ *corev1.Pod) (bool, error) {
		if !mayStop() {
			return false, nil
		}
		return true, rayjobs.Retry(ctx, w.dynamic, head)
	}
}

// ReportPreemption records another scheduler's eviction as Muster records its own, so that it outlasts the pod.
func (w *Writer) ReportPreemption(news action.ReportPreemption) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: news.Pod.Namespace, Name: news.Pod.Name, UID: news.Pod.UID}}
	w.warn(pod, string(reasons.PreemptedByScheduler), evicting, news.Message)
}

// Mark writes marks on a pod, and removes those that are empty.
func (w *Writer) Mark(mark action.Mark) {
	annotations := edits{}
	for key, value := range mark.Marks.Annotations() {
		annotations[key] = &value
		if value == "" {
			annotations[key] = nil
		}
	}
	w.assign(mark.Pod, w.patching(mark.Pod, func(*corev1.Pod) podPatch { return podPatch{Metadata: metadata{Annotations: annotations}} }, "", "", ""))
}

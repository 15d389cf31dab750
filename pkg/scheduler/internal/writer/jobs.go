package writer

import (
	"context"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/jobpolicy"
)

// A Job counts a pod's failure, and backs off for it, only if the pod has its tracking finalizer. The Job controller
// removes that before it deletes a pod itself, and so does Muster. An eviction then costs the Job nothing.
//
// The finalizer goes with the notice already, because a pod may answer a notice by exiting. It is put back if the notice is
// withdrawn, or if the pod completes its work meanwhile.

// rememberedJobs is how many Jobs' policies are kept. A policy cannot be edited.
const rememberedJobs = 1024

// jobTerms is what a Job makes of an eviction.
type jobTerms struct {
	// counts is set if it has asked to fail on a disruption.
	counts bool
	// failsOnExitCode and countsRestarts are the ways in which a pod can fail the Job without its finalizer.
	failsOnExitCode, countsRestarts bool
	// needsDisruptionTarget is set if a pod that exits under notice would fail the Job without that condition.
	needsDisruptionTarget bool
	// selector has the labels by which it selects its pods.
	selector map[string]string
}

func (w *Writer) termsOf(ctx context.Context, namespace string, owner workload.Owner) (jobTerms, error) {
	remembered, _ := w.jobTerms.Get(owner.UID)
	if terms, known := remembered.(jobTerms); known || !owner.IsJob() {
		return terms, nil
	}
	job, err := w.client.BatchV1().Jobs(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && job.UID != owner.UID:
		return jobTerms{}, nil
	case err != nil:
		return jobTerms{}, err
	}
	terms := jobTerms{counts: jobpolicy.CountsEvictions(job), needsDisruptionTarget: jobpolicy.NeedsDisruptionTarget(job)}
	if !terms.counts {
		terms.failsOnExitCode, terms.countsRestarts = jobpolicy.FailsOnExitCode(job), jobpolicy.CountsRestarts(job)
		terms.selector = job.Spec.Selector.MatchLabels
	}
	w.jobTerms.Add(owner.UID, terms)
	return terms, nil
}

// byTerms is a step that depends on what the pod's Job makes of an eviction.
func (w *Writer) byTerms(pod *workload.Pod, choose func(jobTerms) step) step {
	return func(ctx context.Context, object *corev1.Pod) (bool, error) {
		terms, err := w.termsOf(ctx, pod.Namespace, pod.Owner)
		if err != nil {
			return true, err
		}
		return choose(terms)(ctx, object)
	}
}

// untracking adds the removal of the finalizer to a patch, unless the pod's Job has asked to fail on a disruption.
func (w *Writer) untracking(ctx context.Context, pod *workload.Pod, object *corev1.Pod, patch podPatch) (podPatch, error) {
	// The pod as last seen may not show yet that its finalizer has been put back.
	if !workload.Tracked(object) && !workload.Untracked(object) {
		return patch, nil
	}
	terms, err := w.termsOf(ctx, pod.Namespace, pod.Owner)
	if err != nil {
		return patch, err
	}
	if terms.counts {
		// The Job waits for the pod to fail, and no kubelet will say that it has. The pod garbage collector does the same.
		if patch.forced {
			patch.Status.Phase = corev1.PodFailed
		}
		return patch, nil
	}
	if patch.Metadata.Annotations == nil {
		patch.Metadata.Annotations = edits{}
	}
	patch.Metadata.Annotations[workload.UntrackedMark] = new("true")
	patch.Metadata.RemoveFinalizers = []string{batchv1.JobTrackingFinalizer}
	return patch, nil
}

// hiding takes a pod out of its Job's selector, where the exit code of a stopped container would fail that Job.
// It comes straight after the deletion: a leader that stopped in between must not leave a running pod with no controller.
func (w *Writer) hiding(pod *workload.Pod) step {
	return func(ctx context.Context, _ *corev1.Pod) (bool, error) {
		terms, err := w.termsOf(ctx, pod.Namespace, pod.Owner)
		if err != nil || !terms.failsOnExitCode {
			return true, err
		}
		return true, w.hide(ctx, pod, terms)
	}
}

func (w *Writer) hide(ctx context.Context, pod *workload.Pod, terms jobTerms) error {
	labels := edits{}
	for key := range terms.selector {
		labels[key] = nil
	}
	_, err := patchPod(ctx, w.urgent, pod, podPatch{Metadata: metadata{Labels: labels}})
	return unlessReplaced(err)
}

// Untrack keeps a Job from counting a pod that never ran, on a node that Muster chose. If the Job has been quicker, it changes nothing.
func (w *Writer) Untrack(pod *workload.Pod) {
	w.assign(pod, func(ctx context.Context, _ *corev1.Pod) (bool, error) {
		_, err := patchPod(ctx, w.urgent, pod, podPatch{Metadata: metadata{RemoveFinalizers: []string{batchv1.JobTrackingFinalizer}}})
		return true, unlessReplaced(err)
	})
}

// Retrack gives a pod its Job's finalizer back, if Muster has removed it.
func (w *Writer) Retrack(pod *workload.Pod) { w.assign(pod, w.retracking(pod)) }

// retracking reads the pod afresh, since the watch may not show the removal yet, and has no pod that has ended.
func (w *Writer) retracking(pod *workload.Pod) step {
	return func(ctx context.Context, _ *corev1.Pod) (bool, error) {
		object, err := w.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return true, err
		}
		if object.UID != pod.UID || !workload.Untracked(object) || object.DeletionTimestamp != nil || object.Status.Phase == corev1.PodFailed {
			return true, nil
		}
		// With the version in the patch, a pod that fails meanwhile stays uncounted.
		_, err = w.patch(ctx, pod, podPatch{Metadata: metadata{
			ResourceVersion: object.ResourceVersion, Annotations: edits{workload.UntrackedMark: nil}, AddFinalizers: []string{batchv1.JobTrackingFinalizer},
		}})
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return true, err
	}
}

// unlessReplaced drops the error of a write whose UID is not that of the pod which now has the name.
func unlessReplaced(err error) error {
	if apierrors.IsConflict(err) || apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueInvalid) && strings.Contains(err.Error(), "metadata.uid") {
		return nil
	}
	return err
}

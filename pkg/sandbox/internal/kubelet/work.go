package kubelet

import (
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
)

// sharedClock belongs to the pods whose run-for clocks started together.
type sharedClock struct {
	began time.Time
	// evicted is when the first of them was told to stop by an eviction.
	evicted time.Time
}

// Eviction gives the reason for which a pod is being evicted, if it is.
func Eviction(pod *v1.Pod) (reason string, evicted bool) {
	if _, c := podutil.GetPodCondition(&pod.Status, v1.DisruptionTarget); c != nil && c.Status == v1.ConditionTrue {
		return c.Reason, true
	}
	return "", false
}

func awaitsAnswer(pod *v1.Pod) bool {
	_, noticed := pod.Annotations[string(keys.CheckpointBy)]
	_, answered := pod.Annotations[string(keys.CheckpointDone)]
	return noticed && !answered
}

// trackNotice starts the checkpoint clock when a notice comes, and stops it when the notice is answered or withdrawn.
func (r *admittedPod) trackNotice(pod *v1.Pod, now time.Time) {
	if !awaitsAnswer(pod) {
		r.noticed = time.Time{}
	} else if r.noticed.IsZero() {
		r.noticed = now
	}
}

// work plays the program of a running pod. It returns what the pod becomes, or else when something is next due, if ever.
func (r *admittedPod) work(pod *v1.Pod, now time.Time) (*v1.Pod, time.Time) {
	var startedSaving, startedWork time.Time
	current := r.containers.current
	if awaitsAnswer(pod) && current.crashed.IsZero() {
		startedSaving = r.noticed
	}
	if r.sharedClock != nil {
		startedWork = r.sharedClock.began
		if current.started.After(startedWork) {
			startedWork = current.started // A restart loses the work so far.
		}
	}
	if _, err := loadOf(pod); err != nil {
		return finished(pod, exitFailure, err.Error()), time.Time{}
	}
	saved, err := due(pod, AnnotationCheckpointTakes, startedSaving)
	if err != nil {
		return finished(pod, exitFailure, err.Error()), time.Time{}
	}
	done, err := due(pod, objects.AnnotationRunFor, startedWork)
	if err != nil {
		return finished(pod, exitFailure, err.Error()), time.Time{}
	}
	for _, interrupted := range []time.Time{current.crashed, r.signaled} {
		if !interrupted.IsZero() && interrupted.Before(done) {
			done = time.Time{}
		}
	}
	// A gang's pods are deleted one by one. Judging all by the first deletion keeps an eviction at the finishing line
	// from leaving some ranks done and the others to run again alone, which no collective job could do.
	if _, evicted := Eviction(pod); evicted && r.sharedClock != nil {
		if pod.DeletionTimestamp != nil && r.sharedClock.evicted.IsZero() {
			r.sharedClock.evicted = now
		}
		if !r.sharedClock.evicted.IsZero() && r.sharedClock.evicted.Before(done) {
			done = time.Time{}
		}
	}
	switch {
	case !done.IsZero() && !now.Before(done):
		return finished(pod, exitSuccess, ""), time.Time{}
	case !saved.IsZero() && !now.Before(saved):
		pod = pod.DeepCopy()
		stamp(pod, string(keys.CheckpointDone), now)
		return pod, time.Time{}
	case !saved.IsZero() && (done.IsZero() || saved.Before(done)):
		return nil, saved
	}
	return nil, done
}

// due adds an annotation's duration to a start. It is zero if either is missing.
func due(pod *v1.Pod, annotation string, start time.Time) (time.Time, error) {
	takes, found, err := duration(pod, annotation)
	if err != nil || !found || start.IsZero() {
		return time.Time{}, err
	}
	return start.Add(takes), nil
}

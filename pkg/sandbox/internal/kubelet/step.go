package kubelet

import (
	"time"

	v1 "k8s.io/api/core/v1"
)

// step takes a pod that has its images, or is deleted, one step on. It returns what the pod should be, which may be
// what it is, and how long until it should be looked at again, or zero.
func (r *admittedPod) step(pod *v1.Pod, now time.Time) (*v1.Pod, time.Duration) {
	b, err := behaviorOf(pod)
	if err != nil {
		return finished(pod, exitFailure, err.Error()), 0
	}
	c, deleted := &r.containers, pod.DeletionTimestamp != nil
	if !deleted {
		c.advance(b, pod.Spec.RestartPolicy, now)
	} else if r.signaled.IsZero() {
		r.signaled = now
	}
	var workDue time.Time
	if pod.Status.Phase == v1.PodRunning {
		var next *v1.Pod
		next, workDue = r.work(pod, now)
		if next != nil {
			return next, 0
		}
	}
	if deleted {
		end, code := c.exit(pod, b, r.signaled)
		if !now.Before(end) {
			return finished(pod, code, ""), 0
		}
		return pod, until(now, end, workDue)
	}
	pod = r.started(pod, c, b, now)
	if !c.current.crashed.IsZero() && pod.Spec.RestartPolicy == v1.RestartPolicyNever {
		return finished(pod, exitFailure, ""), 0
	}
	return pod, until(now, workDue, c.nextChange(b, pod.Spec.RestartPolicy), c.nextReport(b, now))
}

// until is the wait for the first of those times that are not zero. It is zero only if all are.
func until(now time.Time, times ...time.Time) (wait time.Duration) {
	for _, at := range times {
		if left := max(at.Sub(now), time.Nanosecond); !at.IsZero() && (wait == 0 || left < wait) {
			wait = left
		}
	}
	return wait
}

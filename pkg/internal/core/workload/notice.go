package workload

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// ExitedUnderNotice reports whether a pod that is out of its Job's count has answered its notice by exiting with a failure.
// Its kubelet may have restarted it since. While any container runs on from before the notice, that one may still be saving.
func ExitedUnderNotice(pod *corev1.Pod) bool {
	noticed := noticedAt(pod)
	if noticed.IsZero() || !Untracked(pod) || pod.DeletionTimestamp != nil {
		return false
	}
	failed := pod.Status.Phase == corev1.PodFailed
	for _, status := range pod.Status.ContainerStatuses {
		exit := status.State.Terminated
		if exit == nil {
			exit = status.LastTerminationState.Terminated
		}
		if exit == nil || status.State.Running != nil && exit.FinishedAt.Time.Before(noticed) {
			return false
		}
		failed = failed || exit.ExitCode != 0
	}
	return failed
}

// noticedAt is zero for a pod that Muster is not evicting.
func noticedAt(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == reasons.Evicting && condition.Status == corev1.ConditionTrue {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

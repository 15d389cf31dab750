package workload

import (
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// replacingKinds replace a pod however it ends.
var replacingKinds = []string{"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "RayCluster"}

// Finished reports whether a Succeeded pod has done its part, so that its controller will not replace it.
// A container also exits with 0 when it stops cleanly for a deletion or for its node's shutdown.
func Finished(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	replaced := owner != nil && (pod.Spec.RestartPolicy == corev1.RestartPolicyAlways || slices.Contains(replacingKinds, owner.Kind))
	return pod.DeletionTimestamp == nil && !replaced && !Untracked(pod)
}

// EndedAt is when the last container of a Succeeded or Failed pod stopped. It is zero if that is not known.
func EndedAt(pod *corev1.Pod) (last time.Time) {
	// A container that was lost with its node has no time of its own, and the init containers' would stand in for it.
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.State.Running != nil || status.State.Terminated != nil && status.State.Terminated.FinishedAt.Unix() <= 0
	}) {
		return last
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if stopped := status.State.Terminated; stopped != nil && stopped.FinishedAt.After(last) && stopped.FinishedAt.Unix() > 0 {
			last = stopped.FinishedAt.Time
		}
	}
	return last
}

// Tracked reports whether a Job has yet to count the pod's success or failure.
func Tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// Untracked reports whether Muster has taken the pod out of its Job's count.
func Untracked(pod *corev1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, UntrackedMark) }

// Rejection is a kubelet's refusal to run a pod that was bound to its node.
type Rejection struct {
	Reason string
	At     time.Time
}

// The kubelet's words for a rejection.
const (
	rejectionPrefix = "Pod was rejected: "
	// deviceError comes of a device plugin that is missing or cannot allocate.
	deviceError = "UnexpectedAdmissionError"
	outOfPrefix = "OutOf"
)

// ReadRejection reports false for a Failed pod that its kubelet had admitted, or that Muster did not bind.
func ReadRejection(pod *corev1.Pod) (Rejection, bool) {
	r := Rejection{Reason: pod.Status.Reason, At: pod.CreationTimestamp.Time}
	// No field has the time of a rejection, but it is the last thing that happens to the pod.
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(r.At) {
			r.At = condition.LastTransitionTime.Time
		}
	}
	if start := pod.Status.StartTime; start != nil && start.After(r.At) {
		r.At = start.Time
	}
	byResourceManager := slices.Contains([]string{"TopologyAffinityError", "SMTAlignmentError"}, r.Reason)
	// A pod that was created on its node was never checked against it, so its rejection says nothing of the node.
	return r, metav1.HasAnnotation(pod.ObjectMeta, termsMark) && (strings.HasPrefix(pod.Status.Message, rejectionPrefix) || r.NodesFault() || byResourceManager)
}

// NodesFault reports whether the node failed to deliver what it offers, so that nothing in the pod is to blame.
func (r Rejection) NodesFault() bool {
	return r.Reason == deviceError || strings.HasPrefix(r.Reason, outOfPrefix)
}

// Crash is the end of a pod whose container failed by itself.
type Crash struct {
	Container string
	ExitCode  int32
	// Ran is for how long the container ran.
	Ran time.Duration
}

// ReadCrash reports false for a Failed pod that was stopped from outside, or that exited to answer a notice.
func ReadCrash(pod *corev1.Pod) (Crash, bool) {
	disrupted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == corev1.DisruptionTarget || c.Type == reasons.Evicting)
	})
	if disrupted || pod.DeletionTimestamp != nil {
		return Crash{}, false
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 {
			return Crash{status.Name, exit.ExitCode, ranFor(exit)}, true
		}
	}
	return Crash{}, false
}

// ranFor is 0 for a command that could not be executed, which has the Unix epoch for its start.
func ranFor(exit *corev1.ContainerStateTerminated) time.Duration {
	if exit.StartedAt.Unix() <= 0 {
		return 0
	}
	return exit.FinishedAt.Sub(exit.StartedAt.Time)
}

// atMostOne is true of a StatefulSet's pod with a persistent volume. Two copies of it could corrupt that volume.
func atMostOne(owner Owner, spec *corev1.PodSpec) bool {
	return owner.Kind == "StatefulSet" && slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

package kubelet

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/kubelet/status"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"
)

// waiting returns the pod with none of its containers started, for that reason.
func (r *admittedPod) waiting(pod *v1.Pod, why *v1.ContainerStateWaiting) *v1.Pod {
	init, regular := waitingStatuses(pod, why)
	return r.withStatus(pod, v1.PodPending, init, regular)
}

// started returns the pod with the status of its containers, at least one of which has started.
func (r *admittedPod) started(pod *v1.Pod, c *containers, b behavior, now time.Time) *v1.Pod {
	init, regular := c.statuses(pod, b, now)
	if c.initialized.IsZero() {
		return r.withStatus(pod, v1.PodPending, init, regular)
	}
	return r.withStatus(pod, v1.PodRunning, init, regular)
}

// withStatus returns the pod itself if it has that status already. Like a real kubelet it also puts right the Ready
// condition, which the node lifecycle controller turns off while a node is silent.
func (r *admittedPod) withStatus(pod *v1.Pod, phase v1.PodPhase, init, regular []v1.ContainerStatus) *v1.Pod {
	next, all := pod.Status.DeepCopy(), slices.Concat(init, regular)
	next.Phase, next.StartTime, next.ObservedGeneration = phase, new(stored(r.admitted)), pod.Generation
	next.InitContainerStatuses, next.ContainerStatuses = init, regular
	for _, condition := range []v1.PodCondition{
		{Type: v1.PodReadyToStartContainers, Status: v1.ConditionTrue, ObservedGeneration: pod.Generation},
		status.GeneratePodInitializedCondition(pod, &pod.Status, all, phase),
		status.GeneratePodReadyCondition(pod, &pod.Status, pod.Status.Conditions, all, phase),
		status.GenerateContainersReadyCondition(pod, &pod.Status, all, phase),
		{Type: v1.PodScheduled, Status: v1.ConditionTrue, ObservedGeneration: pod.Generation},
	} {
		podutil.UpdatePodCondition(next, &condition)
	}
	if equality.Semantic.DeepEqual(next, &pod.Status) {
		return pod
	}
	pod = pod.DeepCopy()
	pod.Status = *next
	if phase == v1.PodRunning {
		r.annotate(pod)
	}
	return pod
}

// annotate records on a pod when it was admitted, and with what.
func (r *admittedPod) annotate(pod *v1.Pod) {
	stamp(pod, AnnotationStartedAt, r.admitted)
	if gpus := slices.Concat(r.gpus, r.claimed.gpus()); len(gpus) > 0 {
		pod.Annotations[AnnotationGPUs] = gpus.String()
	}
	if len(r.claimed) > 0 {
		pod.Annotations[AnnotationDevices] = strings.Join(r.claimed.names(), "|")
	}
	if memory := r.claimed.memory(); !memory.IsZero() {
		pod.Annotations[AnnotationGPUMemory] = memory.String()
	}
}

func finished(pod *v1.Pod, code exitCode, message string) *v1.Pod {
	pod = pod.DeepCopy()
	now := Now()
	stamp(pod, AnnotationFinishedAt, now)
	reason := status.PodCompleted
	pod.Status.Phase, pod.Status.Message = v1.PodSucceeded, message
	if code != exitSuccess {
		pod.Status.Phase, reason = v1.PodFailed, status.PodFailed
	}
	clearConditions(pod, "", v1.PodReadyToStartContainers)
	clearConditions(pod, reason, v1.PodReady, v1.ContainersReady)
	for _, statuses := range [][]v1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			endContainer(&statuses[i], code, now)
		}
	}
	return pod
}

// refused returns the pod as a kubelet rejects it, which drops every condition of the kubelet's, even PodScheduled.
func refused(pod *v1.Pod, why *refusal) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Status.Phase, pod.Status.Reason, pod.Status.Message = v1.PodFailed, why.reason, refusalPrefix+why.message
	pod.Status.StartTime = new(metav1.NewTime(Now()))
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return kubetypes.PodConditionByKubelet(c.Type) })
	return pod
}

func stamp(pod *v1.Pod, annotation string, at time.Time) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation, at.UTC().Format(time.RFC3339Nano))
}

// clearConditions sets them to False.
func clearConditions(pod *v1.Pod, reason string, kinds ...v1.PodConditionType) {
	for _, kind := range kinds {
		podutil.UpdatePodCondition(&pod.Status, &v1.PodCondition{Type: kind, Status: v1.ConditionFalse, Reason: reason, ObservedGeneration: pod.Generation})
	}
}

package workload

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// StableAfter is how long a container must run for the kubelet to forget its earlier crashes.
const StableAfter = 10 * time.Minute

// Startup says whether the containers of a bound pod run. Readiness is no part of it: a container that
// runs may take as long as it needs to load its weights, and so may an init container.
type Startup struct {
	// Obstacle describes a container that should run and does not. It is empty if there is none.
	Obstacle string
	// Since is when that container could first have started. It is zero if the status does not tell.
	Since time.Time
	// Crashed is set if that container has run before.
	Crashed bool
}

func readStartup(pod *corev1.Pod, bound time.Time) Startup {
	running := pod.Status.Phase == corev1.PodRunning
	if running && len(pod.Status.ContainerStatuses) == 0 {
		return Startup{} // A virtual kubelet may report the phase alone.
	}
	// A container's time to start runs from the end of the init container before it.
	turnAt := bound
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		status := statusOf(pod.Status.InitContainerStatuses, container.Name)
		switch exit := status.State.Terminated; {
		case exit != nil && exit.ExitCode == 0 && !isSidecar(container):
			turnAt = exit.FinishedAt.Time
		case status.State.Running == nil:
			return describeStopped(status, turnAt)
		case running || isSidecar(container) && ptr.Deref(status.Started, false):
			turnAt = time.Time{} // No field says when a sidecar passed its startup probe.
		default:
			return Startup{} // The later containers rightly wait for this one.
		}
	}
	for i := range pod.Spec.Containers {
		status := statusOf(pod.Status.ContainerStatuses, pod.Spec.Containers[i].Name)
		done := status.State.Terminated != nil && !restarts(pod.Spec.RestartPolicy, status.State.Terminated)
		if status.State.Running == nil && !done {
			return describeStopped(status, turnAt)
		}
	}
	return Startup{}
}

// describeStopped is for a container that should be running and is not.
func describeStopped(status corev1.ContainerStatus, turnAt time.Time) Startup {
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	switch waiting := status.State.Waiting; {
	case exit != nil:
		return Startup{Crashed: true, Obstacle: fmt.Sprintf("container %s exited with %d, and has been restarted %d time(s)", status.Name, exit.ExitCode, status.RestartCount)}
	case waiting != nil && waiting.Message != "":
		return Startup{Since: turnAt, Obstacle: fmt.Sprintf("container %s is in %s: %.300s", status.Name, waiting.Reason, waiting.Message)}
	case waiting != nil:
		return Startup{Since: turnAt, Obstacle: fmt.Sprintf("container %s is in %s", status.Name, waiting.Reason)}
	}
	return Startup{Since: turnAt, Obstacle: "its kubelet has not reported on it"}
}

func statusOf(statuses []corev1.ContainerStatus, name string) corev1.ContainerStatus {
	at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == name })
	if at < 0 {
		return corev1.ContainerStatus{Name: name}
	}
	return statuses[at]
}

func isSidecar(c *corev1.Container) bool {
	return ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func restarts(policy corev1.RestartPolicy, exit *corev1.ContainerStateTerminated) bool {
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && exit.ExitCode != 0
}

// Program is equal for pods whose containers have the same images, commands and arguments.
type Program uint64

func readProgram(spec *corev1.PodSpec) Program {
	hash := fnv.New64a()
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			fmt.Fprintln(hash, containers[i].Image, containers[i].Command, containers[i].Args)
		}
	}
	return Program(hash.Sum64())
}

package kubelet

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
)

// AnnotationPrefix starts every annotation of the sandbox.
const AnnotationPrefix = "sandbox.muster.dev/"

// AnnotationCheckpointTakes is a Go duration after which a pod answers a checkpoint notice. Without it a pod does not.
const AnnotationCheckpointTakes = AnnotationPrefix + "checkpoint-takes"

// AnnotationGPUUse is the percentage to which a pod works its GPUs. Without it they are busy.
const AnnotationGPUUse = AnnotationPrefix + "gpu-use"

// annotationStarvedOf names an input for which a pod waits.
const annotationStarvedOf = AnnotationPrefix + "starved-of"

// The annotations of a pod that say how its containers behave. Each is a Go duration.
const (
	annotationInitTakes    = AnnotationPrefix + "init-takes"
	annotationReadyAfter   = AnnotationPrefix + "ready-after"
	annotationCrashesAfter = AnnotationPrefix + "crashes-after"
	annotationStopTakes    = AnnotationPrefix + "stop-takes"
)

// annotationKubelet has a node's pods left as they are. With "off" the node still sends heartbeats, and with "dead" it does not.
const annotationKubelet = AnnotationPrefix + "kubelet"

// annotationRejects is the reason with which a node's kubelet rejects each new pod that asks for GPUs.
const annotationRejects = AnnotationPrefix + "rejects"

// The annotations that the kubelets write, in the same update as the status. A pod's own times count whole seconds,
// which in a replay can be hours.
const (
	AnnotationGPUs       = AnnotationPrefix + "gpus"
	AnnotationDevices    = AnnotationPrefix + "devices"
	AnnotationGPUMemory  = AnnotationPrefix + "gpu-memory"
	AnnotationStartedAt  = AnnotationPrefix + "started-at"
	AnnotationFinishedAt = AnnotationPrefix + "finished-at"
)

const refusalPrefix = "Pod was rejected: "

var epoch = time.Now()

// Now is the kubelets' clock. It never steps back, even when the machine's clock is set.
func Now() time.Time { return epoch.Add(time.Since(epoch)).Round(0) }

// duration reads an annotation of a pod.
func duration(pod *v1.Pod, annotation string) (value time.Duration, found bool, err error) {
	text, found := pod.Annotations[annotation]
	if !found {
		return 0, false, nil
	}
	value, err = time.ParseDuration(text)
	if err != nil {
		return 0, true, fmt.Errorf("%s: %q is not a duration such as 90s", annotation, text)
	}
	return value, true, nil
}

// Refused reports whether a kubelet turned the pod away.
func Refused(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodFailed && strings.HasPrefix(pod.Status.Message, refusalPrefix)
}

package kubelet

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
)

const prefix = "sandbox.muster.dev/"

// AnnotationRunFor is a Go duration after which a pod succeeds. Without it a pod runs for ever.
const AnnotationRunFor = prefix + "run-for"

// AnnotationCheckpointTakes is a Go duration after which a pod answers a checkpoint notice. Without it a pod does not.
const AnnotationCheckpointTakes = prefix + "checkpoint-takes"

// The annotations that the kubelets write, in the same update as the status. A pod's own times count whole seconds,
// which in a replay can be hours.
const (
	AnnotationGPUs       = prefix + "gpus"
	AnnotationStartedAt  = prefix + "started-at"
	AnnotationFinishedAt = prefix + "finished-at"
)

const refusalPrefix = "Pod was rejected: "

var epoch = time.Now()

// Now is the kubelets' clock. It never steps back, even when the machine's clock is set.
func Now() time.Time { return epoch.Add(time.Since(epoch)).Round(0) }

// Refused reports whether a kubelet turned the pod away.
func Refused(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodFailed && strings.HasPrefix(pod.Status.Message, refusalPrefix)
}

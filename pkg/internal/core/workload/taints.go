package workload

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
)

// TaintKey is the key of a node's taint, or of a pod's toleration.
type TaintKey string

// AnyTaint is the key of a toleration of every taint.
const AnyTaint TaintKey = ""

// TaintsOf lists the taints that keep Muster's pods off a node unless they tolerate them.
func TaintsOf(node *corev1.Node) (keys []TaintKey) {
	for _, taint := range heldtaint.Without(node).Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			keys = append(keys, TaintKey(taint.Key))
		}
	}
	return keys
}

// readTolerations leaves out those with a time limit, which Kubernetes adds to every pod.
func readTolerations(spec *corev1.PodSpec) (keys []TaintKey) {
	for _, toleration := range spec.Tolerations {
		if toleration.TolerationSeconds == nil {
			keys = append(keys, TaintKey(toleration.Key))
		}
	}
	return keys
}

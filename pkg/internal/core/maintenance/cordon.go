package maintenance

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// conditionTaints is the prefix of the taints by which Kubernetes reports a node's conditions.
const conditionTaints = "node.kubernetes.io/"

// removalTaints are those of a node that is shut down, or that Cluster Autoscaler or Karpenter is removing.
var removalTaints = []string{"node.cloudprovider.kubernetes.io/shutdown", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}

// Cordoned reports whether the node is closed to ordinary pods. Other taints, such as that of a GPU pool, are meant to be tolerated.
func Cordoned(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && (strings.HasPrefix(t.Key, conditionTaints) || slices.Contains(removalTaints, t.Key))
	})
}

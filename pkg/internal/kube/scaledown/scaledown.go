// Package scaledown has the annotations that keep Cluster Autoscaler and Karpenter from removing a node.
package scaledown

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

var (
	onPods  = map[string]string{doNotDisrupt: "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	onNodes = map[string]string{doNotDisrupt: "true", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
)

// ProtectPod returns the annotations to add to a pod so that its node stays. What the pod says for itself stands.
func ProtectPod(pod *corev1.Pod) map[string]string { return lacking(onPods, pod.Annotations) }

func lacking(wanted, present map[string]string) map[string]string {
	missing := maps.Clone(wanted)
	for key := range wanted {
		if _, found := present[key]; found {
			delete(missing, key)
		}
	}
	return missing
}

// Change is a merge patch of annotations, in which nil removes one.
type Change map[string]*string

// ProtectNode returns the change that keeps a node. It is empty if there is nothing to do. Muster lists the annotations
// that it adds under keys.AddedAnnotations, so that it never removes those of an administrator.
func ProtectNode(node *corev1.Node) Change {
	missing := lacking(onNodes, node.Annotations)
	if len(missing) == 0 {
		return nil
	}
	change := Change{}
	for key, value := range missing {
		change[key] = &value
	}
	own := slices.AppendSeq(ownAnnotations(node), maps.Keys(missing))
	slices.Sort(own)
	change[keys.AddedAnnotations] = new(strings.Join(slices.Compact(own), ","))
	return change
}

// ReleaseNode returns the change that undoes ProtectNode.
func ReleaseNode(node *corev1.Node) Change {
	if _, kept := node.Annotations[keys.AddedAnnotations]; !kept {
		return nil
	}
	change := Change{keys.AddedAnnotations: nil}
	for _, key := range ownAnnotations(node) {
		change[key] = nil
	}
	return change
}

func ownAnnotations(node *corev1.Node) []string {
	return slices.DeleteFunc(strings.Split(node.Annotations[keys.AddedAnnotations], ","), func(key string) bool { return onNodes[key] == "" })
}

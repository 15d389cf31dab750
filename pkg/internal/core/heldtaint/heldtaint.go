// Package heldtaint reads the taint that keeps other schedulers off a node while Muster holds room there.
package heldtaint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// Taint returns the taint as Muster writes it.
func Taint() corev1.Taint {
	return corev1.Taint{Key: keys.HeldTaint, Effect: corev1.TaintEffectNoSchedule}
}

// is goes by key and effect, as Kubernetes does. Muster never writes another effect, so such a taint is someone else's.
func is(taint corev1.Taint) bool {
	return taint.Key == keys.HeldTaint && taint.Effect == corev1.TaintEffectNoSchedule
}

// On reports whether the node has the taint.
func On(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, is) }

// Without returns the node as Muster's own pods see it. That is the same pointer if it does not have the taint, and
// otherwise a shallow copy, which is as read-only as an informer's object.
func Without(node *corev1.Node) *corev1.Node {
	if !On(node) {
		return node
	}
	clean := *node
	clean.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), is)
	if len(clean.Spec.Taints) == 0 {
		clean.Spec.Taints = nil // As it is decoded, so that it equals the node before the taint.
	}
	return &clean
}

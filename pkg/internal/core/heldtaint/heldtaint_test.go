package heldtaint

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

func TestWithout(t *testing.T) {
	gpu := corev1.Taint{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}
	evicting := corev1.Taint{Key: keys.HeldTaint, Effect: corev1.TaintEffectNoExecute}
	for name, test := range map[string]struct{ taints, want []corev1.Taint }{
		"no taints":      {},
		"only others":    {[]corev1.Taint{gpu, evicting}, []corev1.Taint{gpu, evicting}},
		"only ours":      {[]corev1.Taint{Taint()}, nil},
		"between others": {[]corev1.Taint{gpu, Taint(), evicting}, []corev1.Taint{gpu, evicting}},
	} {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{Spec: corev1.NodeSpec{Taints: test.taints}}
			before := node.DeepCopy()
			got := Without(node)
			if diff := cmp.Diff(test.want, got.Spec.Taints); diff != "" {
				t.Error(diff)
			}
			if diff := cmp.Diff(before, node); diff != "" {
				t.Errorf("the argument changed: %s", diff)
			}
			if copied, want := got != node, len(test.taints) != len(test.want); copied != want {
				t.Errorf("copied is %t, want %t", copied, want)
			}
		})
	}
}

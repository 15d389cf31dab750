package scaledown

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func apply(node *corev1.Node, change Change) {
	for key, value := range change {
		if value == nil {
			delete(node.Annotations, key)
		} else {
			node.Annotations[key] = *value
		}
	}
}

func TestReleasingANodeLeavesWhatItHadBefore(t *testing.T) {
	for _, before := range []map[string]string{{}, {doNotDisrupt: "true"}, {doNotDisrupt: "false", "other": "x"}, onNodes} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: maps.Clone(before)}}
		apply(node, ProtectNode(node))
		if missing, again := lacking(onNodes, node.Annotations), ProtectNode(node); len(missing)+len(again) > 0 {
			t.Errorf("from %v, the node still lacks %v, and would get %v", before, missing, again)
		}
		apply(node, ReleaseNode(node))
		if !maps.Equal(node.Annotations, before) {
			t.Errorf("%v has become %v", before, node.Annotations)
		}
	}
}

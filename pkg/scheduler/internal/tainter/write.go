package tainter

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
)

// taintsPatch replaces the whole list, since taints have no merge key. The resource version makes it fail
// with a conflict if the node has changed, so it never undoes someone else's change.
type taintsPatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
}

// write adds the taint to that version of the node, or removes it.
func write(ctx context.Context, client coreclient.NodeInterface, node *corev1.Node, held bool) error {
	var patch taintsPatch
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Spec.Taints = heldtaint.Without(node).Spec.Taints
	if held {
		patch.Spec.Taints = append(slices.Clip(patch.Spec.Taints), heldtaint.Taint())
	}
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, node.Name, types.MergePatchType, text, metav1.PatchOptions{})
	return err
}

package writer

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// setQuarantine has the node's GPUNode say which of its GPUs are in quarantine. A later call replaces one that is not yet written.
func (w *Writer) setQuarantine(node types.NodeName, quarantine v1alpha1.Quarantine) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.quarantines[node] = quarantine
	w.nodes.Add(node)
}

func (w *Writer) writeQuarantine(ctx context.Context, node types.NodeName) {
	w.mu.Lock()
	quarantine := w.quarantines[node]
	w.mu.Unlock()
	annotations := edits{v1alpha1.QuarantineAnnotation: nil}
	if len(quarantine.GPUs) > 0 || quarantine.Closed {
		text, _ := json.Marshal(quarantine) // Numbers always encode, and so do the strings below.
		annotations[v1alpha1.QuarantineAnnotation] = new(string(text))
	}
	patch, _ := json.Marshal(map[string]map[string]edits{"metadata": {"annotations": annotations}})
	_, err := w.dynamic.Resource(v1alpha1.GPUNodes).Patch(ctx, string(node), types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) && !stopping(ctx) {
		utilruntime.HandleErrorWithContext(ctx, err, "Could not record a node's quarantine; will retry", "node", node)
		w.nodes.AddAfter(node, 10*retryAfter)
	}
}

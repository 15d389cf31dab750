package drain

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
)

// manager owns what a drain sets. Server-side apply then lifts a cordon only if nobody else has set it too.
var manager = metav1.ApplyOptions{FieldManager: "muster-drain", Force: true}

// blank has the node's UID, so that applying it cannot bring back a node that has been deleted.
func blank(node *corev1.Node) *applycorev1.NodeApplyConfiguration {
	return applycorev1.Node(node.Name).WithUID(node.UID)
}

// declare cordons only for a drain that starts now and has no end, since nothing would set or lift the cordon later.
// Such a drain keeps its cordon when it is hurried.
func (s site) declare(ctx context.Context, window maintenance.Window, out io.Writer) error {
	for _, node := range s.nodes {
		change, note := blank(&node).WithAnnotations(window.Annotations()), "has maintenance "+window.String()
		_, drained := node.Annotations[string(keys.DrainAt)]
		if window.Until.IsZero() && (window.From.Equal(maintenance.AtOnce) || drained && node.Spec.Unschedulable) {
			change.WithSpec(applycorev1.NodeSpec().WithUnschedulable(true))
			note += ", and is cordoned until: muster drain --cancel " + node.Name
		}
		if _, stale := node.Annotations[string(keys.DrainUntil)]; stale && window.Until.IsZero() {
			if _, err := s.erase(ctx, node.Name); err != nil {
				return err
			}
		}
		now, err := s.client.CoreV1().Nodes().Apply(ctx, change, manager)
		if err != nil {
			return err
		}
		if node.Spec.Unschedulable && !now.Spec.Unschedulable {
			note += ", and is no longer cordoned"
		}
		fmt.Fprintln(out, "Node", node.Name, note)
	}
	return nil
}

func (s site) reopen(ctx context.Context, out io.Writer) error {
	for _, node := range s.nodes {
		if _, err := s.client.CoreV1().Nodes().Apply(ctx, blank(&node), manager); err != nil {
			return err
		}
		now, err := s.erase(ctx, node.Name)
		if err != nil {
			return err
		}
		note := "is no longer drained"
		if _, found := node.Annotations[string(keys.DrainAt)]; !found {
			note = "was not drained"
		}
		if now.Spec.Unschedulable {
			note += "; someone else has cordoned it, which kubectl uncordon undoes"
		}
		fmt.Fprintln(out, "Node", node.Name, note)
	}
	return nil
}

// erase removes a window, whoever wrote it.
func (s site) erase(ctx context.Context, name string) (*corev1.Node, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null,%q:null}}}`, keys.DrainAt, keys.DrainUntil)
	return s.client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager.FieldManager})
}

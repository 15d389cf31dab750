package rules

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

// ModelWeights prefers the nodes that hold a pod's pinned image volumes.
type ModelWeights struct {
	// spread is set in a profile that keeps replicas apart.
	spread bool
}

var (
	_ fwk.PreScorePlugin = &ModelWeights{}
	_ fwk.ScorePlugin    = &ModelWeights{}
)

// Name implements fwk.Plugin.
func (*ModelWeights) Name() string { return config.ModelWeightsPlugin }

// PreScore skips every other pod, which is what spares the planner from scoring nodes for it.
func (*ModelWeights) PreScore(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if len(images.Weights(&pod.Spec)) == 0 {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score counts the MiB that the node would not have to pull, and at least one for each image.
func (*ModelWeights) Score(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (held int64, _ *fwk.Status) {
	for _, image := range images.Weights(&pod.Spec) {
		if listed := image.On(node.Node()); listed != nil {
			held += max(1, listed.SizeBytes>>20)
		}
	}
	return held, nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (w *ModelWeights) ScoreExtensions() fwk.ScoreExtensions { return w }

// NormalizeScore gives the best node the full score, or half of it in a profile that spreads. At the default
// weights that only breaks ties: otherwise every replica would follow the first to its node.
func (w *ModelWeights) NormalizeScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	best := fwk.MaxScore
	if w.spread {
		best /= 2
	}
	return helper.DefaultNormalizeScore(best, false, scores)
}

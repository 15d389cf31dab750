package plugins

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/apis/config"
)

// Topology stands for the fabric in a profile. Its arguments set the planner's policy, and its
// weight says what closeness is worth against the other Score plugins.
type Topology struct{}

var _ fwk.ScorePlugin = Topology{}

// Name implements fwk.Plugin.
func (Topology) Name() string { return config.TopologyPlugin }

// Score offers the full score on any node. Closeness belongs to a whole placement, not to a node,
// so the planner awards the offer, as the framework has weighted it, to the closest placement.
func (Topology) Score(context.Context, fwk.CycleState, *corev1.Pod, fwk.NodeInfo) (int64, *fwk.Status) {
	return fwk.MaxScore, nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (Topology) ScoreExtensions() fwk.ScoreExtensions { return nil }

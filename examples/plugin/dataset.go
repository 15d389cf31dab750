package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/scheduler"
)

const (
	datasetName = "Dataset"
	// datasetKey is an annotation of a pod, and a label of the nodes that have a copy.
	datasetKey = "example.com/dataset"
)

// dataset prefers the nodes that have a pod's data.
type dataset struct{}

var (
	_ fwk.PreScorePlugin          = dataset{}
	_ fwk.ScorePlugin             = dataset{}
	_ scheduler.IndependentPlugin = dataset{}
)

func newDataset(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	return dataset{}, nil
}

func (dataset) Name() string { return datasetName }

// EquivalenceClass lets Muster score the nodes once for all the pods of a gang that read the same data.
func (dataset) EquivalenceClass(pod *corev1.Pod) (string, bool) {
	return pod.Annotations[datasetKey], true
}

// PreScore spares Muster from scoring any node for a pod that names no data.
func (dataset) PreScore(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if pod.Annotations[datasetKey] == "" {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

func (dataset) Score(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if node.Node().Labels[datasetKey] == pod.Annotations[datasetKey] {
		return fwk.MaxScore, nil
	}
	return 0, nil
}

func (dataset) ScoreExtensions() fwk.ScoreExtensions { return nil }

package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

const perNodeLimitName = "PerNodeLimit"

// perNodeLimit allows a node only so many pods with one value of a label. It is an ordinary kube-scheduler
// plugin that tells Muster nothing, so each pod is asked about by itself, and finds its gang's earlier members on their nodes.
type perNodeLimit struct {
	Label string `json:"label"`
	Pods  int    `json:"pods"`
}

var _ fwk.FilterPlugin = &perNodeLimit{}

func newPerNodeLimit(_ context.Context, args runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	limit := &perNodeLimit{}
	if err := frameworkruntime.DecodeInto(args, limit); err != nil {
		return nil, err
	}
	if limit.Label == "" || limit.Pods < 1 {
		return nil, errors.New("it needs a label, and pods of at least 1")
	}
	return limit, nil
}

func (*perNodeLimit) Name() string { return perNodeLimitName }

func (l *perNodeLimit) Filter(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	value := pod.Labels[l.Label]
	if value == "" {
		return nil
	}
	var alike int
	for _, other := range node.GetPods() {
		if other.GetPod().Labels[l.Label] == value {
			alike++
		}
	}
	if alike >= l.Pods {
		return fwk.NewStatus(fwk.Unschedulable, "node(s) had their limit of pods with this "+l.Label)
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/scheduler"
)

const (
	closedNodesName              = "ClosedNodes"
	closedKey       fwk.StateKey = closedNodesName
)

// closedNodes keeps every pod off the nodes that a file names. No event tells of a change to the file,
// so Muster's timer brings the retry. Handle.Activate would bring it at once.
type closedNodes struct {
	File string `json:"file"`
}

var (
	_ fwk.PreFilterPlugin         = &closedNodes{}
	_ fwk.FilterPlugin            = &closedNodes{}
	_ scheduler.IndependentPlugin = &closedNodes{}
)

type nodeNames []string

func (n nodeNames) Clone() fwk.StateData { return n }

func newClosedNodes(_ context.Context, args runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	closed := &closedNodes{}
	if err := frameworkruntime.DecodeInto(args, closed); err != nil {
		return nil, err
	}
	if closed.File == "" {
		return nil, errors.New("it needs a file")
	}
	return closed, nil
}

func (*closedNodes) Name() string { return closedNodesName }

// EquivalenceClass says that all pods are alike to this plugin.
func (*closedNodes) EquivalenceClass(*corev1.Pod) (string, bool) { return "", true }

func (c *closedNodes) PreFilter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	text, err := os.ReadFile(c.File)
	state.Write(closedKey, nodeNames(strings.Fields(string(text))))
	return nil, fwk.AsStatus(err)
}

func (*closedNodes) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

func (*closedNodes) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	data, err := state.Read(closedKey)
	if closed, _ := data.(nodeNames); slices.Contains(closed, node.Node().Name) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were closed")
	}
	return fwk.AsStatus(err)
}

package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// features are those of the newest Kubernetes.
var features = dra.Features{ExtendedResources: true, Features: structured.Features{
	PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true,
}}

// cluster is the fleet, by the names of its objects.
type cluster struct {
	nodes map[types.NodeName]*node
	// anyClosed is set if any node is.
	anyClosed bool
	// fleet has the nodes in the order of their file, and down counts those that have a fault.
	fleet []*node
	down  int
}

type node struct {
	*trace.Node
	// closed is set by a cordon, or by a taint that a job's pods do not tolerate.
	closed bool
	// busy has the GPUs that a device plugin has handed out.
	busy []bool
	pods []*pod
	// faults counts those that have begun and not ended.
	faults int
}

// newCluster also returns the events for all that exists before the first job.
func newCluster(scenario Scenario) (*cluster, []event.Event, error) {
	var events []event.Event
	specs, err := declare(scenario)
	for _, spec := range specs {
		events = append(events, event.QueueSet{Spec: spec})
	}
	for _, namespace := range objects.NamespacesFor(scenario.Jobs, scenario.Queues) {
		events = append(events, event.NamespaceSet{Name: namespace.Name, Labels: namespace.Labels})
	}
	s, machines := &cluster{nodes: map[types.NodeName]*node{}}, objects.Machines(scenario.Fleet)
	var sliced bool
	for i, object := range objects.Nodes(scenario.Fleet) {
		name, n := types.NodeName(object.Name), &node{Node: &scenario.Fleet.Nodes[i]}
		n.busy, n.closed = make([]bool, n.GPUs()), closed(n.Node)
		s.nodes[name], s.fleet, s.anyClosed = n, append(s.fleet, n), s.anyClosed || n.closed
		events = append(events, event.ReadNode(object))
		machine, hasGPUs := machines[object.Name]
		if !hasGPUs {
			continue
		}
		for _, slice := range machine.Slices() {
			events, sliced = append(events, event.SliceSet{Name: slice.Name, Slice: slice}), true
		}
		if machine.Model.Known() && machine.GPUs <= links.MaxGPUs {
			events = append(events, event.ReadGPUNode(machine.GPUNode()))
		}
	}
	if sliced {
		for _, class := range hardware.Classes() {
			events = append(events, event.ClassSet{Name: class.Name, Class: class})
		}
	}
	return s, events, err
}

func closed(n *trace.Node) bool {
	return n.Unschedulable || slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != string(trace.ResourceGPU)
	})
}

// take plays the device plugin, which gives the lowest free GPUs.
func (n *node) take(count int) (gpus trace.GPUIndexes) {
	for i := 0; i < len(n.busy) && len(gpus) < count; i++ {
		if !n.busy[i] {
			n.busy[i], gpus = true, append(gpus, i)
		}
	}
	return gpus
}

// rules are the filters that a trace can call for.
type rules struct {
	planner.NoRules
	*driver
}

var (
	closedNode   = planner.Objection{Reason: "node(s) were cordoned or had untolerated taints", General: true}
	downNode     = planner.Objection{Reason: "node(s) were down", General: true}
	wrongProduct = planner.Objection{Reason: "node(s) had another product", General: true}
)

func (r rules) Check(pod *workload.Pod, name types.NodeName) *planner.Objection {
	if !r.anyClosed && !r.anyProducts && r.down == 0 {
		return nil
	}
	switch n := r.nodes[name]; {
	case n.closed:
		return &closedNode
	case n.faults > 0:
		return &downNode
	case r.anyProducts && !r.Jobs[jobOf(pod)].Accepts(n.Product):
		return &wrongProduct
	}
	return nil
}

func (r rules) Assume(pod *workload.Pod, name types.NodeName) (undo func(), objection *planner.Objection) {
	return func() {}, r.Check(pod, name)
}

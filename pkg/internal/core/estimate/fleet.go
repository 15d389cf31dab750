package estimate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// milliGPUs is the one resource that stands for GPUs in a forward run, be they whole, shared, sliced or claimed.
const milliGPUs corev1.ResourceName = "muster.dev/milli-gpus"

// Selector returns the test of a node that a pod's own selector and affinity make, or nil if any node will do.
type Selector func(*workload.Pod) func(*event.NodeSet) bool

// fleet is the nodes of a forward run, and its rules. Those cover taints, selectors and kinds of GPU, and nothing between pods.
type fleet struct {
	planner.NoRules
	nodes    map[types.NodeName]*journal.Node
	face     *currency.PriceList
	selector Selector
	// needs are indexed by the class that their pods have in the run.
	needs   []*need
	classes map[needKey]*need
	// examples has a pod of each class that still has one. Jobs that are yet to come borrow its rules.
	examples map[workload.Class]*workload.Pod
}

type needKey struct {
	class workload.Class
	gpus  currency.Milli
	// toCome is set for a job that has yet to be submitted. It asks for nothing but GPUs.
	toCome bool
}

// need is what alike pods ask of a node.
type need struct {
	class    workload.Class
	requests capacity.Resources
	shape    capacity.Shape
	product  currency.Product
	// example is nil if only the product is known.
	example *workload.Pod
	selects func(*event.NodeSet) bool
	suits   map[types.NodeName]bool
}

func newFleet(s *journal.Snapshot, live []*journal.Job, selector Selector) *fleet {
	f := &fleet{
		nodes: map[types.NodeName]*journal.Node{}, face: s.Options.Rates.PriceList(nil, nil), selector: selector,
		classes: map[needKey]*need{}, examples: map[workload.Class]*workload.Pod{},
	}
	for i := range s.Nodes {
		f.nodes[s.Nodes[i].Name] = &s.Nodes[i]
	}
	for _, job := range live {
		for _, m := range job.Members {
			f.examples[m.Pod.Traits.Class] = m.Pod
		}
	}
	return f
}

// events has one for each node. A node that does not answer is taken for cordoned, so that its pods stay until they end.
func (f *fleet) events() (events []event.Event) {
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		n := f.nodes[name]
		set := n.NodeSet
		set.Allocatable, set.Readiness, set.Cordoned = f.convert(n.Free, n.GPUs), event.Readiness{}, closed(n)
		if n.Product != currency.ProductOf(n.Labels[currency.ProductLabel]) {
			set.Labels = fabric.Labels{}
			maps.Copy(set.Labels, n.Labels)
			set.Labels[currency.ProductLabel] = string(n.Product)
		}
		events = append(events, set)
	}
	return events
}

func closed(n *journal.Node) bool { return n.Cordoned || n.Readiness.State != event.Ready }

func (f *fleet) convert(resources capacity.Resources, gpus currency.Milli) capacity.Resources {
	converted := capacity.Resources{}
	for name, amount := range resources {
		if amount > 0 && f.face.Rate(name) == 0 {
			converted[name] = amount
		}
	}
	if gpus > 0 {
		converted[milliGPUs] = int64(gpus)
	}
	return converted
}

func (f *fleet) needOf(key needKey, product currency.Product) *need {
	n := f.classes[key]
	if n != nil {
		return n
	}
	n = &need{class: workload.Class(len(f.needs)), product: product, example: f.examples[key.class], suits: map[types.NodeName]bool{}}
	var requests capacity.Resources
	if !key.toCome {
		requests = n.example.Requests
	}
	if n.example != nil && f.selector != nil {
		n.selects = f.selector(n.example)
	}
	n.requests = f.convert(requests, key.gpus)
	n.shape, f.classes[key], f.needs = n.requests.Shape(), n, append(f.needs, n)
	return n
}

var unsuitable = planner.Objection{Reason: "node(s) did not suit", General: true}

// Check implements planner.Rules.
func (f *fleet) Check(pod *workload.Pod, name types.NodeName) *planner.Objection {
	n := f.needs[pod.Traits.Class]
	suits, known := n.suits[name]
	if !known {
		suits = f.suits(n, f.nodes[name])
		n.suits[name] = suits
	}
	if suits {
		return nil
	}
	return &unsuitable
}

// Assume implements planner.Rules.
func (f *fleet) Assume(pod *workload.Pod, name types.NodeName) (undo func(), objection *planner.Objection) {
	return func() {}, f.Check(pod, name)
}

func (f *fleet) suits(n *need, node *journal.Node) bool {
	if node == nil || closed(node) || cmp.Or(n.product, node.Product) != node.Product {
		return false
	}
	pod := n.example
	if pod == nil {
		return true
	}
	untolerated := func(taint workload.TaintKey) bool {
		return !slices.Contains(pod.Tolerates, taint) && !slices.Contains(pod.Tolerates, workload.AnyTaint)
	}
	return !slices.ContainsFunc(node.Taints, untolerated) && f.hasGPUsFor(n, node) && (n.selects == nil || n.selects(&node.NodeSet))
}

// hasGPUsFor reports whether the node offers its GPUs in the way in which the pod asks for them.
func (f *fleet) hasGPUsFor(n *need, node *journal.Node) bool {
	if n.requests[milliGPUs] == 0 || n.example.Devices != nil && node.HasDevices {
		return true
	}
	for name := range n.example.Requests {
		if f.face.Rate(name) > 0 && node.Allocatable[name] > 0 {
			return true
		}
	}
	return false
}

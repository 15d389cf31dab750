package overview

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

const (
	// These are the scheduler's: how long health stands without a heartbeat, and how far ahead a node's clock may be.
	staleAfter = 15 * time.Minute
	maxSkew    = time.Minute
	// maxGPUs keeps a node that offers an absurd number from taking all memory.
	maxGPUs = 1024
)

// report is what can still be believed of a GPUNode.
type report struct {
	*v1alpha1.GPUNodeStatus
	agent      Agent
	stale      bool
	quarantine v1alpha1.Quarantine
	// activities is empty unless the agent is Reporting.
	activities map[types.UID]v1alpha1.PodActivity
}

func readReport(object *v1alpha1.GPUNode, now time.Time) *report {
	status := &object.Status
	r, age := &report{GPUNodeStatus: status, agent: Silent, quarantine: object.Quarantine()}, now.Sub(status.Heartbeat.Time)
	switch {
	case status.Heartbeat.IsZero(): // It was written by hand.
		r.agent = NoAgent
	case age >= staleAfter:
		r.stale, r.quarantine = true, v1alpha1.Quarantine{}
	case -maxSkew < age && age < 2*status.HeartbeatEvery.Duration:
		r.agent, r.activities = Reporting, make(map[types.UID]v1alpha1.PodActivity, len(status.Pods))
		for _, activity := range status.Pods {
			r.activities[activity.UID] = activity
		}
	}
	return r
}

func (b *builder) nodes(pods []*pod) ([]fabric.Key, []Node) {
	placed := map[types.NodeName][]*pod{}
	for _, p := range pods {
		if p.usage.Allocated != 0 {
			placed[p.Node] = append(placed[p.Node], p)
		}
	}
	nodes, labels := []Node{}, []fabric.Labels{}
	for _, object := range b.Nodes {
		if n := b.node(object, placed[types.NodeName(object.Name)]); n.Capacity != 0 || len(n.GPUs)+len(n.Pods) > 0 {
			nodes, labels = append(nodes, n), append(labels, b.fabricLabels(object))
		}
	}
	levels := fabric.Levels(labels, b.Site.Levels, fabric.Constraints{})
	for i := range nodes {
		nodes[i].Path = make([]string, len(levels))
		for depth, key := range levels {
			nodes[i].Path[depth] = labels[i][string(key)]
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int {
		if order := slices.CompareFunc(a.Path, b.Path, sortorder.NaturalCompare); order != 0 {
			return order
		}
		return sortorder.NaturalCompare(string(a.Name), string(b.Name))
	})
	return levels, nodes
}

// fabricLabels takes the NVLink domain from the agent where no label gives it.
func (b *builder) fabricLabels(node *corev1.Node) fabric.Labels {
	r := b.reports[types.NodeName(node.Name)]
	if r == nil || r.Clique == "" || fabric.Labels(node.Labels).Has(fabric.Clique) {
		return node.Labels
	}
	labels := fabric.Labels{}
	maps.Copy(labels, node.Labels)
	labels[string(fabric.Clique)] = r.Clique
	return labels
}

func (b *builder) node(object *corev1.Node, placed []*pod) Node {
	name := types.NodeName(object.Name)
	priceList, inventory, r := b.prices.priceLists[name], b.prices.devices.Inventory(name), b.reports[name]
	n := Node{
		Name: name, Labels: object.Labels, Product: priceList.Product, Cordoned: object.Spec.Unschedulable, Agent: NoAgent,
		Capacity: GPUs(priceList.Worth(capacity.FromList(object.Status.Allocatable)) + inventory.Worth()),
		Ready: slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
	}
	if products := sets.List(sets.KeySet(inventory.Products())); len(products) > 0 {
		n.Product = cmp.Or(n.Product, products[0])
	}
	if n.Capacity == 0 && b.Lacks(Slices) {
		n.Capacity = Unknown
	}
	if r != nil {
		n.Agent, n.Closed = r.agent, r.quarantine.Closed
	} else if b.Lacks(GPUNodes) {
		n.Agent = AgentUnknown
	}
	if window, _ := maintenance.Read(object.Annotations); window.Stands(b.now) { // The scheduler too passes over a faulty one.
		n.DrainAt, n.DrainUntil, n.Draining = window.From, window.Until, window.Begun(b.now)
	}
	slices.SortFunc(placed, func(a, b *pod) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name)) })
	for _, p := range placed {
		n.Usage = n.Usage.Plus(p.usage)
		n.Pods = append(n.Pods, PlacedPod{p.Namespace, p.Name, p.gang, p.queue, p.usage, p.activity.Activity})
	}
	n.layOut(r, placed)
	// A GPU that shows no pod is not known to be free while any pod is unseen or unpriced.
	if !b.complete() {
		n.Usage = unmeasured(Unknown)
	}
	if n.Usage.Allocated == Unknown {
		for i := range n.GPUs {
			n.GPUs[i].Allocated = cmp.Or(n.GPUs[i].Allocated, Unknown)
		}
	}
	n.readTaints(object)
	n.Free = n.free()
	return n
}

// mirroredTaints say no more than the node's Ready condition and its cordon do.
var mirroredTaints = []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}

func (n *Node) readTaints(object *corev1.Node) {
	for _, taint := range object.Spec.Taints {
		if taint.Effect == corev1.TaintEffectPreferNoSchedule || slices.Contains(mirroredTaints, taint.Key) {
			continue
		}
		// The admission plugin ExtendedResourceToleration has a pod tolerate the taint that is named after a resource that it asks for.
		_, resource := object.Status.Allocatable[corev1.ResourceName(taint.Key)]
		n.Taints, n.Tainted = append(n.Taints, taint.ToString()), n.Tainted || !resource && taint.Key != keys.HeldTaint
	}
}

// Obstacles says in words why the node takes no new GPU work. It is empty if it does.
func (n *Node) Obstacles() (obstacles []string) {
	if !n.Ready {
		obstacles = append(obstacles, "not ready")
	}
	if n.Closed {
		obstacles = append(obstacles, "closed for a failed GPU")
	}
	if n.Draining {
		obstacles = append(obstacles, "draining")
	}
	if n.Cordoned {
		obstacles = append(obstacles, "cordoned")
	}
	return obstacles
}

// free leaves out the GPUs in quarantine, which a DRA driver goes on offering.
func (n *Node) free() GPUs {
	if len(n.Obstacles()) > 0 {
		return 0
	}
	var usable GPUs
	for _, gpu := range n.GPUs {
		if !gpu.Quarantined || gpu.Allocated > 0 {
			usable += One
		}
	}
	return min(n.Capacity, usable).Minus(n.Usage.Allocated)
}

// layOut puts each pod on the GPUs where the agent sees it, and the others on the first that have room. The report may be nil.
func (n *Node) layOut(r *report, placed []*pod) {
	seen := map[string][]int{}
	if r != nil {
		for position, reported := range r.GPUs {
			n.GPUs = append(n.GPUs, GPU{Index: reported.Index, Quarantined: slices.Contains(r.quarantine.GPUs, reported.Index)})
			if !r.stale {
				n.GPUs[position].Health = reported.Health
			}
			for _, name := range reported.Use.Pods {
				seen[name] = append(seen[name], position)
			}
		}
	}
	for count := min(int((max(n.Capacity, n.Usage.Allocated)+One-1)/One), maxGPUs); len(n.GPUs) < count; {
		n.GPUs = append(n.GPUs, GPU{Index: len(n.GPUs)})
	}
	var unseen []int
	for i, p := range placed {
		positions := seen[p.Namespace+"/"+p.Name]
		if len(positions) == 0 || p.gpus == Unknown {
			unseen = append(unseen, i)
			continue
		}
		for _, position := range positions {
			n.GPUs[position].give(i, p, p.gpus/GPUs(len(positions)))
		}
	}
	for _, i := range unseen {
		left := placed[i].gpus
		for position := 0; position < len(n.GPUs) && left > 0; position++ {
			if g, part := &n.GPUs[position], min(left, One); g.Allocated+part <= One && g.Health.State != v1alpha1.Failed {
				g.give(i, placed[i], part)
				left -= part
			}
		}
	}
}

// give keeps the highest figure of the pods that share a GPU.
func (g *GPU) give(index int, p *pod, part GPUs) {
	g.Pods, g.Allocated = append(g.Pods, index), min(One, g.Allocated+part)
	if percent := p.activity.Utilization; percent != nil && (g.Utilization == nil || *percent > *g.Utilization) {
		g.Utilization = percent
	}
}

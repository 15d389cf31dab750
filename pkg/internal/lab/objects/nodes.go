package objects

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// tierPrefix starts the labels that give a fabric of any depth; tier 0 is the narrowest.
const tierPrefix = "fabric.topograph.run/tier-"

// Level is how one column of a nodes table appears on the nodes.
type Level struct {
	Column trace.Level
	// Label is the key for the scheduler, which tells apart the domains of a known level that share a name.
	Label string
	// Alias is the key for people. It is empty where the header cannot be one.
	Alias string
}

// Levels are a fleet's levels, widest first.
type Levels []Level

// LevelsOf keeps a header that the scheduler knows as a label, and numbers the others as tiers.
func LevelsOf(fleet *trace.Fleet) Levels {
	levels, tier := make(Levels, len(fleet.Levels)), 0
	for i, column := range slices.Backward(fleet.Levels) {
		levels[i].Column = column
		key := strings.ReplaceAll(strings.ToLower(string(column)), " ", "-")
		valid := len(validation.IsQualifiedName(key)) == 0
		if known(key) {
			levels[i].Label = key
			continue
		}
		levels[i].Label = tierPrefix + strconv.Itoa(tier)
		tier++
		if valid {
			levels[i].Alias = key
		}
	}
	return levels
}

func known(key string) bool {
	return len(fabric.Levels([]fabric.Labels{{key: "any"}}, nil, fabric.Constraints{})) > 0
}

// Resolve gives the label for a level named by its header or by the header's last part. Other text is a label already.
func (ls Levels) Resolve(name string) string {
	for _, l := range ls {
		if strings.EqualFold(name, string(l.Column)) || l.Alias != "" && name == l.Alias {
			return l.Label
		}
	}
	for _, l := range ls {
		if strings.EqualFold(name, path.Base(string(l.Column))) {
			return l.Label
		}
	}
	return name
}

// Nodes returns the fleet as ready nodes, in the fleet's order.
func Nodes(fleet *trace.Fleet) []*v1.Node {
	levels, now := LevelsOf(fleet), metav1.Now()
	nodes := make([]*v1.Node, len(fleet.Nodes))
	for i := range fleet.Nodes {
		node := &fleet.Nodes[i]
		resources := nodeResources(node)
		nodes[i] = &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: NodeName(node.Name), Labels: nodeLabels(node, levels)},
			Spec:       v1.NodeSpec{Taints: node.Taints, Unschedulable: node.Unschedulable},
			Status: v1.NodeStatus{
				Capacity:    resources,
				Allocatable: resources,
				Conditions: []v1.NodeCondition{{
					Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "KubeletReady", Message: "simulated by muster-sandbox",
					LastHeartbeatTime: now, LastTransitionTime: now,
				}},
				NodeInfo: v1.NodeSystemInfo{OperatingSystem: string(v1.Linux), KubeletVersion: "simulated"},
			},
		}
	}
	return nodes
}

// Machines returns the hardware of the nodes that have GPUs, by the names of their objects.
func Machines(fleet *trace.Fleet) map[string]hardware.Machine {
	levels, machines := LevelsOf(fleet), map[string]hardware.Machine{}
	for i := range fleet.Nodes {
		node := &fleet.Nodes[i]
		if machine, hasGPUs := node.Machine(); hasGPUs {
			machine.Node, machine.Clique = NodeName(node.Name), nodeLabels(node, levels)[hardware.LabelClique]
			machines[machine.Node] = machine
		}
	}
	return machines
}

func nodeResources(node *trace.Node) v1.ResourceList {
	resources := maps.Clone(node.Allocatable)
	if machine, hasGPUs := node.Machine(); hasGPUs {
		delete(resources, trace.ResourceGPU)
		maps.Copy(resources, machine.Resources())
	}
	return resources
}

// productLabel keeps a product as its file spells it, since jobs and quotas name it so. A known one with spaces, which no
// label can hold, becomes what feature discovery would write.
func productLabel(product trace.Product) string {
	if model, known := hardware.Lookup(string(product)); known && strings.Contains(string(product), " ") {
		return model.Label()
	}
	return labelValue(string(product))
}

func nodeLabels(node *trace.Node, levels Levels) map[string]string {
	labels := map[string]string{v1.LabelHostname: NodeName(node.Name), v1.LabelOSStable: string(v1.Linux)}
	maps.Copy(labels, node.Labels)
	if machine, hasGPUs := node.Machine(); hasGPUs && !node.Listed {
		maps.Copy(labels, machine.Labels())
	}
	if node.Product != "" {
		labels[currency.ProductLabel] = productLabel(node.Product)
	}
	for i, domain := range node.Domains {
		for _, key := range []string{levels[i].Label, levels[i].Alias} {
			if key != "" && domain != "" {
				labels[key] = labelValue(domain)
			}
		}
	}
	return labels
}

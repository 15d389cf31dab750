package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// ResourceGPU is the name under which NVIDIA's device plugin offers GPUs.
const ResourceGPU v1.ResourceName = "nvidia.com/gpu"

// What a node has where its row does not say.
const (
	defaultNodeGPUs   = 8
	defaultNodeCPU    = "128"
	defaultNodeMemory = "2Ti"
	defaultNodePods   = "110"
)

// Level is a level of the fabric, named by its column's header.
type Level string

// Fleet is the contents of a nodes file.
type Fleet struct {
	// Levels are widest first. A kubectl listing has none: its fabric is in its labels.
	Levels []Level
	Nodes  []Node
	// Warnings say what was assumed where the file is silent and a wrong guess would change the result.
	Warnings []string
}

// Node is one machine.
type Node struct {
	Name NodeName
	// Allocatable counts the GPUs as ResourceGPU, however the node offers them.
	Allocatable v1.ResourceList
	Product     Product
	// Devices is empty where the file does not say.
	Devices hardware.Mode
	// Domains holds the node's place at each of the fleet's levels, or "" where it has none.
	Domains []string

	// No table gives these.
	Labels        map[string]string
	Taints        []v1.Taint
	Unschedulable bool
	// Listed marks a node of a kubectl listing, whose labels are complete.
	Listed bool
}

// NewNode returns a node with the default CPU, memory and room for pods.
func NewNode(name NodeName, gpus int) Node {
	node := Node{Name: name, Allocatable: v1.ResourceList{
		v1.ResourceCPU:    resource.MustParse(defaultNodeCPU),
		v1.ResourceMemory: resource.MustParse(defaultNodeMemory),
		v1.ResourcePods:   resource.MustParse(defaultNodePods),
	}}
	if gpus > 0 {
		node.Allocatable[ResourceGPU] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
	}
	return node
}

// GPUs is the number of devices in the node.
func (n *Node) GPUs() int { return int(n.Allocatable.Name(ResourceGPU, resource.DecimalSI).Value()) }

// GPUs is the number of devices in the fleet.
func (f *Fleet) GPUs() (total int) {
	for i := range f.Nodes {
		total += f.Nodes[i].GPUs()
	}
	return total
}

// Products lists the fleet's GPU models, sorted.
func (f *Fleet) Products() []Product {
	products := sets.New[Product]()
	for i := range f.Nodes {
		products.Insert(f.Nodes[i].Product)
	}
	return sets.List(products.Delete(""))
}

var nodeSchema = schema{
	fields: map[string]field{
		"name": fieldName, "sn": fieldName, "ip": fieldName,
		"gpus": fieldGPUs, "gpu": fieldGPUs,
		"cpu": fieldCPU, "cpus": fieldCPU, "cpu_milli": fieldCPUMilli,
		"memory": fieldMemory, "memory_mib": fieldMemoryMiB,
		"product": fieldProduct, "model": fieldProduct,
		"devices": fieldDevices,
	},
	required: func(func(field) bool) []field { return []field{fieldName} },
	example:  "name,gpus,spine,leaf",
}

// LoadNodes reads the nodes file at a path. It prints the warnings on standard error, so that every command gives them.
func LoadNodes(path string) (*Fleet, error) {
	fleet, err := load(path, ReadNodes)
	if err != nil {
		return nil, err
	}
	warn(fleet.Warnings)
	return fleet, nil
}

// ReadNodes reads a nodes table, or the output of `kubectl get nodes -o yaml`. file names it in errors.
func ReadNodes(file string, in io.Reader) (*Fleet, error) {
	text, err := readText(file, in, textLimits{maxBytes: MaxFileBytes, jsonStart: "{"})
	if err != nil {
		return nil, err
	}
	if listingStart.MatchString(text) {
		return readListing(file, text)
	}
	t, err := openTable(file, text, nodeSchema)
	if err != nil {
		return nil, err
	}
	if len(t.others) > MaxLevels {
		return nil, t.headerError(t.headers[t.others[MaxLevels]], fmt.Errorf("more fabric levels than the limit of %d", MaxLevels))
	}
	fleet, names := &Fleet{}, map[string]int{}
	for _, column := range t.others {
		fleet.Levels = append(fleet.Levels, Level(t.headers[column]))
	}
	if err := t.each(MaxNodes, func(r *row) { fleet.Nodes = append(fleet.Nodes, readNode(r, names)) }); err != nil {
		return nil, err
	}
	for i, level := range fleet.Levels {
		if fleet.countsGPUs(i, t.separator) {
			return nil, t.headerError(string(level), errors.New(
				`holds only numbers, and would become a fabric level; name it "gpus" if it counts GPUs, or else remove or rename it`))
		}
		if i > 0 && fleet.looksWider(i) {
			fleet.Warnings = append(fleet.Warnings, fmt.Sprintf(
				"%s: levels go widest first, so %q is taken to be within %q, though it looks the wider.", file, level, fleet.Levels[i-1]))
		}
	}
	if !t.has(fieldGPUs) && len(fleet.Nodes) > 0 {
		fleet.Warnings = append(fleet.Warnings, fmt.Sprintf("%s has no gpus column; assuming %d GPUs on each node.", file, defaultNodeGPUs))
	}
	return fleet, nil
}

func readNode(r *row, names map[string]int) Node {
	node := NewNode(NodeName(r.unique(fieldName, names)), r.integer(fieldGPUs, 0, MaxNodeGPUs, defaultNodeGPUs))
	node.Product = Product(r.text(fieldProduct))
	readDevices(r, &node)
	if cmp.Or(r.text(fieldCPU), r.text(fieldCPUMilli)) != "" {
		node.Allocatable[v1.ResourceCPU] = r.cpu()
	}
	if cmp.Or(r.text(fieldMemory), r.text(fieldMemoryMiB)) != "" {
		node.Allocatable[v1.ResourceMemory] = r.memory()
	}
	for _, column := range r.table.others {
		node.Domains = append(node.Domains, r.cell(column))
	}
	return node
}

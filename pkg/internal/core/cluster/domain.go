package cluster

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Domain is the whole cluster, the nodes under one switch, or a single node, which is called a host.
// Its fields are read-only outside this package.
type Domain struct {
	fabric.Hop
	// Labelled is false where the nodes lack this level's label.
	Labelled bool
	Parent   *Domain
	Children []*Domain
	// Hosts are all the nodes in the domain.
	Hosts []*Domain
	// Node is set on a host.
	Node *Node
	// Depth and Index locate the domain in Tree.Layers.
	Depth, Index   int
	GPUs, FreeGPUs currency.Milli

	// slots remembers answers of Slots by shape. Bit i of known says that slots[i] still holds.
	slots []int32
	known uint64
}

func (d *Domain) addChild(child *Domain) *Domain {
	child.Parent, child.Depth = d, d.Depth+1
	d.Children = append(d.Children, child)
	return child
}

// setFree records a change on a host. Only the path to the root has to be counted again.
func (d *Domain) setFree(gpus currency.Milli) {
	for change := gpus - d.FreeGPUs; d != nil; d = d.Parent {
		d.FreeGPUs += change
		d.known = 0
	}
}

// Whole reports whether the domain has GPUs and all of them are free.
func (d *Domain) Whole() bool { return d.GPUs > 0 && d.FreeGPUs == d.GPUs }

// At returns the domain of that depth in which d lies, or d itself if it is no deeper.
func (d *Domain) At(depth int) *Domain {
	for d.Depth > depth {
		d = d.Parent
	}
	return d
}

// Contains reports whether other is d or lies in it.
func (d *Domain) Contains(other *Domain) bool { return other.At(d.Depth) == d }

// Gauge measures the domains of one tree in pods of one shape. It is valid until the tree makes another.
type Gauge struct {
	need  Need
	index int
	meter *effort.Meter
}

type gaugeKey struct {
	capacity.Shape
	dra.Terms
}

// gaugesPerTree is the width of Domain.known.
const gaugesPerTree = 64

// Gauge returns the measure for a need.
func (t *Tree) Gauge(need Need) *Gauge {
	shape := gaugeKey{need.Shape, need.Terms}
	index, found := t.shapes[shape]
	if !found {
		if len(t.shapes) == gaugesPerTree {
			clear(t.shapes)
			for _, layer := range t.Layers {
				for _, d := range layer {
					d.known = 0
				}
			}
		}
		index = len(t.shapes)
		t.shapes[shape] = index
	}
	return &Gauge{need, index, t.meter}
}

// Slots returns how many such pods the free room of a domain could take.
func (g *Gauge) Slots(d *Domain) int {
	if d.known&(1<<g.index) != 0 {
		return int(d.slots[g.index])
	}
	var slots int
	if d.Node != nil {
		g.meter.Spend(costOfCounting)
		slots = d.Node.Slots(g.need)
	}
	for _, child := range d.Children {
		slots += g.Slots(child)
	}
	if g.need.Devices != nil && g.meter.Exhausted() {
		return slots // Some devices may have gone uncounted.
	}
	for len(d.slots) <= g.index {
		d.slots = append(d.slots, 0)
	}
	d.slots[g.index] = int32(slots)
	d.known |= 1 << g.index
	return slots
}

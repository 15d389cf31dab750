// Package cluster indexes nodes, and the room that is left on them, by fabric domain.
package cluster

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// The effort of one charge or refund, of counting one node's slots, and of putting one node in a tree.
const (
	costOfCharge   = 700 * time.Nanosecond
	costOfCounting = 250 * time.Nanosecond
	costOfIndexing = 3 * time.Microsecond
)

// Cluster holds the nodes. It knows pods and holds only as charges against them.
type Cluster struct {
	nodes      map[types.NodeName]*Node
	size       int
	labelled   map[fabric.Key]int
	treesByKey map[treeKey]*Tree
	trees      []*Tree

	rates currency.Rates
	// face prices a resource by its name alone.
	face *currency.PriceList
	// discounting counts the nodes on which some resource is worth less than that.
	discounting int
	// reported has the nodes whose links are known, and degraded those with such a GPU.
	reported, degraded sets.Set[types.NodeName]
	remote             dra.Stock
	reclaimable        Reclaimable
	meter              *effort.Meter
}

// New returns a cluster with no nodes. Searches in it are counted on the meter.
func New(rates currency.Rates, meter *effort.Meter) *Cluster {
	return &Cluster{
		meter: meter,
		nodes: map[types.NodeName]*Node{}, labelled: map[fabric.Key]int{}, treesByKey: map[treeKey]*Tree{},
		rates: rates, face: rates.PriceList(nil, nil), reported: sets.New[types.NodeName](), degraded: sets.New[types.NodeName](),
	}
}

// Meter counts the searches in the cluster.
func (c *Cluster) Meter() *effort.Meter { return c.meter }

// Node returns a node, even one that is gone while charges against it stand. It is nil for any other.
func (c *Cluster) Node(name types.NodeName) *Node { return c.nodes[name] }

// PriceList is that of the node, or face value if there is no such node.
func (c *Cluster) PriceList(name types.NodeName) *currency.PriceList {
	if node := c.nodes[name]; node != nil {
		return node.PriceList
	}
	return c.face
}

// Product is that under which a device of a node counts. The node's label comes first, since queues and selectors go by it.
func (c *Cluster) Product(name types.NodeName, published currency.Product) currency.Product {
	if node := c.nodes[name]; node != nil && (!node.mixed || published == "") {
		return cmp.Or(node.Product(), published)
	}
	return published
}

// Face prices resources by their names alone.
func (c *Cluster) Face() *currency.PriceList { return c.face }

// AtFace reports whether a pod with those devices costs its face value on every node.
func (c *Cluster) AtFace(devices *dra.Ask) bool { return devices == nil && c.discounting == 0 }

// KnowsLinks reports whether any node's GPUs might be known to share NVLink.
func (c *Cluster) KnowsLinks() bool { return len(c.reported) > 0 || c.HasLabel(fabric.Clique) }

// Degraded reports whether any GPU is.
func (c *Cluster) Degraded() bool { return len(c.degraded) > 0 }

// HasLabel reports whether any node is in a domain of that key.
func (c *Cluster) HasLabel(key fabric.Key) bool { return c.labelled[key] > 0 }

// Lacks reports whether no node yet has one of those labels.
func (c *Cluster) Lacks(labels fabric.Labels) bool {
	for label := range labels {
		if key := fabric.Key(label); labels.Has(key) && !c.HasLabel(key) {
			return true
		}
	}
	return false
}

// Overbooked reports whether a node has more charged to it than it offers.
func (c *Cluster) Overbooked(name types.NodeName) bool {
	node := c.nodes[name]
	if node == nil {
		return false
	}
	for resource, free := range node.Free {
		if free < 0 && node.Allocatable[resource] > 0 {
			return true
		}
	}
	return node.stock.Overbooked()
}

// SetNode adds or updates a node, and reports whether anything changed.
func (c *Cluster) SetNode(name types.NodeName, labels fabric.Labels, allocatable capacity.Resources) bool {
	node := c.ensureNode(name)
	if node.exists && maps.Equal(node.Labels, labels) && maps.Equal(node.Allocatable, allocatable) {
		return false
	}
	c.markGone(node)
	node.exists, node.Labels, node.Allocatable = true, labels, allocatable
	node.PriceList = c.rates.PriceList(labels, allocatable)
	c.count(node, 1)
	return true
}

// SetInventory gives a node's devices, or those of dra.Remote. Nil is none.
func (c *Cluster) SetInventory(name types.NodeName, inventory *dra.Inventory) {
	c.dropTrees()
	if name == dra.Remote {
		c.remote.SetInventory(inventory)
		return
	}
	c.reported.Delete(name)
	if inventory.Reported() {
		c.reported.Insert(name)
	}
	c.degraded.Delete(name)
	if inventory.Degraded() {
		c.degraded.Insert(name)
	}
	node := c.ensureNode(name)
	node.stock.SetInventory(inventory)
	node.updateCapacity()
	c.forgetIfUnused(node)
}

// RemoveNode drops a node. Charges against it stand until they are refunded.
func (c *Cluster) RemoveNode(name types.NodeName) {
	node := c.ensureNode(name)
	c.markGone(node)
	c.forgetIfUnused(node)
}

// Charge takes room on a node.
func (c *Cluster) Charge(name types.NodeName, load Load) { c.apply(name, load, 1) }

// Refund undoes one Charge.
func (c *Cluster) Refund(name types.NodeName, load Load) { c.apply(name, load, -1) }

func (c *Cluster) apply(name types.NodeName, load Load, sign int) {
	c.meter.Spend(costOfCharge)
	node := c.ensureNode(name)
	node.Free.Add(load.Requests, -sign)
	node.stock.Book(load.Devices.All(), sign)
	c.remote.Book(load.Devices.All(), sign)
	node.charges += sign
	free := node.updateRoom()
	for _, host := range node.hosts {
		host.setFree(free)
	}
	c.forgetIfUnused(node)
}

func (c *Cluster) ensureNode(name types.NodeName) *Node {
	node := c.nodes[name]
	if node == nil {
		node = &Node{Name: name, Free: capacity.Resources{}, PriceList: c.face, remote: &c.remote}
		c.nodes[name] = node
	}
	return node
}

func (c *Cluster) markGone(node *Node) {
	if node.exists {
		c.count(node, -1)
		node.exists = false
	}
}

// count adds a node's capacity and labels to the cluster, or takes them away.
func (c *Cluster) count(node *Node, sign int) {
	c.size += sign
	node.Free.Add(node.Allocatable, sign)
	node.updateCapacity()
	if node.PriceList.Discounts() {
		c.discounting += sign
	}
	for label := range node.Labels {
		if key := fabric.Key(label); node.Labels.Has(key) {
			c.labelled[key] += sign
			if c.labelled[key] == 0 {
				delete(c.labelled, key)
			}
		}
	}
	c.dropTrees()
}

func (c *Cluster) forgetIfUnused(node *Node) {
	if !node.exists && node.charges == 0 && node.stock.Inventory() == nil {
		delete(c.nodes, node.Name)
	}
}

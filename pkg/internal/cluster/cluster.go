// Package cluster indexes nodes, and the room that is left on them, by fabric domain.
package cluster

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
)

// Node is a machine. Its fields are read-only outside this package.
type Node struct {
	Name        types.NodeName
	Labels      fabric.Labels
	Allocatable capacity.Resources
	// Free is negative where a node shrank under its pods.
	Free capacity.Resources

	exists bool
	// charges keeps the record of a node that has pods but no Node object, yet or any more.
	charges int
	// spots are the node's own domains, one in each tree.
	spots []*Domain
}

// Cluster holds the nodes. It knows pods and holds only as charges against them.
type Cluster struct {
	nodes    map[types.NodeName]*Node
	size     int
	labelled map[fabric.Key]int
	views    map[view]*Tree
	trees    []*Tree
}

// New returns a cluster with no nodes.
func New() *Cluster {
	return &Cluster{nodes: map[types.NodeName]*Node{}, labelled: map[fabric.Key]int{}, views: map[view]*Tree{}}
}

// HasLabel reports whether any node is in a domain of that key.
func (c *Cluster) HasLabel(key fabric.Key) bool { return c.labelled[key] > 0 }

// Overbooked reports whether a node has more charged to it than it offers.
func (c *Cluster) Overbooked(name types.NodeName) bool {
	if node := c.nodes[name]; node != nil {
		for _, free := range node.Free {
			if free < 0 {
				return true
			}
		}
	}
	return false
}

// SetNode adds or updates a node, and reports whether anything changed.
func (c *Cluster) SetNode(name types.NodeName, labels fabric.Labels, allocatable capacity.Resources) bool {
	node := c.record(name)
	if node.exists && maps.Equal(node.Labels, labels) && maps.Equal(node.Allocatable, allocatable) {
		return false
	}
	c.withdraw(node)
	node.exists, node.Labels, node.Allocatable = true, labels, allocatable
	c.count(node, 1)
	return true
}

// RemoveNode drops a node. Charges against it stand until they are refunded.
func (c *Cluster) RemoveNode(name types.NodeName) {
	node := c.record(name)
	c.withdraw(node)
	c.prune(node)
}

// Charge takes room on a node.
func (c *Cluster) Charge(name types.NodeName, amount capacity.Resources) { c.book(name, amount, 1) }

// Refund undoes one Charge.
func (c *Cluster) Refund(name types.NodeName, amount capacity.Resources) { c.book(name, amount, -1) }

func (c *Cluster) book(name types.NodeName, amount capacity.Resources, sign int) {
	node := c.record(name)
	node.Free.Add(amount, -sign)
	node.charges += sign
	free := node.Free.GPUs()
	for _, spot := range node.spots {
		spot.setFree(free)
	}
	c.prune(node)
}

func (c *Cluster) record(name types.NodeName) *Node {
	node := c.nodes[name]
	if node == nil {
		node = &Node{Name: name, Free: capacity.Resources{}}
		c.nodes[name] = node
	}
	return node
}

func (c *Cluster) withdraw(node *Node) {
	if node.exists {
		c.count(node, -1)
		node.exists = false
	}
}

// count adds a node's capacity and labels to the cluster, or takes them away.
func (c *Cluster) count(node *Node, sign int) {
	c.size += sign
	node.Free.Add(node.Allocatable, sign)
	for label := range node.Labels {
		if key := fabric.Key(label); node.Labels.Has(key) {
			if c.labelled[key] += sign; c.labelled[key] == 0 {
				delete(c.labelled, key)
			}
		}
	}
	c.dropTrees()
}

func (c *Cluster) prune(node *Node) {
	if !node.exists && node.charges == 0 {
		delete(c.nodes, node.Name)
	}
}

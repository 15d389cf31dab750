package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// maxTrees bounds the work of one charge, however many different keys tenants name.
const maxTrees = 48

// Tree arranges every node by one list of levels. The root has depth 0, the widest level depth 1,
// and each node is a domain of its own below the narrowest.
type Tree struct {
	Levels []fabric.Key
	// Layers holds the domains of each depth, in the order of a depth-first walk.
	Layers [][]*Domain

	hosts  map[types.NodeName]*Domain
	shapes map[gaugeKey]int
	// named is made when it is first needed.
	named map[string][]*Domain
	meter *effort.Meter
}

// treeKey is what a gang asks of the fabric. Most keys share a tree.
type treeKey struct {
	configured string
	gang       fabric.Constraints
}

// Tree returns the tree in which a gang with those constraints is planned. It follows charges, and
// is valid until a node changes or Tree is called again.
func (c *Cluster) Tree(configured []fabric.Key, gang fabric.Constraints) *Tree {
	key := treeKey{gang: gang}
	for _, level := range configured {
		key.configured += string(level) + " "
	}
	if tree := c.treesByKey[key]; tree != nil {
		return tree
	}
	nodes := make([]*Node, 0, c.size)
	labels := make([]fabric.Labels, 0, c.size)
	for _, node := range c.nodes {
		if node.exists {
			nodes, labels = append(nodes, node), append(labels, node.Labels)
		}
	}
	c.meter.Spend(time.Duration(len(nodes)) * costOfIndexing)
	levels := fabric.Levels(labels, configured, gang)
	i := slices.IndexFunc(c.trees, func(t *Tree) bool { return slices.Equal(t.Levels, levels) })
	if i < 0 {
		if len(c.trees) == maxTrees {
			c.dropTrees()
		}
		i, c.trees = len(c.trees), append(c.trees, newTree(nodes, levels, c.meter))
	}
	c.treesByKey[key] = c.trees[i]
	return c.trees[i]
}

func (c *Cluster) dropTrees() {
	if len(c.trees) == 0 {
		return
	}
	for _, node := range c.nodes {
		node.hosts = nil
	}
	c.trees = nil
	clear(c.treesByKey)
}

func newTree(nodes []*Node, levels []fabric.Key, meter *effort.Meter) *Tree {
	t := &Tree{
		meter:  meter,
		Levels: levels,
		Layers: make([][]*Domain, len(levels)+2),
		hosts:  make(map[types.NodeName]*Domain, len(nodes)),
		shapes: map[gaugeKey]int{},
	}
	type address struct {
		parent *Domain
		hop    fabric.Hop
	}
	root, domains := &Domain{Labelled: true}, map[address]*Domain{}
	for _, node := range nodes {
		parent := root
		for i, hop := range fabric.Path(string(node.Name), node.Labels, levels) {
			at := address{parent, hop}
			if domains[at] == nil {
				domains[at] = parent.addChild(&Domain{Hop: hop, Labelled: hop.Key == levels[i]})
			}
			parent = domains[at]
		}
		host := parent.addChild(&Domain{Hop: fabric.Hop{Value: string(node.Name)}, Labelled: true, Node: node})
		t.hosts[node.Name], node.hosts = host, append(node.hosts, host)
		gpus := node.gpus()
		for d := host; d != nil; d = d.Parent {
			d.GPUs += gpus
		}
		host.setFree(node.updateRoom())
	}
	t.Layers[len(levels)+1] = make([]*Domain, 0, len(nodes))
	t.index(root)
	return t
}

// index sorts by name, so that equal clusters give equal plans.
func (t *Tree) index(d *Domain) {
	d.Index = len(t.Layers[d.Depth])
	first := len(t.Layers[t.NodeDepth()])
	t.Layers[d.Depth] = append(t.Layers[d.Depth], d)
	slices.SortFunc(d.Children, func(a, b *Domain) int {
		return cmp.Or(sortorder.NaturalCompare(a.Value, b.Value), cmp.Compare(a.Key, b.Key))
	})
	for _, child := range d.Children {
		t.index(child)
	}
	d.Hosts = t.Layers[t.NodeDepth()][first:]
}

// Root is the domain of the whole cluster.
func (t *Tree) Root() *Domain { return t.Layers[0][0] }

// NodeDepth is the depth of the domains that are single nodes.
func (t *Tree) NodeDepth() int { return len(t.Levels) + 1 }

// Depth returns the depth of a key's domains, or 0 if the key is no level of this tree.
func (t *Tree) Depth(key fabric.Key) int { return slices.Index(t.Levels, key) + 1 }

// Host returns the domain that is just that node, or nil if there is no such node.
func (t *Tree) Host(name types.NodeName) *Domain { return t.hosts[name] }

// HostsNamed returns the nodes with that host name label. It need not be the node's name, nor unique.
func (t *Tree) HostsNamed(hostname string) []*Domain {
	if t.named == nil {
		t.named = map[string][]*Domain{}
		for _, host := range t.Root().Hosts {
			name := host.Node.Labels[corev1.LabelHostname]
			t.named[name] = append(t.named[name], host)
		}
	}
	return t.named[hostname]
}

package cluster_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

var anyNode = rapid.SampledFrom([]types.NodeName{"a", "b", "c", "d", "e"})

const coresPerNode = 16

type charge struct {
	node        types.NodeName
	gpus, cores int64
}

func drawCharge(t *rapid.T) charge {
	return charge{anyNode.Draw(t, "node"), rapid.Int64Range(0, 5).Draw(t, "GPUs"), rapid.Int64Range(1, 8).Draw(t, "cores")}
}

// model is what has been done to a cluster, from which every figure can be counted afresh.
type model struct {
	gpus    map[types.NodeName]int64
	charges []charge
}

type sums struct {
	GPUs, FreeGPUs currency.Milli
	Slots          int
}

// recount sums up a domain's nodes, for pods of that size.
func (m *model) recount(d *cluster.Domain, podGPUs, podCores int64) (total sums) {
	for _, host := range d.Hosts {
		gpus, cores := m.gpus[host.Node.Name], int64(coresPerNode)
		total.GPUs += currency.Milli(gpus) * currency.Whole
		for _, c := range m.charges {
			if c.node == host.Node.Name {
				gpus, cores = gpus-c.gpus, cores-c.cores
			}
		}
		total.FreeGPUs += currency.Milli(max(0, gpus)) * currency.Whole
		total.Slots += int(max(0, min(gpus/podGPUs, cores/podCores)))
	}
	return total
}

func TestEveryDomainAgreesWithARecountAfterAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, m := newCluster(), &model{gpus: map[types.NodeName]int64{}}
		t.Repeat(map[string]func(*rapid.T){
			"set a node": func(t *rapid.T) {
				name := anyNode.Draw(t, "node")
				m.gpus[name] = rapid.SampledFrom([]int64{8, 4, 0}).Draw(t, "GPUs")
				value := rapid.SampledFrom([]string{"1", "2", ""})
				c.SetNode(name, labels(value.Draw(t, "spine"), value.Draw(t, "rack")), resources(m.gpus[name], coresPerNode))
			},
			"remove a node": func(t *rapid.T) {
				name := anyNode.Draw(t, "node")
				delete(m.gpus, name)
				c.RemoveNode(name)
			},
			"charge": func(t *rapid.T) {
				added := drawCharge(t)
				m.charges = append(m.charges, added)
				c.Charge(added.node, load(added.gpus, added.cores))
			},
			"refund": func(t *rapid.T) {
				if len(m.charges) == 0 {
					t.Skip("nothing is charged")
				}
				i := rapid.IntRange(0, len(m.charges)-1).Draw(t, "charge")
				c.Refund(m.charges[i].node, load(m.charges[i].gpus, m.charges[i].cores))
				m.charges = slices.Delete(m.charges, i, i+1)
			},
			"": func(t *rapid.T) {
				for _, levels := range [][]fabric.Key{{spine, rack}, {rack}} {
					m.check(t, c.Tree(levels, fabric.Constraints{}))
				}
			},
		})
	})
}

func (m *model) check(t *rapid.T, tree *cluster.Tree) {
	for depth, layer := range tree.Layers {
		var nodes []types.NodeName
		for i, d := range layer {
			for _, host := range d.Hosts {
				nodes = append(nodes, host.Node.Name)
				if d.Index != i || !d.Contains(host) || tree.Host(host.Node.Name) != host {
					t.Fatalf("domain %s and node %s do not find each other", render(d), host.Node.Name)
				}
			}
			for _, pod := range []charge{{gpus: 1, cores: 5}, {gpus: 3, cores: 1}} {
				got := sums{d.GPUs, d.FreeGPUs, tree.Gauge(need(pod.gpus, pod.cores)).Slots(d)}
				if want := m.recount(d, pod.gpus, pod.cores); got != want {
					t.Fatalf("domain %s has %+v for pods of %d GPUs and %d cores, want %+v", render(d), got, pod.gpus, pod.cores, want)
				}
			}
		}
		slices.Sort(nodes)
		if want := slices.Sorted(maps.Keys(m.gpus)); !slices.Equal(nodes, want) {
			t.Fatalf("the domains of depth %d have the nodes %v, want %v", depth, nodes, want)
		}
	}
}

func TestRefundsInAnyOrderUndoCharges(t *testing.T) {
	type nodeState struct {
		FreeGPUs, FreeCPU int64
		WholeGPUs         int32
		Overbooked        bool
	}
	snapshot := func(c *cluster.Cluster) map[types.NodeName]nodeState {
		states := map[types.NodeName]nodeState{}
		for _, name := range []types.NodeName{"a", "b", "c", "d", "e"} {
			if n := c.Node(name); n != nil {
				states[name] = nodeState{n.Free[gpu], n.Free[corev1.ResourceCPU], n.Room.Whole, c.Overbooked(name)}
			}
		}
		return states
	}
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster("s1/r1/a", "s1/r1/b", "s1/r2/c") // The other nodes are charged although they do not exist.
		c.Charge("a", load(3, 1))
		want, charges := snapshot(c), rapid.SliceOf(rapid.Custom(drawCharge)).Draw(t, "charges")
		for _, each := range charges {
			c.Charge(each.node, load(each.gpus, each.cores))
		}
		for _, each := range rapid.Permutation(charges).Draw(t, "refunds") {
			c.Refund(each.node, load(each.gpus, each.cores))
		}
		if diff := cmp.Diff(want, snapshot(c)); diff != "" {
			t.Fatalf("nodes (-before +after):\n%s", diff)
		}
	})
}

func TestSlotsStayRightForMoreShapesThanATreeRemembers(t *testing.T) {
	const cores = 1000
	c := newCluster()
	c.SetNode("a", nil, resources(0, cores))
	tree := treeOf(c)
	for each := int64(1); each <= 200; each++ {
		if got := tree.Gauge(need(0, each)).Slots(tree.Root()); got != int(cores/each) {
			t.Fatalf("%d cores have %d slots of %d", cores, got, each)
		}
	}
}

package cluster_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// render writes a domain with its children in brackets. A ? marks one whose nodes lack the level's label.
func render(d *cluster.Domain) string {
	if d.Node != nil {
		return d.Value
	}
	var children []string
	for _, child := range d.Children {
		children = append(children, render(child))
	}
	name := d.Value
	if !d.Labelled {
		name = "?"
	}
	return name + "[" + strings.Join(children, " ") + "]"
}

func TestTheShapeOfATree(t *testing.T) {
	for name, tc := range map[string]struct{ nodes, want string }{
		"nodes are grouped by spine and then rack":        {"s2/r3/d s1/r1/b s1/r2/c s1/r1/a", "[s1[r1[a b] r2[c]] s2[r3[d]]]"},
		"names are in natural order":                      {"/r10/a /r2/n10 /r2/n9", "[r2[n9 n10] r10[a]]"},
		"a level that no node has is left out":            {"//a //b", "[a b]"},
		"racks of one name under two spines are two":      {"s1/r1/a s2/r1/b", "[s1[r1[a]] s2[r1[b]]]"},
		"nodes without a rack do not share one":           {"s1//a s1//b s1/r1/c", "[s1[?[a] ?[b] r1[c]]]"},
		"nodes without a spine stay together in one rack": {"/r1/a /r1/b s1/r2/c", "[?[r1[a b]] s1[r2[c]]]"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := render(treeOf(newCluster(strings.Fields(tc.nodes)...)).Root()); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestAKeyThatAGangNamesBecomesALevel(t *testing.T) {
	tree := newCluster("s1/r1/a", "s1/r2/b").Tree([]fabric.Key{spine}, fabric.Constraints{Required: rack})
	if got, want := render(tree.Root()), "[s1[r1[a] r2[b]]]"; got != want || tree.Depth(rack) != 2 {
		t.Errorf("got %s with racks at depth %d, want %s and 2", got, tree.Depth(rack), want)
	}
}

func TestTheRoomOnANode(t *testing.T) {
	type room struct {
		Known, Overbooked bool
		FreeGPUs          currency.Milli
	}
	for name, tc := range map[string]struct {
		// then follows a charge of 6 GPUs on node a, which has 8.
		then func(*cluster.Cluster)
		want room
	}{
		"a charge takes room":      {func(*cluster.Cluster) {}, room{Known: true, FreeGPUs: 2000}},
		"a refund gives it back":   {func(c *cluster.Cluster) { c.Refund("a", load(6, 1)) }, room{Known: true, FreeGPUs: 8000}},
		"full is not overbooked":   {func(c *cluster.Cluster) { c.Charge("a", load(2, 1)) }, room{Known: true}},
		"one GPU more is":          {func(c *cluster.Cluster) { c.Charge("a", load(3, 1)) }, room{Known: true, Overbooked: true}},
		"so is a node that shrank": {func(c *cluster.Cluster) { c.SetNode("a", nil, resources(4, 16)) }, room{Known: true, Overbooked: true}},
		"a node that is gone is known while a charge stands": {
			func(c *cluster.Cluster) { c.RemoveNode("a") }, room{Known: true, Overbooked: true},
		},
		"it is forgotten with its last charge": {
			func(c *cluster.Cluster) { c.RemoveNode("a"); c.Refund("a", load(6, 1)) }, room{},
		},
		"a node that returns still has its charges": {
			func(c *cluster.Cluster) { c.RemoveNode("a"); c.SetNode("a", nil, resources(8, 16)) }, room{Known: true, FreeGPUs: 2000},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster("s1/r1/a")
			treeOf(c)
			c.Charge("a", load(6, 1))
			tc.then(c)
			got := room{c.Node("a") != nil, c.Overbooked("a"), treeOf(c).Root().FreeGPUs}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestSetNodeReportsOnlyRealChanges(t *testing.T) {
	c := newCluster()
	got := []bool{
		c.SetNode("a", labels("s1", "r1"), resources(8, 16)),
		c.SetNode("a", labels("s1", "r1"), resources(8, 16)),
		c.SetNode("a", labels("s1", "r2"), resources(8, 16)),
		c.SetNode("a", labels("s1", "r2"), resources(7, 16)),
	}
	if diff := cmp.Diff([]bool{true, false, true, true}, got); diff != "" {
		t.Errorf("for a new node, the same again, another label, and another size (-want +got):\n%s", diff)
	}
}

func TestALabelIsKnownWhileANodeHasAValueForIt(t *testing.T) {
	c := newCluster("/r1/a", "/r1/b")
	c.RemoveNode("a")
	if !c.HasLabel(rack) || c.HasLabel(spine) || c.Lacks(labels("", "r2")) || !c.Lacks(labels("s1", "r1")) {
		t.Error("want the rack label known, and the spine label not")
	}
	c.RemoveNode("b")
	if c.HasLabel(rack) {
		t.Error("the rack label is known with no nodes")
	}
}

func TestSlotsForDevicePluginGPUs(t *testing.T) {
	linked, sound := dra.Terms{Links: dra.Required}, dra.Terms{Sound: true}
	for name, tc := range map[string]struct {
		// report is the model that a GPUNode describes, if any.
		report           hardware.Model
		degraded, clique bool
		gpus, cores      int64
		terms            dra.Terms
		want             int
	}{
		"GPUs limit the pods":                           {gpus: 3, cores: 1, want: 2},
		"CPU limits the pods":                           {gpus: 1, cores: 5, want: 3},
		"NVLink is not assumed without a report":        {gpus: 2, cores: 1, terms: linked},
		"one GPU needs no NVLink":                       {gpus: 1, cores: 1, terms: linked, want: 8},
		"a clique has NVLink":                           {clique: true, gpus: 2, cores: 1, terms: linked, want: 4},
		"a report shows that any two share NVLink":      {report: hardware.H100, gpus: 2, cores: 1, terms: linked, want: 4},
		"the kubelet might pick two that do not":        {report: hardware.A6000, gpus: 2, cores: 1, terms: linked},
		"the kubelet might pick a degraded GPU":         {report: hardware.H100, degraded: true, gpus: 1, cores: 1, terms: sound},
		"a degraded GPU does for a pod that accepts it": {report: hardware.H100, degraded: true, gpus: 1, cores: 1, want: 8},
		"a degraded GPU is nothing to CPU work":         {report: hardware.H100, degraded: true, cores: 4, terms: sound, want: 4},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster("//a")
			if tc.clique {
				c.SetNode("a", fabric.Labels{string(fabric.Clique): "1"}, resources(8, 16))
			}
			if tc.report.Known() {
				machine := hardware.Machine{Node: "a", Model: tc.report, Mode: hardware.Plugin}
				status := machine.GPUNode().Status
				if tc.degraded {
					status.GPUs[0].Health.State = v1alpha1.Degraded
				}
				publish(c, machine, dra.ReadReport(&status))
			}
			n := need(tc.gpus, tc.cores)
			n.Terms = tc.terms
			if got := c.Node("a").Slots(n); got != tc.want {
				t.Errorf("a node of 8 GPUs and 16 cores has %d slots, want %d", got, tc.want)
			}
			if c.KnowsLinks() != (tc.clique || tc.report.Known()) || c.Degraded() != tc.degraded {
				t.Errorf("the cluster knows links: %v, and has a degraded GPU: %v", c.KnowsLinks(), c.Degraded())
			}
		})
	}
}

func TestDevicesAreChargedLikeOtherGPUs(t *testing.T) {
	type room struct {
		FreeGPUs   currency.Milli
		Slots      int
		Overbooked bool
	}
	c := newCluster()
	c.SetNode("a", nil, resources(0, 16))
	three := claimNeed(publish(c, hardware.Machine{Node: "a", Model: hardware.H100, Mode: hardware.Whole}, nil), 3, 1)
	expect := func(when string, want room) {
		t.Helper()
		tree := treeOf(c)
		if got := (room{tree.Root().FreeGPUs, tree.Gauge(three).Slots(tree.Root()), c.Overbooked("a")}); got != want {
			t.Errorf("%s: got %+v, want %+v", when, got, want)
		}
	}
	expect("at first", room{FreeGPUs: 8000, Slots: 2})
	grant, _ := c.Node("a").Choose(three, nil)
	sameDevices, _ := c.Node("a").Choose(three, nil)
	c.Charge("a", cluster.Load{Devices: grant})
	expect("with three devices charged", room{FreeGPUs: 5000, Slots: 1})
	c.Charge("a", cluster.Load{Devices: sameDevices})
	expect("with the same three charged for another claim", room{FreeGPUs: 5000, Slots: 1, Overbooked: true})
	c.Refund("a", cluster.Load{Devices: sameDevices})
	c.Refund("a", cluster.Load{Devices: grant})
	expect("with both refunded", room{FreeGPUs: 8000, Slots: 2})
	c.Charge("a", load(0, 15))
	expect("with one core left", room{FreeGPUs: 8000, Slots: 1})
}

func TestTheProductOfANodeIsItsLabelOrElseThatOfItsDevices(t *testing.T) {
	machine := hardware.Machine{Node: "a", Model: hardware.H100, Mode: hardware.Whole}
	published := currency.ProductOf(machine.Model.Product)
	for label, want := range map[string]currency.Product{"": published, "renamed": "renamed"} {
		c := newCluster()
		c.SetNode("a", fabric.Labels{currency.ProductLabel: label}, resources(0, 16))
		publish(c, machine, nil)
		if got := c.Product("a", published); got != want || c.Node("a").Product() != want {
			t.Errorf("with the label %q, a device counts as %q and the node as %q; want %q", label, got, c.Node("a").Product(), want)
		}
	}
}

func TestMIGSlicesCountAsPartsOfAGPU(t *testing.T) {
	c := newCluster()
	machine := hardware.Machine{Node: "a", Model: hardware.H100, GPUs: 1, Mode: hardware.PluginMIG}
	c.SetNode("a", machine.Labels(), capacity.FromList(machine.Resources()))
	before := treeOf(c).Root().FreeGPUs
	c.Charge("a", cluster.Load{Requests: capacity.Resources{"nvidia.com/mig-3g.40gb": 1}})
	if taken := before - treeOf(c).Root().FreeGPUs; before > currency.Whole || taken != 3*currency.Whole/7 {
		t.Errorf("a 3g slice takes %d of %d thousandths, want three sevenths of one GPU", taken, before)
	}
}

func TestGPUsThatMightFallFree(t *testing.T) {
	type bound struct {
		Total currency.Milli
		// Slots is for pods of 4 GPUs.
		Slots int
	}
	for name, tc := range map[string]struct {
		// count is given node a, which is full, and node b, which has 3 GPUs free.
		count func(w *cluster.Reclaimable, a, b *cluster.Node)
		want  bound
	}{
		"they add to what is free on their node": {
			func(w *cluster.Reclaimable, a, b *cluster.Node) { w.Add(a, 1000); w.Add(b, 1000) }, bound{2000, 1},
		},
		"they add up on one node": {
			func(w *cluster.Reclaimable, a, _ *cluster.Node) { w.Add(a, 5000); w.Add(a, 3000) }, bound{8000, 2},
		},
		"an offer is nothing until it is granted": {
			func(w *cluster.Reclaimable, a, _ *cluster.Node) { w.Offer(a, 8000, 8000) }, bound{},
		},
		"a limit bounds the total, and each node by itself": {
			func(w *cluster.Reclaimable, a, b *cluster.Node) {
				w.Offer(a, 8000, 8000)
				w.Offer(b, 5000, 5000)
				w.Grant(4000, false)
			}, bound{4000, 2},
		},
		"the largest victim may come on top of the limit": {
			func(w *cluster.Reclaimable, a, _ *cluster.Node) {
				w.Offer(a, 5000, 5000)
				w.Offer(a, 3000, 3000)
				w.Grant(1000, true)
			}, bound{6000, 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster("//a", "//b")
			c.Charge("a", load(8, 1))
			c.Charge("b", load(5, 1))
			for _, round := range []string{"first", "second"} { // Each count starts from nothing.
				w := c.Reclaimable()
				tc.count(w, c.Node("a"), c.Node("b"))
				if got := (bound{w.Total(), w.Slots(4000)}); got != tc.want {
					t.Errorf("the %s time: got %+v, want %+v", round, got, tc.want)
				}
			}
		})
	}
}

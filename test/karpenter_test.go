package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var nodeClaimKind = workloadKind{"karpenter.sh/v1", "NodeClaim"}

// startKarpenter runs it with its kwok provider, which creates Node objects. The pool has up to that many nodes of 8 GPUs,
// and gives each back as soon as it can.
func startKarpenter(t *testing.T, nodes int) *cluster {
	t.Helper()
	p := startControlPlane(t)
	for _, pattern := range []string{"charts/crds/karpenter.sh_*.yaml", "apis/crds/*.yaml"} {
		p.awaitKinds(t, p.installDefinitions(t, neighbour("karpenter/source/kwok/"+pattern))...)
	}
	_, metrics, _ := strings.Cut(vacantAddress(), ":")
	_, health, _ := strings.Cut(vacantAddress(), ":")
	p.startProgram(t, neighbour("karpenter/kwok"), "--disable-leader-election", "--metrics-port="+metrics, "--health-probe-port="+health,
		"--instance-types-file-path", file(t, "types.json", `[{"name": "gpu", "architecture": "amd64", "operatingSystems": ["linux"],
  "resources": {"cpu": "64", "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": "110", "nvidia.com/gpu": "8"},
  "offerings": [{"Price": 30, "Available": true, "Requirements": [
    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}, {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]}]}]}]`))
	c := &cluster{controlPlane: p, t: t, namespace: metav1.NamespaceDefault}
	c.apply(fmt.Sprintf(`{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: gpu}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {limits: {nvidia.com/gpu: %d},
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s, budgets: [{nodes: 100%%}]},
  template: {spec: {nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: gpu}, requirements: [{key: kubernetes.io/os, operator: In, values: [linux]}]}}}}`, 8*nodes))
	return c
}

func (c *cluster) bought() int {
	c.t.Helper()
	claims, err := c.dynamic.Resource(nodeClaimKind.resource()).List(c.t.Context(), metav1.ListOptions{})
	check(c.t, err)
	return len(claims.Items)
}

func (c *cluster) awaitBought(nodes int) {
	c.t.Helper()
	patiently(c.t, fmt.Sprint("Karpenter has ", nodes, " nodes"), func() bool { return c.bought() == nodes })
}

func (c *cluster) awaitBound(name string, pods int) []string {
	c.t.Helper()
	patiently(c.t, name+" is bound", func() bool { return len(c.nodesOf(name)) == pods })
	return c.nodesOf(name)
}

func testKarpenter(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"buys from zero within the limit, and leaves a running gang alone": testKarpenterBuys,
		"leaves held room alone":                       testKarpenterAndHeldRoom,
		"gets back the nodes that cannot start a gang": testKarpenterFallsShort,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testKarpenterBuys(t *testing.T) {
	c := startKarpenter(t, 16)
	c.schedule("")
	c.apply(queue("capped", "limit: {gpu: 16}"))
	c.submit(gang{name: "over", pods: 3, gpus: 8, keys: "muster.dev/queue: capped"}, gang{name: "filler", pods: 3, gpus: 7})
	nodes := c.awaitBound("filler", 3)
	c.submit(gang{name: "j", pods: 2, gpus: 1})
	running := c.bound("j", 2)
	if c.bought() != 3 || running[0] == running[1] {
		t.Fatalf("%d nodes were bought, the filler is on %v, and the gang on %v", c.bought(), nodes, running)
	}

	// The gang would now fit on one node. Karpenter has judged its two by the time that it has removed the third, and again after that.
	for _, pod := range c.pods("filler") {
		c.remove(pod.Name)
	}
	c.awaitBought(2)
	c.submit(gang{name: "clock", pods: 1, gpus: 8})
	c.awaitBound("clock", 1)
	c.remove("clock-0")
	c.awaitBought(2)
	if now := c.nodesOf("j"); !slices.Equal(now, running) {
		t.Errorf("the gang was on %v, and is on %v", running, now)
	}
	c.succeed("j-0", "j-1")
	c.awaitBought(0)
}

func testKarpenterAndHeldRoom(t *testing.T) {
	c := startKarpenter(t, 3)
	c.schedule("")
	c.submit(gang{name: "low", pods: 1, gpus: 8, keys: "muster.dev/checkpoint-timeout: 1h"}, gang{name: "filler", pods: 2, gpus: 8})
	c.awaitBound("low", 1)
	nodes := c.awaitBound("filler", 2)
	c.remove("filler-0")
	c.remove("filler-1")
	// It evicts for the one node, and holds one of the two empty ones. Karpenter removes the other.
	low, err := c.client.CoreV1().Nodes().Get(t.Context(), c.nodesOf("low")[0], metav1.GetOptions{})
	check(t, err)
	c.submit(gang{name: "high", pods: 1, size: "2", gpus: 8, spec: urgent + ", " + onNode(low.Labels[corev1.LabelHostname])},
		gang{name: "high", first: 1, pods: 1, size: "2", gpus: 8, spec: urgent})
	c.expectWaiting("high", "WaitingForVictims")
	c.awaitBought(2)
	c.remove("low-0")
	if got := c.bound("high", 2); !slices.Contains(nodes, got[1]) || c.bought() != 2 {
		t.Errorf("the gang is on %v, and the nodes that stood empty were %v", got, nodes)
	}
}

func testKarpenterFallsShort(t *testing.T) {
	c := startKarpenter(t, 2)
	c.schedule("pluginConfig: [{name: FairShare, args: {newNodesTimeout: 30s}}]")
	c.submit(gang{name: "j", pods: 3, gpus: 8})
	c.awaitBought(2)
	patiently(t, "the gang stops asking", func() bool { return strings.Contains(why(&c.pods("j")[0]), "cannot start on the 2 nodes that came") })
	c.awaitBought(0)
}

// testProvisioningRequestDefinition holds Muster's requests to Cluster Autoscaler's own schema. The test answers them.
func testProvisioningRequestDefinition(t *testing.T) {
	plane := startControlPlane(t)
	plane.awaitKinds(t, plane.installDefinitions(t, neighbour("cluster-autoscaler/source/pkg/apis/config/crd/*_provisioningrequests.yaml"))...)
	plane.run(t, "one request for a gang", testProvisioningRequests)
}

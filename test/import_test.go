package e2e

import (
	"os/exec"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFabricImport(t *testing.T) {
	const (
		tier0 = "fabric.topograph.run/tier-0"
		tier1 = "fabric.topograph.run/tier-1"
		// Neighbours by name are under different leaves, and only one leaf has three nodes.
		topology = "SwitchName=rack/a Nodes=N[0,2]\nSwitchName=rack/b Nodes=N[1,3,5]\nSwitchName=rack/c Nodes=N[4,9]\n" +
			"SwitchName=top Switches=rack/a,rack/b,rack/c\n"
	)
	imported := func(t testing.TB, text string, flags ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), binary(t, "muster"), append([]string{"fabric", "import", "-"}, flags...)...)
		cmd.Stdin = strings.NewReader(text)
		output, err := cmd.Output()
		check(t, err)
		return string(output)
	}
	inOneLeaf := gang{name: "train", pods: 3, gpus: 8, keys: "muster.dev/topology-required: " + tier0}

	startControlPlane(t).run(t, "labels", func(c *cluster) {
		const names = "n0 n1 n2 n3 n4 n5"
		for name := range strings.FieldsSeq(names) {
			c.node(name)
		}
		list := file(c.t, "nodes.txt", strings.ReplaceAll(names, " ", "\n"))
		c.apply(imported(c.t, topology, "--nodes", list))
		c.schedule("")
		c.submit(inOneLeaf)
		c.expectOn("train", "n1 n3 n5")

		c.apply(imported(c.t, "SwitchName=new Nodes=n[1-9]", "--nodes", list))
		err := c.try(imported(c.t, "SwitchName=new Nodes=n[5-6]"))
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), `"n6"`) {
			c.t.Errorf("applying a host that the cluster lacks gave %v", err)
		}
		nodes, err := c.client.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})
		check(c.t, err)
		var got []string
		for _, node := range nodes.Items {
			got = append(got, node.Labels["kubernetes.io/hostname"]+"="+node.Labels[tier0]+node.Labels[tier1])
		}
		if want := "n0= n1=new n2=new n3=new n4=new n5=new"; strings.Join(got, " ") != want {
			c.t.Errorf("after a second import the nodes are %v, want %s", got, want)
		}
	})

	startFleet(t, "--nodes", file(t, "nodes.csv", imported(t, topology, "-o", "csv"))).run(t, "table", func(c *cluster) {
		c.schedule("")
		c.submit(inOneLeaf)
		c.expectOn("train", "n1 n3 n5")
	})
}

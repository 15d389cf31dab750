package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	heldTaintJSON  = `{"key":"muster.dev/held","effect":"NoSchedule"}`
	otherTaintJSON = `{"key":"other","value":"x","effect":"PreferNoSchedule"}`
)

// expectTaintKeys checks the keys of a node's taints as they are now.
func (c *cluster) expectTaintKeys(name, want string) {
	c.t.Helper()
	node, err := c.client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	var keys []string
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	if got := strings.Join(keys, " "); got != want {
		c.t.Errorf("%s has the taints %q, want %q", name, got, want)
	}
}

// tryNodePatch makes a dry run of a merge patch, as the owner of that kubeconfig.
func (c *cluster) tryNodePatch(kubeconfig, node, patch string) error {
	c.t.Helper()
	connection, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(c.t, err)
	_, err = kubernetes.NewForConfigOrDie(connection).CoreV1().Nodes().
		Patch(c.t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func refusedByTaintPolicy(err error) bool {
	return strings.Contains(fmt.Sprint(err), "may change nothing on a node but the taint")
}

func TestTheHeldTaintsRights(t *testing.T) {
	plane := startControlPlane(t)
	taints := func(list ...string) string { return `{"spec":{"taints":[` + strings.Join(list, ",") + `]}}` }

	plane.run(t, "the scheduler's account can change nothing on a node but that taint", func(c *cluster) {
		c.fleet(1, 4)
		c.taint("n1", "["+otherTaintJSON+"]")
		c.taint("n2", "["+heldTaintJSON+"]")
		c.taint("n3", "["+heldTaintJSON+","+otherTaintJSON+"]")
		const cordon = `{"spec":{"unschedulable":true}}`
		eventually(c.t, "the policy is in force", func() bool { return refusedByTaintPolicy(c.tryNodePatch(c.kubeconfig, "n0", cordon)) })
		check(c.t, c.tryNodePatch(c.admin, "n0", cordon))
		for node, patch := range map[string]string{
			"n0": taints(heldTaintJSON), "n1": taints(otherTaintJSON, heldTaintJSON), "n2": `{"spec":{"taints":null}}`, "n3": taints(otherTaintJSON),
		} {
			check(c.t, c.tryNodePatch(c.kubeconfig, node, patch))
		}
		for _, patch := range []string{
			taints(heldTaintJSON),
			taints(strings.Replace(otherTaintJSON, `"x"`, `"y"`, 1)),
			taints(otherTaintJSON, `{"key":"muster.dev/held","effect":"NoExecute"}`),
			taints(otherTaintJSON, `{"key":"more","effect":"NoSchedule"}`),
			`{"spec":{"providerID":"example://n1"}}`,
			`{"metadata":{"labels":{"pool":"mine"}}}`,
			`{"metadata":{"labels":null}}`,
			`{"metadata":{"annotations":{"muster.dev/drain-at":"now"}}}`,
			`{"metadata":{"finalizers":["example.com/stay"]}}`,
			`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]}}`,
		} {
			if err := c.tryNodePatch(c.kubeconfig, "n1", patch); !refusedByTaintPolicy(err) {
				c.t.Errorf("%s: %v", patch, err)
			}
		}
	})

	plane.run(t, "remove-taints names each node that it clears, and fails without the right", func(c *cluster) {
		c.fleet(1, 2)
		c.taint("n1", "["+heldTaintJSON+","+otherTaintJSON+"]")
		output, err := exec.Command(binary(c.t, "muster-scheduler"), "remove-taints", "--kubeconfig", c.kubeconfigOf(c.t, c.namespace, "default", nil)).CombinedOutput()
		contains(c.t, string(output), "nodes is forbidden")
		if err == nil {
			c.t.Error("it succeeded without the right")
		}
		cmd := exec.Command(binary(c.t, "muster-scheduler"), "remove-taints")
		cmd.Env = []string{"KUBECONFIG=" + c.admin}
		if got, want := mustPrint(c.t, cmd), "node/n1 untainted\nNo node has the taint muster.dev/held.\n"; got != want {
			c.t.Errorf("it printed %q, want %q", got, want)
		}
		c.expectTaintKeys("n1", "other")
	})

	plane.run(t, "a plan ignores the taint", func(c *cluster) {
		c.fleet(1, 1)
		c.taint("n0", "["+heldTaintJSON+"]")
		c.foresee(0, plannedJob("j", 1, 8, "", ""), "j: n0")
	})
}

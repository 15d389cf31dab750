package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// drain runs muster drain as a user who has just the rights that the manual names.
func (c *cluster) drain(status int, args ...string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), binary(c.t, "muster"), append([]string{"drain", "--kubeconfig", c.admin, "--as", "operator"}, args...)...)
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status {
		c.t.Fatalf("%v: exit status %d, want %d:\n%s", args, got, status, output)
	}
	return string(output)
}

func (c *cluster) expectCordon(name string, want bool) {
	c.t.Helper()
	node, err := c.client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	if node.Spec.Unschedulable != want {
		c.t.Fatalf("%s has unschedulable: %t", name, node.Spec.Unschedulable)
	}
}

func TestDrain(t *testing.T) {
	plane := startControlPlane(t)
	check(t, plane.applyIn(t.Context(), "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: operator},
  rules: [{apiGroups: [""], resources: [nodes], verbs: [list, patch]}, {apiGroups: [""], resources: [pods], verbs: [list]},
    {apiGroups: [muster.dev], resources: [gangs], verbs: [list]},
    {apiGroups: [batch, policy], resources: [jobs, poddisruptionbudgets], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
  subjects: [{kind: User, name: operator}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: operator}}`))

	plane.run(t, "a gang moves whole, after its notice", func(c *cluster) {
		c.fleet(1, 3)
		c.schedule("")
		c.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: train}, spec: {replicas: 2, selector: {matchLabels: {app: train}}, template: {
  metadata: {labels: {app: train}, annotations: {muster.dev/gang: "true", muster.dev/checkpoint-timeout: 1h, sandbox.muster.dev/checkpoint-takes: 5s}},
  spec: {schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`)
		node, before := c.bound("train", 2)[0], c.pods("train")
		contains(c.t, c.drain(0, node, "--dry-run"), "evicted after up to 1h0m0s of notice", "nothing was changed")
		c.expectCordon(node, false)

		contains(c.t, c.drain(0, node), "is cordoned", "has notice until", "Muster's gangs have left.")
		eventually(c.t, "both pods are replaced", func() bool {
			return !slices.ContainsFunc(c.pods("train"), func(p corev1.Pod) bool { return p.UID == before[0].UID || p.UID == before[1].UID })
		})
		if after := c.bound("train", 2); slices.Contains(after, node) {
			c.t.Errorf("the gang is back on %v", after)
		}
		contains(c.t, c.drain(0, node, "--at", "10m"), "is cordoned")
		c.expectCordon(node, true)
		contains(c.t, c.drain(0, "--cancel", "node/"+node), "is no longer drained")
		c.expectCordon(node, false)
		c.submit(gang{name: "next", pods: 1, gpus: 8})
		c.expectOn("next", node)
	})

	plane.run(t, "before a window only short work starts", func(c *cluster) {
		c.fleet(1, 1)
		contains(c.t, c.drain(0, "-l", leaf+"=0", "--at", "2h", "--for", "1d"), "Node n0 has maintenance from 20")
		c.expectCordon("n0", false)
		c.schedule("")
		c.submit(gang{name: "long", pods: 1, gpus: 1, keys: "muster.dev/runtime: 3h"}, gang{name: "short", pods: 1, gpus: 1, keys: "muster.dev/runtime: 1h"})
		c.expectOn("short", "n0")
		eventually(c.t, "the long job says why", func() bool {
			return strings.Contains(why(&c.pods("long")[0]), "took only work whose muster.dev/runtime ends by then")
		})
		contains(c.t, c.drain(0, "n0", "--at", "2h"), "ends in time")
		c.drain(0, "n0", "--cancel")
		c.expectOn("long", "n0")
	})

	plane.run(t, "a Job that would fail is named", func(c *cluster) {
		c.fleet(1, 2)
		c.schedule("")
		c.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: frail}, spec: {parallelism: 2, backoffLimit: 1,
  podFailurePolicy: {rules: [{action: Count, onPodConditions: [{type: DisruptionTarget}]}]}, template: {
  metadata: {annotations: {muster.dev/gang: "true"}},
  spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`)
		c.bound("frail", 2)
		eventually(c.t, "the Job counts its pods", func() bool { return strings.Contains(c.drain(0, "n0", "--dry-run"), "its Job would fail") })
		contains(c.t, c.drain(1, "n0"), "frail would not start again")

		rival := file(c.t, "rival.yaml", `{apiVersion: v1, kind: Pod, metadata: {name: rival}, spec: {schedulerName: muster, `+urgent+`,
  containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}`)
		plan, _ := exec.CommandContext(c.t.Context(), binary(c.t, "muster"), "plan", "--kubeconfig", c.admin, "-n", c.namespace, "-f", rival).CombinedOutput()
		contains(c.t, string(plan), "Job "+c.namespace+"/frail would fail of its eviction")
	})

	plane.run(t, "nothing is lost unasked", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "bare", pods: 2, gpus: 1}, gang{name: "other", pods: 1, scheduler: "elsewhere", spec: "nodeName: n0"})
		c.bound("bare", 2)
		contains(c.t, c.drain(1, "n0", "n9"), "there is no node named n9")
		contains(c.t, c.drain(1, "n0", "--at", ""), "--at is empty")
		contains(c.t, c.drain(1, "n0"), "no controller recreates its pods", "gang "+c.namespace+"/bare would not start again")
		c.expectCordon("n0", false)

		_, err := c.client.CoreV1().Nodes().Patch(c.t.Context(), "n0", types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
		check(c.t, err)
		c.apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep}, spec: {minAvailable: 1, selector: {matchLabels: {app: bare}}}}")
		c.submit(gang{name: "witness", pods: 1}) // Its refusal shows that the scheduler has caught up.
		eventually(c.t, "the cordon is known", func() bool { return why(&c.pods("witness")[0]) != "" })
		eventually(c.t, "the budget is named", func() bool {
			return strings.Contains(c.drain(1, "n0", "--force", "--timeout", "3s"), "bare stays: a disruption budget does not allow")
		})
		contains(c.t, c.drain(1, "n0", "--force", "--for", "2s"), "has ended or been called off")
		contains(c.t, c.drain(0, "n0", "--dry-run"), "stays while disruption budget keep lets only")
		c.bound("bare", 2)
		check(c.t, c.client.PolicyV1().PodDisruptionBudgets(c.namespace).Delete(c.t.Context(), "keep", metav1.DeleteOptions{}))
		contains(c.t, c.drain(0, "n0", "--force"), "Other schedulers still have 1 pod there")
		c.expectOn("other", "n0")
		contains(c.t, c.drain(0, "n0", "--cancel"), "someone else has cordoned it")
		c.expectCordon("n0", true)
	})
}

package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// trainingJob has no topology of its own, so only the repair keeps it together.
const trainingJob = `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {completionMode: Indexed, completions: 2, parallelism: 2,
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]},
  template: {metadata: {annotations: {muster.dev/gang: j, muster.dev/gang-size: "2"}},
    spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`

// live maps the nodes of trainingJob's running pods to those pods. Unlike nodesOf, it expects some to have failed.
func (c *cluster) live() map[string]string {
	c.t.Helper()
	pods := map[string]string{}
	for _, pod := range c.pods("j-") {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			pods[pod.Spec.NodeName] = pod.Name
		}
	}
	return pods
}

func (c *cluster) expectNodeEvent(node, reason, text string) {
	c.t.Helper()
	eventually(c.t, node+" has the event "+reason, func() bool {
		list, err := c.client.CoreV1().Events(metav1.NamespaceDefault).List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,involvedObject.name=" + node + ",reason=" + reason})
		check(c.t, err)
		return slices.ContainsFunc(list.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, text) })
	})
}

func TestGPUHealth(t *testing.T) {
	plane := startControlPlane(t)
	plane.run(t, "from Xid 79 to the gang whole again in the same leaf", func(c *cluster) {
		expectMetric := c.scheduleWithMetrics()
		c.fleet(2, 3)
		sick := c.agent("n1")
		sick.use(90)
		c.apply(trainingJob)
		defer func() {
			check(c.t, c.client.BatchV1().Jobs(c.namespace).Delete(c.t.Context(), "j", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		}()
		eventually(c.t, "the gang runs on n0 and n1", func() bool { return c.live()["n0"] != "" && c.live()["n1"] != "" })
		before := c.live()
		sick.await("it has the pod", func(s v1alpha1.GPUNodeStatus) bool { return len(s.Pods) == 1 })
		// The other leaf is the tighter fit for a pod by itself.
		c.submit(gang{name: "other", pods: 2, gpus: 8})
		c.expectOn("other", "n3 n4")

		sick.xid(3, 79)
		sick.lose(3)
		eventually(c.t, "a replacement runs on n2", func() bool { return c.live()["n2"] != "" })
		if after := c.live(); len(after) != 2 || after["n0"] != before["n0"] {
			c.t.Fatalf("the gang went from %v to %v", before, after)
		}
		c.expectEvent(before["n1"], "GPUFailed", "from GPU 3 of node n1, which has failed")
		c.expectNodeEvent("n1", "Quarantined", "The node takes no GPU work")
		expectMetric("muster_quarantined_gpus 8")
		c.onlooker().sees("top nodes n1", 0, "Failed Closed")
		c.onlooker().sees("why j", 0, "Gang j has been running", "from n1: 1 pod, as GPUFailed")

		c.submit(gang{name: "small", pods: 1, gpus: 1, spec: onNode("n1")})
		c.expectWaiting("small", "have closed node n1")
	})

	plane.run(t, "a degraded node is used last", func(c *cluster) {
		c.schedule("")
		c.node("flaky")
		c.node("sound")
		flaky := c.agent("flaky", "--forgive-after=1h")
		flaky.xid(0, 74)
		flaky.await("a GPU is degraded", func(s v1alpha1.GPUNodeStatus) bool { return s.GPUs[0].Health.State == v1alpha1.Degraded })
		// This cannot start until the scheduler has a report on the second node, and so the first.
		c.agent("sound")
		c.submit(gang{name: "sign", pods: 1, gpus: 2, keys: "muster.dev/gpu-links: required", spec: onNode("sound")})
		c.bound("sign", 1)
		c.succeed("sign-0")
		c.submit(gang{name: "wide", pods: 3, gpus: 8})
		c.expectWaiting("wide", "16 are free")

		c.submit(gang{name: "first", pods: 1, gpus: 8})
		c.expectOn("first", "sound")
		c.submit(gang{name: "second", pods: 1, gpus: 8})
		c.expectOn("second", "flaky")
	})

	plane.run(t, "a bad driver on every node takes out one, until the failure is forgiven", func(c *cluster) {
		c.schedule("")
		var agents []*agent
		for _, node := range []string{"a", "b", "c"} {
			c.node(node)
			agents = append(agents, c.agent(node, "--forgive-after=1h"))
		}
		agents[0].xid(0, 119)
		c.expectNodeEvent("a", "Quarantined", "GPU 0 has failed: Xid 119")
		agents[0].xid(5, 48)
		c.expectNodeEvent("a", "Quarantined", "GPU 5 has failed: Xid 48")
		for _, a := range agents[1:] {
			a.xid(0, 119)
			c.expectNodeEvent(a.node, "QuarantineFull", "no more than 20%")
		}
		c.submit(gang{name: "j", pods: 2, gpus: 8})
		c.expectOn("j", "b c")

		// With the others well, nothing takes the first one's place.
		for _, a := range slices.Backward(agents) {
			a.kill()
			a.start(append(slices.Clone(fastTiming), "--forgive-after=1s")...)
			a.await("it is well", allHealthy)
		}
		c.submit(gang{name: "back", pods: 1, gpus: 8})
		c.expectOn("back", "a")
		if nodes := strings.Join(c.nodesOf("j"), " "); nodes != "b c" {
			c.t.Fatalf("j is left on %s", nodes)
		}
	})
}

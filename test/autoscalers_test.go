package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterAutoscalerSees applies the conditions of its ArrangePodsBySchedulability and FilterOutExpendableAndSplit, at the default cutoff.
func clusterAutoscalerSees(pod corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && pod.Status.NominatedNodeName == "" && *pod.Spec.Priority >= -10 &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
		})
}

// karpenterSees applies the conditions of its IsProvisionable.
func karpenterSees(pod corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" &&
		!slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "DaemonSet" || o.Kind == "Node" }) &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		})
}

// sightings counts pods by their label "app".
type sightings map[string]int

// expectSeen waits until every waiting pod has its verdict, and both autoscalers see just those.
func (c *cluster) expectSeen(want sightings) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the autoscalers see ", want), func() bool {
		pods, got := c.pods(""), sightings{}
		for _, pod := range pods {
			if why(&pod) == "" && pod.Spec.NodeName == "" || clusterAutoscalerSees(pod) != karpenterSees(pod) {
				return false
			}
			if karpenterSees(pod) {
				got[pod.Labels["app"]]++
			}
		}
		return maps.Equal(got, want)
	})
}

// neverSeen fails the subtest if, before the returned function is called, an autoscaler could have seen a pod of those gangs at any moment.
func (c *cluster) neverSeen(gangs ...string) (verify func()) {
	c.t.Helper()
	changes, err := c.client.CoreV1().Pods(c.namespace).Watch(c.t.Context(), metav1.ListOptions{LabelSelector: "app in (" + strings.Join(gangs, ",") + ")"})
	check(c.t, err)
	seen := make(chan []string, 1)
	go func() {
		var pods []string
		for change := range changes.ResultChan() {
			if pod, is := change.Object.(*corev1.Pod); is && (clusterAutoscalerSees(*pod) || karpenterSees(*pod)) {
				pods = append(pods, pod.Name)
			}
		}
		seen <- pods
	}()
	return func() {
		c.t.Helper()
		changes.Stop()
		if pods := <-seen; len(pods) > 0 {
			c.t.Errorf("nodes could have been bought for %v", pods)
		}
	}
}

func (c *cluster) expectKept(name string, want bool) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("autoscalers must keep node ", name, ": ", want), func() bool {
		node, err := c.client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
		return err == nil && (node.Annotations["karpenter.sh/do-not-disrupt"] == "true") == want &&
			(node.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] == "true") == want
	})
}

func (p *controlPlane) nodeAutoscalers(t *testing.T) {
	in := func(queue string) string { return "muster.dev/queue: " + queue }

	p.run(t, "see every member that nodes would start, and no other", func(c *cluster) {
		c.fleet(1, 1)
		c.apply(queue("capped", "limit: {gpu: 16}") + queue("full", "limit: {gpu: 1}") + queue("small", "quota: {gpu: 2}"))
		defer c.neverSeen("over", "queued", "pinned", "partial", "lost")()
		c.submit(gang{name: "running", pods: 1, gpus: 1, keys: in("full")})
		c.schedule("")
		c.bound("running", 1)
		c.submit(
			gang{name: "short", pods: 3, gpus: 4}, // One member would fit.
			gang{name: "large", pods: 150, gpus: 8},
			gang{name: "over", pods: 3, gpus: 8, keys: in("capped")}, // It is short of nodes too.
			gang{name: "queued", pods: 1, gpus: 1, keys: in("full")},
			gang{name: "pinned", pods: 2, gpus: 8, keys: in("small") + `, muster.dev/preemptible: "false"`},
			gang{name: "partial", pods: 2, size: "3", gpus: 8},
			gang{name: "lost", pods: 1, gpus: 8, keys: in("nowhere")},
		)
		c.expectSeen(sightings{"short": 3, "large": 150})
		c.node("bought")
		c.bound("short", 3)
		c.expectSeen(sightings{"large": 150})
	})

	p.run(t, "see no more than a limit would let start", func(c *cluster) {
		c.apply(queue("jobs", "limit: {gpu: 24}") + queue("elastic", "limit: {gpu: 24}"))
		c.submit(gang{name: "first", pods: 2, gpus: 8, keys: in("jobs")}, gang{name: "second", pods: 2, gpus: 8, keys: in("jobs")},
			gang{name: "grows", pods: 6, size: "2", gpus: 8, keys: in("elastic")})
		verify := c.neverSeen("second")
		c.schedule("")
		c.expectSeen(sightings{"first": 2, "grows": 3})
		c.expectWaiting("second", "it asks for no new nodes, since other waiting gangs would use up the limit of queue jobs")
		verify()
		c.remove("first-0")
		c.expectSeen(sightings{"second": 2, "grows": 3})
	})

	p.run(t, "see a gang whose topology label left with the last node", func(c *cluster) {
		defer c.neverSeen("misspelt")()
		c.submit(gang{name: "j", pods: 2, gpus: 8, keys: "muster.dev/topology-required: " + leaf},
			gang{name: "misspelt", pods: 2, gpus: 8, keys: "muster.dev/topology-required: " + leaf + "s"})
		c.schedule("")
		c.expectSeen(sightings{"j": 2})
		c.fleet(1, 2)
		c.bound("j", 2)
	})

	p.run(t, "are kept off the nodes of a gang and of held room", func(c *cluster) {
		const doNotDisrupt, safeToEvict = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
		c.fleet(1, 2)
		c.schedule("")
		c.submit(gang{name: "low", pods: 2, gpus: 4, keys: "muster.dev/checkpoint-timeout: 1h, " + safeToEvict + `: "true"`, spec: onNode("n0")})
		c.bound("low", 2)
		if got := c.pods("low")[0].Annotations; got[doNotDisrupt] != "true" || got[safeToEvict] != "true" {
			c.t.Errorf("want Karpenter's annotation added and the pod's own kept, and got %v", got)
		}
		c.submit(gang{name: "high", pods: 2, gpus: 8, spec: urgent})
		c.expectKept("n1", true)
		c.remove("low-0")
		c.remove("low-1")
		c.bound("high", 2)
		c.expectKept("n1", false)
	})

	p.run(t, "get one request for a gang, and its pods one by one if that fails", func(c *cluster) {
		c.installPeers(provisioningRequest)
		testProvisioningRequests(c)
	})

	p.run(t, "do not see a gang that has its room", func(c *cluster) {
		c.fleet(1, 1)
		defer c.neverSeen("high")()
		c.submit(gang{name: "low", pods: 1, gpus: 8, keys: "muster.dev/checkpoint-timeout: 1h", spec: "nodeName: n0"}, gang{name: "high", pods: 2, gpus: 4, spec: urgent})
		c.schedule("")
		c.expectWaiting("high", "WaitingForVictims")
	})
}

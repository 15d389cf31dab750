package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const urgent = "priorityClassName: urgent"

func queue(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

// expectQueue waits for the columns of `kubectl get queues`, from QUOTA to STATE.
func (c *cluster) expectQueue(name, want string) {
	c.t.Helper()
	var got string
	defer func() {
		if got != want {
			c.t.Logf("queue %s shows %s", name, got)
		}
	}()
	eventually(c.t, "queue "+name+" shows "+want, func() bool {
		body, err := c.client.RESTClient().Get().AbsPath("/apis/muster.dev/v1alpha1/queues", name).
			SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(c.t.Context())
		check(c.t, err)
		var table metav1.Table
		check(c.t, json.Unmarshal(body, &table))
		got = strings.TrimSpace(fmt.Sprintln(table.Rows[0].Cells[2:9]...))
		return got == want
	})
}

func TestQueues(t *testing.T) {
	plane := startControlPlane(t)

	plane.run(t, "a team borrows, and gives its share back", func(c *cluster) {
		c.fleet(1, 4)
		c.apply(queue("a", "quota: {gpu: 50%}") + queue("b", "quota: {gpu: 16}") + queue("lost", "parent: nobody"))
		c.schedule("")
		c.submit(gang{name: "a", pods: 5, size: "2", gpus: 8, keys: "muster.dev/queue: a"})
		c.expectQueue("a", "16 32 32 16 8 1 Valid")
		c.expectQueue("lost", "0 0 0 0 0 0 MissingParent")
		c.submit(gang{name: "b", pods: 1, gpus: 8, keys: "muster.dev/queue: b"})
		c.bound("b", 1)
		c.bound("a", 3)
		want := fmt.Sprintf("gang a makes room for gang %s/b of queue b: queue b stays within its quota of 16 GPUs, and queue a uses 32 where its quota is 16", c.namespace)
		eventually(c.t, "the victim is told why", func() bool { return strings.Join(c.events("a-3", "Reclaimed"), "") == want })
		c.expectQueue("b", "16 8 8 0 0 0 Valid")
	})

	plane.run(t, "a namespace's label names its queue, and the queue's selector admits it", func(c *cluster) {
		c.fleet(1, 1)
		c.apply(queue("vision", "namespaceSelector: {matchLabels: {team: vision}}"))
		c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + ", labels: {muster.dev/queue: vision}}}")
		c.schedule("")
		c.submit(gang{name: "j", pods: 1, gpus: 1})
		c.expectWaiting("j", "InvalidQueue: gang j cannot be queued: the namespaceSelector of queue vision does not admit namespace "+c.namespace)
		c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + ", labels: {muster.dev/queue: vision, team: vision}}}")
		c.expectQueue("vision", "0 1 1 1 0 0 Valid")
	})

	plane.run(t, "editing a running pod gains nothing", func(c *cluster) {
		c.fleet(1, 1)
		first := c.schedule("")
		c.submit(gang{name: "low", pods: 1, gpus: 8})
		c.bound("low", 1)
		c.patch("low-0", `{"metadata":{"annotations":{"muster.dev/preemptible":"false","muster.dev/checkpoint-timeout":"1h"}}}`)
		_, err := c.client.CoreV1().Pods(c.namespace).Patch(c.t.Context(), "low-0", types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"placement.muster.dev/terms":null}}}`), metav1.PatchOptions{})
		contains(c.t, fmt.Sprint(err), "only Muster sets annotations under placement.muster.dev/")
		first.kill()
		c.schedule("")
		c.submit(gang{name: "high", pods: 1, gpus: 8, spec: urgent})
		c.bound("high", 1)
	})

	plane.run(t, "a budget and a pause each hold an eviction back", func(c *cluster) {
		c.fleet(1, 1)
		c.apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: low}, spec: {minAvailable: 1, selector: {matchLabels: {app: low}}}}")
		c.schedule("")
		c.submit(gang{name: "low", pods: 1, gpus: 8})
		c.bound("low", 1)
		c.submit(gang{name: "high", pods: 1, gpus: 8, spec: urgent})
		c.expectWaiting("high", "a disruption budget or minRuntime protects work that it could evict")
		pause := "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, annotations: {muster.dev/pause-evictions: '%t'}}}"
		c.apply(fmt.Sprintf(pause, true))
		c.submit(gang{name: "sign", pods: 1})
		c.bound("sign", 1)
		c.apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: low}, spec: {minAvailable: 0, selector: {matchLabels: {app: low}}}}")
		c.expectWaiting("high", "it would evict gang "+c.namespace+"/low, but evictions are paused")
		c.apply(fmt.Sprintf(pause, false))
		c.bound("high", 1)
	})

	plane.run(t, "a notice is withdrawn when its claimant goes", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "low", pods: 1, gpus: 8, keys: "muster.dev/checkpoint-timeout: 1h"})
		c.bound("low", 1)
		c.submit(gang{name: "high", pods: 1, gpus: 8, spec: urgent})
		noticed := func() bool { return c.pods("low-0")[0].Annotations["muster.dev/checkpoint-by"] != "" }
		eventually(c.t, "notice is given", noticed)
		c.expectWaiting("high", "WaitingForVictims")
		c.remove("high-0")
		eventually(c.t, "it is withdrawn", func() bool { return !noticed() })
		c.expectOn("low", "n0")
	})

	plane.run(t, "a victim's host port counts as freed", func(c *cluster) {
		const port = "ports: [{containerPort: 80, hostPort: 80}]"
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "other", pods: 1}, gang{name: "low", pods: 1, gpus: 1, container: port})
		c.bound("low", 1)
		c.submit(gang{name: "high", pods: 1, gpus: 1, container: port, spec: urgent})
		c.bound("high", 1)
		c.expectOn("other", "n0")
	})

	plane.run(t, "consolidation moves a replica to room that is held for it", func(c *cluster) {
		c.fleet(1, 2)
		c.submit(gang{name: "pinned", pods: 1, gpus: 8, spec: "nodeName: n0"})
		c.schedule("pluginConfig: [{name: FairShare, args: {consolidate: true}}]")
		c.apply(strings.NewReplacer("replicas: 4", "replicas: 1", "muster-spread", "muster").Replace(read(c.t, "../manifests/serving.yaml")))
		c.expectOn("serve", "n1")
		c.succeed("pinned-0")
		c.submit(gang{name: "stay", pods: 1, gpus: 4, spec: "nodeName: n0"}, gang{name: "big", pods: 1, gpus: 8})
		c.expectOn("big", "n1")
		c.expectOn("serve", "n0")
	})

	plane.run(t, "a deleted Job's room is not kept", func(c *cluster) {
		c.fleet(1, 4)
		c.schedule("pluginConfig: [{name: Gang, args: {keepRoomFor: 1h}}]")
		c.apply(read(c.t, "../manifests/topology.yaml"))
		c.bound("one-leaf", 4)
		c.submit(gang{name: "next", pods: 4, gpus: 8})
		check(c.t, c.client.CoreV1().Pods(c.namespace).DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "job-name"}))
		c.expectWaiting("next", "room for 32 GPUs is held for other gangs")
		background := metav1.DeletePropagationBackground
		check(c.t, c.client.BatchV1().Jobs(c.namespace).Delete(c.t.Context(), "one-leaf", metav1.DeleteOptions{PropagationPolicy: &background}))
		c.bound("next", 4)
	})

	plane.run(t, "the API server refuses what is plainly wrong", func(c *cluster) {
		for spec, want := range map[string]string{
			"parent: q":                        "its own parent",
			"quota: {gpu: -1}":                 "must be a quantity that is not negative",
			"limit: {gpu: 120%}":               "a percentage up to 100%",
			"quota: {gpu: 9}, limit: {gpu: 8}": "quota must not exceed limit",
			"weight: -1":                       "must not be negative",
			"reclaimWithin: soon":              "must be a duration",
			"namespaceSelector: {matchExpressions: [{key: a, operator: In}]}": "need values",
		} {
			contains(c.t, fmt.Sprint(c.try(queue("q", spec))), want)
		}
		c.apply(queue("q", `quota: {gpu: "0.5", memory: 2Ti, gpu/H100: 12.5%}, minRuntime: 1h30m`))
	})

	plane.run(t, "the CRD may come after the scheduler", func(c *cluster) {
		crds := c.dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
		check(c.t, crds.Delete(c.t.Context(), "queues.muster.dev", metav1.DeleteOptions{}))
		eventually(c.t, "the CRD is gone", func() bool {
			_, err := c.dynamic.Resource(v1alpha1.Queues).List(c.t.Context(), metav1.ListOptions{})
			return err != nil
		})
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "plain", pods: 1}, gang{name: "queued", pods: 1, keys: "muster.dev/queue: a"})
		c.bound("plain", 1)
		c.expectWaiting("queued", "queue a does not exist")
		c.apply(read(c.t, "../deploy/crds/queues.yaml"))
		eventually(c.t, "the CRD is served", func() bool { return c.try(queue("a", "")) == nil })
		c.bound("queued", 1)
	})
}

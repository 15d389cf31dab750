package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"
)

// peerKind is another scheduler's CRD, without its schema. Like Volcano's PodGroup, none has a status subresource.
type peerKind struct{ apiVersion, kind, scope string }

var (
	volcanoGroup   = peerKind{"scheduling.volcano.sh/v1beta1", "PodGroup", "Namespaced"}
	volcanoJob     = peerKind{"batch.volcano.sh/v1alpha1", "Job", "Namespaced"}
	volcanoQueue   = peerKind{"scheduling.volcano.sh/v1beta1", "Queue", "Cluster"}
	kubeflowJob    = peerKind{"kubeflow.org/v1", "PyTorchJob", "Namespaced"}
	kaiGroup       = peerKind{"scheduling.run.ai/v2alpha2", "PodGroup", "Namespaced"}
	pluginsGroup   = peerKind{"scheduling.x-k8s.io/v1alpha1", "PodGroup", "Namespaced"}
	localQueue     = peerKind{"kueue.x-k8s.io/v1beta1", "LocalQueue", "Namespaced"}
	clusterQueue   = peerKind{"kueue.x-k8s.io/v1beta1", "ClusterQueue", "Cluster"}
	compositeGroup = peerKind{"scheduling.k8s.io/v1alpha3", "CompositePodGroup", "Namespaced"}
	nativeGroup    = peerKind{"scheduling.k8s.io/v1beta1", "PodGroup", "Namespaced"}
)

func (k peerKind) resource() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.apiVersion, k.kind).GroupVersion().WithResource(strings.ToLower(k.kind) + "s")
}

func (c *cluster) installPeers(kinds ...peerKind) {
	c.t.Helper()
	for _, k := range kinds {
		r := k.resource()
		c.apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: %[3]s, names: {kind: %[4]s, plural: %[1]s}, versions: [{name: %[5]s, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, r.Resource, r.Group, k.scope, k.kind, r.Version))
	}
	eventually(c.t, "the kinds are served", func() bool {
		groups, err := restmapper.GetAPIGroupResources(c.client.Discovery())
		c.mapper = restmapper.NewDiscoveryRESTMapper(groups)
		return err == nil && !slices.ContainsFunc(kinds, func(k peerKind) bool {
			_, err := c.mapper.KindFor(k.resource())
			return err != nil
		})
	})
}

// declare applies an object. Entries are YAML to add to its metadata.
func (c *cluster) declare(k peerKind, name, spec string, entries ...string) {
	c.t.Helper()
	c.apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, spec: {%s}}", k.apiVersion, k.kind, name, strings.Join(entries, ", "), spec))
}

func (c *cluster) declared(k peerKind, name string) *unstructured.Unstructured {
	c.t.Helper()
	object, err := c.dynamic.Resource(k.resource()).Namespace(c.namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	return object
}

func (c *cluster) ownedByPeer(k peerKind, name string) string {
	c.t.Helper()
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]", k.apiVersion, k.kind, name, c.declared(k, name).GetUID())
}

// expectGroupStatus waits until the status, as Go prints a map, has all those parts.
func (c *cluster) expectGroupStatus(k peerKind, name string, parts ...string) {
	c.t.Helper()
	var status string
	defer func() {
		if c.t.Failed() {
			c.t.Logf("the status of %s is %s", name, status)
		}
	}()
	eventually(c.t, fmt.Sprintf("the status of %s has %q", name, parts), func() bool {
		status = fmt.Sprint(c.declared(k, name).Object["status"])
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(status, part) })
	})
}

// peerPods are bare pods with none of Muster's keys. Their other fields are those of a gang.
type peerPods struct {
	name, labels, keys, spec, limits string
	first, pods, gpus                int
}

func (c *cluster) submitPeers(all ...peerPods) {
	c.t.Helper()
	for _, p := range all {
		for i := range p.pods {
			c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s-%d, labels: {%s}, annotations: {%s}},
  spec: {schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: %d, %s}}}], %s}}`,
				p.name, p.first+i, p.labels, p.keys, p.gpus, p.limits, p.spec))
		}
	}
}

func (c *cluster) expectIgnored(pod, text string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s is told %q", pod, text), func() bool { return strings.Contains(strings.Join(c.events(pod, "MarkerIgnored"), "\n"), text) })
}

func TestOtherSchedulers(t *testing.T) {
	var flags []string
	older := os.Getenv("MUSTER_APISERVER") != ""
	if !older {
		flags = []string{"--workload-api"}
	}
	plane := startControlPlane(t, flags...)
	const inVolcano = "scheduling.k8s.io/group-name: "

	plane.run(t, "Volcano's phases, with CRDs that come late", func(c *cluster) {
		c.fleet(2, 2)
		c.submit(gang{name: "busy", pods: 1, gpus: 8, spec: "nodeSelector: {kubernetes.io/hostname: n0}"})
		c.schedule("")
		c.bound("busy", 1)
		c.installPeers(volcanoGroup, volcanoJob, volcanoQueue, kubeflowJob, kaiGroup, pluginsGroup, localQueue, clusterQueue)
		template := func(scheduler string) string {
			return "template: {spec: {containers: [{name: main}], " + scheduler + "}}"
		}
		c.declare(volcanoJob, "theirs", "schedulerName: muster, tasks: [{"+template("schedulerName: volcano")+"}]")
		c.declare(volcanoJob, "train", "schedulerName: muster, tasks: [{"+template("")+"}]")
		c.declare(kubeflowJob, "torch", "pytorchReplicaSpecs: {Worker: {"+template("schedulerName: muster")+"}}")
		c.declare(volcanoGroup, "unowned", "minMember: 1")
		c.declare(volcanoGroup, "theirs", "minMember: 1", c.ownedByPeer(volcanoJob, "theirs"))
		c.declare(volcanoGroup, "torch", "minMember: 1", c.ownedByPeer(kubeflowJob, "torch"))
		c.declare(volcanoGroup, "train", "minMember: 2, networkTopology: {mode: hard, highestTierAllowed: 1}", c.ownedByPeer(volcanoJob, "train"))
		c.expectGroupStatus(volcanoGroup, "train", "phase:Inqueue")
		c.expectGroupStatus(volcanoGroup, "torch", "phase:Inqueue")
		untouched := c.declared(volcanoGroup, "torch").GetResourceVersion()

		c.submitPeers(peerPods{name: "train", pods: 1, gpus: 8, keys: inVolcano + "train"})
		c.expectGroupStatus(volcanoGroup, "train", "phase:Inqueue", "type:Unschedulable", "gang train has 1 of its 2 pods")
		c.submitPeers(peerPods{name: "train", first: 1, pods: 1, gpus: 8, keys: inVolcano + "train"})
		c.expectOn("train", "n2 n3")
		c.expectGroupStatus(volcanoGroup, "train", "phase:Running", "running:2", "type:Scheduled")
		c.succeed("train-0", "train-1")
		c.expectGroupStatus(volcanoGroup, "train", "phase:Completed succeeded:2")

		for _, name := range []string{"theirs", "unowned"} {
			if status := c.declared(volcanoGroup, name).Object["status"]; status != nil {
				c.t.Errorf("%s is not Muster's, and has the status %v", name, status)
			}
		}
		if c.declared(volcanoGroup, "torch").GetResourceVersion() != untouched {
			c.t.Error("a group was written again, though nothing had changed")
		}
	})

	plane.run(t, "each dialect starts whole, with a group that comes after its pods", func(c *cluster) {
		c.fleet(2, 2)
		c.schedule("")
		dialects := []struct {
			peerPods
			kind  peerKind
			group string
		}{
			{peerPods{name: "volcano", keys: inVolcano + "volcano"}, volcanoGroup, "minMember: 3"},
			{peerPods{name: "kai", keys: "pod-group-name: kai"}, kaiGroup, "minMember: 3, queue: default-queue"},
			{peerPods{name: "plugins", labels: "scheduling.x-k8s.io/pod-group: plugins"}, pluginsGroup, "minMember: 3"},
			{peerPods: peerPods{name: "kueue", labels: "kueue.x-k8s.io/pod-group-name: kueue", keys: `kueue.x-k8s.io/pod-group-total-count: "3"`}},
			{peerPods: peerPods{name: "labels", labels: `pod-group.scheduling.sigs.k8s.io/name: labels, pod-group.scheduling.sigs.k8s.io/min-available: "3"`}},
		}
		for _, d := range dialects {
			d.pods, d.gpus = 2, 1
			c.submitPeers(d.peerPods)
			if d.group != "" {
				c.expectWaiting(d.name, fmt.Sprintf("PodGroup %q, which does not exist", d.name))
				c.declare(d.kind, d.name, d.group)
			}
		}
		for _, d := range dialects {
			c.expectWaiting(d.name, "has 2 of its 3 pods")
			d.first, d.pods, d.gpus = 2, 1, 1
			c.submitPeers(d.peerPods)
			c.bound(d.name, 3)
		}
	})

	plane.run(t, "what cannot be honoured names its replacement", func(c *cluster) {
		c.fleet(2, 2)
		c.offer("n0", "volcano.sh/vgpu-number", 10)
		c.declare(kaiGroup, "urgent", "minMember: 1, priorityClassName: urgent")
		c.declare(kaiGroup, "roles", "subGroups: [{name: a, minMember: 1}, {name: b, minMember: 1}], minSubGroup: 2, topologyConstraint: {requiredTopologyLevel: "+leaf+"}")
		c.submitPeers(
			peerPods{name: "fraction", pods: 1, keys: `gpu-fraction: "0.5"`},
			peerPods{name: "vgpu", pods: 1, limits: "volcano.sh/vgpu-number: 1"},
			peerPods{name: "label", pods: 1, labels: "gpu-memory: 80gb"},
			peerPods{name: "urgent", pods: 1, keys: "pod-group-name: urgent"},
			peerPods{name: "roles", pods: 2, gpus: 8, keys: "pod-group-name: roles", labels: "kai.scheduler/subgroup-name: a"},
		)
		c.schedule("")
		c.expectWaiting("fraction", "ResourceClaim")
		c.expectWaiting("vgpu", "ResourceClaim")
		c.expectWaiting("roles", "WaitingForMembers")
		c.bound("label", 1)
		c.bound("urgent", 1)
		c.expectIgnored("urgent-0", "spec.priorityClassName")
		c.submitPeers(peerPods{name: "roles", first: 2, pods: 1, gpus: 8, keys: "pod-group-name: roles", labels: "kai.scheduler/subgroup-name: b"})
		c.expectSpan(c.bound("roles", 2), leaf, 1)
	})

	plane.run(t, "minResources keeps room for executors, once the groups may be read", func(c *cluster) {
		c.node("n0")
		rights := read(c.t, "../deploy/rbac.yaml")
		check(c.t, c.applyIn(c.t.Context(), metav1.NamespaceSystem, strings.ReplaceAll(rights, "scheduling.volcano.sh", "example.com")))
		c.submitPeers(peerPods{name: "first", pods: 1, keys: inVolcano + "first", limits: "cpu: 1"})
		c.schedule("")
		c.expectWaiting("first", "the scheduler may not")
		check(c.t, c.applyIn(c.t.Context(), metav1.NamespaceSystem, rights))
		for _, name := range []string{"first", "second"} {
			c.declare(volcanoGroup, name, `minMember: 1, minResources: {cpu: "7", nvidia.com/gpu: "6"}`)
			c.submitPeers(peerPods{name: name, pods: 1, keys: inVolcano + name, limits: "cpu: 1"})
			c.bound("first", 1)
		}
		c.expectWaiting("second", "that it will create")
		c.submitPeers(peerPods{name: "executor", pods: 3, gpus: 2, keys: inVolcano + "first", limits: "cpu: 2"})
		c.bound("executor", 3)
		c.expectWaiting("second", "that it will create")
		c.succeed("first-0", "executor-0", "executor-1", "executor-2")
		c.bound("second", 1)
		c.expectGroupStatus(volcanoGroup, "first", "phase:Completed succeeded:4")
	})

	plane.run(t, "Kubernetes' own PodGroup", func(c *cluster) {
		if older {
			c.t.Skip("it needs Kubernetes 1.37")
		}
		c.fleet(2, 2)
		c.submit(gang{name: "busy", pods: 1, gpus: 8, spec: "nodeName: n0"})
		c.schedule("")
		c.declare(nativeGroup, "train", "schedulingPolicy: {gang: {minCount: 2}}, schedulingConstraints: {topology: [{key: "+leaf+"}]}")
		c.submitPeers(peerPods{name: "train", pods: 1, gpus: 8, spec: "schedulingGroup: {podGroupName: train}"})
		c.expectGroupStatus(nativeGroup, "train", "status:False type:PodGroupInitiallyScheduled", "has 1 of its 2 pods")
		c.submitPeers(peerPods{name: "train", first: 1, pods: 1, gpus: 8, spec: "schedulingGroup: {podGroupName: train}"})
		c.expectOn("train", "n2 n3")
		c.expectGroupStatus(nativeGroup, "train", "status:True type:PodGroupInitiallyScheduled")
	})

	if !older {
		testWorkloadAPI(t, plane)
	}

	plane.run(t, "imported queues bind, unless Kueue keeps quota", func(c *cluster) {
		c.fleet(1, 2)
		c.declare(volcanoQueue, "speech", "capability: {nvidia.com/gpu: 1}, guarantee: {resource: {memory: 1e9}}, priority: 3")
		c.declare(clusterQueue, "vision", "namespaceSelector: {}, resourceGroups: [{flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 2}]}]}]")
		c.declare(localQueue, "mine", "clusterQueue: vision")
		var messages strings.Builder
		importQueues := func() ([]byte, error) {
			cmd := exec.CommandContext(c.t.Context(), binary(c.t, "muster"), "import", "queues", "--kubeconfig", c.kubeconfig)
			cmd.Stderr = &messages
			return cmd.Output()
		}
		if output, err := importQueues(); err == nil || len(output) > 0 {
			c.t.Errorf("without the right to read queues, it printed %q and ended with %v", output, err)
		}
		c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: importer},
  rules: [{apiGroups: [scheduling.volcano.sh, scheduling.run.ai, scheduling.x-k8s.io, kueue.x-k8s.io], resources: ["*"], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: importer},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: importer}, subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: kube-system}]}`)
		eventually(c.t, "the queues are imported", func() bool {
			output, err := importQueues()
			c.apply(string(output))
			return err == nil
		})
		contains(c.t, messages.String(), "is forbidden", "Volcano Queue speech: priority")

		const admission = "schedulingGates: [{name: kueue.x-k8s.io/admission}]"
		c.submitPeers(peerPods{name: "asr", pods: 1, gpus: 2, keys: "scheduling.volcano.sh/queue-name: speech"})
		c.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: job, labels: {kueue.x-k8s.io/queue-name: mine}}, spec: {parallelism: 3, completions: 3,
  template: {spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`)
		first := c.schedule("")
		c.expectWaiting("asr", "queue speech has a limit of 1")
		c.expectWaiting("job", "queue vision has a limit of 2")
		first.kill()

		c.submitPeers(peerPods{
			name: "group", pods: 2, gpus: 4, spec: admission,
			labels: "kueue.x-k8s.io/queue-name: mine, kueue.x-k8s.io/pod-group-name: group", keys: `kueue.x-k8s.io/pod-group-total-count: "2"`,
		})
		c.schedule("pluginConfig: [{name: FairShare, args: {quota: Kueue}}]")
		c.bound("job", 3)
		c.bound("asr", 1)
		// Kueue admits a pod by taking its gate away, and may choose its nodes in the same write.
		const admit = `{"spec":{"schedulingGates":null,"nodeSelector":{"kubernetes.io/hostname":"n1"}}}`
		c.patch("group-0", admit)
		c.expectWaiting("group", "WaitingForMembers")
		c.patch("group-1", admit)
		c.expectOn("group", "n1 n1")

		// Only Kueue may take room back.
		c.submit(gang{name: "rival", pods: 1, gpus: 8, spec: "priorityClassName: urgent"})
		c.expectWaiting("rival", "Unschedulable")
		c.expectOn("group", "n1 n1")
		c.bound("job", 3)
	})
}

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// wholeNode is the spec of a pod that fills a node, and wholeNodeTemplate that of a template.
const (
	wholeNode         = "schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]"
	wholeNodeTemplate = "{spec: {" + wholeNode + "}}"
	// twoToCome is part of the refusal of a gang with two late pods.
	twoToCome = "room for 2 pod(s) that it will create"
)

// workloadKind is a kind of owner.
type workloadKind struct{ apiVersion, kind string }

var (
	jobKind         = workloadKind{"batch/v1", "Job"}
	deploymentKind  = workloadKind{"apps/v1", "Deployment"}
	statefulSetKind = workloadKind{"apps/v1", "StatefulSet"}
	podKind         = workloadKind{"v1", "Pod"}
	definitionKind  = workloadKind{"apiextensions.k8s.io/v1", "CustomResourceDefinition"}
	sweepKind       = workloadKind{"example.com/v1", "Sweep"}
)

func (k workloadKind) gvk() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(k.apiVersion, k.kind)
}

func (k workloadKind) resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(k.gvk())
	return plural
}

// object gives YAML. Metadata and spec are its entries, and in them NAME stands for the name.
func (k workloadKind) object(name, metadata, spec string) string {
	return strings.ReplaceAll(fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: NAME, %s}, spec: {%s}}\n", k.apiVersion, k.kind, metadata, spec), "NAME", name)
}

// awaitKinds waits until the API server serves them.
func (p *controlPlane) awaitKinds(t testing.TB, kinds ...workloadKind) {
	t.Helper()
	eventually(t, fmt.Sprint(kinds, " are served"), func() bool {
		groups, err := restmapper.GetAPIGroupResources(p.client.Discovery())
		check(t, err)
		p.mapper = restmapper.NewDiscoveryRESTMapper(groups)
		return !slices.ContainsFunc(kinds, func(k workloadKind) bool {
			_, err := p.mapper.RESTMapping(k.gvk().GroupKind(), k.gvk().Version)
			return err != nil
		})
	})
}

// defineKinds installs CRDs that take any content. The versions of one kind must be next to each other.
func (p *controlPlane) defineKinds(t testing.TB, kinds ...workloadKind) {
	t.Helper()
	var versions string
	for i, k := range kinds {
		if i == 0 || kinds[i-1].kind != k.kind {
			versions = ""
		}
		versions += fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}},", k.gvk().Version, versions == "")
		plural := k.resource()
		check(t, p.applyIn(t.Context(), "", definitionKind.object(plural.GroupResource().String(), "annotations: {api-approved.kubernetes.io: unapproved}",
			fmt.Sprintf("group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s]", plural.Group, k.kind, plural.Resource, versions))))
	}
	p.awaitKinds(t, kinds...)
}

func (c *cluster) objectsOf(k workloadKind) dynamic.ResourceInterface {
	return c.dynamic.Resource(k.resource()).Namespace(c.namespace)
}

// ownedBy gives the entry of metadata by which an object is controlled by that one.
func (c *cluster) ownedBy(k workloadKind, name string) string {
	c.t.Helper()
	owner, err := c.objectsOf(k).Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]", k.apiVersion, k.kind, name, owner.GetUID())
}

// removeAll deletes the objects of those kinds, without which their controllers would make more pods.
func (c *cluster) removeAll(kinds ...workloadKind) {
	c.t.Helper()
	for _, k := range kinds {
		check(c.t, c.objectsOf(k).DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
}

func (c *cluster) awaitPods(name string, count int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has %d pods", name, count), func() bool { return len(c.pods(name+"-")) == count })
}

// rivals are two like workloads of three pods that fill a node each. Pod by pod, three nodes would go to a part of each, and neither would run.
type rivals struct {
	submit func(c *cluster, name string)
	// early is the number of pods that are created at once.
	early int
	// follow creates the late pods, where no controller does.
	follow func(c *cluster, name string)
	// says is part of the second one's refusal.
	says string
}

// play expects the first to start whole, and the second to wait whole until there are three more nodes.
func (r rivals) play(c *cluster) {
	for _, name := range []string{"a", "b"} {
		r.submit(c, name)
		c.awaitPods(name, r.early)
	}
	c.fleet(1, 3)
	c.schedule("")
	if r.follow != nil {
		c.bound("a", r.early)
		c.submit(gang{name: "thief", pods: 1, gpus: 1})
		c.expectWaiting("thief", "needs 1 GPU")
		r.follow(c, "a")
		c.remove("thief-0")
	}
	c.bound("a", 3)
	c.expectWaiting("b", r.says)
	for _, name := range []string{"m0", "m1", "m2"} {
		c.node(name, spine, "0", leaf, "1")
	}
	if r.follow != nil {
		c.bound("b", r.early)
		r.follow(c, "b")
	}
	c.bound("b", 3)
}

func TestWorkloads(t *testing.T) {
	plane := startControlPlane(t)
	t.Run("kubernetes", func(t *testing.T) { testOwnKinds(t, plane) })
	t.Run("operators", func(t *testing.T) { testOperatorKinds(t, plane) })
	t.Run("controllers", func(t *testing.T) {
		testControllers(t, plane)
		testPlanControllers(t, plane)
		testSurvival(t, plane)
		testUsersThroughControllers(t, plane)
	})
}

func testOwnKinds(t *testing.T, plane *controlPlane) {
	const (
		onRequest = `annotations: {muster.dev/gang: "true"}`
		replicas  = "replicas: 3, selector: {matchLabels: {app: NAME}}, template: {metadata: {labels: {app: NAME}}, spec: {" + wholeNode + "}}"
		tasks     = "parallelism: 3, completions: 4, completionMode: Indexed, template: {spec: {restartPolicy: Never, " + wholeNode + "}}"
	)
	of := func(k workloadKind, spec string) func(*cluster, string) {
		return func(c *cluster, name string) { c.apply(k.object(name, onRequest, spec)) }
	}
	for name, r := range map[string]rivals{
		"Job":                  {submit: of(jobKind, tasks), early: 3, says: "gang b needs 24 GPUs"},
		"Deployment":           {submit: of(deploymentKind, replicas), early: 3, says: "needs 24 GPUs"},
		"parallel StatefulSet": {submit: of(statefulSetKind, "podManagementPolicy: Parallel, "+replicas), early: 3, says: "gang b needs 24 GPUs"},
		"ordered StatefulSet":  {submit: of(statefulSetKind, replicas), early: 1, says: twoToCome},
	} {
		plane.run(t, name, func(c *cluster) {
			defer c.removeAll(statefulSetKind)
			r.play(c)
		})
	}

	plane.run(t, "a Job is no gang unless it asks, and its last wave may be smaller", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.apply(jobKind.object("loose", "", strings.Replace(tasks, "completions: 4", "completions: 3", 1)))
		c.bound("loose", 1)
		c.node("n1")
		c.node("n2")
		c.bound("loose", 3)
		c.apply(jobKind.object("waves", onRequest, tasks))
		c.expectWaiting("waves", "needs 24 GPUs")
		c.finish("loose", 3)
		c.finish("waves", 4)
	})

	plane.run(t, "a Deployment rolls on a full cluster", func(c *cluster) {
		spec := strings.Replace(replicas, "replicas: 3", "replicas: 4", 1)
		c.fleet(1, 4)
		first := c.schedule("")
		const sized = `annotations: {muster.dev/gang-size: "4"}`
		c.apply(deploymentKind.object("j", sized, spec))
		c.bound("j", 4)
		// A real pod takes time to stop, and by then there are two new ones for its one node.
		first.kill()
		c.apply(deploymentKind.object("j", sized, strings.Replace(spec, "image: none", "image: next", 1)))
		c.bound("j", 3)
		c.awaitPods("j", 5)
		c.schedule("")
		eventually(c.t, "the old pods are gone", func() bool {
			return !slices.ContainsFunc(c.pods("j-"), func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image != "next" })
		})
		c.bound("j", 4)
	})

	plane.run(t, "a second Job with a running gang's name starts whole, also under a new leader", func(c *cluster) {
		const nightly = `muster.dev/gang: nightly, muster.dev/gang-size: "2"`
		c.fleet(1, 3)
		first := c.schedule("")
		c.plainJob("monday", 2, nightly)
		c.bound("monday", 2)
		c.plainJob("tuesday", 2, nightly)
		c.awaitPods("tuesday", 2)
		c.expectWaiting("tuesday", "gang nightly needs 16 GPUs")
		first.kill()
		c.node("n3")
		c.schedule("")
		c.bound("tuesday", 2)
	})

	plane.run(t, "a StatefulSet starts only where its late pods will find volumes and devices", func(c *cluster) {
		defer c.removeAll(statefulSetKind)
		disk := func(name, node string) {
			c.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {storageClassName: late, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  local: {path: /disk}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`, name, node))
		}
		c.fleet(1, 4)
		c.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}")
		disk("late-a", "n1")
		disk("late-b", "n3")
		c.schedule("")
		c.apply(statefulSetKind.object("db", onRequest, strings.Replace(replicas, "gpu: 8", "gpu: 1", 1)+
			", volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"))
		c.expectWaiting("db", twoToCome)
		disk("late-c", "n3")
		c.bound("db", 3)

		c.defineKinds(c.t, oldMPIKind, mpiKind)
		c.apply(oldMPIKind.object("app", "", "mpiReplicaSpecs: {Worker: {replicas: 1}, Launcher: {template: {spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: missing}]}}}}"))
		c.apply(podKind.object("app-0", "labels: {training.kubeflow.org/replica-type: worker}, "+c.ownedBy(oldMPIKind, "app"), wholeNode))
		c.expectWaiting("app", "has not been made from template missing")
	})

	plane.run(t, "a kind from configuration, whose CRD and rights come after the scheduler", func(c *cluster) {
		example := regexp.MustCompile("(?s)```yaml\n(- name: Gang\n  args:\n    kinds:.*?)```").FindStringSubmatch(read(c.t, "../docs/tasks/workloads.md"))
		if example == nil {
			c.t.Fatal("docs/tasks/workloads.md has no example of a kind")
		}
		trials := func(name, owner string, numbers ...int) {
			for _, n := range numbers {
				c.apply(podKind.object(fmt.Sprint(name, "-", n), fmt.Sprintf(`labels: {example.com/trial: "%d"}, %s`, n, owner), wholeNode))
			}
		}
		c.fleet(1, 2)
		c.schedule("", "--config", configFile(c.t, "profiles:\n- schedulerName: muster\n  pluginConfig:\n  "+strings.ReplaceAll(example[1], "\n", "\n  ")))
		trials("orphan", "ownerReferences: [{apiVersion: example.com/v1, kind: Sweep, name: gone, uid: gone}]", 0)
		c.expectWaiting("orphan", "is its CRD installed?")
		c.defineKinds(c.t, sweepKind)
		c.apply(sweepKind.object("lr", "", "trials: 2"))
		trials("lr", c.ownedBy(sweepKind, "lr"), 0)
		c.expectWaiting("lr", "may not get, list and watch sweeps.example.com")
		c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: sweeps}, rules: [{apiGroups: [example.com], resources: [sweeps], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: sweeps}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sweeps},
  subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: kube-system}]}`)
		c.expectWaiting("lr", "gang lr has 1 of its 2 pods")
		trials("lr", c.ownedBy(sweepKind, "lr"), 1)
		c.expectOn("lr", "n0 n1")
	})
}

// finish has a workload's pods succeed as they start, until that many have.
func (c *cluster) finish(name string, pods int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d pods of %s have succeeded", pods, name), func() bool {
		succeeded := 0
		for _, pod := range c.pods(name + "-") {
			switch pod.Status.Phase {
			case corev1.PodRunning:
				c.succeed(pod.Name)
			case corev1.PodSucceeded:
				succeeded++
			}
		}
		return succeeded == pods
	})
}

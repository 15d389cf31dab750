package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
)

// backWithin is far above what a busy machine needs, and under the 40 seconds that a Job backs off for three failed pods.
const backWithin = 30 * time.Second

// gpuPods lists the pods of the workload j that ask for GPUs, are in that phase, and are not being deleted.
func (c *cluster) gpuPods(phase corev1.PodPhase) sets.Set[types.UID] {
	c.t.Helper()
	found := sets.New[types.UID]()
	for _, pod := range c.pods("j-") {
		if _, gpus := pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpu"]; gpus && pod.Status.Phase == phase && pod.DeletionTimestamp == nil {
			found.Insert(pod.UID)
		}
	}
	return found
}

// statusOf gives a field of the status of the workload j, as Go prints it.
func (c *cluster) statusOf(k workloadKind, field string) string {
	c.t.Helper()
	object, err := c.objectsOf(k).Get(c.t.Context(), "j", metav1.GetOptions{})
	check(c.t, err)
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", field)
	return fmt.Sprint(value)
}

// awaitRayJob waits until the RayJob j is in that state, and fails if it has counted a failure.
func (c *cluster) awaitRayJob(state string) {
	c.t.Helper()
	eventually(c.t, "the RayJob is "+state, func() bool {
		if failed := c.statusOf(rayJobKind, "failed"); failed != "0" && failed != "<nil>" {
			c.t.Fatalf("the RayJob has failed: %s", c.statusOf(rayJobKind, "message"))
		}
		return c.statusOf(rayJobKind, "jobDeploymentStatus") == state
	})
}

// evictRepeatedly evicts the workload j, of three pods that fill a node each. A younger gang waits for the same nodes
// throughout, and must never get them. sound is called each time that the workload runs.
func (c *cluster) evictRepeatedly(sound func()) {
	c.t.Helper()
	runs := func() bool { return len(c.gpuPods(corev1.PodRunning)) == 3 }
	eventually(c.t, "the workload runs", runs)
	sound()
	time.Sleep(time.Second) // Ages count whole seconds.
	c.submit(gang{name: "younger", pods: 3, gpus: 8})
	c.expectWaiting("younger", "needs 24 GPUs")
	for round := range 3 {
		name, before := fmt.Sprint("urgent", round), c.gpuPods(corev1.PodRunning)
		began := time.Now()
		c.submit(gang{name: name, pods: 3, gpus: 8, spec: urgent})
		c.bound(name, 3)
		eventually(c.t, "the workload's new pods wait", func() bool {
			return len(slices.DeleteFunc(c.pods("j-"), func(pod corev1.Pod) bool {
				return pod.DeletionTimestamp != nil || !strings.Contains(why(&pod), "gang j") || !strings.Contains(why(&pod), "needs 24 GPUs")
			})) >= 3 // A launcher may be among them.
		})
		c.succeed(name+"-0", name+"-1", name+"-2")
		eventually(c.t, "the workload runs again", func() bool {
			if nodes := c.nodesOf("younger"); len(nodes) > 0 {
				c.t.Fatalf("the workload lost its place in line to a younger gang, which is on %v", nodes)
			}
			return runs()
		})
		took := time.Since(began)
		c.t.Logf("back %s after the urgent gang was submitted", took.Round(100*time.Millisecond))
		if kept := before.Intersection(c.gpuPods(corev1.PodRunning)); took > backWithin || len(kept) > 0 {
			c.t.Errorf("it took %s, and these pods were not replaced: %v", took, kept)
		}
		sound()
	}
}

// testSurvival needs the controllers of testControllers. No workload here has a failure policy or a retry to spare.
func testSurvival(t *testing.T, plane *controlPlane) {
	run := func(name string, test func(*cluster)) {
		plane.run(t, name, func(c *cluster) {
			defer c.removeWorkloads()
			c.fleet(1, 3)
			c.schedule("")
			test(c)
		})
	}
	rayJob := func(more string) string {
		return rayJobKind.object("j", "", "entrypoint: main.py, rayClusterSpec: {"+raySpec("replicas: 2")+"}, "+more)
	}

	run("a JobSet survives evictions", func(c *cluster) {
		c.apply(jobSetKind.object("j", "", "replicatedJobs: ["+replicatedJob("leader", 1, 1, "")+replicatedJob("workers", 1, 2, "")+"]"))
		c.evictRepeatedly(func() {
			jobs, err := c.client.BatchV1().Jobs(c.namespace).List(c.t.Context(), metav1.ListOptions{})
			check(c.t, err)
			if len(jobs.Items) != 2 {
				c.t.Fatalf("the JobSet has %d Jobs", len(jobs.Items))
			}
			for _, job := range jobs.Items {
				if job.Status.Failed > 0 || job.Labels["jobset.sigs.k8s.io/restart-attempt"] != "0" {
					c.t.Fatalf("%s has %d failures and the labels %v", job.Name, job.Status.Failed, job.Labels)
				}
			}
		})
	})

	run("a LeaderWorkerSet survives evictions", func(c *cluster) {
		c.apply(lwsKind.object("j", "", "leaderWorkerTemplate: {size: 3, workerTemplate: "+wholeNodeTemplate+"}"))
		c.evictRepeatedly(func() {
			eventually(c.t, "its group is ready", func() bool { return c.statusOf(lwsKind, "readyReplicas") == "1" })
		})
	})

	run("a RayCluster survives evictions", func(c *cluster) {
		c.apply(rayClusterKind.object("j", "", raySpec("replicas: 2")))
		c.evictRepeatedly(func() {
			eventually(c.t, "its workers are ready", func() bool { return c.statusOf(rayClusterKind, "readyWorkerReplicas") == "2" })
		})
	})

	for _, mode := range []string{"K8sJobMode", "SidecarMode", "HTTPMode"} {
		run("a RayJob in "+mode+" survives evictions", func(c *cluster) {
			c.apply(rayJob("submissionMode: " + mode))
			submissions := sets.New[string]()
			c.evictRepeatedly(func() {
				c.awaitRayJob("Running")
				// No Ray runs here to lose the job with its head, so the test looks for what saves it.
				id := c.statusOf(rayJobKind, "jobId")
				if submissions.Has(id) {
					c.t.Fatalf("the job %s was not submitted again", id)
				}
				submissions.Insert(id)
			})
		})
	}

	run("a RayJob whose entrypoint exits under notice is run again", func(c *cluster) {
		c.apply(rayJobKind.object("j", "annotations: {muster.dev/checkpoint-timeout: 1h}",
			"entrypoint: main.py, submissionMode: HTTPMode, shutdownAfterJobFinishes: true, rayClusterSpec: {"+raySpec("replicas: 2")+"}"))
		c.awaitRayJob("Running")
		first := c.statusOf(rayJobKind, "jobId")
		c.submit(gang{name: "urgent", pods: 3, gpus: 8, spec: urgent})
		c.awaitPodsThat("j-", 3, "have notice", func(pod corev1.Pod) bool { return pod.Annotations["muster.dev/checkpoint-by"] != "" })
		// No Ray runs here, so the test writes what KubeRay does on hearing of the exit.
		failure := fmt.Appendf(nil, `{"status": {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "reason": "AppFailed", "failed": 1, "endTime": %q}}`, time.Now().UTC().Format(time.RFC3339))
		_, err := c.objectsOf(rayJobKind).Patch(c.t.Context(), "j", types.MergePatchType, failure, metav1.PatchOptions{}, "status")
		check(c.t, err)
		c.bound("urgent", 3)
		c.succeed("urgent-0", "urgent-1", "urgent-2")
		eventually(c.t, "the job is submitted again", func() bool { return c.statusOf(rayJobKind, "jobId") != first })
		c.awaitRayJob("Running")
	})

	run("a RayJob with a clusterSelector is run again once its cluster is back", func(c *cluster) {
		c.apply(rayClusterKind.object("j", "", raySpec("replicas: 2")))
		c.apply(rayJobKind.object("j", "", "entrypoint: main.py, clusterSelector: {ray.io/cluster: j}"))
		c.awaitRayJob("Running")
		first := c.statusOf(rayJobKind, "jobId")
		c.submit(gang{name: "urgent", pods: 3, gpus: 8, spec: urgent})
		c.bound("urgent", 3)
		c.awaitRayJob("WaitingForCluster")
		c.succeed("urgent-0", "urgent-1", "urgent-2")
		c.awaitRayJob("Running")
		if c.statusOf(rayJobKind, "jobId") == first {
			c.t.Errorf("the job %s was not submitted again", first)
		}
	})

	run("a RayJob that is suspended after an eviction stays so until it is resumed", func(c *cluster) {
		c.apply(rayJob("shutdownAfterJobFinishes: true, submissionMode: SidecarMode"))
		c.awaitRayJob("Running")
		c.submit(gang{name: "urgent", pods: 3, gpus: 8, spec: urgent})
		c.bound("urgent", 3)
		c.apply(rayJob("shutdownAfterJobFinishes: true, submissionMode: SidecarMode, suspend: true"))
		c.succeed("urgent-0", "urgent-1", "urgent-2")
		c.awaitRayJob("Suspended")
		c.awaitPods("j", 0)
		c.apply(rayJob("shutdownAfterJobFinishes: true, submissionMode: SidecarMode, suspend: false"))
		c.awaitRayJob("Running")
	})

	run("the scheduler's account can do nothing to a RayJob but have it retried", func(c *cluster) {
		c.apply(rayJob("submissionMode: SidecarMode"))
		c.awaitRayJob("Running")
		connection, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
		check(c.t, err)
		jobs := dynamic.NewForConfigOrDie(connection).Resource(rayJobKind.resource()).Namespace(c.namespace)
		try := func(patch string, subresource ...string) string {
			_, err := jobs.Patch(c.t.Context(), "j", types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, subresource...)
			return fmt.Sprint(err)
		}
		const retry, refusal = `{"status":{"jobDeploymentStatus":"Retrying"}}`, "may only have a RayJob retried"
		contains(c.t, try(retry, "status"), "<nil>")
		contains(c.t, try(`{"spec":{"entrypoint":"other.py"}}`), "cannot patch resource")
		contains(c.t, try(`{"status":{"jobDeploymentStatus":"Failed"}}`, "status"), refusal)
		contains(c.t, try(`{"status":{"jobDeploymentStatus":"Retrying","rayClusterName":"other"}}`, "status"), refusal)
		contains(c.t, try(`{"status":{"jobDeploymentStatus":"Retrying","failed":5}}`, "status"), refusal)
		contains(c.t, try(`{"status":{"jobDeploymentStatus":"Retrying","rayClusterName":null}}`, "status"), refusal)
		contains(c.t, try(`{"status":{"jobDeploymentStatus":"WaitingForCluster"}}`, "status"), refusal)
		_, err = c.objectsOf(rayJobKind).Patch(c.t.Context(), "j", types.MergePatchType, []byte(`{"status":{"jobDeploymentStatus":"Complete"}}`), metav1.PatchOptions{}, "status")
		check(c.t, err)
		contains(c.t, try(retry, "status"), refusal)
	})
}

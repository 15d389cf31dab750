package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var trainJobKind = workloadKind{"trainer.kubeflow.org/v1alpha1", "TrainJob"}

// replicatedJob gives one item of a JobSet's list, whose pods fill a node each. More is further YAML entries.
func replicatedJob(name string, jobs, podsEach int, more string) string {
	return fmt.Sprintf("{name: %s, replicas: %d, template: {spec: {parallelism: %d, completions: %[3]d, backoffLimit: 0, template: {spec: {restartPolicy: Never, %s}}}}, %s},",
		name, jobs, podsEach, wholeNode, more)
}

// raySpec gives the entries of a RayCluster's spec. Workers is those of its one group.
func raySpec(workers string) string {
	return "headGroupSpec: {template: " + wholeNodeTemplate + "}, workerGroupSpecs: [{groupName: gpu, template: " + wholeNodeTemplate + ", " + workers + "}]"
}

func (c *cluster) removeWorkloads() {
	c.removeAll(jobSetKind, lwsKind, rayJobKind, rayClusterKind, statefulSetKind)
}

func testControllers(t *testing.T, plane *controlPlane) {
	const (
		exclusiveJobs   = "annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: " + leaf + "}"
		exclusiveGroups = "annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: " + leaf + "}"
		group           = "leaderWorkerTemplate: {size: 3, workerTemplate: " + wholeNodeTemplate + "}"
		afterLeader     = "dependsOn: [{name: leader, status: Ready}]"
	)
	plane.defineKinds(t, trainJobKind)
	plane.startControllers(t)
	run := func(name string, test func(*cluster)) {
		plane.run(t, name, func(c *cluster) {
			defer c.removeWorkloads()
			test(c)
		})
	}
	of := func(k workloadKind, metadata, spec string) func(*cluster, string) {
		return func(c *cluster, name string) { c.apply(k.object(name, metadata, spec)) }
	}
	leaderAnd := func(workers string) string {
		return "replicatedJobs: [" + replicatedJob("leader", 1, 1, "") + replicatedJob("workers", 2, 1, workers) + "]"
	}

	for name, r := range map[string]rivals{
		"JobSet":                    {submit: of(jobSetKind, "", leaderAnd("")), early: 3, says: "gang b needs 24 GPUs"},
		"JobSet InOrder":            {submit: of(jobSetKind, "", "startupPolicy: {startupPolicyOrder: InOrder}, "+leaderAnd("")), early: 1, says: twoToCome},
		"JobSet dependsOn Ready":    {submit: of(jobSetKind, "", leaderAnd(afterLeader)), early: 1, says: twoToCome},
		"JobSet exclusive-topology": {submit: of(jobSetKind, exclusiveJobs, "replicatedJobs: ["+replicatedJob("workers", 1, 3, "")+"]"), early: 1, says: twoToCome},

		"LeaderWorkerSet":                    {submit: of(lwsKind, "", group), early: 3, says: "gang b-0 needs 24 GPUs"},
		"LeaderWorkerSet LeaderReady":        {submit: of(lwsKind, "", "startupPolicy: LeaderReady, "+group), early: 1, says: twoToCome},
		"LeaderWorkerSet exclusive-topology": {submit: of(lwsKind, exclusiveGroups, group), early: 1, says: twoToCome},

		"RayCluster": {submit: of(rayClusterKind, "", raySpec("replicas: 1, numOfHosts: 2")), early: 3, says: "gang b needs 24 GPUs"},
	} {
		run(name, r.play)
	}

	run("a RayJob's submitter comes after its cluster, and is in no gang", func(c *cluster) {
		c.fleet(1, 2)
		c.schedule("")
		c.apply(rayJobKind.object("j", "", "entrypoint: main.py, rayClusterSpec: {"+raySpec("replicas: 2")+`},
  submitterPodTemplate: {spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: main, image: none}]}}`))
		c.awaitPods("j", 3)
		c.expectWaiting("j", "needs 24 GPUs")
		c.node("n2")
		c.bound("j", 4)
	})

	run("a RayCluster does not wait for autoscaled workers", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.apply(rayClusterKind.object("j", "", "enableInTreeAutoscaling: true, "+raySpec("minReplicas: 1, replicas: 3, maxReplicas: 8")))
		c.awaitPods("j", 4)
		c.expectWaiting("j", "needs 16 GPUs")
		c.node("n1")
		c.bound("j-gpu", 1)
		c.bound("j-head", 1)
	})

	// Trainer 2.3.0 makes such a JobSet: its torchtune runtimes have the initializers, and its MPI runtimes the launcher.
	run("a TrainJob's initializers finish before its trainers start whole", func(c *cluster) {
		c.fleet(1, 2)
		c.apply(queue("tuning", "quota: {gpu: 24}"))
		c.schedule("")
		c.apply(trainJobKind.object("j", "labels: {muster.dev/queue: tuning}", "trainer: {numNodes: 2}"))
		c.apply(jobSetKind.object("j", c.ownedBy(trainJobKind, "j"), "replicatedJobs: ["+
			replicatedJob("dataset-initializer", 1, 1, "")+replicatedJob("model-initializer", 1, 1, "")+
			replicatedJob("node", 1, 2, "dependsOn: [{name: dataset-initializer, status: Complete}, {name: model-initializer, status: Complete}]")+
			replicatedJob("launcher", 1, 1, "dependsOn: [{name: node, status: Ready}]")+"]"))
		c.finish("j", 2)
		c.expectWaiting("j-node", "gang j-node needs 24 GPUs")
		c.node("n2")
		c.bound("j-node", 2)
		c.bound("j-launcher", 1)
		c.expectQueue("tuning", "24 24 24 0 0 0 Valid")
	})

	run("exclusive Jobs wait until each has a domain that holds it", func(c *cluster) {
		c.fleet(1, 4)
		c.node("m0", spine, "0", leaf, "1")
		c.schedule("")
		c.apply(jobSetKind.object("j", exclusiveJobs, "replicatedJobs: ["+replicatedJob("workers", 2, 2, "")+"]"))
		c.awaitPods("j", 2)
		c.expectWaiting("j", twoToCome)
		c.node("m1", spine, "0", leaf, "1")
		nodes := c.bound("j", 4)
		c.expectSpan(nodes[:2], leaf, 1)
		c.expectSpan(nodes[2:], leaf, 1)
	})

	run("a JobSet with exclusive Jobs of unlike sizes, and a Job that is not, starts and is evicted whole", func(c *cluster) {
		exclusive := func(job string) string {
			return strings.Replace(job, "template: {spec:", "template: {metadata: {"+exclusiveJobs+"}, spec:", 1)
		}
		c.fleet(1, 3)
		c.node("m0", spine, "0", leaf, "1")
		c.node("unlabelled")
		c.schedule("")
		c.apply(jobSetKind.object("j", "", "replicatedJobs: ["+
			replicatedJob("driver", 1, 1, "")+exclusive(replicatedJob("large", 1, 3, ""))+exclusive(replicatedJob("small", 1, 2, ""))+"]"))
		c.awaitPods("j", 3)
		c.expectWaiting("j", "room for 3 pod(s)")
		c.node("m1", spine, "0", leaf, "1")
		c.bound("j", 6)
		c.expectOn("j-driver", "unlabelled")
		c.expectOn("j-large", "n0 n1 n2")
		c.expectOn("j-small", "m0 m1")

		c.submit(gang{name: "urgent", pods: 1, gpus: 8, spec: urgent})
		c.bound("urgent", 1)
		eventually(c.t, "no pod of the JobSet is left on a node", func() bool { return len(c.nodesOf("j")) == 0 })
	})

	run("each group of a LeaderWorkerSet is a gang, and an exclusive leader goes where its workers fit", func(c *cluster) {
		c.fleet(3, 2)
		c.node("m0", spine, "0", leaf, "1")
		c.schedule("")
		c.apply(lwsKind.object("j", exclusiveGroups, "replicas: 2, "+group))
		c.expectSpan(c.bound("j", 3), leaf, 1)
		c.node("m1", spine, "1", leaf, "2")
		c.expectSpan(c.bound("j", 6), leaf, 2)
	})

	run("a JobSet that restarts keeps its room", func(c *cluster) {
		c.fleet(1, 3)
		c.schedule("")
		c.apply(jobSetKind.object("j", "", "failurePolicy: {maxRestarts: 1}, "+leaderAnd("")))
		c.bound("j", 3)
		c.submit(gang{name: "thief", pods: 1, gpus: 8})
		c.expectWaiting("thief", "needs 8 GPUs")
		c.patch(c.pods("j-")[0].Name, `{"status":{"phase":"Failed"}}`, "status")
		eventually(c.t, "the second attempt runs", func() bool {
			c.expectWaiting("thief", "")
			return len(slices.DeleteFunc(c.pods("j-"), func(pod corev1.Pod) bool {
				return pod.Labels["jobset.sigs.k8s.io/restart-attempt"] != "1" || pod.Status.Phase != corev1.PodRunning
			})) == 3
		})
	})

	examples := map[string]func(*cluster){
		"jobset.yaml":     func(c *cluster) { c.expectSpan(c.bound("train", 5), leaf, 1) },
		"raycluster.yaml": func(c *cluster) { c.bound("ray", 3) },
		"leaderworkerset.yaml": func(c *cluster) {
			nodes := c.bound("model", 4)
			c.expectSpan(nodes[:2], leaf, 1)
			c.expectSpan(nodes[2:], leaf, 1)
		},
	}
	for name, expect := range examples {
		examples[name] = func(c *cluster) {
			defer c.removeWorkloads()
			expect(c)
		}
	}
	plane.examples(t, "../manifests/workloads", examples, func(c *cluster, _ string) {
		c.fleet(2, 2)
		c.schedule("")
	})
}

package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// multiHostKinds each create a workload whose minimum is one replica of two hosts, and describe the pods of its replicas.
var multiHostKinds = map[string]func(o *ownedWorld) (replica func(index int) jobSpec){
	"Ray":                    func(o *ownedWorld) func(int) jobSpec { return rayWorkers(o, true) },
	"Ray with no host names": func(o *ownedWorld) func(int) jobSpec { return rayWorkers(o, false) },
	"JobSet": func(o *ownedWorld) func(int) jobSpec {
		o.put("jobset.x-k8s.io/v1alpha2", "JobSet", "set", `annotations: {muster.dev/gang-size: "2"}`,
			"spec: {replicatedJobs: [{name: slice, replicas: 3, template: {spec: {parallelism: 2, template: {}}}}]}")
		return func(index int) jobSpec {
			name := fmt.Sprint("w-", index)
			o.put("batch/v1", "Job", name, controllerEntry("jobset.x-k8s.io/v1alpha2", "JobSet", "set"), "spec: {parallelism: 2}")
			return o.podsOf(name, name, 2).labelled("jobset.sigs.k8s.io/replicatedjob-name", "slice")
		}
	},
	"LeaderWorkerSet": func(o *ownedWorld) func(int) jobSpec {
		o.put("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws", `annotations: {muster.dev/gang: set, muster.dev/gang-size: "2"}`, "spec: {leaderWorkerTemplate: {size: 2}}")
		return func(index int) jobSpec {
			name := fmt.Sprint("w-", index)
			o.put("apps/v1", "StatefulSet", name, controllerEntry("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws"), "spec: {}")
			return o.podsOf(name, name, 2).labelled("leaderworkerset.sigs.k8s.io/worker-index", "1")
		}
	},
	"Volcano subgroups": func(o *ownedWorld) func(int) jobSpec {
		o.put("scheduling.volcano.sh/v1beta1", "PodGroup", "set", "",
			"spec: {minMember: 2, subGroupPolicy: [{name: workers, subGroupSize: 2, matchLabelKeys: [part], labelSelector: {matchLabels: {duty: work}}}]}")
		return func(index int) jobSpec {
			return singles(fmt.Sprint("w-", index), 2, 8).with("scheduling.k8s.io/group-name", "set").labelled("duty", "work").labelled("part", fmt.Sprint(index))
		}
	},
}

func rayWorkers(o *ownedWorld, named bool) func(int) jobSpec {
	o.put("ray.io/v1", "RayCluster", "set", "", "spec: {enableInTreeAutoscaling: true, workerGroupSpecs: [{groupName: g, minReplicas: 1, numOfHosts: 2}]}")
	o.node("cpu", 0, "pool", "cpu")
	head := o.podsOf("set", "head", 1).labelled("ray.io/node-type", "head").on("pool", "cpu")
	head.gpus = 0
	o.createPods(head)
	return func(index int) jobSpec {
		pods := o.podsOf("set", fmt.Sprint("w-", index), 2).labelled("ray.io/node-type", "worker").labelled("ray.io/group", "g")
		if !named {
			return pods
		}
		return pods.labelled("ray.io/worker-group-replica-name", fmt.Sprint("g-", index))
	}
}

func TestGangGrowsAndShrinksByWholeReplicas(t *testing.T) {
	for kind, declare := range multiHostKinds {
		story := func(name string, nodes int, tell func(o *ownedWorld, replica func(int) jobSpec)) {
			t.Run(kind+"/"+name, func(t *testing.T) {
				o := withOwners(withQueues(t, nodes))
				replica := declare(o)
				o.start(replica(0))
				o.expectRunning("w-0=2")
				tell(o, replica)
			})
		}
		story("it grows once a replica has all its pods", 4, func(o *ownedWorld, replica func(int) jobSpec) {
			o.start(replica(1).only(0, 1))
			o.expectRunning("w-1=0")
			o.expectSays("set", "WaitingForMembers", "grows by whole replicas, and that of pod w-1-0 has 1 of its 2 pods")
			o.start(replica(1).only(1, 1))
			o.expectRunning("w-1=2")
		})
		story("and room for them all", 5, func(o *ownedWorld, replica func(int) jobSpec) {
			o.start(replica(1), replica(2))
			o.crash()
			o.run(time.Minute)
			o.expectRunning("w-1=2 w-2=0")
		})
		story("preemption takes a replica", 4, func(o *ownedWorld, replica func(int) jobSpec) {
			o.start(replica(1))
			o.start(job("urgent", 1, 8).priority(9))
			o.expectRunning("w-0=2 w-1=0 urgent=1")
		})
		story("so does a drain", 4, func(o *ownedWorld, replica func(int) jobSpec) {
			o.start(replica(1))
			node := o.pods["w-1-0"].Spec.NodeName
			o.rules.tainted[nodeOf(o.pods["w-1-0"])] = true
			o.service(node, 0, 0)
			o.run(time.Second)
			o.expectRunning("w-0=2 w-1=0")
		})
		story("a lost host is replaced in its room", 4, func(o *ownedWorld, replica func(int) jobSpec) {
			o.start(replica(1))
			o.start(job("rival", 1, 8))
			o.remove("w-1-1")
			o.run(time.Second)
			o.start(replica(1).only(1, 1))
			o.run(time.Hour)
			o.expectRunning("w-1=2 rival=0")
		})
		story("or else its replica is given up", 4, func(o *ownedWorld, replica func(int) jobSpec) {
			o.start(replica(1))
			o.remove("w-1-1")
			o.run(repairTimeout - time.Second)
			o.expectEvicted("")
			o.run(time.Second)
			o.expectEvicted("w-1-0")
		})
	}
}

func TestReplicaOfAJobWithAFinishedPodIsWhole(t *testing.T) {
	o := withOwners(withQueues(t, 4))
	replica := multiHostKinds["JobSet"](o)
	o.start(replica(0), replica(1))
	o.succeed("w-1-0")
	o.put("batch/v1", "Job", "w-1", controllerEntry("jobset.x-k8s.io/v1alpha2", "JobSet", "set"), "spec: {parallelism: 2}, status: {succeeded: 1}")
	o.run(time.Hour)
	o.expectEvicted("")
}

func TestPodsThatOptOutAreInNoReplica(t *testing.T) {
	o := withOwners(withQueues(t, 1))
	o.start(multiHostKinds["Ray"](o)(0).with(keys.Gang, "false"))
	o.expectRunning("w-0=1")
}

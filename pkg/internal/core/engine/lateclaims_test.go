package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// leaderFirst creates a LeaderWorkerSet whose two workers come late and have that resource claim, and describes its pods. The leader needs no GPU.
func leaderFirst(o *ownedWorld, claim string) (leader, workers jobSpec) {
	o.put("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws", "",
		fmt.Sprintf("spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 3, workerTemplate: {spec: {resourceClaims: [{name: gpu, %s}]}}}}", claim))
	o.put("apps/v1", "StatefulSet", "llm-0", controllerEntry("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws"), "spec: {}")
	leader = o.podsOf("lws", "llm", 1).labelled("leaderworkerset.sigs.k8s.io/worker-index", "0")
	workers = o.podsOf("llm-0", "llm-0", 1).edit(func(p *corev1.Pod) {
		p.Labels = map[string]string{"leaderworkerset.sigs.k8s.io/worker-index": p.Name[len("llm-0-"):]}
	})
	leader.gpus, workers.gpus = 0, 0
	return leader, workers
}

func TestDevicesAreHeldForLatePods(t *testing.T) {
	o := withOwners(oneH100(t))
	leader, workers := leaderFirst(o, "resourceClaimTemplateName: eight")
	o.start(leader)
	o.expectSays("llm-0", "Blocked", "has not been made from template eight")

	o.put("resource.k8s.io/v1", "ResourceClaimTemplate", "eight", "", "spec: {spec: {devices: {"+exactly("count: 8, allocationMode: ExactCount")+"}}}")
	o.run(time.Second)
	o.expectRunning("llm=0")
	o.expectSays("llm-0", "Unschedulable", "needs 16 GPUs")

	o.machines(hardware.H100, hardware.Whole, "b").run(time.Second)
	o.start(job("thief", 1, 0).claiming("count: 1"))
	o.expectRunning("llm=1 thief=0")
	o.crash()
	for i := 1; i <= 2; i++ {
		o.start(workers.from(i).claiming("count: 8"))
	}
	o.expectRunning("llm=3 thief=0")

	o.remove(slices.Collect(maps.Keys(o.pods))...)
	for _, claim := range o.claims {
		o.deleteClaim(claim)
	}
	o.run(time.Minute)
	checkEmpty(t, o.engine)
}

func TestLatePodsThatShareAClaim(t *testing.T) {
	o := withOwners(oneH100(t))
	o.start(job("first", 1, 0).claiming("count: 1"))
	leader, workers := leaderFirst(o, "resourceClaimName: shared")
	o.store(o.newClaim("shared", exactly("count: 8")))
	o.start(leader)
	o.expectRunning("llm=0")
	o.remove("first-0")
	o.start(job("thief", 1, 0).claiming("count: 1"))
	o.expectRunning("llm=1 thief=0")
	for i := 1; i <= 2; i++ {
		o.start(workers.from(i).claiming("count: 8").sharing("shared"))
		o.expectRunning(fmt.Sprintf("llm=%d thief=0", 1+i))
	}
}

func TestOrderedStatefulSetStartsWithRoomForAStatedSize(t *testing.T) {
	o := withOwners(withQueues(t, 1))
	o.put("apps/v1", "StatefulSet", "db", "", "spec: {replicas: 5}")
	o.start(o.podsOf("db", "db", 1).size(2))
	o.expectSays("db", "Unschedulable", "room for 1 pod(s) that it will create")
	o.node("n1", 8)
	o.run(time.Second)
	o.expectRunning("db=1")
}

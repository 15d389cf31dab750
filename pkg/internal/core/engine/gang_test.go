package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

func TestGangWaitsWholeAndBlocksNobody(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("train", 4, 8), job("small", 1, 1))
	w.expectOn("train", "")
	w.expectOn("small", "n0")
	w.run(refreshAfter)
	w.expectWhy("train", "Unschedulable: gang train needs 32 GPUs (4 × 8); 23 are free")

	w.succeed("small-0")
	w.node("n3", 8, spine, "s0", leaf, "l0")
	w.run(0)
	w.expectOn("train", "n0 n1 n2 n3")
}

func TestOrderIsPriorityThenMinimumsThenAge(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.submit(job("elastic", 3, 8).size(1), job("old", 1, 8), job("urgent", 2, 8).priority(1), job("young", 1, 8))
	w.expectOn("urgent", "n0 n1")
	w.expectOn("elastic", "n2")
	w.expectOn("old", "n3")

	w.succeed("urgent-0", "urgent-1")
	w.run(0)
	w.expectOn("young", "n0")
	w.expectOn("elastic", "n2 n1")
	w.expectWhy("elastic", "Unschedulable: gang elastic has its minimum, and to grow it needs 8 GPUs more; 0 are free")
}

func TestMixedShapes(t *testing.T) {
	t.Run("the launcher leaves the workers their CPUs", func(t *testing.T) {
		w := newWorld(t).fleet(1, 1, 2)
		w.node("cpu", 0)
		w.submit(job("mpi", 1, 0).size(3).cpus(8), job("mpi", 2, 8).from(1).size(3).cpus(60))
		w.expectOn("mpi", "cpu n0 n1")
	})
	t.Run("largest first does not fit", func(t *testing.T) {
		w := newWorld(t)
		w.node("a", 7)
		w.node("b", 7)
		w.submit(job("j", 2, 3).size(6), job("j", 4, 2).from(2).size(6))
		w.expectOn("j", "a b a a b b")
	})
	t.Run("a small pod needs the one node that a large pod would take", func(t *testing.T) {
		w := newWorld(t)
		w.node("a", 8, "disk", "nvme")
		w.node("b", 8)
		w.submit(job("j", 1, 8).size(2), job("j", 1, 1).from(1).size(2).on("disk", "nvme"))
		w.expectOn("j", "b a")
	})
	t.Run("another member stands in for one that fits nowhere", func(t *testing.T) {
		w := newWorld(t).fleet(1, 1, 2)
		w.submit(job("j", 1, 16).size(2), job("j", 2, 8).from(1).size(2))
		w.expectOn("j", "n0 n1")
	})
}

func TestRoles(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.submit(job("llm", 4, 8).size(4).role("prefill", 2))
	w.expectWhy("llm", "WaitingForMembers: gang llm has only pods of role prefill, which makes up 2 of its 4")
	w.submit(job("llm", 1, 8).from(4).size(4).role("decode", 2))
	w.expectWhy("llm", "WaitingForMembers: gang llm has 1 of its 2 pods of role decode")
	w.submit(job("llm", 1, 8).from(5).size(4).role("decode", 2))
	for name, bound := range map[string]bool{"llm-0": true, "llm-1": true, "llm-2": false, "llm-3": false, "llm-4": true, "llm-5": true} {
		if holdsNode(w.pods[name]) != bound {
			t.Errorf("%s is on %q", name, w.pods[name].Spec.NodeName)
		}
	}
}

func TestElasticGangStartsWhereItCanGrow(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 4)
	w.occupy(8, "n0", "n1")
	w.submit(job("j", 4, 8).size(2).with(keys.TopologyRequired, leaf))
	w.expectOn("j", "n4 n5 n6 n7")
}

func TestRequiredDomainIsChosenOnceAJobsPodsHaveArrived(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 4)
	w.occupy(8, "n0", "n1")
	j := job("j", 4, 8).size(2).with(keys.TopologyRequired, leaf).ownedBy("job")
	for i := range j.pods {
		w.create(j.pod(i))
		w.run(arrivalsSettle / 2)
	}
	w.run(arrivalsSettle)
	w.expectOn("j", "n4 n5 n6 n7")
}

func TestSurplusTakesAllTheRoomThereIs(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 4)
	w.submit(job("j", 100, 1).size(3))
	if got := len(w.where("j")); got != 64 {
		t.Fatalf("%d pods run, want 64", got)
	}
}

func TestMembersThatRepelEachOther(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 2)
	w.rules.tainted["n4"], w.rules.tainted["n5"] = true, true
	w.submit(job("hosts", 2, 1).apart(corev1.LabelHostname), job("leaves", 3, 1).apart(leaf))
	w.expectOn("hosts", "n0 n1")
	w.expectWhy("leaves", "Unschedulable: gang leaves needs 3 GPUs (3 × 1); no way was found to fit more than 2 of these 3 pods together: "+
		"no node with room suits pod leaves-2; "+
		"ruled out: 4 node(s) were too near a sibling, 2 node(s) were tainted")

	delete(w.rules.tainted, "n5")
	w.events = append(w.events, event.RulesChanged{})
	w.run(time.Second)
	if got := w.spans(w.where("leaves"), leaf); got != 3 {
		t.Fatalf("leaves spans %d leaves, want 3", got)
	}
}

func TestRefusals(t *testing.T) {
	gated := func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "hold"}} }
	for want, jobs := range map[string][]jobSpec{
		"Unschedulable: gang j needs 32 GPUs (4 × 8); 28 are free where it may run; ruled out: 1 node(s) were tainted": {job("j", 4, 8)},
		"Unschedulable: gang j needs 24 GPUs (3 × 8); the nodes have room for 2 such pods; ruled out: 1 node(s) were tainted": {
			job("j", 3, 8),
		},
		"Unschedulable: gang j needs 16 GPUs (2 × 8) under one leaf; the best leaf has room for 1 such pod; ruled out: 1 node(s) were tainted": {
			job("j", 2, 8).with(keys.TopologyRequired, leaf),
		},
		"Unschedulable: gang j needs 24 GPUs (6 × 4), each segment under one leaf; the nodes have room for 2 of the 3 segments; on 2 nodes there is too little cpu; ruled out: 1 node(s) were tainted": {
			job("j", 6, 4).segments(2).cpus(40),
		},
		"Unschedulable: gang j needs 6 GPUs (6 × 1); the nodes have room for 5 such pods; on 5 nodes there is too little cpu; ruled out: 1 node(s) were tainted": {
			job("j", 6, 1).cpus(33),
		},
		"Unschedulable: gang j needs 32 GPUs (2 × 16); no node has more than 8":                          {job("j", 2, 16)},
		"Unschedulable: gang j needs 65 CPUs; no node has more than 64":                                  {job("j", 1, 1).cpus(65)},
		"WaitingForMembers: gang j has 2 of its 3 pods":                                                  {job("j", 2, 1).size(3)},
		"WaitingForMembers: gang j has 1 of its 2 pods, not counting 1 with scheduling gates":            {job("j", 1, 1).size(2), job("j", 1, 1).from(1).size(2).edit(gated)},
		`InvalidGang: gang j is invalid: muster.dev/gang is set, but no member has muster.dev/gang-size`: {job("j", 2, 1).without(keys.GangSize)},
		`InvalidGang: gang j is invalid: muster.dev/topology-required is "rack", and no node has that label`: {
			job("j", 2, 1).with(keys.TopologyRequired, "rack"),
		},
		`InvalidGang: gang j is invalid: members disagree on muster.dev/gang-size: it is "3" on pod j-1 and "2" on another`: {
			job("j", 1, 1).size(2), job("j", 1, 1).from(1).size(3),
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t).fleet(1, 3, 2)
			w.rules.tainted["n0"] = true
			w.occupy(4, "n1", "n2", "n4")
			w.submit(jobs...)
			w.expectWhy("j", want)
			w.submit(job("fine", 2, 1))
			w.expectOn("j", "")
			w.expectOn("fine", "n1 n1")
		})
	}
}

func TestObjectionsThatNoNodeWouldMeet(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.rules.veto = &planner.Objection{Kind: planner.NoNode, Reason: "no such claim"}
	w.submit(job("j", 2, 1))
	w.expectWhy("j", "Blocked: gang j cannot start, because of pod j-0: no such claim")

	w.rules.veto = &planner.Objection{Kind: planner.Failure, Reason: "timed out"}
	w.events = append(w.events, event.RulesChanged{})
	w.run(time.Minute)
	w.expectWhy("j", "SchedulerError: gang j cannot start, because of pod j-0: timed out")

	w.rules.veto = nil // No event tells of a fault that has passed.
	w.run(lastRetry)
	w.expectOn("j", "n0 n0")
}

func TestFixingAKeyStartsTheGang(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 1, 1).size(2), job("j", 1, 1).from(1).with(keys.GangSize, "two"))
	w.expectOn("j", "")
	w.pods["j-1"].Annotations[string(keys.GangSize)] = "2"
	w.announce(w.pods["j-1"])
	w.run(0)
	w.expectOn("j", "n0 n0")
}

func TestOneStuckPodDoesNotStandForItsLike(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.occupy(8, "n0")
	w.submit(job("j", 4, 8).size(2).edit(func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "n" + p.Name[2:]}} }))
	w.expectOn("j", "n1 n2 n3")
}

func TestMissingClaimIsTheObstacleOnAFullClusterToo(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.occupy(8, "n0")
	w.rules.veto = &planner.Objection{Kind: planner.NoNode, Reason: "no such claim"}
	w.submit(job("j", 1, 8).edit(func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "n0"}} }))
	w.expectWhy("j", "Blocked: gang j cannot start, because of pod j-0: no such claim")

	w.remove("on-n0")
	w.run(0)
	w.rules.veto = nil // No event tells of this.
	w.run(recheckEvery)
	w.expectOn("j", "n0")
}

func TestGangThatRulesOutManyNodesKeepsItsTurn(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 300)
	w.node("rare", 8, "model", "rare")
	w.occupy(8, "rare")
	w.submit(job("high", 1, 8).on("model", "rare").priority(9))
	w.remove("on-rare")
	w.submit(job("low", 1, 8).on("model", "rare"))
	w.expectOn("high", "rare")
}

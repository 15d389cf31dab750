package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

func TestRoomIsKeptForAReplacement(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("train", 2, 8), job("rival", 1, 8).priority(-1))
	w.remove("train-1")
	w.run(keepRoomFor - time.Second)
	w.expectOn("rival", "")
	w.submit(job("train", 1, 8).from(1).size(2))
	w.expectOn("train", "n0 n1")
	w.run(time.Hour)
	w.expectEvicted("")
}

func TestGangThatCannotBeRepairedIsEvictedAndKeepsItsAge(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("train", 3, 8), job("rival", 1, 8), job("younger", 3, 8))
	w.remove("train-2")
	w.run(keepRoomFor)
	w.expectOn("rival", "n2")
	w.submit(job("train", 1, 8).from(2).size(3))
	w.run(repairTimeout - keepRoomFor - time.Second)
	w.expectEvicted("")
	w.run(time.Second)
	w.expectEvicted("train-0 train-1")

	w.submit(job("train", 2, 8).size(3))
	w.succeed("rival-0")
	w.run(0)
	w.expectOn("train", "n0 n1 n2")
}

func TestDeletingAWholeGangFreesItsRoomAtOnce(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("train", 2, 8), job("next", 2, 8))
	w.remove("train-0")
	w.run(0)
	w.remove("train-1")
	w.run(0)
	w.expectOn("next", "n0 n1")
}

func TestFailedBind(t *testing.T) {
	t.Run("moves to another node", func(t *testing.T) {
		w := newWorld(t).fleet(1, 1, 3)
		w.refuseBind = func(b action.Binding) bool { return b.Node == "n1" }
		w.submit(job("j", 2, 8))
		w.expectWhy("j", "SchedulerError: gang j will be tried again: pod j-1 could not be bound to node n1: denied")
		w.run(time.Second)
		w.expectOn("j", "n0 n2")
	})
	t.Run("evicts the gang if it never succeeds", func(t *testing.T) {
		w := newWorld(t).fleet(1, 1, 2)
		w.refuseBind = func(b action.Binding) bool { return b.Pod.Name == "j-1" }
		w.submit(job("j", 2, 8))
		w.run(repairTimeout + time.Second)
		w.expectEvicted("j-0")
	})
}

func TestCrashMidBindResumesInTheSameDomainAheadOfOthers(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 4)
	w.createPods(job("half", 4, 8).with(keys.TopologyRequired, leaf))
	w.step()
	w.bind()
	w.createPods(job("rival", 7, 8).priority(9).polite())
	w.crash()
	w.run(0)
	w.expectOn("half", "n0 n1 n2 n3")
}

func TestSegmentsOfUnnumberedPodsOutliveACrash(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 2)
	w.submit(job("j", 4, 8).segments(2))
	w.expectOn("j", "n0 n1 n2 n3")
	w.remove("j-0")
	w.createPods(job("j", 1, 8).from(9).size(4).segments(2))
	w.crash()
	w.run(0)
	w.expectOn("j", "n1 n2 n3 n0")
}

func TestMembersThatSucceedStillCount(t *testing.T) {
	for name, then := range map[string]func(*world){
		"as it is":             func(*world) {},
		"after a crash":        (*world).crash,
		"once deleted":         func(w *world) { w.remove("j-0") },
		"deleted then a crash": func(w *world) { w.remove("j-0"); w.run(0); w.crash() },
		"when the pod that records it goes too": func(w *world) {
			w.remove("j-0")
			w.run(0)
			w.succeed("j-1")
			w.run(0)
			w.remove("j-1")
			w.run(0)
			w.crash()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 3)
			w.submit(job("j", 3, 8), job("next", 1, 8))
			w.succeed("j-0")
			w.run(0)
			w.expectOn("next", "n0")
			then(w)
			w.run(time.Hour)
			w.expectEvicted("")
		})
	}
}

func TestLastMemberIsReplacedAlone(t *testing.T) {
	for name, j := range map[string]jobSpec{"bare pods": job("j", 3, 8), "a Job": job("j", 3, 8).ownedBy("one")} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 3)
			w.submit(j)
			w.succeed("j-0", "j-1")
			w.remove("j-2")
			w.run(time.Second)
			w.create(j.pod(2))
			w.run(0)
			w.expectOn("j", "n0")
		})
	}
}

func TestAnEarlierJobOfTheSameNameDoesNotCount(t *testing.T) {
	for name, end := range map[string]func(*world){
		"succeeded":                 func(w *world) { w.succeed("j-0", "j-1") },
		"succeeded before a crash":  func(w *world) { w.succeed("j-0", "j-1"); w.crash() },
		"half succeeded":            func(w *world) { w.succeed("j-0"); w.remove("j-1") },
		"half succeeded and purged": func(w *world) { w.succeed("j-0"); w.run(0); w.remove("j-0", "j-1") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 2)
			w.submit(job("j", 2, 8).ownedBy("first"))
			end(w)
			w.run(0)
			w.occupy(8, "n0")
			w.submit(job("j", 2, 8).from(2).ownedBy("second"))
			w.expectOn("j", "")
		})
	}
}

func TestEditsAndFaultyNewcomersLeaveARunningGangAlone(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("j", 2, 8))
	w.pods["j-0"].Annotations[string(keys.GangSize)] = "9"
	w.announce(w.pods["j-0"])
	w.submit(job("j", 1, 8).from(2).size(5))
	w.run(time.Hour)
	w.expectOn("j", "n0 n1")
	w.expectEvicted("")
}

func TestTerminatingPodKeepsItsRoomUntilItIsGone(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("old", 1, 8), job("new", 1, 8))
	w.pods["old-0"].DeletionTimestamp = &w.pods["old-0"].CreationTimestamp
	w.announce(w.pods["old-0"])
	w.run(time.Hour)
	w.expectOn("new", "")
	w.remove("old-0")
	w.run(0)
	w.expectOn("new", "n0")
}

func TestResizedPodIsChargedAtItsNewSize(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("a", 1, 1).cpus(60), job("b", 1, 1).cpus(10))
	w.expectOn("b", "")
	delete(w.pods["a-0"].Spec.Containers[0].Resources.Requests, corev1.ResourceCPU)
	w.announce(w.pods["a-0"])
	w.run(0)
	w.expectOn("b", "n0")
}

func TestGangDeletedWhileBackingOffLeavesItsSuccessorAlone(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.refuseBind = func(action.Binding) bool { return true }
	w.submit(job("j", 2, 8))
	w.remove("j-0", "j-1")
	w.run(0)
	w.refuseBind = nil
	w.submit(job("j", 2, 8))
	w.run(time.Minute)
	w.succeed("j-0")
	w.run(time.Hour)
	w.expectOn("j", "n1")
}

func TestSpecOutlivesTheMemberThatSetIt(t *testing.T) {
	for name, jobs := range map[string][]jobSpec{
		"size": {job("j", 1, 8).size(3), job("j", 2, 8).from(1).without(keys.GangSize)},
		"role": {job("j", 1, 8).size(2).role("head", 1), job("j", 2, 8).from(1).role("worker", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 3)
			w.submit(jobs...)
			w.remove("j-0")
			w.crash()
			w.run(repairTimeout)
			w.expectEvicted("j-1 j-2")
		})
	}
}

func TestASuccessDoesNotCostALostMemberItsRoom(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("j", 2, 8).size(3), job("j", 1, 0).from(2).size(3), job("rival", 1, 8))
	w.remove("j-0")
	w.run(time.Second)
	w.succeed("j-2")
	w.run(time.Second)
	w.expectOn("rival", "")
}

func TestDeletedSuccessesCountForAJobsLateReplacement(t *testing.T) {
	w, j := newWorld(t).fleet(1, 1, 3), job("j", 3, 8).ownedBy("one")
	w.submit(j)
	w.succeed("j-0", "j-1")
	w.run(0)
	w.remove("j-0", "j-1", "j-2")
	w.run(6 * time.Minute)
	w.create(j.pod(2))
	w.run(0)
	w.expectOn("j", "n0")
}

func TestJobThatWaitsBehindOneOfTheSameNameStartsWhole(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("j", 2, 8).ownedBy("first"))
	w.submit(job("j", 2, 8).from(2).ownedBy("second"))
	w.succeed("j-0", "j-1")
	w.occupy(8, "n0")
	w.run(0)
	w.expectOn("j", "")
}

func TestBindThatHangsEvictsTheGang(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.createPods(job("j", 2, 8))
	w.step()
	w.bind()
	w.binds = nil
	w.run(repairTimeout - time.Second)
	w.expectEvicted("")
	w.run(time.Second)
	w.expectEvicted("j-0 j-1")
}

func TestSpareSegmentStandsInForOneThatCannotReturn(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 2)
	w.occupy(8, "n4", "n5")
	j := job("j", 6, 8).size(4).segments(2).ownedBy("one")
	w.submit(j)
	w.remove("j-1", "on-n4", "on-n5")
	w.rules.tainted["n1"] = true
	w.create(j.pod(1))
	w.run(time.Hour)
	w.expectOn("j", "n0 n2 n3 n4 n5")
}

func TestRepairTimeOutlastsLeaders(t *testing.T) {
	broken := func(t *testing.T) *world {
		w := newWorld(t).fleet(1, 1, 4)
		w.submit(job("j", 4, 8))
		w.remove("j-3")
		w.run(repairTimeout / 4)
		return w
	}
	t.Run("however many", func(t *testing.T) {
		w := broken(t)
		w.remove("j-0") // It had the mark.
		for range 2 {
			w.run(repairTimeout / 4)
			w.crash()
		}
		w.run(repairTimeout/4 - time.Second)
		w.expectEvicted("")
		w.run(time.Second)
		w.expectEvicted("j-1 j-2")
	})
	t.Run("one that comes after the deadline still repairs what it can", func(t *testing.T) {
		w := broken(t)
		w.now = w.now.Add(time.Hour)
		w.createPods(job("j", 1, 8).from(3).size(4))
		w.crash()
		w.run(time.Hour)
		w.expectOn("j", "n0 n1 n2 n3")
	})
	t.Run("one that stops after marking a part of the gang", func(t *testing.T) {
		w := broken(t)
		w.now = w.now.Add(repairTimeout)
		w.setNotice(w.pods["j-1"], w.now)
		w.crash()
		w.run(2 * adoptWithin)
		w.expectEvicted("j-0 j-1 j-2")
	})
	t.Run("but not the repair", func(t *testing.T) {
		w := broken(t)
		w.submit(job("j", 1, 8).from(3).size(4))
		w.run(time.Hour)
		w.remove("j-3")
		w.crash()
		w.run(repairTimeout - time.Second)
		w.expectEvicted("")
	})
}

func TestNewLeaderKeepsRoomForAReplacement(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("train", 2, 8), job("rival", 1, 8))
	w.remove("train-1")
	w.run(time.Second)
	w.crash()
	w.run(keepRoomFor - time.Second)
	w.expectOn("rival", "")
	w.submit(job("train", 1, 8).from(1).size(2))
	w.expectOn("train", "n0 n1")
}

func TestNewLeaderKeepsNoRoomForAGangThatIsHalfEvicted(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("victim", 2, 8).saves("1h"))
	w.submit(job("urgent", 2, 8).priority(9))
	w.remove("victim-0")
	w.crash()
	w.run(time.Second)
	w.expectSays("urgent", "WaitingForVictims", "gang team/victim")
}

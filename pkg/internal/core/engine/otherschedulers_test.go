package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// besideAnother is a world whose driver taints nodes.
func besideAnother(t *testing.T, nodes int, queues ...string) *world {
	w := withQueues(t, nodes, queues...)
	w.options.TaintHeldNodes = true
	w.crash()
	return w
}

// pendElsewhere has a pod of 8 GPUs wait for the default scheduler.
func (w *world) pendElsewhere(nominated types.NodeName) {
	pod := job("rival", 1, 8).pod(0)
	pod.UID, pod.Spec.SchedulerName = "rival", corev1.DefaultSchedulerName
	w.events = append(w.events, event.OtherPodPending{Pod: workload.Occupant(pod), Nominated: nominated})
}

func TestRoomIsGuardedFromBeforeTheEvictionUntilAfterTheBind(t *testing.T) {
	w := besideAnother(t, 2)
	w.submit(at("n0", job("victim", 1, 8)))
	w.onEvict = func(action.Evict) { w.expectTaints("n0") }
	w.createPods(at("n0", job("urgent", 1, 8).priority(9)))
	for len(w.binds) == 0 {
		w.step()
	}
	for range 5 { // The bind hangs.
		w.now = w.now.Add(taintLingers)
		w.step()
		w.expectTaints("n0")
	}
	w.run(2 * taintLingers)
	w.expectEvicted("victim-0")
	w.expectTaints("")
	if privateLen(w.engine.others, "taints", "holds")+privateLen(w.engine.others, "taints", "tainted") > 0 {
		t.Errorf("left behind: %+v", w.engine.others)
	}
}

func TestNewLeaderGuardsTheRoomOfVictimsThatAreLeaving(t *testing.T) {
	w := besideAnother(t, 1)
	w.submit(job("victim", 1, 8))
	w.setNotice(w.pods["victim-0"], w.now)
	w.terminate("victim-0")
	w.crash()
	w.run(10 * time.Second)
	w.expectTaints("n0")
	w.run(20*time.Second + overdueAfter + taintLingers) // It never goes.
	w.expectTaints("")
}

func TestNewLeaderHoldsTheRoomThatIsPartlyCleared(t *testing.T) {
	w := besideAnother(t, 2)
	w.recreates, w.staysUntilForced = false, func(p *corev1.Pod) bool { return p.Name == "victim-1" }
	w.submit(job("victim", 2, 8))
	w.submit(job("urgent", 2, 8).priority(9))
	w.setNotice(w.pods["victim-1"], w.now)
	w.crash()
	clear(w.heldTaints)
	w.submit(job("small", 1, 1))
	w.expectTaints("n0 n1")
	w.remove("victim-1")
	w.run(0)
	w.expectRunning("urgent=2 small=0")
}

func TestReservationIsGuardedOnlyWhileOthersWantGPUs(t *testing.T) {
	w := besideAnother(t, 2, "default: reserveAfter: 1m")
	w.submit(job("running", 1, 8), job("large", 2, 8))
	w.run(time.Hour)
	w.expectTaints("")
	w.pendElsewhere("")
	w.run(0)
	w.expectTaints("n0 n1")
	w.events = append(w.events, event.PodGone{UID: "rival"})
	w.run(taintLingers)
	w.expectTaints("")
}

func TestNominationIsRespected(t *testing.T) {
	preempted := func(t *testing.T) *world {
		w := besideAnother(t, 1)
		w.submit(job("ours", 2, 4).asJob())
		w.pendElsewhere("n0")
		victim := w.pods["ours-0"]
		victim.Status.Conditions = append(victim.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, Message: "default-scheduler: preempting"})
		w.terminate("ours-0")
		w.run(time.Second)
		w.remove("ours-0")
		w.submit(job("ours", 1, 4).size(2).asJob())
		w.run(time.Minute)
		w.expectRunning("ours=1")
		w.expectTaints("")
		return w
	}
	t.Run("and the preemption is told", func(t *testing.T) {
		w := preempted(t)
		if want := "gang ours is preempted on node n0 by another scheduler, for pod team/rival-0: default-scheduler: preempting"; len(w.preemptions) != 1 || w.preemptions[0].Message != want {
			t.Errorf("told %v", w.preemptions)
		}
	})
	t.Run("until it is withdrawn", func(t *testing.T) {
		w := preempted(t)
		w.pendElsewhere("")
		w.run(0)
		w.expectRunning("ours=2")
	})
	t.Run("or its scheduler has had long enough", func(t *testing.T) {
		w := preempted(t)
		w.run(nominationLasts - time.Second)
		w.expectRunning("ours=2")
	})
}

func TestDeviceThatIsAllocatedTwice(t *testing.T) {
	w := withQueues(t, 0).machines(hardware.H100, hardware.Whole, "n0")
	w.recreates = false
	w.submit(job("ours", 1, 0).claiming("count: 1").without(keys.Gang), job("bystander", 1, 0).claiming("count: 1"))

	theirs := job("theirs", 1, 0).claiming("count: 1").sharing("twin").pod(0)
	theirs.Spec.SchedulerName, theirs.Spec.NodeName = corev1.DefaultSchedulerName, "n0"
	twin := w.newClaim("twin", exactly("count: 1"))
	twin.Status.Allocation = w.claims[*w.pods["ours-0"].Spec.ResourceClaims[0].ResourceClaimName].Status.Allocation.DeepCopy()
	w.store(twin)
	w.create(theirs)
	w.step()
	w.expectEvicted("ours-0")
	if w.evictions[0].Reason != reasons.DeviceConflict {
		t.Errorf("evicted as %s", w.evictions[0].Reason)
	}
}

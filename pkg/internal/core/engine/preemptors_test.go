package engine

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

func (j jobSpec) saves(timeout string) jobSpec { return j.with(keys.CheckpointTimeout, timeout) }

func TestNewPodCannotPinARunningGang(t *testing.T) {
	w := withQueues(t, 2, "a: quota: {gpu: 16}", "b:")
	w.submit(job("b", 2, 8).in("b"))
	w.submit(job("b", 1, 0).from(2).size(2).in("b").with(keys.Preemptible, "false"))
	w.submit(job("a", 2, 8).in("a"))
	w.expectRunning("a=2")
}

func TestQuotaComesBackInTimeDespite(t *testing.T) {
	for name, obstacle := range map[string]func(*world){
		"another owner's longer notice": func(w *world) {
			w.submit(job("b", 2, 8).in("b").saves("1h"))
			w.submit(job("slow", 1, 8).in("slow"))
		},
		"a borrower's preemption that has begun": func(w *world) {
			w.submit(job("c1", 1, 8).in("b").saves("1h"), job("c2", 1, 8).in("b").saves("1h"))
			w.submit(job("high", 2, 8).in("b").priority(9))
			w.answer("c1-0")
		},
		"a pod with a day to stop": func(w *world) {
			w.submit(job("c1", 1, 8).in("b"), job("c2", 1, 8).in("b"))
			w.pods["c1-0"].DeletionTimestamp = &metav1.Time{Time: w.now.Add(24 * time.Hour)}
			w.announce(w.pods["c1-0"])
		},
		"a bind that hangs": func(w *world) {
			w.submit(job("b", 2, 7).in("b"))
			w.createPods(job("b", 1, 1).from(2).size(2).in("b"))
			w.step()
			w.binds = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 2, "a: quota: {gpu: 8}, reclaimWithin: 1m", "slow: quota: {gpu: 8}, reclaimWithin: 2h", "b:")
			obstacle(w)
			w.submit(job("a", 1, 8).in("a"))
			w.run(time.Minute)
			w.expectRunning("a=1")
		})
	}
}

func TestBackfillCannotStarveAReservation(t *testing.T) {
	for name, backfill := range map[string]func(*world){
		"by growing into held room": func(w *world) { w.submit(job("g", 1, 8).from(1).size(1).with(keys.Preemptible, "true")) },
		"behind a budget": func(w *world) {
			w.set(event.DisruptionBudgetSet{Namespace: "team", Name: "budget", Selector: labels.Everything(), Allowed: 0})
			w.submit(job("h", 1, 8).with(keys.Preemptible, "true"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 3, "default: reserveAfter: 0s")
			w.submit(job("long", 1, 8).with(keys.Runtime, "1h"), job("g", 1, 8).with(keys.Preemptible, "true"))
			w.submit(job("big", 2, 8))
			backfill(w)
			w.succeed("long-0")
			w.run(time.Hour)
			w.expectRunning("big=2")
		})
	}
}

func TestWorkThatCannotBeEvicted(t *testing.T) {
	pinned := func(name string) jobSpec { return job(name, 1, 8).in("a").with(keys.Preemptible, "false") }
	t.Run("takes no more than its quota", func(t *testing.T) {
		w := withQueues(t, 2, "a: quota: {gpu: 8}")
		w.submit(job("v1", 1, 8).in("a").saves("1m"), job("v2", 1, 8).in("a").saves("1m"))
		w.submit(pinned("p1").priority(9), pinned("p2").priority(9))
		w.run(time.Hour)
		w.expectEvicted("v1-0")
	})
	t.Run("reserves none of the limit while it waits for quota", func(t *testing.T) {
		w := withQueues(t, 4, "a: quota: {gpu: 8}, limit: {gpu: 16}, reserveAfter: 0s")
		w.submit(pinned("p1"), pinned("p2"))
		w.submit(job("train", 1, 8).in("a"))
		w.expectRunning("train=1")
	})
}

func TestSurplusUnderNotice(t *testing.T) {
	t.Run("stays once it is part of the minimum", func(t *testing.T) {
		w := withQueues(t, 3)
		w.submit(job("j", 3, 8).size(2).saves("1m"))
		w.submit(job("urgent", 1, 8).priority(9))
		w.events = append(w.events, event.NodeGone{Name: "n0"})
		w.remove("j-0")
		w.run(time.Hour)
		w.expectEvicted("j-1 j-2")
	})
	t.Run("is not evicted for surplus that finds free room", func(t *testing.T) {
		w := withQueues(t, 2)
		w.submit(job("low", 1, 8).saves("1m"))
		w.submit(job("urgent", 2, 8).size(1).priority(9))
		w.node("new", 8)
		w.run(time.Hour)
		w.expectEvicted("")
	})
}

func TestPreemptorThatGoesAsItsVictimAnswersEvictsNobody(t *testing.T) {
	w := saving(t)
	w.submit(job("urgent", 1, 8).priority(9))
	w.remove("urgent-0")
	w.answer("train-0", "train-1")
	w.expectEvicted("")
}

func TestRepairCutsNoticeShortRatherThanTimeOut(t *testing.T) {
	w, train := withQueues(t, 3, "a: quota: {gpu: 16}"), job("train", 2, 8).in("a")
	w.submit(train, job("borrower", 1, 8).saves("1h"))
	w.events = append(w.events, event.NodeGone{Name: "n1"})
	w.remove("train-1")
	w.create(train.pod(1))
	w.run(repairTimeout)
	w.expectEvicted("borrower-0")
	w.expectRunning("train=2")
}

// A gang within its quota is moved only because it can save its work, so nothing may cut its notice short.
func TestARepairMovesOnlyGangsWhoseNoticeEndsInTime(t *testing.T) {
	repairing := func(t *testing.T, timeout string) *world {
		w := withQueues(t, 4, "a: quota: {gpu: 16}, reclaimWithin: 1s", "b: quota: {gpu: 8}")
		w.ownersLive = true
		train := job("train", 2, 8).in("a")
		w.submit(train)
		for i := range 2 {
			w.submit(singles(fmt.Sprint("s", i), 1, 4).in("b").ownedBy(fmt.Sprint("s", i)).saves(timeout))
			w.occupy(4, fmt.Sprint("n", 2+i))
			w.run(0)
		}
		w.remove("on-n2", "on-n3")
		w.events = append(w.events, event.NodeGone{Name: "n1"})
		w.remove("train-1")
		w.create(train.pod(1))
		return w
	}
	t.Run("a short one is given whole", func(t *testing.T) {
		w := repairing(t, "20s")
		w.run(20 * time.Second)
		w.expectEvicted("")
		w.run(5 * time.Second)
		w.expectRunning("train=2 s0=1 s1=1")
	})
	t.Run("a long one keeps its gang in place", func(t *testing.T) {
		w := repairing(t, "1h")
		w.run(repairTimeout - time.Second)
		w.expectEvicted("")
	})
}

func TestDeletedQueueStillCountsTowardItsParentsLimit(t *testing.T) {
	w := withQueues(t, 4, "p: limit: {gpu: 16}", "a: parent: p", "b: parent: p")
	w.submit(job("a", 2, 8).in("a"))
	w.set(event.QueueGone{Name: "a"})
	w.submit(job("b", 2, 8).in("b"))
	w.expectRunning("a=2 b=0")
}

func TestPriorityPreemptsAtAProductLimit(t *testing.T) {
	w := withQueues(t, 0, "default: limit: {gpu/H100: 8}")
	w.node("a", 8, currency.ProductLabel, "H100")
	w.node("b", 8, currency.ProductLabel, "H100")
	w.submit(job("low", 1, 8))
	w.submit(job("high", 1, 8).priority(9))
	w.expectRunning("low=0 high=1")
}

func TestBackfilledSurplusDoesNotPutItsGangsMinimumAtRisk(t *testing.T) {
	w := withQueues(t, 2, "default: reserveAfter: 0s")
	w.submit(job("filler", 1, 8).with(keys.Preemptible, "true"))
	w.submit(job("big", 2, 8))
	w.submit(job("filler", 1, 8).from(1).size(1).with(keys.Preemptible, "true"))
	w.run(time.Hour)
	w.expectRunning("filler=2 big=0")
	w.expectEvicted("")
}

package engine

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func TestEvictedWorkKeepsItsPlaceInLine(t *testing.T) {
	for name, evicted := range map[string]jobSpec{"gang": job("old", 1, 8).asJob(), "lone pod": job("old", 1, 8).asJob().without(keys.Gang)} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1)
			w.recreates = false
			w.submit(evicted)
			w.submit(job("young", 1, 8), job("urgent", 1, 8).priority(9))
			w.run(5 * time.Second) // No pod of it exists meanwhile.
			w.submit(evicted)
			w.remove("urgent-0")
			w.run(0)
			w.expectRunning("old=1 young=0")
		})
	}
}

func TestAnotherJobOfTheSameNameInheritsNoPlace(t *testing.T) {
	w := withQueues(t, 1)
	w.recreates = false
	w.submit(job("old", 1, 8).asJob())
	w.submit(job("young", 1, 8), job("urgent", 1, 8).priority(9))
	w.submit(job("old", 1, 8).ownedBy("another"))
	w.remove("urgent-0")
	w.run(0)
	w.expectRunning("old=0 young=1")
}

func TestGangRestartsOnceItsEvictedPodsHaveStopped(t *testing.T) {
	w := withQueues(t, 2)
	w.staysUntilForced = func(*corev1.Pod) bool { return true }
	w.submit(job("train", 1, 8).asJob())
	w.submit(at("n0", job("urgent", 1, 8).priority(9)))
	w.submit(job("train", 1, 8).from(1).asJob())
	w.run(10 * time.Second)
	w.expectSays("train", "WaitingForTermination", "may still be saving their work")
	w.remove("train-0")
	w.run(0)
	w.expectOn("train", "n1")
}

func TestSurvivorsOutlastAJobsBackOff(t *testing.T) {
	lose := func(t *testing.T) *world {
		w := withQueues(t, 8)
		w.recreates = false
		w.submit(job("train", 8, 8).asJob(), job("rival", 1, 8))
		for i := range 5 {
			w.remove(fmt.Sprint("train-", i))
		}
		w.run(160 * time.Second)
		w.expectRunning("train=3 rival=0")
		return w
	}
	t.Run("and are joined by the replacements", func(t *testing.T) {
		w := lose(t)
		w.submit(job("train", 5, 8).size(8).asJob())
		w.run(time.Hour)
		w.expectRunning("train=8")
		w.expectEvicted("")
	})
	t.Run("but no longer", func(t *testing.T) {
		w := lose(t)
		w.run(jobBackOffMargin)
		w.expectRunning("train=0 rival=1")
	})
	t.Run("under a new leader, which has the Job's own count", func(t *testing.T) {
		w := lose(t)
		w.crash()
		for _, pod := range w.members("train") {
			w.events = append(w.events, event.PodSet{Pod: workload.Derive(pod, workload.Derivation{JobFailures: 5})})
		}
		w.run(jobBackOffMargin - time.Second)
		w.expectEvicted("")
		w.run(time.Second)
		w.expectRunning("train=0")
	})
}

// twoJobs is a gang of Jobs a and b, with a pod each.
func twoJobs(t *testing.T) (w *world, b jobSpec) {
	w, b = withQueues(t, 2), job("b", 1, 8).asJob().with(keys.Gang, "both").size(2)
	w.submit(job("a", 1, 8).asJob().with(keys.Gang, "both").size(2), b)
	w.expectRunning("a=1 b=1")
	return w, b
}

func (w *world) seeJob(name string, created, completed time.Time) {
	job := event.JobSeen{UID: types.UID(name), Gang: workload.GangID{Namespace: "team", Name: "both"}, Pods: 1, Created: created, Completed: completed}
	if !completed.IsZero() {
		job.Succeeded = 1
	}
	w.events = append(w.events, job)
}

func TestNewLeaderRemembersAFinishedJob(t *testing.T) {
	t.Run("that was deleted while nobody led", func(t *testing.T) {
		w, _ := twoJobs(t)
		w.succeed("a-0")
		w.run(0)
		w.remove("a-0")
		w.publishAndCrash()
		w.run(time.Hour)
		w.expectEvicted("")
	})
	t.Run("while no member is bound", func(t *testing.T) {
		w, _ := twoJobs(t)
		w.succeed("a-0")
		w.run(0)
		w.remove("a-0")
		w.submit(job("urgent", 2, 8).priority(9))
		w.publishAndCrash()
		w.remove("urgent-0", "urgent-1")
		w.run(0)
		w.expectRunning("b=1")
	})
	t.Run("that no scheduler saw finish", func(t *testing.T) {
		w, b := twoJobs(t)
		began := w.now
		w.run(time.Minute)
		w.remove("a-0", "b-0")
		w.createPods(b)
		w.crash()
		w.seeJob("a", began, w.now)
		w.seeJob("b", began, time.Time{})
		w.run(0)
		w.expectRunning("b=1")
	})
}

func TestFinishedJobOfAnEarlierGangDoesNotCount(t *testing.T) {
	for name, overlap := range map[string]time.Duration{"before": -time.Minute, "while the next was being submitted": time.Minute} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 2)
			w.seeJob("old-a", w.now.Add(-time.Hour), w.now.Add(overlap))
			w.seeJob("old-b", w.now.Add(-time.Hour), w.now.Add(overlap))
			w.seeJob("b", w.now, time.Time{})
			w.submit(job("b", 1, 8).asJob().with(keys.Gang, "both").size(2))
			w.expectWhy("both", "WaitingForMembers: gang both has 1 of its 2 pods")
		})
	}
}

func TestRoomKeptForABackOffGivesWayToQuota(t *testing.T) {
	w := withQueues(t, 8, "owner: quota: {gpu: 64}", "borrower:")
	w.submit(job("train", 8, 8).asJob().in("borrower"))
	for i := range 7 {
		w.remove(fmt.Sprint("train-", i))
	}
	w.submit(job("rightful", 4, 8).in("owner"))
	w.run(keepRoomFor)
	w.expectRunning("rightful=4")
}

func TestFinishedWorkIsNotStartedAgainWhileItsJobRecounts(t *testing.T) {
	w := withQueues(t, 1)
	w.events = append(w.events, event.SuccessUncounted{Job: "sweep"})
	w.submit(job("sweep", 1, 8).asJob().without(keys.Gang))
	w.run(recountWithin - time.Second)
	w.expectRunning("sweep=0")
	w.run(time.Second)
	w.expectRunning("sweep=1")
}

func TestEvictedPodDoesNotTakeAReservationFromAGangThatWaitedMeanwhile(t *testing.T) {
	w := withQueues(t, 2, "default: reserveAfter: 1m")
	w.submit(job("old", 1, 8).asJob().without(keys.Gang), job("long", 1, 8))
	w.submit(job("large", 2, 8))
	w.run(time.Hour)
	w.submit(at("n0", job("urgent", 1, 8).priority(9)))
	w.run(time.Hour)
	w.remove("urgent-0")
	w.run(time.Hour)
	w.remove("long-0")
	w.run(0)
	w.expectRunning("large=2 old=0")
}

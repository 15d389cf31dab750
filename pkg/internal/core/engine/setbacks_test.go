package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
)

// withLongSweep has one node, on which the first of alice's trials has run for four hours. The others wait.
func withLongSweep(t *testing.T, trials jobSpec) *world {
	w := withQueues(t, 1)
	w.submit(trials)
	w.run(4 * time.Hour)
	return w
}

func TestAQuickJobPassesItsUsersLongSweep(t *testing.T) {
	w := withLongSweep(t, sweep("alice", 5, 8))
	w.submit(job("test", 1, 8).by("alice"))
	w.run(11 * time.Minute) // It then takes the reservation over.
	w.expectSays("test", "Unschedulable", "it is number 1 in queue")
	w.expectSays("alice-1", "Unschedulable", "its user's newer work may pass it")
	w.finishOldest()
	w.expectRunning("test=1 alice=0")
	w.finishOldest()
	w.expectRunning("alice=1")
}

func TestAQuickJobPassesASweepThatHasProvedLongWhileNothingHappened(t *testing.T) {
	w := newWorld(t)
	w.restart(policy.Options{HalfLife: 168 * time.Hour, Setback: 72 * time.Hour})
	w.node("n0", 1)
	w.submit(sweep("alice", 3, 1))
	w.run(2 * time.Hour)
	w.submit(job("test", 1, 1).by("alice"))
	w.run(time.Hour)
	w.finishOldest()
	w.expectRunning("test=1 alice=0")
}

func TestAJobThatDeclaresALongerRunDoesNotPassASweep(t *testing.T) {
	for runtime, running := range map[string]string{"168h": "test=0 alice=1", "5m": "test=1 alice=0"} {
		w := withLongSweep(t, sweep("alice", 5, 8))
		w.submit(job("test", 1, 8).by("alice").with(keys.Runtime, runtime))
		w.run(11 * time.Minute)
		w.finishOldest()
		w.expectRunning(running)
	}
}

func TestWhatIsNotSetBack(t *testing.T) {
	replica := func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "ReplicaSet" }
	for name, setUp := range map[string]func(t *testing.T) *world{
		"a sweep whose trials take half an hour": func(t *testing.T) *world {
			w := withQueues(t, 1)
			w.submit(sweep("alice", 9, 8))
			for range 4 {
				w.run(30 * time.Minute)
				w.finishOldest()
			}
			return w
		},
		"pods that were submitted apart": func(t *testing.T) *world {
			w := withQueues(t, 1)
			w.submit(sweep("alice", 1, 8))
			w.run(time.Hour)
			w.submit(sweep("alice", 1, 8).from(1))
			w.run(3 * time.Hour)
			return w
		},
		"replicas": func(t *testing.T) *world {
			return withLongSweep(t, singles("alice", 5, 8).by("alice").ownedBy("set").edit(replica))
		},
		"a sweep that has waited out its setback": func(t *testing.T) *world {
			w := withLongSweep(t, sweep("alice", 5, 8))
			w.run(11 * time.Hour) // There are at most 14 steps, of an hour here.
			return w
		},
		"anything, if that is turned off": func(t *testing.T) *world {
			w := withLongSweep(t, sweep("alice", 5, 8))
			w.restart(policy.Options{HalfLife: time.Hour})
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := setUp(t)
			w.submit(job("test", 1, 8).by("alice"))
			w.run(11 * time.Minute)
			w.finishOldest()
			w.expectRunning("test=0 alice=1")
		})
	}
}

func TestASweepThatTakesAWhileToSubmitStaysInOrder(t *testing.T) {
	w := withQueues(t, 1)
	for i := range 30 {
		w.submit(sweep("alice", 1, 8).from(i))
		w.run(time.Minute)
	}
	for i := range 29 {
		w.run(time.Hour)
		w.finishOldest()
		if next := fmt.Sprint("alice-", i+1); !holdsNode(w.pods[next]) {
			t.Fatalf("%v runs before %s", placedPods(w), next)
		}
	}
}

func TestASetbackCostsAUserNoTurn(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(sweep("alice", 5, 8))
	w.run(time.Second)
	w.remove("alice-1")
	w.submit(job("held", 1, 8).by("bob").priority(1))
	w.run(4 * time.Hour)
	w.submit(job("next", 1, 8).by("bob"))
	w.finishOldest()
	w.expectRunning("alice=1 next=0")
}

func TestANewLeaderLearnsTheSetbackFromTheTrialsThatRun(t *testing.T) {
	w := withLongSweep(t, sweep("alice", 5, 8))
	w.publishAndCrash()
	w.submit(job("test", 1, 8).by("alice"))
	w.run(11 * time.Minute)
	w.finishOldest()
	w.expectRunning("test=1 alice=0")
}

func TestAnEvictedTrialKeepsItsPlaceAheadOfYoungerWork(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(sweep("alice", 9, 8))
	w.run(4 * time.Hour)
	w.submit(job("later", 1, 8).by("alice"))
	w.submit(job("urgent", 1, 8).by("alice").priority(1))
	w.run(time.Minute)
	w.expectRunning("urgent=1 alice=1")
	w.remove("urgent-0")
	w.run(0)
	w.expectRunning("alice=2 later=0")
}

func TestASubmissionIsForgottenWithItsLastPod(t *testing.T) {
	w := withLongSweep(t, sweep("alice", 3, 8))
	for range 3 {
		w.finishOldest()
	}
	w.run(time.Hour)
	if paths := pathsTo(w.engine, "queueing.submission"); len(paths) > 0 {
		t.Errorf("it is still reached through %s", strings.Join(paths, ", "))
	}
}

func TestYoungerGangsDoNotTakeTheShareThatAReservedGangNeeds(t *testing.T) {
	// Each queue is entitled to 3 of the 6 nodes. The large gang needs 2, beside the 2 that its queue has.
	w := withQueues(t, 6, "a", "b")
	w.submit(singles("early", 2, 8).in("a"), singles("other", 9, 8).in("b"))
	w.submit(job("large", 2, 8).in("a"))
	w.run(11 * time.Minute)
	w.submit(job("younger", 1, 8).in("a"))
	w.run(2 * time.Hour)
	w.expectRunning("early=2 other=4 younger=0")
	w.remove("early-0")
	w.run(time.Minute)
	w.expectRunning("large=2 younger=0")
}

func TestAReservationTakesNothingFromItsQueuesQuota(t *testing.T) {
	w := withQueues(t, 6, "a: quota: {gpu: 24}", "b: quota: {gpu: 24}")
	w.submit(singles("early", 2, 8).in("a"), singles("other", 9, 8).in("b"))
	w.submit(job("large", 2, 8).in("a"))
	w.run(11 * time.Minute)
	w.submit(job("younger", 1, 8).in("a"))
	w.run(10 * time.Minute)
	w.expectRunning("younger=1")
}

func TestAWideSweepIsNotSetBackBeforeItsTrialsHaveRunLong(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(sweep("alice", 17, 1))
	w.run(4 * time.Minute)
	w.submit(job("test", 1, 1).by("alice").cpus(2))
	w.finishOldest()
	w.expectRunning("test=0 alice=8")
}

func TestAReservationTakesNothingFromAParentsQuota(t *testing.T) {
	w := withQueues(t, 6, "department: quota: {gpu: 24}", "a: parent: department", "b: quota: {gpu: 24}")
	w.submit(singles("early", 2, 8).in("a"), singles("other", 9, 8).in("b"))
	w.submit(job("large", 2, 8).in("a"))
	w.run(11 * time.Minute)
	w.submit(job("younger", 1, 8).in("a"))
	w.run(10 * time.Minute)
	w.expectRunning("younger=1")
}

func TestAReservationBeyondItsQueuesEntitlementCostsTheOthersNothing(t *testing.T) {
	w := withQueues(t, 6, "a", "b")
	w.submit(singles("other", 9, 8).in("b"))
	w.submit(job("large", 4, 8).in("a"))
	w.run(11 * time.Minute)
	w.submit(job("younger", 1, 8).in("a"))
	w.run(2 * time.Hour)
	w.expectRunning("younger=1")
}

func TestAnEvictedTrialReturnsToThePlaceFromWhichItStarted(t *testing.T) {
	w := withLongSweep(t, sweep("alice", 5, 8))
	w.setQueue("default", "reserveAfter: 100h") // A reservation would come before any place in line.
	w.finishOldest()
	w.submit(job("test", 1, 8).by("alice"))
	w.run(11 * time.Minute)
	w.submit(job("urgent", 1, 8).by("alice").priority(1))
	w.run(time.Minute)
	w.remove("urgent-0")
	w.run(0)
	w.expectRunning("test=1")
	w.finishOldest()
	if running := placedPods(w); len(running) != 1 || !strings.HasPrefix(running[0], "alice-1") {
		t.Errorf("%v runs before the trial that was evicted", running)
	}
}

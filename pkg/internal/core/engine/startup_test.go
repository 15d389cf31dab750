package engine

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func patientFor(timeout string, j jobSpec) jobSpec { return j.asJob().with(keys.ReadyTimeout, timeout) }

func TestGangThatNeverStartsBacksOff(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(patientFor("30m", job("stuck", 2, 8).priority(9)))
	for attempt, retry := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
		w.report(containerRuns, "stuck-0")
		w.report(imageNeverPulls, "stuck-1")
		w.run(30*time.Minute - time.Second)
		w.expectRunning("stuck=2")
		w.run(time.Second)
		w.expectRunning("stuck=0")
		if attempt == 0 {
			w.expectLastEviction("StartTimeout: gang stuck gives up its GPUs: pod stuck-1 did not start on node n1 within 30m0s: container  is in ImagePullBackOff")
		}
		w.run(retry - time.Second)
		w.expectSays("stuck", "BackingOff", "is in ImagePullBackOff")
		w.run(time.Second)
		w.expectRunning("stuck=2")
	}
}

func TestGangThatFailedToStartEvictsNobody(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(patientFor("30m", job("stuck", 2, 8).priority(9)), job("honest", 2, 8))
	w.run(30 * time.Minute)
	w.expectRunning("stuck=0 honest=2")
	w.run(30*time.Minute - time.Second)
	w.expectSays("stuck", "Unschedulable", "it failed to start, and so may evict nothing until 2030-01-01T01:00:00Z")
	w.expectEvicted("stuck-0 stuck-1")
	w.run(time.Second)
	w.expectRunning("stuck=2 honest=0")
}

func TestCorrectedGangDoesNotBackOff(t *testing.T) {
	w := withQueues(t, 2)
	w.recreates = false
	stuck := patientFor("1m", job("stuck", 2, 8))
	w.submit(stuck)
	w.run(time.Minute)
	w.submit(stuck.edit(func(p *corev1.Pod) { p.Spec.Containers[0].Image = "corrected" }))
	w.expectRunning("stuck=2")
}

func TestOnlyStuckSurplusGoes(t *testing.T) {
	w := withQueues(t, 3)
	w.submit(patientFor("1m", job("elastic", 3, 8).size(2)))
	w.report(containerRuns, "elastic-0", "elastic-1")
	w.run(time.Minute)
	w.expectEvicted("elastic-2")
}

func TestCrashLoop(t *testing.T) {
	// crash has the container run for that long, and then wait to be restarted.
	crash := func(w *world, after time.Duration) {
		status := containerRuns
		if old := w.pods["j-0"].Status.ContainerStatuses; len(old) > 0 {
			status.RestartCount, status.LastTerminationState = old[0].RestartCount+1, old[0].LastTerminationState
		}
		began := w.now
		w.report(status, "j-0")
		w.run(after)
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		status.LastTerminationState = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: metav1.NewTime(began), FinishedAt: metav1.NewTime(w.now)}}
		w.report(status, "j-0")
		w.run(0)
	}
	t.Run("is not reset by short runs", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(patientFor("30m", job("j", 1, 8)))
		for range 6 {
			crash(w, 5*time.Minute)
		}
		w.expectEvicted("")
		crash(w, 5*time.Minute)
		w.expectLastEviction("CrashLoop: gang j gives up its GPUs: pod j-0 kept crashing on node n0 for 30m0s: container  exited with 1, and has been restarted 6 time(s)")
	})
	t.Run("is not a crash now and then", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(patientFor("30m", job("j", 1, 8)))
		crash(w, time.Second)
		for range 5 {
			crash(w, time.Hour)
		}
		w.expectEvicted("")
	})
}

func TestMemberWhosePodsKeepFailing(t *testing.T) {
	for ran, want := range map[time.Duration]string{9 * time.Minute: "train-0", 11 * time.Minute: ""} {
		w := withQueues(t, 2)
		train := patientFor("30m", job("train", 2, 8))
		w.submit(train)
		for range 5 {
			w.report(containerRuns, "train-0", "train-1")
			w.run(ran)
			crashed := workload.Member(w.pods["train-1"])
			w.remove("train-1")
			w.events = append(w.events, event.PodCrashed{Pod: crashed, Crash: workload.Crash{ExitCode: 1, Ran: ran}})
			w.run(time.Second)
			w.create(train.pod(1))
			w.run(0)
		}
		w.expectEvicted(want)
		if want != "" {
			w.expectSays("train", "BackingOff", "its pods kept failing for 30m0s")
		}
	}
}

func TestGangWhoseBindsFailStopsEvicting(t *testing.T) {
	w := withQueues(t, 1)
	w.refuseBind = func(b action.Binding) bool { return b.Pod.Gang.Name == "barred" }
	w.submit(job("honest", 1, 8), job("barred", 1, 8).priority(9))
	w.run(time.Minute - time.Second)
	w.expectRunning("honest=1")
	w.expectSays("barred", "Unschedulable", "its binds keep failing, and so may evict nothing until")
	w.run(time.Hour)
	if len(w.evicted) > 6 {
		t.Errorf("%d evictions in an hour, though the wait doubles", len(w.evicted))
	}
}

func TestNobodyIsEvictedForABindThatWouldBeRefused(t *testing.T) {
	w := withQueues(t, 1)
	refusal := errors.New("a house rule")
	w.dryRunBindsWith(func(*workload.Pod, types.NodeName) error { return refusal })
	w.submit(job("honest", 1, 8).with(keys.CheckpointTimeout, "1s"))
	w.submit(job("barred", 1, 8).priority(9))
	w.run(time.Hour)
	w.expectEvicted("")
	w.expectSays("barred", "Unschedulable", "it would be refused the bind of pod barred-0 to node n0 (a house rule)")
	refusal = nil
	w.run(dryRunAgainAfter + 2*time.Second)
	w.expectRunning("barred=1")
}

func TestEvictionOutlastsAPassingBindFailure(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("victim", 1, 8))
	var failed bool
	w.refuseBind = func(action.Binding) bool {
		first := !failed
		failed = true
		return first
	}
	w.submit(job("urgent", 1, 8).priority(9))
	w.run(time.Minute)
	w.expectRunning("urgent=1")
	w.expectEvicted("victim-0")
}

func TestFreshTroubleGetsTheWholeTimeout(t *testing.T) {
	lostByTheRuntime := imageNeverPulls
	lostByTheRuntime.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"}
	// The second is also how a main container looks once a slow sidecar has passed its startup probe.
	for _, status := range []corev1.ContainerStatus{lostByTheRuntime, imageNeverPulls} {
		w := withQueues(t, 1)
		w.submit(patientFor("30m", job("j", 1, 8)))
		for _, earlier := range []corev1.ContainerStatus{lostByTheRuntime, containerRuns} {
			w.report(earlier, "j-0")
			w.run(time.Second)
		}
		w.run(72 * time.Hour)
		w.report(status, "j-0")
		w.run(30*time.Minute - time.Second)
		w.expectEvicted("")
		w.run(time.Second)
		w.expectEvicted("j-0")
	}
}

func TestGangWhoseRanksAllCrashStopsEvicting(t *testing.T) {
	w := withQueues(t, 2)
	train := patientFor("10m", job("train", 2, 8).priority(9))
	w.submit(job("victim", 2, 8))
	for range 3 {
		w.submit(train)
		w.expectRunning("train=2")
		w.run(time.Minute)
		for _, name := range []string{"train-0", "train-1"} {
			w.events = append(w.events, event.PodCrashed{Pod: workload.Member(w.pods[name]), Crash: workload.Crash{ExitCode: 1, Ran: time.Minute}})
			w.remove(name)
		}
		w.run(5 * time.Minute)
	}
	w.submit(train)
	w.expectSays("train", "Unschedulable", "it failed to start, and so may evict nothing")
}

func TestRejectedWorkloadDoesNotClearNodeAfterNode(t *testing.T) {
	w := withQueues(t, 8)
	for i := range 8 {
		w.submit(job(fmt.Sprint("v", i), 1, 8))
	}
	w.submit(job("odd", 1, 8).asJob().priority(9))
	for len(w.where("odd")) > 0 {
		w.reject("TopologyAffinityError", "odd-0")
		w.run(time.Second)
	}
	w.run(9 * time.Minute)
	w.expectSays("odd", "Unschedulable", "kubelets keep rejecting its pods, and so may evict nothing")
	if len(w.evicted) != 3 {
		t.Errorf("evicted %v", w.evicted)
	}
}

func TestBindThatOneNodeRefusesIsClearedForOnAnother(t *testing.T) {
	for _, barred := range []types.NodeName{"n0", "n1"} {
		w := withQueues(t, 2)
		w.dryRunBindsWith(func(_ *workload.Pod, node types.NodeName) error {
			if node == barred {
				return errors.New("not there")
			}
			return nil
		})
		w.submit(job("a", 1, 8), job("b", 1, 8))
		w.submit(job("urgent", 1, 8).priority(9))
		w.run(dryRunAgainAfter)
		if nodes := w.where("urgent"); len(nodes) != 1 || nodes[0] == string(barred) || len(w.evicted) != 1 {
			t.Errorf("with %s barred it is on %v, after evicting %v", barred, nodes, w.evicted)
		}
	}
}

package engine

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func prefetching(w *world) *world {
	w.options.PrefetchPods, w.options.PrefetchAfter = 1, time.Minute
	w.crash()
	return w
}

// expectPrefetches takes those since the last call, as "gang: node=pod node=pod; gang:".
func (w *world) expectPrefetches(want string) {
	w.t.Helper()
	var prefetches []string
	for _, prefetch := range w.prefetches {
		text := prefetch.Gang.Name + ":"
		for _, node := range slices.Sorted(maps.Keys(prefetch.Nodes)) {
			for _, pod := range prefetch.Nodes[node] {
				text += " " + string(node) + "=" + pod.Name
			}
		}
		prefetches = append(prefetches, text)
	}
	w.prefetches = nil
	if strings.Join(prefetches, "; ") != want {
		w.t.Fatalf("the prefetches are %q, want %q", strings.Join(prefetches, "; "), want)
	}
}

func TestPrefetch(t *testing.T) {
	urgent := job("urgent", 2, 8).priority(9)
	t.Run("starts with the notice, again under a new leader, and ends with the wait", func(t *testing.T) {
		w := prefetching(saving(t))
		w.submit(urgent)
		w.expectPrefetches("urgent: n0=urgent-0 n1=urgent-1")
		w.run(2 * time.Minute)
		w.expectPrefetches("")
		w.crash()
		w.run(0)
		w.expectPrefetches("urgent: n0=urgent-0 n1=urgent-1")
		w.answer("train-0", "train-1")
		w.expectRunning("urgent=2")
		w.expectPrefetches("urgent:")
	})
	t.Run("starts for a gang that counts on another's victims", func(t *testing.T) {
		w := prefetching(saving(t))
		w.submit(job("a", 1, 8).priority(9), job("b", 1, 8).priority(9))
		w.expectPrefetches("a: n0=a-0; b: n1=b-0")
	})
	t.Run("ends when the gang is deleted", func(t *testing.T) {
		w := prefetching(saving(t))
		w.submit(urgent)
		w.remove("urgent-0", "urgent-1")
		w.run(0)
		w.expectPrefetches("urgent: n0=urgent-0 n1=urgent-1; urgent:")
		if remembered(w.engine, "prefetch.order") > 0 {
			t.Error("the gang is remembered")
		}
	})
	t.Run("is not ordered for victims that go at once, or when it is off", func(t *testing.T) {
		w := prefetching(withQueues(t, 2))
		w.submit(job("low", 2, 8))
		w.submit(urgent)
		w.expectRunning("urgent=2")
		w.expectPrefetches("")
		w = saving(t)
		w.submit(urgent)
		w.expectPrefetches("")
	})
	t.Run("leaves the gang the last pod of a node", func(t *testing.T) {
		w := saving(t)
		w.nodes["n0"].Allocatable[corev1.ResourcePods] = 2
		prefetching(w).submit(urgent)
		w.expectPrefetches("urgent: n1=urgent-1")
	})
	t.Run("waits for each node of a reservation to settle", func(t *testing.T) {
		w := prefetching(withQueues(t, 3, "default: reserveAfter: 1m"))
		w.submit(job("a", 1, 8).with(keys.Runtime, "1h"), job("b", 1, 8).with(keys.Runtime, "2h"), job("c", 1, 8).with(keys.Runtime, "3h"))
		w.submit(job("big", 2, 8))
		w.run(2*time.Minute - time.Second)
		w.expectPrefetches("")
		w.run(2 * time.Second)
		w.expectPrefetches("big: n0=big-0 n1=big-1")
		for range 5 {
			w.rules.tainted["n1"], w.rules.tainted["n2"] = !w.rules.tainted["n1"], w.rules.tainted["n1"]
			w.events = append(w.events, event.RulesChanged{})
			w.run(40 * time.Second)
		}
		w.expectPrefetches("big: n0=big-0")
		w.run(30 * time.Second)
		w.expectPrefetches("big: n0=big-0 n2=big-1")
	})
	t.Run("passes over pods that are yet to come", func(t *testing.T) {
		w := prefetching(saving(t))
		w.engine.store.Profiles = profiles{keys.SchedulerName: policy.DefaultProfile}
		driver, late := job("driver", 1, 8).priority(9).without(keys.GangSize).pod(0), job("late", 1, 8).pod(0)
		driver.UID, w.pods[driver.Name], w.pods["(worker to come)"] = "driver", driver, late
		roster := &workload.Roster{Size: 1, Late: []workload.Late{{Role: "worker", Resource: corev1.ResourcePods, Amount: 1, Like: late}}}
		w.events = append(w.events, event.PodSet{Pod: workload.Derive(driver, workload.Derivation{Roster: roster})})
		w.run(0)
		if held := w.engine.ledger.All(holds.Nomination)[0].Assignments; len(held) != 2 {
			t.Fatalf("room is held for %d pods", len(held))
		}
		w.expectPrefetches("driver: n0=driver-0")
	})
}

// A node whose list of images has changed comes to the engine as it was.
func TestUnchangedNodeHasNobodyPlannedAgain(t *testing.T) {
	w := withQueues(t, 1)
	w.rules.veto = &planner.Objection{Reason: "node(s) were vetoed"}
	w.submit(job("j", 1, 1))
	w.run(10 * time.Second)
	w.rules.veto, w.events = nil, append(w.events, w.nodes["n0"])
	w.run(10 * time.Second)
	w.expectRunning("j=0")
	w.events = append(w.events, event.RulesChanged{})
	w.run(0)
	w.expectRunning("j=1")
}

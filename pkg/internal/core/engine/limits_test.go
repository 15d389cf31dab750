package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func TestLimitsHoldWhileBindsAndVictimsAreSlow(t *testing.T) {
	const costKey, limit = "cost", 16
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).machines(hardware.H100, hardware.Plugin, "p0", "p1", "p2").machines(hardware.H200, hardware.Whole, "d0", "d1")
		w.setQueue("both", "quota: {gpu: 16}, limit: {gpu: 32}")
		for _, name := range []string{"a", "b"} {
			w.setQueue(name, fmt.Sprintf("parent: both, quota: {gpu: 8}, limit: {gpu: %d}, reserveAfter: 2s, reclaimWithin: 2s", limit))
		}
		w.setQueue("c", "quota: {gpu: 16}")
		var victims []string
		w.onEvict = func(a action.Evict) {
			for i, eviction := range a.Evictions {
				for _, pod := range eviction.Pods {
					victims = append(victims, pod.Name)
				}
				a.Evictions[i].Pods = nil // They stay for now.
			}
		}
		var jobs int
		var failing bool
		w.refuseBind = func(action.Binding) bool { return failing }
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				jobs++
				gpus, claims := rapid.SampledFrom([]int{2, 4, 8}).Draw(t, "gpus"), rapid.Bool().Draw(t, "claims")
				j := job(fmt.Sprint("j", jobs), rapid.IntRange(1, 2).Draw(t, "pods"), gpus).with(costKey, strconv.Itoa(gpus)).
					in(rapid.SampledFrom([]string{"a", "a", "b", "c"}).Draw(t, "queue")).priority(rapid.Int32Range(0, 2).Draw(t, "priority"))
				if claims {
					j = j.claiming(fmt.Sprint("count: ", gpus))
					j.gpus = 0
				}
				w.createPods(j)
			},
			"bind": func(t *rapid.T) {
				for range min(len(w.binds), rapid.IntRange(1, 4).Draw(t, "binds")) {
					failing = rapid.IntRange(0, 5).Draw(t, "fate") == 5
					w.bind()
				}
			},
			"a victim goes": func(*rapid.T) {
				if len(victims) > 0 {
					if w.pods[victims[0]] != nil {
						w.remove(victims[0])
					}
					victims = victims[1:]
				}
			},
			"a pod goes": func(t *rapid.T) {
				if len(w.pods) > 0 {
					w.remove(rapid.SampledFrom(slices.Sorted(maps.Keys(w.pods))).Draw(t, "pod"))
				}
			},
			// A victim that stays half a minute is overdue, and no longer counts.
			"wait": func(*rapid.T) {
				if w.now.Second() < 25 {
					w.now = w.now.Add(time.Second)
				}
			},
			"": func(t *rapid.T) {
				for w.step(); w.wake.Equal(w.now); {
					w.step()
				}
				used := map[string]int{}
				for _, pod := range w.pods {
					if cost, _ := strconv.Atoi(pod.Annotations[costKey]); holdsNode(pod) {
						used[pod.Annotations[string(keys.Queue)]] += cost
					}
				}
				if used["a"] > limit || used["b"] > limit {
					t.Fatalf("the queues use %v", used)
				}
			},
		})
	})
}

func TestAGangCountsTowardItsLimitUntilItHasLeft(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.setQueue("a", "limit: {gpu: 16}")
	w.submit(job("old", 2, 8).in("a"), job("new", 2, 8).in("a"))
	for _, pod := range w.members("old") {
		pod.DeletionTimestamp = &pod.CreationTimestamp
		w.announce(pod)
	}
	w.run(time.Second)
	w.expectOn("new", "")
	w.crash()
	w.run(time.Second)
	w.expectOn("new", "")
	w.remove("old-0", "old-1")
	w.run(0)
	w.expectRunning("new=2")
}

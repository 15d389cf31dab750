package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

var (
	notebook = job("nb", 2, 8).in("lab")
	training = job("train", 1, 8).in("other")
)

// lab has two nodes, both within the quota of the queue lab and held by the gang, which has just gone quiet.
func lab(t tester, spec string, held jobSpec) *world {
	w := newWorld(t).fleet(1, 1, 2)
	w.setQueue("lab", "quota: {gpu: 16}, "+spec)
	w.setQueue("other", "")
	w.submit(held)
	w.start("nb")
	w.doing(idling, "nb")
	return w
}

func TestIdleWorkYieldsWholeToWorkThatWaits(t *testing.T) {
	w := lab(t, "idleAfter: 2m", notebook)
	w.submit(training)
	w.watch(1)
	w.expectMarks("nb", "- -")
	w.expectEvicted("")
	w.watch(1)
	w.expectRunning("nb=0 train=1")
	w.expectLastDiagnosis("gang nb has not used its GPUs for 2m0s, and will be evicted if waiting work can use them")
	w.expectLastEviction("IdleReclaimed: gang nb makes room for gang team/train of queue other: it has not used its GPUs for 2m0s")
}

func TestIdleWorkStaysWhileNobodyCanUseItsRoom(t *testing.T) {
	w := lab(t, "idleAfter: 2m", notebook.cpus(60))
	w.setQueue("capped", "limit: {gpu: 4}")
	w.submit(job("cpus", 1, 0).cpus(8).in("other"), job("huge", 3, 8).in("other"), job("over", 1, 8).in("capped"), job("polite", 1, 8).in("other").polite())
	w.watch(30)
	w.expectMarks("nb", "Idle Idle")
	w.expectEvicted("")
	if want := map[action.Underuse]currency.Milli{{Queue: "lab", Reason: reasons.Idle, Input: ""}: 16 * currency.Whole}; len(w.diagnoses) != 1 || !cmp.Equal(w.gpuReport.Underused, want) {
		t.Fatalf("%d diagnoses, and a report of %v", len(w.diagnoses), w.gpuReport)
	}
	w.doing(busy, "nb-1")
	w.watch(1)
	w.expectMarks("nb", "- -")
	if len(w.gpuReport.Underused) > 0 {
		t.Fatalf("the report is still %v", w.gpuReport)
	}
}

func TestWhatIsNotKnownToBeIdleIsNotEvicted(t *testing.T) {
	for name, upset := range map[string]func(*world){
		"one busy rank":    func(w *world) { w.doing(busy, "nb-1") },
		"a stalled loader": func(w *world) { w.doing(starved, "nb") },
		"one unknown rank": func(w *world) { w.doing(v1alpha1.PodActivity{}, "nb-0") },
		"an agent that died before the time was up": func(w *world) {
			w.watch(1)
			w.dead["n1"] = true
		},
		"an agent that died after": func(w *world) {
			w.watch(5)
			w.dead["n1"] = true
			w.watch(2)
		},
		"a dead agent whose clock was ahead": func(w *world) {
			w.now = w.now.Add(time.Hour)
			w.beat()
			w.now, w.dead["n1"] = w.now.Add(-time.Hour), true
			w.watch(2)
			w.crash()
		},
		"a GPUNode that is gone": func(w *world) {
			w.watch(5)
			w.dead["n1"] = true
			w.set(event.GPUNodeSet{Name: "n1"})
		},
		"a pod that is still starting": func(w *world) {
			w.setCondition(w.pods["nb-1"], corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
		},
		"a queue without idleAfter": func(w *world) { w.setQueue("lab", "quota: {gpu: 16}") },
		"a queue that is gone":      func(w *world) { w.set(event.QueueGone{Name: "lab"}) },
		"a pause":                   func(w *world) { w.set(event.Paused(true)) },
		"minRuntime":                func(w *world) { w.setQueue("lab", "quota: {gpu: 16}, idleAfter: 2m, minRuntime: 1h") },
		"a disruption budget": func(w *world) {
			w.set(event.DisruptionBudgetSet{Namespace: "team", Name: "all", Selector: labels.Everything(), Allowed: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := lab(t, "idleAfter: 2m", notebook)
			upset(w)
			w.submit(training)
			w.watch(30)
			w.expectEvicted("")
		})
	}
}

func TestWorkThatIsNotPreemptibleIsMarkedAndKept(t *testing.T) {
	w := lab(t, "idleAfter: 2m, releaseIdle: true", notebook.with(keys.Preemptible, "false"))
	w.submit(training)
	w.watch(5)
	w.expectEvicted("")
	w.expectLastDiagnosis("gang nb has not used its GPUs for 2m0s; it keeps them, but others could use them")
}

func TestIdlenessCountsFromWhenTheLastMemberStarted(t *testing.T) {
	w := lab(t, "idleAfter: 2m", notebook.size(3))
	w.submit(job("nb", 1, 0).from(2).size(3).in("lab"), training)
	w.start("nb-0", "nb-1")
	w.watch(10)
	w.start("nb-2") // It has no GPUs, so no agent speaks of it.
	w.watch(1)
	w.expectEvicted("")
	w.run(time.Minute + refreshAfter)
	w.expectEvicted("nb-0 nb-1 nb-2")
}

func TestAReportOfAnEarlierPodOfTheSameNameCountsForNothing(t *testing.T) {
	w := lab(t, "idleAfter: 1s", notebook)
	w.watch(5)
	w.remove("nb-0", "nb-1")
	w.now = w.now.Add(-time.Minute)
	w.submit(notebook)
	w.start("nb")
	w.submit(training)
	w.run(time.Hour)
	w.expectEvicted("")
}

func TestIdleWorkGetsNoticeAndKeepsItsRoomIfItWakes(t *testing.T) {
	w := lab(t, "idleAfter: 2m", notebook.with(keys.CheckpointTimeout, "5m"))
	w.watch(2)
	w.submit(job("train", 2, 8).in("other"))
	w.expectNotice("nb-0", 5*time.Minute)
	w.doing(busy, "nb-0")
	w.watch(10)
	w.expectEvicted("")
	if w.pods["nb-1"].Annotations[string(keys.CheckpointBy)] != "" {
		t.Fatal("the notice stands")
	}

	w.doing(idling, "nb-0")
	w.watch(2)
	w.doing(busy, "nb") // They work their GPUs to save.
	w.watch(1)
	w.remove("nb-0")
	w.watch(1)
	w.answer("nb-1")
	w.expectRunning("nb=0 train=2")
}

func TestIdleWorkGoesBeforeBorrowersAndLowerPriorities(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.setQueue("lab", "quota: {gpu: 8}, idleAfter: 1m")
	w.setQueue("owner", "quota: {gpu: 16}")
	w.setQueue("borrower", "")
	w.submit(job("nb", 1, 8).in("lab").priority(9), job("low", 1, 8).in("owner"), job("lent", 1, 8).in("borrower"))
	w.start("nb", "low", "lent")
	w.doing(idling, "nb")
	w.watch(1)
	w.submit(job("new", 1, 8).in("owner").priority(1))
	w.expectEvicted("nb-0")
}

func TestAQueueLosesNoBusyWorkForWhatItsIdleWorkHasPaid(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.setQueue("lab", "quota: {gpu: 8}, idleAfter: 1m")
	w.setQueue("owner", "quota: {gpu: 16}")
	w.submit(job("nb", 1, 8).in("lab"), job("work", 1, 8).in("lab"))
	w.occupy(8, "n2")
	w.start("nb", "work")
	w.doing(idling, "nb")
	w.watch(1)
	w.submit(job("new", 2, 8).in("owner"))
	w.expectEvicted("")
}

func TestWorkEvictedAsIdleDoesNotTakeItsRoomStraightBack(t *testing.T) {
	for _, held := range []jobSpec{notebook, notebook.without(keys.Gang).without(keys.GangSize), notebook.without(keys.Gang).without(keys.GangSize).ownedBy("set")} {
		w := lab(t, "idleAfter: 5m", held)
		w.recreates = true
		w.watch(5)
		w.submit(job("train", 2, 8).in("other"))
		w.watch(4)
		w.expectRunning("nb=0 train=2")
		if !strings.Contains(w.why["nb"].Message+w.why["nb-0"].Message, "it was evicted as idle, and so may evict nothing until 2030-01-01T00:10:01Z") {
			t.Fatalf("it says %+v", w.why)
		}
		w.watch(1)
		w.expectRunning("nb=2 train=0")
	}
}

func TestWorkThatComesBackOnlyToIdleEvictsEverMoreRarely(t *testing.T) {
	w := lab(t, "idleAfter: 2m", notebook.ownedBy("set"))
	w.recreates = true
	w.submit(job("train", 2, 8).in("other").ownedBy("train"))
	restarts := func() int { return strings.Count(strings.Join(w.evicted, " "), "train-0") }
	for range 5 * 60 {
		for _, pod := range w.members("nb") {
			if _, seen := w.doings[pod.UID]; holdsNode(pod) && !seen {
				w.start(pod.Name)
				w.doing(idling, pod.Name)
			}
		}
		w.watch(1)
	}
	if restarts() != 7 { // After 2, 4, 8, 16, 32, 64 and 128 minutes.
		t.Fatalf("the busy job was evicted %d times", restarts())
	}
	// Its user is back.
	w.remove("nb-0")
	w.create(notebook.ownedBy("set").pod(0))
	w.run(time.Second)
	w.expectRunning("nb=2")
}

func TestAReleaseKeepsOutOnlyAsManyPodsAsItEnded(t *testing.T) {
	sweep := notebook.without(keys.Gang).without(keys.GangSize).ownedBy("sweep")
	w := lab(t, "idleAfter: 2m, releaseIdle: true", sweep)
	w.doing(busy, "nb-1")
	w.watch(2)
	w.submit(sweep.from(2))
	w.expectEvicted("nb-0")
	if w.pods["nb-2"].Spec.NodeName != "" || w.pods["nb-3"].Spec.NodeName == "" {
		t.Fatalf("the pods say %+v", w.why)
	}
}

func TestAQueueMayReleaseIdleWorkThoughNobodyWaits(t *testing.T) {
	w := lab(t, "idleAfter: 5m, releaseIdle: true", notebook.with(keys.CheckpointTimeout, "90s").ownedBy("set"))
	w.recreates = true
	w.watch(5)
	w.expectNotice("nb-0", 89*time.Second)
	w.crash()
	w.watch(1)
	w.expectEvicted("")
	w.watch(1)
	w.expectLastEviction("IdleReleased: gang nb is released: it has not used its GPUs for 5m0s, and queue lab has releaseIdle")
	w.expectWhy("nb", "Blocked: gang nb was released as idle, and stays out until 2030-01-01T00:11:31Z; delete this pod to have the next start at once")
	w.watch(5)
	w.expectRunning("nb=2")

	w.start("nb")
	w.doing(idling, "nb")
	w.watch(7)
	w.expectRunning("nb=0")
	w.remove("nb-0")
	w.create(notebook.with(keys.CheckpointTimeout, "90s").ownedBy("set").pod(0))
	w.run(time.Second)
	w.expectRunning("nb=2")
}

func TestAReleaseHeedsTheBrakes(t *testing.T) {
	for name, block := range map[string]func(*world){
		"pause":   func(w *world) { w.set(event.Paused(true)) },
		"dry run": func(w *world) { w.restart(policy.Options{HalfLife: time.Hour, DryRun: true}) },
		"budget": func(w *world) {
			w.set(event.DisruptionBudgetSet{Namespace: "team", Name: "all", Selector: labels.Everything(), Allowed: 1})
		},
		"minRuntime": func(w *world) { w.setQueue("lab", "idleAfter: 1m, releaseIdle: true, minRuntime: 1h") },
		"waking":     func(w *world) { w.watch(1); w.doing(busy, "nb-0") },
	} {
		t.Run(name, func(t *testing.T) {
			w := lab(t, "idleAfter: 1m, releaseIdle: true", notebook.with(keys.CheckpointTimeout, "5m"))
			block(w)
			w.watch(20)
			w.expectEvicted("")
		})
	}
}

func TestIdlePodsWithClaimsYield(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.setQueue("lab", "quota: {gpu: 8}, idleAfter: 1m")
	w.submit(job("nb", 1, 0).claiming("count: 4").in("lab"), job("work", 1, 0).claiming("count: 4").in("lab"), job("train", 1, 0).claiming("count: 4"))
	w.start("nb", "work")
	w.doing(idling, "nb")
	w.watch(1)
	w.expectRunning("nb=0 work=1 train=1")
}

func TestStarvedAndLaggingPodsAreNamed(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.submit(job("j", 4, 8))
	w.start("j")
	w.doing(starved, "j")
	w.watch(1)
	w.expectMarks("j", "Starved Starved Starved Starved")
	w.expectLastDiagnosis("pod j-3 leaves its GPUs waiting, because it is short of IO; that does not count as idle")
	if got := w.gpuReport.Underused[action.Underuse{Queue: "default", Reason: reasons.Starved, Input: v1alpha1.IO}]; got != 32*currency.Whole {
		t.Fatalf("the report is %v", w.gpuReport)
	}

	w.doing(busy, "j")
	w.doing(v1alpha1.PodActivity{Activity: v1alpha1.Busy, Utilization: new(30)}, "j-2")
	w.watch(1)
	w.expectMarks("j", "- - - -")
	w.watch(1)
	w.expectMarks("j", "- - Lagging -")
	w.expectLastDiagnosis("pod j-2 lags the rest of gang j: its GPUs are 30% busy, and the others' 95%")

	told := len(w.diagnoses)
	w.crash()
	w.watch(1)
	if len(w.diagnoses) != told {
		t.Fatalf("a new leader says %+v", w.diagnoses[told:])
	}
	w.dead["n2"] = true
	w.run(2 * beatEvery)
	w.expectMarks("j", "- - - -")
}

func TestWorkInAQueueWithoutIdleAfterIsStillMarked(t *testing.T) {
	w := lab(t, "", notebook)
	w.watch(14)
	w.expectMarks("nb", "- -")
	w.watch(1)
	w.expectMarks("nb", "Idle Idle")
}

func TestOnlyGangsProvedIdleAreEverEvictedAsThat(t *testing.T) {
	const after = 2 * time.Minute
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).fleet(1, 1, 3)
		w.setQueue("a", "quota: {gpu: 16}, idleAfter: 2m")
		w.setQueue("b", "idleAfter: 2m, releaseIdle: true")
		w.recreates = rapid.Bool().Draw(t, "recreates")
		h := &history{w, map[string]submitted{}}
		w.onEvict = func(a action.Evict) {
			for _, e := range a.Evictions {
				if e.Reason != reasons.IdleReclaimed && e.Reason != reasons.IdleReleased {
					continue
				}
				if len(e.Pods) != len(w.where(e.Gang.Name)) {
					t.Fatalf("%d of the pods of %s go as idle", len(e.Pods), e.Gang)
				}
				for _, p := range e.Pods {
					at := slices.IndexFunc(w.settings, func(s event.Event) bool {
						report, is := s.(event.GPUNodeSet)
						return is && w.now.Sub(report.Heartbeat) <= 2*beatEvery && slices.ContainsFunc(report.Pods, func(a v1alpha1.PodActivity) bool {
							return a.UID == p.UID && a.Activity == v1alpha1.Idle && report.Heartbeat.Sub(a.Since.Time) >= after
						})
					})
					if at < 0 {
						t.Fatalf("%s goes as idle with no report that proves it", p.Name)
					}
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				name, pods := fmt.Sprint("g", len(h.gangs)), rapid.IntRange(1, 3).Draw(t, "pods")
				j := job(name, pods, rapid.SampledFrom([]int{4, 8}).Draw(t, "gpus")).size(rapid.IntRange(1, pods).Draw(t, "minimum")).ownedBy(name).
					in(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue")).with(keys.CheckpointTimeout, rapid.SampledFrom([]string{"0s", "90s"}).Draw(t, "notice"))
				h.gangs[name] = submitted{}
				w.submit(j)
			},
			"go quiet": func(*rapid.T) {
				for _, name := range slices.Sorted(maps.Keys(w.pods)) {
					if pod := w.pods[name]; holdsNode(pod) && w.doings[pod.UID].Since == (metav1.Time{}) {
						w.start(name)
						w.doing(idling, name)
					}
				}
			},
			"change": func(t *rapid.T) {
				w.doing(rapid.SampledFrom([]v1alpha1.PodActivity{idling, busy, starved, {}}).Draw(t, "activity"), h.drawPod(t, holdsNode))
			},
			"agent": func(t *rapid.T) {
				w.dead[types.NodeName(fmt.Sprint("n", rapid.IntRange(0, 2).Draw(t, "node")))] = rapid.Bool().Draw(t, "dead")
			},
			"crash": func(*rapid.T) { w.crash() },
			"watch": func(t *rapid.T) { w.watch(rapid.IntRange(1, 3).Draw(t, "beats")) },
		})
		w.recreates = false
		w.remove(slices.Collect(maps.Keys(w.pods))...)
		w.run(replacementWait)
		checkEmpty(t, w.engine)
	})
}

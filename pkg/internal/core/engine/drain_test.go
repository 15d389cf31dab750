package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
)

// service declares a window that begins after a wait. A length of 0 has no end.
func (w *world) service(node string, wait, length time.Duration) {
	window := maintenance.Window{From: w.now.Add(wait).Truncate(time.Second)}
	if length > 0 {
		window.Until = window.From.Add(length)
	}
	w.setWindow(node, window)
}

func (w *world) setWindow(node string, window maintenance.Window) {
	n := w.nodes[types.NodeName(node)]
	n.Maintenance = window
	w.nodes[n.Name], w.events = n, append(w.events, n)
	w.run(0)
}

func (w *world) expectNoNotice(pod string) {
	w.t.Helper()
	if by, found := w.pods[pod].Annotations[string(keys.CheckpointBy)]; found {
		w.t.Fatalf("%s has notice until %s", pod, by)
	}
}

func TestDrainMovesAWholeGangWithNotice(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("train", 2, 8).ownedBy("a").with(keys.CheckpointTimeout, "5m").with(keys.Preemptible, "true"))
	w.service("n0", 0, 0)
	w.expectNotice("train-1", 5*time.Minute)
	w.answer("train-0")
	w.expectEvicted("")
	w.crash()
	w.run(time.Minute)
	w.expectNotice("train-1", 4*time.Minute)
	w.answer("train-1")
	w.expectEvicted("train-0 train-1")
	w.expectLastEviction("Drained: gang train leaves node n0, which is drained for maintenance from 2030-01-01T00:00:00Z")

	// Its new room waits out a Job's back-off.
	w.ownersLive = true
	w.submit(job("other", 1, 8))
	w.run(80 * time.Second)
	w.submit(job("train", 2, 8).ownedBy("a"))
	w.expectOn("train", "n1 n2")
	w.expectWhy("other", "Unschedulable: gang other needs 8 GPUs; 0 are free where it may run; ruled out: 1 node(s) were drained for maintenance")
	w.setWindow("n0", maintenance.Window{})
	w.expectOn("other", "n0")
}

func TestNoRoomIsHeldForAJobThatADrainHasEnded(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("train", 1, 8).ownedBy("a"))
	w.service("n0", 0, 0)
	w.submit(job("other", 1, 8))
	w.expectRunning("train=0 other=0")
	w.run(checkOwnerEvery)
	w.expectOn("other", "n1")
}

func TestDrainTakesOnlySurplusIfThatIsEnough(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.submit(job("train", 4, 8).size(2).with(keys.CheckpointTimeout, "5m"))
	w.service("n3", 0, 0)
	w.expectNoNotice("train-0")
	w.run(5*time.Minute + time.Second)
	w.expectEvicted("train-3")

	// The loss of another member makes the pod under notice a part of the minimum.
	w.service("n2", 0, 0)
	w.remove("train-0")
	w.run(5*time.Minute + time.Second)
	w.expectEvicted("train-3 train-1 train-2")
}

func TestOnlyWorkThatEndsInTimeStartsBeforeAWindow(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.service("n0", time.Hour, time.Hour)
	w.submit(job("unknown", 1, 2), job("long", 1, 2).with(keys.Runtime, "61m"), job("short", 1, 2).with(keys.Runtime, "59m"),
		job("bounded", 1, 2).edit(func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(60)) }))
	w.expectRunning("unknown=0 long=0 short=1 bounded=1")
	w.expectWhy("long", "Unschedulable: gang long needs 2 GPUs; 0 are free where it may run; ruled out: 1 node(s) had maintenance "+
		"from 2030-01-01T01:00:00Z to 2030-01-01T02:00:00Z, and took only work whose muster.dev/runtime ends by then")
	w.succeed("short-0", "bounded-0")
	w.run(90 * time.Minute)
	w.expectWhy("long", "Unschedulable: gang long needs 2 GPUs; 0 are free where it may run; ruled out: 1 node(s) were drained for maintenance until 2030-01-01T02:00:00Z")
	w.run(30 * time.Minute)
	w.expectRunning("unknown=1 long=1")
	w.expectEvicted("")
}

func TestNoticeIsTimedToEmptyTheNodeByTheWindow(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	saving := func(name string) jobSpec {
		return job(name, 1, 2).with(keys.CheckpointTimeout, "10m").edit(func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(60)) })
	}
	w.submit(saving("endless"), saving("late").with(keys.Runtime, "55m"), saving("slow").with(keys.CheckpointTimeout, "24h"))
	w.service("n0", time.Hour, 0)
	w.expectNotice("slow-0", 59*time.Minute)
	w.run(48 * time.Minute)
	w.expectNoNotice("endless-0")
	w.run(2 * time.Minute)
	w.expectNotice("endless-0", 9*time.Minute)
	w.expectNoNotice("late-0")
	w.run(6 * time.Minute)
	w.expectNotice("late-0", 3*time.Minute)
	w.run(3 * time.Minute)
	w.expectRunning("endless=0 late=0 slow=0")
}

func TestANoticeFollowsTheWindow(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("train", 1, 8).with(keys.CheckpointTimeout, "1h"))
	w.service("n0", 0, 0)
	w.expectNotice("train-0", time.Hour)
	w.service("n0", 5*time.Minute, 0)
	w.expectNotice("train-0", 5*time.Minute)
	w.service("n0", 10*time.Minute, 0)
	w.expectNotice("train-0", 5*time.Minute) // A deadline only ever comes forward.
	w.setWindow("n0", maintenance.Window{})
	w.expectNoNotice("train-0")
	w.run(2 * time.Hour)
	w.expectEvicted("")
}

func TestADrainWaitsForBudgetsAndPauses(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.setQueue("default", "quota: {gpu: 8}")
	w.submit(job("serve", 2, 4).with(keys.Preemptible, "false"))
	w.set(event.DisruptionBudgetSet{Namespace: "team", Name: "b", Selector: labels.Everything(), Allowed: 1})
	w.service("n0", 0, 0)
	w.run(time.Minute)
	w.set(event.Paused(true), event.DisruptionBudgetSet{Namespace: "team", Name: "b", Selector: labels.Everything(), Allowed: 2})
	w.run(time.Minute)
	w.expectEvicted("")
	want := []action.ReportNode{
		{Node: "n0", Reason: reasons.DrainBlocked, Message: "gang team/serve stays: a disruption budget does not allow for its 2 pod(s) to go together"},
		{Node: "n0", Reason: reasons.DrainBlocked, Message: "gang team/serve stays: evictions are paused"},
	}
	if !slices.Equal(w.nodeReports, want) {
		t.Fatalf("the node's events are %v", w.nodeReports)
	}
	w.set(event.Paused(false))
	w.run(0)
	w.expectEvicted("serve-0 serve-1")
}

func TestNobodyIsEvictedForAGangThatWouldThenEndTooLate(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("low", 1, 8).with(keys.CheckpointTimeout, "10m"))
	w.service("n0", time.Hour, 0)
	w.submit(job("long", 1, 8).priority(1).with(keys.Runtime, "55m"))
	w.expectNoNotice("low-0")
	w.submit(job("short", 1, 8).priority(1).with(keys.Runtime, "45m"))
	w.run(11 * time.Minute)
	w.expectRunning("low=0 long=0 short=1")
}

func TestQuotaComesBackInTimeFromABorrowerThatIsDrained(t *testing.T) {
	for name, c := range map[string]struct {
		notice string
		pods   int
	}{"under notice": {"24h", 2}, "before its notice": {"3h", 2}, "on the last node": {"3h", 1}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, c.pods)
			w.setQueue("a", "")
			w.setQueue("b", "quota: {gpu: 8}, reclaimWithin: 2m")
			w.submit(job("a", c.pods, 8).in("a").saves(c.notice))
			w.service("n0", 4*time.Hour, 0)
			w.submit(job("b", 1, 8).in("b").with(keys.Runtime, "2h"))
			w.run(2*time.Minute + time.Second)
			w.expectRunning("a=0 b=1")
		})
	}
}

func TestADistantWindowDoesNotStopARepair(t *testing.T) {
	for _, train := range []jobSpec{job("train", 2, 8), job("train", 2, 8).with(keys.Runtime, "10h")} {
		w := newWorld(t).fleet(1, 1, 2)
		w.submit(train)
		w.run(5 * time.Hour)
		w.service("n1", 8*time.Hour, 0)
		w.remove("train-1")
		w.run(10 * time.Second)
		w.create(train.pod(1))
		w.run(time.Hour)
		w.expectOn("train", "n0 n1")
	}
}

func TestAWindowThatCannotBeReadIsReportedOnce(t *testing.T) {
	for text, want := range map[string]string{
		"drain-at=tomorrow": `muster.dev/drain-at is "tomorrow", and must be a time`,
		"drain-at=2020-01-01T00:00:00Z drain-until=soon":                 `muster.dev/drain-until is "soon"`,
		"drain-at=2020-01-02T00:00:00Z drain-until=2020-01-01T00:00:00Z": "muster.dev/drain-until is not after muster.dev/drain-at",
	} {
		w := newWorld(t).fleet(1, 1, 1)
		w.submit(job("train", 1, 8))
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n0", Annotations: map[string]string{}}}
		for pair := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(pair, "=")
			node.Annotations[keys.Prefix+key] = value
		}
		w.set(event.ReadNode(node), event.ReadNode(node))
		w.run(time.Hour)
		w.expectEvicted("")
		if len(w.nodeReports) != 1 || !strings.Contains(w.nodeReports[0].Message, want) {
			t.Errorf("%s gives %v", text, w.nodeReports)
		}
	}
}

func TestDrainsEmptyNodesThroughAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).fleet(1, 2, 2)
		w.recreates = true
		w.setQueue("a", "")
		w.setQueue("b", "quota: {gpu: 16}, reclaimWithin: 2m")
		h := &history{w, map[string]submitted{}}
		minutes := func(t *rapid.T, most int) time.Duration {
			return time.Duration(rapid.IntRange(0, most).Draw(t, "minutes")) * time.Minute
		}
		node := func(t *rapid.T) string { return fmt.Sprint("n", rapid.IntRange(0, 3).Draw(t, "node")) }
		w.onPlace = func(place action.Place) {
			h.checkPlace(place)
			running := len(w.where(place.Gang.Name))
			repair := running > 0 && running < h.gangs[place.Gang.Name].minimum
			for _, b := range place.Bindings {
				if window := w.nodes[b.Node].Maintenance; window.Stands(w.now) && !window.Spares(w.now, b.Pod.Runtime.Duration) && (window.Begun(w.now) || !repair) {
					t.Fatalf("%s starts on %s, which has maintenance %s", b.Pod.Name, b.Node, window)
				}
			}
		}
		w.onEvict = func(a action.Evict) {
			for _, ev := range a.Evictions {
				if left := len(w.where(ev.Gang.Name)) - len(ev.Pods); ev.Reason == reasons.Drained && left > 0 && left < h.gangs[ev.Gang.Name].minimum {
					t.Fatalf("a drain leaves %s with %d pods", ev.Gang, left)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				name, pods := fmt.Sprint("g", len(h.gangs)), rapid.IntRange(1, 4).Draw(t, "pods")
				minimum := rapid.IntRange(1, pods).Draw(t, "minimum")
				spec := job(name, pods, 4).size(minimum).ownedBy(name).priority(rapid.Int32Range(0, 2).Draw(t, "priority"))
				spec = spec.in(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"))
				for _, key := range []keys.Key{keys.Runtime, keys.CheckpointTimeout} {
					if d := minutes(t, 10); d > 0 {
						spec = spec.with(key, d.String())
					}
				}
				h.gangs[name] = submitted{alike{pods: pods}, spec, minimum}
				w.submit(spec)
			},
			"drain":  func(t *rapid.T) { w.service(node(t), minutes(t, 15), minutes(t, 20)) },
			"cancel": func(t *rapid.T) { w.setWindow(node(t), maintenance.Window{}) },
			"lose":   func(t *rapid.T) { w.remove(h.drawPod(t, holdsNode)); h.recreate() },
			"answer": func(t *rapid.T) { w.answer(h.drawPod(t, holdsNode)) },
			"crash":  func(*rapid.T) { w.crash() },
			"wait":   func(t *rapid.T) { w.run(minutes(t, 8)) },
		})
		w.run(26 * time.Minute)
		for _, pod := range w.pods {
			if window := w.nodes[types.NodeName(pod.Spec.NodeName)].Maintenance; window.Stands(w.now) {
				t.Fatalf("%s is still on %s, which has maintenance %s", pod.Name, pod.Spec.NodeName, window)
			}
		}
		w.remove(slices.Collect(maps.Keys(w.pods))...)
		w.run(replacementWait)
		checkEmpty(t, w.engine)
	})
}

package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
)

func at(node string, j jobSpec) jobSpec { return j.on(corev1.LabelHostname, node) }

// Each case turns on one rule. But for the last, the victim is the older gang, which would be spared on a tie.
func TestLeastDamage(t *testing.T) {
	for name, c := range map[string]struct {
		nodes   int
		running []jobSpec
		want    string
	}{
		"the lower priority, however large": {3, []jobSpec{job("low", 2, 8), job("high", 1, 8).priority(1)}, "low-0 low-1"},
		"surplus before a whole gang":       {3, []jobSpec{job("elastic", 2, 8).size(1), job("lone", 1, 8)}, "elastic-1"},
		"fewer GPUs":                        {2, []jobSpec{job("half", 1, 4), job("full", 1, 8)}, "half-0"},
		"fewer pods":                        {2, []jobSpec{job("one", 1, 8), job("two", 2, 4)}, "one-0"},
		"the shorter notice":                {2, []jobSpec{job("quick", 1, 8), job("slow", 1, 8).saves("1m")}, "quick-0"},
		"the youngest":                      {3, []jobSpec{at("n0", job("oldest", 1, 8)), at("n2", job("old", 1, 8)), job("young", 1, 8)}, "young-0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, c.nodes)
			for _, j := range c.running {
				w.submit(j)
				w.run(time.Minute)
			}
			w.submit(job("urgent", 1, 8).priority(9))
			w.run(time.Hour)
			w.expectEvicted(c.want)
			w.expectRunning("urgent=1")
		})
	}
}

func TestVictimsAreChosenForTheTopology(t *testing.T) {
	for _, urgent := range []jobSpec{job("urgent", 2, 8).with(keys.TopologyRequired, leaf), job("urgent", 2, 8).segments(2)} {
		w := newWorld(t).fleet(1, 3, 2)
		w.submit(at("n0", job("v0", 1, 1)), at("n1", job("v1", 1, 1).priority(99)), at("n2", job("v2", 1, 8)), at("n4", job("v4", 1, 8)), at("n5", job("v5", 1, 8)))
		w.submit(urgent.priority(9))
		w.expectEvicted("v2-0")
		w.expectOn("urgent", "n2 n3")
		w.expectLastEviction("Preempted: gang v2 makes room for gang team/urgent of queue default: its priority of 9 is above this one's 0")
	}
}

func TestNoEviction(t *testing.T) {
	const full = "Unschedulable: gang j needs 8 GPUs; 0 are free"
	for name, c := range map[string]struct {
		preemptor jobSpec
		why       string
	}{
		"that would not be enough":     {job("j", 2, 8).priority(9), "Unschedulable: gang j needs 16 GPUs (2 × 8); 0 are free"},
		"for a polite pod":             {job("j", 1, 8).priority(9).polite(), full},
		"of an equal":                  {job("j", 1, 8), full},
		"on a node that would not do":  {at("n1", job("j", 1, 8).priority(9)), full},
		"by priority in another queue": {job("j", 1, 8).priority(9).in("other"), full},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 2, "default: quota: {gpu: 16}", "other:")
			w.submit(job("low", 1, 8))
			w.submit(job("top", 1, 8).priority(99))
			w.run(20 * time.Minute) // So it is not submitted with the first.
			w.submit(c.preemptor)
			w.run(time.Hour)
			w.expectEvicted("")
			w.expectWhy("j", c.why)

			// Nothing else has protected the victim.
			for _, pod := range w.members("j") {
				w.remove(pod.Name)
			}
			w.submit(job("control", 1, 8).priority(10))
			w.expectEvicted("low-0")
		})
	}
}

func TestProtectionLastsUntilReclaimWithin(t *testing.T) {
	for name, protect := range map[string]func(*world){
		"minRuntime": func(w *world) { w.setQueue("a", "minRuntime: 1h") },
		"a budget": func(w *world) {
			w.set(event.DisruptionBudgetSet{Namespace: "team", Name: "budget", Selector: labels.Everything(), Allowed: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 2, "a:", "b: quota: {gpu: 8}, reclaimWithin: 2m")
			protect(w)
			w.submit(job("a", 2, 8).in("a"))
			w.submit(job("urgent", 1, 8).in("a").priority(9))
			w.run(30 * time.Minute)
			w.expectWhy("urgent", "Unschedulable: gang urgent needs 8 GPUs; 0 are free; a disruption budget or minRuntime protects work that it could evict")
			w.submit(job("b", 1, 8).in("b"))
			w.run(2*time.Minute - time.Second)
			w.expectEvicted("")
			w.run(time.Second)
			w.expectRunning("a=0 b=1")
		})
	}
}

func TestMinRuntimeRunsOut(t *testing.T) {
	w := withQueues(t, 1, "default: minRuntime: 5m")
	w.submit(job("low", 1, 8))
	w.submit(job("urgent", 1, 8).priority(9))
	w.run(5 * time.Minute)
	w.expectRunning("urgent=1")
}

func saving(t tester, queues ...string) *world {
	w := withQueues(t, 2, queues...)
	w.submit(job("train", 2, 8).with(keys.CheckpointTimeout, "5m"))
	return w
}

func TestCheckpointNotice(t *testing.T) {
	urgent := job("urgent", 1, 8).priority(9)
	t.Run("ends when every member has answered or exited", func(t *testing.T) {
		w := saving(t)
		w.submit(urgent)
		w.expectNotice("train-1", 5*time.Minute)
		w.expectWhy("urgent", "WaitingForVictims: gang urgent has its room, and waits for gang team/train to leave it")
		w.answer("train-0")
		w.expectEvicted("")
		w.remove("train-1")
		w.run(0)
		w.expectEvicted("train-0")
		w.expectRunning("urgent=1")
	})
	t.Run("ends at the deadline, which a new leader keeps", func(t *testing.T) {
		w := saving(t)
		w.submit(urgent)
		w.run(3 * time.Minute)
		w.crash()
		w.run(2*time.Minute - time.Second)
		w.expectEvicted("")
		w.run(2 * time.Second)
		w.expectEvicted("train-0 train-1")
	})
	t.Run("is cut short by reclaimWithin", func(t *testing.T) {
		w := saving(t, "b: quota: {gpu: 8}, reclaimWithin: 1m")
		w.submit(job("b", 1, 8).in("b"))
		w.expectNotice("train-0", time.Minute)
	})
	t.Run("for a borrower's preemption does not delay a gang that is owed", func(t *testing.T) {
		w := saving(t, "b: quota: {gpu: 16}, reclaimWithin: 1m")
		w.submit(urgent)
		w.submit(job("b", 2, 8).in("b"))
		w.run(time.Minute)
		w.expectRunning("b=2")
	})
	for name, ev := range map[string]func(*world){
		"the preemptor goes":               func(w *world) { w.remove("urgent-0") },
		"it goes while there is no leader": func(w *world) { w.remove("urgent-0"); w.crash() },
		"a node comes":                     func(w *world) { w.node("new", 8) },
		"evictions are paused":             func(w *world) { w.set(event.Paused(true)) },
	} {
		t.Run("is withdrawn if "+name, func(t *testing.T) {
			w := saving(t)
			w.submit(urgent)
			ev(w)
			w.run(time.Hour)
			w.expectEvicted("")
			if by := w.pods["train-0"].Annotations[string(keys.CheckpointBy)]; by != "" {
				t.Errorf("the notice stands until %s", by)
			}
		})
	}
}

func TestNominatedRoomIsHeldAndNoNewVictimIsChosenUntilTheOldIsOverdue(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(job("a", 1, 4).priority(1), at("n1", job("b", 1, 8).priority(2)))
	w.createPods(job("urgent", 1, 8).priority(9))
	stuck := func() (actions []action.Action) {
		actions, w.wake = w.engine.Step(w.now, w.events...)
		w.events = nil
		return actions
	}
	stuck() // The eviction of a is ordered, and never carried out.
	w.submit(job("small", 1, 1))
	w.run(overdueAfter - time.Second)
	w.expectRunning("small=0 b=1")
	w.run(2 * time.Second)
	w.expectRunning("urgent=1 b=0 small=1")
}

func TestBrakes(t *testing.T) {
	full := func(t *testing.T, options policy.Options) *world {
		w := withQueues(t, 4)
		options.HalfLife = time.Hour
		w.restart(options)
		w.submit(job("low", 4, 8).size(1))
		return w
	}
	t.Run("dry run", func(t *testing.T) {
		w := full(t, policy.Options{DryRun: true})
		w.submit(job("j", 1, 8).priority(9))
		w.run(time.Minute)
		w.expectWhy("j", "Unschedulable: gang j needs 8 GPUs; 0 are free; it would evict 1 of the pods of gang team/low, but this is a dry run")
		w.expectEvicted("")
	})
	t.Run("pause", func(t *testing.T) {
		w := full(t, policy.Options{})
		w.set(event.Paused(true))
		w.submit(job("j", 1, 8).priority(9))
		w.run(time.Hour)
		w.expectEvicted("")
		w.set(event.Paused(false))
		w.run(0)
		w.expectRunning("j=1")
	})
	t.Run("rate", func(t *testing.T) {
		w := full(t, policy.Options{EvictionsPerMinute: 1})
		w.submit(job("a", 2, 8).priority(9), job("b", 1, 8).priority(9))
		w.run(119 * time.Second)
		w.expectRunning("a=2 b=0")
		w.run(2 * time.Second)
		w.expectRunning("b=1")
	})
}

func TestConsolidation(t *testing.T) {
	// fragmented has a gang ask for a whole node, of these three:
	//
	//	n0: the gang pair has 4 GPUs, in two pods; 4 are free
	//	n1: the pod lone has that many; the rest are free
	//	n2: another scheduler's pod has 6; 2 are free
	fragmented := func(t *testing.T, consolidate bool, loneGPUs int) *world {
		w := withQueues(t, 3)
		w.restart(policy.Options{HalfLife: time.Hour, Consolidate: consolidate})
		// Other pods steer each to its node, since a node selector would also keep it from moving.
		w.occupy(8, "n1", "n2")
		w.submit(job("pair", 2, 2).ownedBy("pair"))
		w.occupy(4, "n0")
		w.remove("on-n1")
		w.submit(job("lone", 1, loneGPUs).without(keys.Gang).ownedBy("lone"))
		w.remove("on-n0", "on-n2")
		w.occupy(6, "n2")
		w.expectOn("pair", "n0 n0")
		w.expectOn("lone", "n1")

		w.submit(job("big", 1, 8))
		w.run(time.Minute)
		return w
	}
	t.Run("is off unless it is asked for", func(t *testing.T) {
		w := fragmented(t, false, 3)
		w.expectEvicted("")
		w.expectRunning("big=0")
	})
	t.Run("moves the fewest pods", func(t *testing.T) {
		w := fragmented(t, true, 3)
		w.expectEvicted("lone-0")
		w.expectOn("big", "n1")
		w.expectOn("lone", "n0")
	})
	t.Run("moves no gang unless all of its pods have a place", func(t *testing.T) {
		w := fragmented(t, true, 7)
		w.expectEvicted("")
		w.expectRunning("big=0")
	})
}

func TestReservation(t *testing.T) {
	waiting := func(t *testing.T, running ...jobSpec) *world {
		w := withQueues(t, 2, "default: reserveAfter: 1m", "b: quota: {gpu: 8}")
		w.submit(running...)
		w.submit(job("big", 2, 8))
		w.run(time.Minute)
		return w
	}
	hour := job("long", 1, 8).with(keys.Runtime, "1h")
	t.Run("keeps a large gang from starving", func(t *testing.T) {
		w := waiting(t, job("s", 2, 8).size(1))
		w.succeed("s-0")
		w.submit(job("next", 1, 8))
		w.expectWhy("next", "Unschedulable: gang next needs 8 GPUs; 0 are free; room for 16 GPUs is held for other gangs; it is number 2 in queue default")
		w.succeed("s-1")
		w.run(0)
		w.expectRunning("big=2 next=0")
	})
	t.Run("keeps what has drained on a cluster too large to compare", func(t *testing.T) {
		w := newWorld(t).fleet(1, 10, 16)
		w.submit(job("s", 320, 4).size(1).without(keys.Gang))
		w.submit(job("big", 2, 8))
		w.run(10 * time.Minute)
		on := map[string][]string{}
		for _, pod := range w.members("s") {
			on[pod.Spec.NodeName] = append(on[pod.Spec.NodeName], pod.Name)
		}
		w.succeed(on["n150"][0], on["n151"][0])
		for range 3 {
			w.run(10 * time.Minute)
			w.engine.line.ReplanWithin(0)
		}
		w.submit(job("next", 1, 4))
		w.expectRunning("next=0")
		w.succeed(on["n150"][1], on["n151"][1])
		w.run(0)
		w.expectOn("big", "n150 n151")
	})
	t.Run("gives an estimate, and lets in what ends before it", func(t *testing.T) {
		w := waiting(t, hour)
		w.expectWhy("big", "Unschedulable: gang big needs 16 GPUs (2 × 8); 8 are free; it is number 1 in queue default, with nodes held for it, and the work in its way is due to end by 2030-01-01T01:00:00Z")
		w.submit(job("unsaid", 1, 1), job("longer", 1, 1).with(keys.Runtime, "1h"), job("short", 1, 1).with(keys.Runtime, "10m"))
		w.expectRunning("unsaid=0 longer=0 short=1")
	})
	t.Run("evicts backfill that overruns, once the room is needed", func(t *testing.T) {
		w := waiting(t, hour)
		w.submit(job("liar", 1, 1).with(keys.Runtime, "10m"))
		w.run(30 * time.Minute)
		w.crash()
		w.run(0)
		w.expectEvicted("")
		w.succeed("long-0")
		w.run(time.Second)
		w.expectRunning("big=2")
		w.expectLastEviction("BackfillEnded: gang liar makes room for gang team/big of queue default: it was let onto nodes that are held for waiting work, and it has run longer than it said it would")
	})
	t.Run("lets in preemptible work with no estimate", func(t *testing.T) {
		w := waiting(t, job("long", 1, 8))
		w.submit(job("filler", 1, 8).with(keys.Preemptible, "true"))
		w.expectRunning("filler=1")
		w.succeed("long-0")
		w.run(time.Hour)
		w.expectRunning("big=2 filler=0")
		w.expectEvicted("filler-0")
	})
	t.Run("is not made behind work that never ends", func(t *testing.T) {
		w := waiting(t, singles("serve", 1, 1).controlledBy("apps/v1", "ReplicaSet"))
		w.submit(job("next", 1, 8))
		w.expectRunning("next=1")
	})
	t.Run("takes any work as backfill once it has stalled, and is not lost by that", func(t *testing.T) {
		w := waiting(t, job("long", 1, 8))
		w.submit(job("next", 1, 8))
		w.run(stallAfter - time.Second)
		w.expectRunning("next=0")
		w.run(time.Second)
		w.expectRunning("next=1")
		w.succeed("long-0")
		w.run(time.Second)
		w.expectRunning("big=2 next=0")
		w.expectLastEviction("BackfillEnded: gang next makes room for gang team/big of queue default: it was let onto nodes that are held for waiting work, and that work can now start")
	})
	t.Run("that has stalled takes no backfill that would put its estimate off", func(t *testing.T) {
		w := waiting(t, job("long", 1, 8).with(keys.Runtime, "12h"))
		w.submit(job("next", 1, 8).with(keys.Runtime, "12h"))
		w.run(11 * time.Hour)
		w.expectRunning("next=0")
	})
	t.Run("that has stalled with no estimate takes backfill of any length", func(t *testing.T) {
		w := waiting(t, job("long", 1, 8))
		w.submit(job("next", 1, 8).with(keys.Runtime, "12h"))
		w.run(stallAfter)
		w.expectRunning("next=1")
	})
	t.Run("that has gone leaves its backfill safe from later gangs", func(t *testing.T) {
		w := waiting(t, job("long", 1, 8))
		w.submit(job("next", 1, 8))
		w.run(stallAfter)
		w.remove("big-0", "big-1")
		w.submit(job("late", 1, 8))
		w.run(time.Hour)
		w.expectRunning("next=1 late=0")
	})
	t.Run("yields to a queue within its quota", func(t *testing.T) {
		w := waiting(t, hour)
		w.submit(job("b", 1, 8).in("b"))
		w.expectRunning("b=1")
	})
	t.Run("does not wait for a younger one on the same node", func(t *testing.T) {
		w := withQueues(t, 1, "a: reserveAfter: 0s", "b: reserveAfter: 0s")
		w.submit(job("s", 2, 4).size(1).with(keys.Preemptible, "true").in("a"))
		w.submit(job("old", 1, 4).in("a"), job("young", 1, 4).in("b").polite())
		w.succeed("s-0")
		w.run(0)
		w.expectRunning("old=1 young=0")
	})
	t.Run("holds a part of the queue's limit", func(t *testing.T) {
		w := withQueues(t, 4, "default: reserveAfter: 0s, limit: {gpu: 16}")
		w.submit(job("s", 2, 8).size(1))
		w.submit(job("big", 2, 8))
		w.succeed("s-0")
		w.submit(job("next", 1, 8))
		w.succeed("s-1")
		w.run(0)
		w.expectRunning("big=2 next=0")
	})
	t.Run("is not needed for an estimate", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(hour, job("next", 1, 8))
		w.run(time.Second)
		if why := w.why["next"].Message; !strings.HasSuffix(why, "number 1 in queue default, and the work in its way is due to end by 2030-01-01T01:00:00Z") {
			t.Error(why)
		}
	})
}

func TestVictimsAreTakenUnderOneLeafIfThatEvictsNoMore(t *testing.T) {
	for _, c := range []struct {
		gpus []int
		want string
	}{{[]int{4, 8, 4, 4, 8, 8}, "n2 n3"}, {[]int{1, 8, 4, 4, 1, 8}, "n0 n4"}} {
		w := newWorld(t).fleet(1, 3, 2)
		for i, gpus := range c.gpus {
			w.submit(job(fmt.Sprint("low", i), 1, gpus).on(corev1.LabelHostname, fmt.Sprint("n", i)))
		}
		w.submit(job("urgent", 2, 8).priority(1))
		w.expectOn("urgent", c.want)
	}
}

func TestANominationIsMadeAgainOnceItWouldNotMakeTheGangWhole(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("low", 1, 8).with(keys.CheckpointTimeout, "1m"))
	w.submit(job("high", 4, 8).size(2).priority(1))
	w.expectRunning("high=2")
	w.onPlace = func(place action.Place) {
		if len(w.where("high"))+len(place.Bindings) < 2 {
			t.Fatalf("a Place has only %s", place.Bindings[0].Pod.Name)
		}
	}
	w.remove("high-0", "high-1", "low-0")
	w.run(0)
	w.expectRunning("high=2")
}

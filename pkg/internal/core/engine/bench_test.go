package engine

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// BenchmarkPlace times taking in a gang, placing it and removing it, on a cluster where half the nodes are in use.
func BenchmarkPlace(b *testing.B) {
	for _, size := range []struct{ spines, pods int }{{8, 8}, {80, 8}, {8, 256}, {80, 1024}} {
		b.Run(fmt.Sprintf("nodes=%d/pods=%d", size.spines*128, size.pods), func(b *testing.B) {
			w := newWorld(b).fleet(size.spines, 8, 16)
			w.engine = New(testProfiles, w.options, planner.NoRules{})
			dice := rand.New(rand.NewPCG(1, 1))
			for i := range size.spines * 128 {
				if dice.IntN(2) == 0 {
					w.occupy(1+dice.IntN(8), fmt.Sprint("n", i))
				}
			}
			w.step()
			w.createPods(job("j", size.pods, 8))
			cycle := w.cycle(b)
			cycle() // The first builds the index.
			b.ReportAllocs()
			var placing time.Duration
			for b.Loop() {
				placing += cycle()
			}
			b.ReportMetric(placing.Seconds()*1000/float64(b.N), "placed-ms")
		})
	}
}

// BenchmarkClaims times the same for 64 pods on 1,024 nodes, by each way to ask. The ratio is to the device plugin's.
func BenchmarkClaims(b *testing.B) {
	var plugin float64
	for _, way := range []struct {
		name string
		mode hardware.Mode
		job  jobSpec
	}{
		{"plugin", hardware.Plugin, job("j", 64, 2)},
		{"whole", hardware.Whole, job("j", 64, 0).claiming("count: 2")},
		{"constrained", hardware.Whole, job("j", 64, 0).devices(exactly("count: 2") + ", constraints: [{matchAttribute: resource.kubernetes.io/numaNode}]")},
		{"share", hardware.Shared, job("j", 64, 0).claiming(memory("20Gi"))},
		{"slice", hardware.DynamicMIG, job("j", 64, 0).claiming(slice("2g.20gb"))},
	} {
		b.Run(way.name, func(b *testing.B) {
			w := newWorld(b)
			for i := range 1024 {
				w.machine(hardware.Machine{Node: fmt.Sprint("n", i), Model: hardware.H100, Mode: way.mode}, true, spine, fmt.Sprint(i/128), leaf, fmt.Sprint(i/16))
			}
			w.engine = New(testProfiles, w.options, planner.NoRules{})
			w.step()
			w.createPods(way.job)
			start := time.Now()
			cycle := w.cycle(b)
			cycle()
			first := time.Since(start)
			for b.Loop() {
				cycle()
			}
			each := float64(b.Elapsed()) / float64(b.N)
			plugin = cmp.Or(plugin, each)
			b.ReportMetric(each/plugin, "×plugin")
			b.ReportMetric(float64(first.Milliseconds()), "first-ms")
		})
	}
}

// cycle returns a function that has the engine take in the queued gang j, place it, and remove it.
// That returns the time until it was placed.
func (w *world) cycle(b *testing.B) func() time.Duration {
	var leave []event.Event
	for _, pod := range w.members("j") {
		leave = append(leave, event.BindFailed{UID: pod.UID}, event.PodGone{UID: pod.UID})
	}
	return func() time.Duration {
		start := time.Now()
		actions, _ := w.engine.Step(w.now, w.events...)
		took := time.Since(start)
		if _, placed := actions[0].(action.Place); !placed {
			b.Fatalf("got %+v", actions[0])
		}
		w.engine.Step(w.now, leave...)
		return took
	}
}

// BenchmarkReclaim times the one Step in which a whole-node pod arrives, among 500 nodes, 4,000 running
// and 4,000 waiting jobs. In "place" a node is free for it. In "reclaim" it must find eight victims.
func BenchmarkReclaim(b *testing.B) {
	times := map[string]float64{}
	for _, mode := range []string{"place", "reclaim"} {
		b.Run(mode, func(b *testing.B) {
			w := newWorld(b).fleet(5, 10, 10)
			w.setQueue("borrower", "quota: {gpu: 1000}, reserveAfter: 9999h")
			w.setQueue("owner", "quota: {gpu: 3000}")
			w.engine = New(testProfiles, w.options, planner.NoRules{})
			run := w.stepAndBind
			// The notice keeps the victims in place, so that every round starts from the same cluster.
			w.createPods(job("b", 8000, 1).without(keys.Gang).without(keys.GangSize).in("borrower").with(keys.CheckpointTimeout, "5m"))
			if placed := run(w.events...); len(placed) != 4000 {
				b.Fatalf("%d jobs run", len(placed))
			}
			w.events = nil
			if mode == "place" {
				w.node("spare", 8, spine, "s0", leaf, "l0")
				w.setQueue("borrower", "quota: {gpu: 1000}, limit: {gpu: 4000}, reserveAfter: 9999h")
				run(w.events...)
				w.events = nil
			}
			w.createPods(job("j", 1, 8).in("owner"))
			b.ReportAllocs()
			for b.Loop() {
				actions, _ := w.engine.Step(w.now, w.events...)
				b.StopTimer()
				if want := map[string]int{"place": 1, "reclaim": 9}[mode]; len(actions) != want {
					b.Fatalf("got %d actions: %+v", len(actions), actions[0])
				}
				run(event.PodGone{UID: w.pods["j-0"].UID})
				b.StartTimer()
			}
			times[mode] = float64(b.Elapsed()) / float64(b.N)
			if times["place"] > 0 {
				b.ReportMetric(times[mode]/times["place"], "×place")
			}
		})
	}
}

// BenchmarkRestart times a new leader's first decisions, with 4,000 jobs running and 4,000 overdue for a reservation.
func BenchmarkRestart(b *testing.B) {
	w := newWorld(b).fleet(5, 10, 10)
	w.createPods(job("j", 8000, 1).without(keys.Gang).without(keys.GangSize))
	for i := range 4000 {
		w.pods[fmt.Sprint("j-", i)].Spec.NodeName = fmt.Sprint("n", i/8)
	}
	w.now = w.now.Add(time.Hour)
	w.crash()
	for b.Loop() {
		if actions, _ := New(testProfiles, w.options, planner.NoRules{}).Step(w.now, w.events...); len(actions) < 4000 {
			b.Fatalf("got %d actions", len(actions))
		}
	}
}

// BenchmarkHeartbeat times one heartbeat on 5,000 nodes, of which none or all report a failed GPU.
func BenchmarkHeartbeat(b *testing.B) {
	for _, state := range []v1alpha1.HealthState{v1alpha1.Healthy, v1alpha1.Failed} {
		b.Run(string(state), func(b *testing.B) {
			w := newWorld(b).fleet(10, 25, 20)
			for name := range w.nodes {
				w.healths[name] = map[int]v1alpha1.GPU{0: {Health: v1alpha1.Health{State: state}}}
			}
			w.beat()
			last := w.events[len(w.events)-1]
			w.run(0)
			for b.Loop() {
				w.engine.Step(w.now, last)
			}
		})
	}
}

// BenchmarkUsers times the decisions from the end of one job to the start of the next, with 512 running and 10,000 waiting in one queue.
// The ratio is to the same queue with one user. With a perUserLimit, most of the time goes to what node autoscalers may see.
func BenchmarkUsers(b *testing.B) {
	var single float64
	for _, c := range []struct {
		users int
		limit string
	}{{1, ""}, {2, ""}, {1000, ""}, {1, "gpu: 1024"}, {1000, "gpu: 1024"}, {1000, "gpu: 1"}} {
		users := c.users
		b.Run(fmt.Sprintf("users=%d/limit={%s}", users, c.limit), func(b *testing.B) {
			w := newWorld(b).fleet(1, 8, 8)
			w.setQueue("lab", "perUserLimit: {"+c.limit+"}")
			w.engine = New(testProfiles, w.options, planner.NoRules{})
			var running []types.UID
			run := func(events ...event.Event) {
				for _, binding := range w.stepAndBind(events...) {
					running = append(running, binding.Pod.UID)
				}
			}
			arrive := func() []event.Event {
				w.createPods(singles(fmt.Sprint("j", w.uids), 1, 1).in("lab").by(fmt.Sprint("user", w.uids%users)))
				events := w.events
				w.events = nil
				return events
			}
			var backlog []event.Event
			for range 10_512 {
				backlog = append(backlog, arrive()...)
			}
			run(backlog...)
			for b.Loop() {
				b.StopTimer()
				events := append(arrive(), event.PodGone{UID: running[0]})
				running, w.now = running[1:], w.now.Add(100*time.Millisecond)
				b.StartTimer()
				run(events...)
			}
			if len(running) != 512 {
				b.Fatalf("%d jobs run", len(running))
			}
			each := float64(b.Elapsed()) / float64(b.N)
			if users == 1 {
				single = each
			}
			b.ReportMetric(each/single, "×one-user")
		})
	}
}

// stepAndBind runs the engine until it has nothing more to do now, and binds each single pod that it places.
// It skips the world's checks, which would take most of a benchmark's time.
func (w *world) stepAndBind(events ...event.Event) (placed []action.Binding) {
	for wake := w.now; len(events) > 0 || !wake.IsZero() && !wake.After(w.now); {
		var actions []action.Action
		actions, wake = w.engine.Step(w.now, events...)
		events = nil
		for _, a := range actions {
			if place, ok := a.(action.Place); ok {
				bound := *place.Bindings[0].Pod
				bound.Node = place.Bindings[0].Node
				events, placed = append(events, event.PodSet{Pod: &bound}), append(placed, place.Bindings...)
			}
		}
	}
	return placed
}

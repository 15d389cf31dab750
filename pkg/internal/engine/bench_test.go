package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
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
			w.queue(job("j", size.pods, 8))
			var leave []Event
			for _, pod := range w.members("j") {
				leave = append(leave, PodGone{pod.UID})
			}
			b.ReportAllocs()
			for b.Loop() {
				actions, _ := w.engine.Step(w.now, w.events...)
				if _, placed := actions[0].(Place); !placed {
					b.Fatalf("got %+v", actions[0])
				}
				w.engine.Step(w.now, leave...)
			}
		})
	}
}

// BenchmarkReclaim times the one Step in which a whole-node pod arrives, among 500 nodes, 4,000 running
// and 4,000 waiting jobs. In "place" a node is free for it. In "reclaim" it must find eight victims.
func BenchmarkReclaim(b *testing.B) {
	times := map[string]float64{}
	for _, mode := range []string{"place", "reclaim"} {
		b.Run(mode, func(b *testing.B) {
			w := newWorld(b).fleet(5, 10, 10)
			w.team("borrower", "quota: {gpu: 1000}, reserveAfter: 9999h")
			w.team("owner", "quota: {gpu: 3000}")
			w.engine = New(testProfiles, w.options, planner.NoRules{})
			run := func(events ...Event) (placed []Binding) {
				for wake := w.now; len(events) > 0 || !wake.IsZero() && !wake.After(w.now); {
					var actions []Action
					actions, wake = w.engine.Step(w.now, events...)
					events = nil
					for _, action := range actions {
						if place, ok := action.(Place); ok {
							bound := *place.Bindings[0].Pod
							bound.Node = place.Bindings[0].Node
							events, placed = append(events, PodSet{&bound}), append(placed, place.Bindings...)
						}
					}
				}
				return placed
			}
			// The notice keeps the victims in place, so that every round starts from the same cluster.
			w.queue(job("b", 8000, 1).without(keys.Gang).without(keys.GangSize).in("borrower").with(keys.CheckpointTimeout, "5m"))
			if placed := run(w.events...); len(placed) != 4000 {
				b.Fatalf("%d jobs run", len(placed))
			}
			w.events = nil
			if mode == "place" {
				w.node("spare", 8, spine, "s0", leaf, "l0")
				w.team("borrower", "quota: {gpu: 1000}, limit: {gpu: 4000}, reserveAfter: 9999h")
				run(w.events...)
				w.events = nil
			}
			w.queue(job("j", 1, 8).in("owner"))
			b.ReportAllocs()
			for b.Loop() {
				actions, _ := w.engine.Step(w.now, w.events...)
				b.StopTimer()
				if want := map[string]int{"place": 1, "reclaim": 9}[mode]; len(actions) != want {
					b.Fatalf("got %d actions: %+v", len(actions), actions[0])
				}
				run(PodGone{w.pods["j-0"].UID})
				b.StartTimer()
			}
			if times[mode] = float64(b.Elapsed()) / float64(b.N); times["place"] > 0 {
				b.ReportMetric(times[mode]/times["place"], "×place")
			}
		})
	}
}

// BenchmarkRestart times a new leader's first decisions, with 4,000 jobs running and 4,000 overdue for a reservation.
func BenchmarkRestart(b *testing.B) {
	w := newWorld(b).fleet(5, 10, 10)
	w.queue(job("j", 8000, 1).without(keys.Gang).without(keys.GangSize))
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

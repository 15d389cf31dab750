package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
)

// BenchmarkPlace times taking in a gang, placing it and removing it, on a cluster where half the nodes are in use.
func BenchmarkPlace(b *testing.B) {
	for _, size := range []struct{ spines, pods int }{{8, 8}, {80, 8}, {8, 256}, {80, 1024}} {
		b.Run(fmt.Sprintf("nodes=%d/pods=%d", size.spines*128, size.pods), func(b *testing.B) {
			w := newWorld(b).fleet(size.spines, 8, 16)
			w.engine = New(testProfiles, planner.NoRules{})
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

package engine

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

func TestAGangFarDownTheLineIsToldOnceAndThenMovesUp(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	for i := range 31 {
		w.submit(job(fmt.Sprint("j", i), 1, 8))
	}
	w.expectWhy("j30", "Unschedulable: gang j30 needs 8 GPUs; there is no room for that, and at least 20 gangs are ahead of it in queue default")
	delete(w.why, "j30")
	for i := range 10 {
		if _, again := w.why["j30"]; again {
			t.Fatalf("it is told again after %d have ended", i)
		}
		w.remove(fmt.Sprint("j", i, "-0"))
		w.run(time.Second)
	}
	w.expectRunning("j10=1")
	w.expectWhy("j30", "Unschedulable: gang j30 needs 8 GPUs; 0 are free; it is number 20 in queue default")
}

func TestEquivalenceClassesChangeNoDecision(t *testing.T) {
	var shared bool
	rapid.Check(t, func(t *rapid.T) {
		// In the second world no two gangs are alike, so none takes over the answer of another.
		classed, apart := newWorld(t).fleet(1, 1, 2), newWorld(t).fleet(1, 1, 2)
		classed.lagLong()
		both := func(do func(*world)) {
			do(classed)
			do(apart)
			// They are compared at once too, since the retry that follows each placement would make up for a lost turn.
			for _, pause := range []time.Duration{0, 2 * time.Second} {
				classed.run(pause)
				apart.run(pause)
				if !slices.Equal(placedPods(classed), placedPods(apart)) {
					t.Fatalf("with equivalence classes there run %v, and without %v", placedPods(classed), placedPods(apart))
				}
			}
		}
		both(func(w *world) {
			w.setQueue("a", "quota: {gpu: 8}, limit: {gpu: 12}")
			w.setQueue("b", "reserveAfter: 5s")
		})
		kinds := []jobSpec{job("", 1, 8).in("a"), job("", 1, 4).in("a"), job("", 1, 8).in("b"), job("", 1, 1).in("b").priority(1)}
		var gangs int
		for range 12 {
			if running := placedPods(classed); len(running) > 0 && rapid.IntRange(0, 2).Draw(t, "end") > 0 {
				pod := rapid.SampledFrom(running).Draw(t, "pod")
				both(func(w *world) { w.remove(pod) })
				continue
			}
			kind, count := rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.SampledFrom([]int{1, 3, 24}).Draw(t, "count")
			// A node has 64 CPUs, so that these are often what keeps a gang out.
			cpus := rapid.SliceOfN(rapid.SampledFrom([]int{1, 1, 20, 33, 50}), 1, 4).Draw(t, "cpus")
			both(func(w *world) {
				for i := range count {
					kind.name = fmt.Sprint("g", gangs+i)
					j := kind.with(keys.Gang, kind.name).cpus(cpus[i%len(cpus)])
					if w == apart {
						j = j.edit(func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: j.name}} })
					}
					w.createPods(j)
				}
			})
			gangs += count
		}
		shared = shared || privateLen(classed.engine.line, "classes", "byKey") < privateLen(apart.engine.line, "classes", "byKey")
	})
	if !shared {
		t.Error("the two worlds had the same classes")
	}
}

func TestGangsThatDifferOnlyInCPUWaitAsOneAndASmallerOneStillStarts(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("cpus", 1, 0).cpus(40), job("first", 1, 8))
	for i := range 30 {
		w.submit(job(fmt.Sprint("large", i), 1, 8).cpus(30 + i))
	}
	w.submit(job("small", 1, 8).cpus(20))
	if groups := privateLen(w.engine.line, "classes", "groups"); groups != 1 {
		t.Errorf("they wait in %d groups", groups)
	}
	w.remove("first-0")
	w.run(0)
	w.expectRunning("small=1")
}

func placedPods(w *world) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.pods)), func(name string) bool { return !holdsNode(w.pods[name]) })
}

// BenchmarkBystanders times a small gang's arrival, start and end, on 2,048 nodes that run other pods with no GPU.
func BenchmarkBystanders(b *testing.B) {
	var alone float64
	for _, pods := range []int{0, 140_000} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			w := newWorld(b).fleet(16, 8, 16)
			w.engine = New(testProfiles, w.options, planner.NoRules{})
			for i := range pods {
				// Half are Muster's own.
				pod := job(fmt.Sprint("other", i), 1, 0).pod(0)
				pod.Spec.NodeName = fmt.Sprint("n", i%len(w.nodes))
				if i/len(w.nodes)%2 == 0 {
					pod.Spec.SchedulerName = corev1.DefaultSchedulerName
				}
				w.create(pod)
			}
			w.step()
			clear(w.pods)
			w.createPods(job("j", 8, 4))
			runtime.GC() // The set-up's garbage is not the gang's cost.
			for cycle := w.cycle(b); b.Loop(); {
				cycle()
			}
			each := float64(b.Elapsed()) / float64(b.N)
			alone = cmp.Or(alone, each)
			b.ReportMetric(each/alone, "×alone")
		})
	}
}

// BenchmarkBacklog times a small gang's arrival, start and end, beside gangs that wait for whole nodes.
func BenchmarkBacklog(b *testing.B) {
	var alone float64
	for _, backlog := range []int{0, 100, 10_000} {
		b.Run(fmt.Sprint("waiting=", backlog), func(b *testing.B) {
			w := newWorld(b).fleet(8, 8, 16)
			for name := range w.nodes {
				w.occupy(4, string(name))
			}
			w.node("big", 8)
			w.submit(job("first", 1, 8))
			for i := range backlog {
				w.createPods(job(fmt.Sprint("w", i), 1, 8))
			}
			w.run(time.Minute)
			w.createPods(job("j", 8, 4).priority(1))
			for cycle := w.cycle(b); b.Loop(); {
				cycle()
			}
			each := float64(b.Elapsed()) / float64(b.N)
			if backlog == 0 {
				alone = each
			}
			b.ReportMetric(each/alone, "×alone")
		})
	}
}

// The race detector allocates for its own ends.
//go:build !race

package simulation

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"
)

// crowd is a workload of which one dimension can grow.
type crowd struct {
	jobs, nodes, queues int
	// load is the GPU time that arrives, over what the nodes can give.
	load float64
	// distinct gives each job its own request of CPU.
	distinct bool
}

func (c crowd) scenario(t testing.TB) Scenario {
	const meanGPUs, meanSeconds = 6.7, 3600
	shapes := []string{"1,1", "1,1", "1,1", "1,1", "1,1", "2,1", "4,1", "8,1", "8,2", "8,4"}
	var nodes, jobs strings.Builder
	nodes.WriteString("name,gpus,leaf\n")
	for i := range c.nodes {
		fmt.Fprintf(&nodes, "n%d,8,l%d\n", i, i/16)
	}
	jobs.WriteString("name,queue,submit,duration,gpus,pods,cpu\n")
	random, submit := rand.New(rand.NewPCG(1, 1)), 0.0
	for i := range c.jobs {
		submit += random.ExpFloat64() * meanGPUs * meanSeconds / (float64(8*c.nodes) * c.load)
		milliCPUs := 1000
		if c.distinct {
			milliCPUs += i * 7919 % 9000 // These are in no order.
		}
		fmt.Fprintf(&jobs, "j%d,q%d,%.1f,%.0f,%s,%dm\n", i, random.IntN(c.queues), submit, 1+random.ExpFloat64()*meanSeconds, shapes[random.IntN(len(shapes))], milliCPUs)
	}
	queues := make([]string, c.queues)
	for i := range queues {
		queues[i] = fmt.Sprintf(`q%d quota: {gpu: "%g"}`, i, float64(8*c.nodes)/float64(c.queues))
	}
	return scenario(t, nodes.String(), jobs.String(), queues...)
}

var growths = []struct {
	name         string
	small, large crowd
	// most bounds the ratio of their allocations. It leaves a margin, since one different decision sends a run another way.
	most float64
}{
	{"backlog", crowd{1000, 50, 5, 1000, false}, crowd{10_000, 50, 5, 1000, false}, 12},
	{"shapes", crowd{300, 50, 5, 1000, true}, crowd{3000, 50, 5, 1000, true}, 17},
	{"queues", crowd{600, 25, 20, 1.5, false}, crowd{600, 25, 2000, 1.5, false}, 4},
}

func finishAll(t testing.TB, s Scenario) {
	outcome, err := Run(t.Context(), s, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	if finished := Measure(s, outcome).Finished; finished != len(s.Jobs) {
		t.Fatalf("%d of %d jobs have finished", finished, len(s.Jobs))
	}
}

// Nearly every look at a gang or a queue allocates, and unlike a time, the count is the same on any machine.
func TestWorkGrowsSlowlyWithTheBacklogItsShapesAndItsQueues(t *testing.T) {
	for _, c := range growths {
		allocations := func(of crowd) float64 {
			s := of.scenario(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			finishAll(t, s)
			runtime.ReadMemStats(&after)
			return float64(after.Mallocs - before.Mallocs)
		}
		ratio := allocations(c.large) / allocations(c.small)
		t.Logf("%s: %.1f", c.name, ratio)
		if ratio > c.most {
			t.Errorf("%s: %.1f times the allocations, where the bound is %.0f", c.name, ratio, c.most)
		}
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, c := range growths {
		b.Run(c.name, func(b *testing.B) {
			small, large := c.small.scenario(b), c.large.scenario(b)
			var onSmall, onLarge time.Duration
			for b.Loop() {
				began := time.Now()
				finishAll(b, small)
				between := time.Now()
				finishAll(b, large)
				onSmall, onLarge = onSmall+between.Sub(began), onLarge+time.Since(between)
			}
			b.ReportMetric(float64(onLarge)/float64(onSmall), "×small")
		})
	}
}

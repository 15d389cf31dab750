// The race detector allocates for its own ends.
//go:build !race

package simulation

import (
	"fmt"
	"testing"
)

// Unlike a time, the count is the same on any machine. It takes in the engine's work and the simulator's.
func TestAllocationsPerDecision(t *testing.T) {
	nodes := "name,rack\n"
	for i := range 32 {
		nodes += fmt.Sprintf("n%d,r%d\n", i, i/8)
	}
	for _, c := range []struct {
		name string
		// gap is the seconds between submissions.
		gap    int
		evicts bool
		most   float64
	}{{"with room to spare", 600, false, 170}, {"with lines and evictions", 60, true, 1400}} {
		jobs := "name,queue,submit,duration,gpus\n"
		for i := range 500 {
			jobs += fmt.Sprintf("j%d,%c,%d,%d,%d\n", i, "abc"[i/40%3], i*c.gap, 1000+i*i%7000, []int{1, 1, 2, 4, 8, 8, 32}[i%7])
		}
		s := scenario(t, nodes, jobs, "a quota: {gpu: 128}", "b quota: {gpu: 64}")
		var starts, evictions int
		allocations := testing.AllocsPerRun(1, func() {
			outcome, err := Run(t.Context(), s, func(int) {})
			if err != nil {
				t.Fatal(err)
			}
			evictions = 0
			for _, result := range outcome.Results {
				evictions += result.Evictions
			}
			starts = len(s.Jobs) + evictions
		})
		each := allocations / float64(starts)
		t.Logf("%s: %.0f", c.name, each)
		if each > c.most || c.evicts != (evictions > 0) {
			t.Errorf("%s: %.0f allocations for each start of a job, where the bound is %.0f, and %d evictions", c.name, each, c.most, evictions)
		}
	}
}

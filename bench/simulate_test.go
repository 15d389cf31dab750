package bench

import (
	"encoding/json"
	"flag"
	"testing"
)

var firstSeed = flag.Uint64("seed", 42, "the seed of the benchmarks' workloads; the tests keep their own")

// outcome is the part of -o json that is reported. A figure that the workload gives no ground for is nil.
type outcome struct {
	Stuck                                                                        []json.RawMessage
	PeakAllocation, Goodput, MeanDelayH, LargeMeanDelayH, Tight, EvictionsPer100 *float64
	TeamDelayH                                                                   map[team]float64
	Baselines                                                                    map[string]outcome
	Estimates                                                                    figures
}

func (o outcome) figures() figures {
	f := figures{"stuck": float64(len(o.Stuck))}
	for u, value := range map[unit]*float64{
		"peakAllocation": o.PeakAllocation, "goodput": o.Goodput, "meanDelayH": o.MeanDelayH,
		"largeMeanDelayH": o.LargeMeanDelayH, "tight": o.Tight, "evictionsPer100": o.EvictionsPer100,
	} {
		if value != nil {
			f[u] = *value
		}
	}
	return f
}

// worseOff lists the teams that wait longer on average than under a baseline.
func (o outcome) worseOff(policy string) (teams []team) {
	for name, delay := range o.TeamDelayH {
		if delay > o.Baselines[policy].TeamDelayH[name] {
			teams = append(teams, name)
		}
	}
	return teams
}

func simulate(t testing.TB, flags []string) (outcome, cost) {
	t.Helper()
	p := start(t, "muster", append([]string{"simulate", "-o", "json"}, flags...)...)
	<-p.ended
	if p.err != nil {
		t.Fatalf("muster simulate: %v\n%s", p.err, &p.stderr)
	}
	var o outcome
	check(t, json.Unmarshal(p.stdout.Bytes(), &o))
	return o, p.cost
}

const allBaselines = "--policy=greedy,fifo,static"

// againstBaselines compares each figure with the baseline that is best at it.
func (o outcome) againstBaselines() figures {
	greedy, fifo := o.Baselines["greedy"].figures(), o.Baselines["fifo"].figures()
	own := o.figures()
	return figures{
		"meanDelayH/greedy": own["meanDelayH"] / greedy["meanDelayH"], "largeMeanDelayH/fifo": own["largeMeanDelayH"] / fifo["largeMeanDelayH"],
		"goodput-greedy": own["goodput"] - greedy["goodput"], "teamsWorseThanStatic": float64(len(o.worseOff("static"))),
	}
}

func (s sharing) benchmark(b *testing.B) {
	o, _ := simulate(b, append(s.flags(b), allBaselines))
	report(b, o.figures(), o.againstBaselines())
}

func BenchmarkGenerated(b *testing.B) {
	b.Run("bursty", func(b *testing.B) { bursty.generate(*firstSeed, 30_000).benchmark(b) })
	b.Run("busy", func(b *testing.B) { busy.generate(*firstSeed, 10_000).benchmark(b) })
	b.Run("packing", func(b *testing.B) { generatePacking(*firstSeed, 500).benchmark(b) })
}

// BenchmarkScaling gives the cost of ten times the jobs on ten times the nodes, and its ratio to that of the workload itself.
func BenchmarkScaling(b *testing.B) {
	scale := func(b *testing.B, s sharing) {
		_, small := simulate(b, s.flags(b))
		_, large := simulate(b, s.times(10).flags(b))
		report(b, large.figures(), large.figures().over(small.figures(), "1x"))
	}
	b.Run("bursty", func(b *testing.B) { scale(b, bursty.generate(*firstSeed, 5000)) })
	b.Run("philly", func(b *testing.B) { scale(b, philly(b)) })
}

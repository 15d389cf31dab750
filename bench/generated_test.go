package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
)

const (
	hour = 3600.0
	day  = 24 * hour
)

// odds is one of the values to choose from, and its weight.
type odds[T any] struct {
	value  T
	weight int
}

func pick[T any](dice *rand.Rand, choices []odds[T]) T {
	var total int
	var chosen T
	for _, c := range choices {
		total += c.weight
		if dice.IntN(total) < c.weight {
			chosen = c.value
		}
	}
	return chosen
}

// habits say how generated teams submit work.
type habits struct {
	teams      int
	jobsPerDay float64
	sizes      []odds[int]
	// A burst is one team's sweep of alike jobs. Its length has a Pareto tail, and it has at most burstGPUs.
	burstGPUs int
	// Durations are log-normal, up to longest.
	median, sigma, longest float64
	load                   float64
}

var (
	// bursty has many teams, mostly small jobs whose durations have a heavy tail, and some large gangs.
	bursty = habits{
		teams: 10, jobsPerDay: 500, burstGPUs: 150, median: hour, sigma: 1.7, longest: 2 * day, load: 0.8,
		sizes: []odds[int]{{1, 640}, {2, 80}, {4, 100}, {8, 130}, {16, 30}, {32, 15}, {64, 5}},
	}
	// busy has most of its GPU time in gangs, on a cluster that is nearly full.
	busy = habits{
		teams: 4, jobsPerDay: 250, burstGPUs: 64, median: 2 * hour, sigma: 1.2, longest: 2 * day, load: 0.9,
		sizes: []odds[int]{{1, 25}, {2, 10}, {4, 15}, {8, 20}, {16, 15}, {32, 10}, {64, 5}},
	}
)

func (h habits) generate(seed uint64, count int) sharing {
	dice, span := rand.New(rand.NewPCG(seed, 0)), float64(count)/h.jobsPerDay*day
	var ranks []odds[int]
	for rank := range h.teams {
		ranks = append(ranks, odds[int]{rank, 1000 / (rank + 3)})
	}
	var jobs []job
	for len(jobs) < count {
		// Teams further down submit fewer jobs, and smaller gangs.
		rank := pick(dice, ranks)
		j := job{team: team(fmt.Sprint("team-", rank)), submit: dice.Float64() * span, gpus: min(pick(dice, h.sizes), 64>>(rank/3))}
		typical := h.median * math.Exp(h.sigma*dice.NormFloat64())
		for range min(int(math.Exp(dice.ExpFloat64())), max(1, h.burstGPUs/j.gpus), count-len(jobs)) {
			j.submit += math.Round(dice.ExpFloat64() * 20)
			j.duration = math.Ceil(min(typical*(0.5+dice.Float64()), h.longest))
			jobs = append(jobs, j)
		}
	}
	return pool(jobs, h.load)
}

// generatePacking has unlike nodes, and pods with shares, whole GPUs or none, whose CPU can strand a node's GPUs.
func generatePacking(seed uint64, nodes int) (p packing) {
	dice := rand.New(rand.NewPCG(seed, 1))
	for range nodes {
		p.nodes = append(p.nodes, pick(dice, []odds[shape]{
			{shape{8000, 96_000, 768 << 10, "H100"}, 5}, {shape{4000, 64_000, 256 << 10, "L40S"}, 2}, {shape{2000, 32_000, 128 << 10, "T4"}, 3},
		}))
	}
	for room := milliGPUs(p.nodes); room > 0; {
		gpus := pick(dice, []odds[int]{{0, 100}, {150, 40}, {250, 80}, {400, 70}, {500, 90}, {700, 80}, {1000, 490}, {2000, 30}, {4000, 12}, {8000, 8}})
		cpus := max(gpus, 500) * pick(dice, []odds[int]{{4, 3}, {8, 4}, {12, 3}, {20, 1}})
		p.pods, room = append(p.pods, shape{milliGPUs: gpus, milliCPUs: min(cpus, 88_000), memoryMiB: 3 * cpus}), room-gpus
	}
	return p
}

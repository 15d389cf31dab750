package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
)

const (
	// overload is the demand that arrives, in percent of the GPUs.
	overload = 130
	// packingSeeds is how many orders of arrival a packing figure is the mean of.
	packingSeeds = 5
)

// shape is the size of a node or a pod. A pod's product is empty, or lists those that it accepts.
type shape struct {
	milliGPUs, milliCPUs, memoryMiB int
	product                         string
}

func (s shape) String() string {
	return fmt.Sprintf("%g,%dm,%dMi,%s", float64(s.milliGPUs)/1000, s.milliCPUs, s.memoryMiB, s.product)
}

func milliGPUs(shapes []shape) (sum int) {
	for _, s := range shapes {
		sum += s.milliGPUs
	}
	return sum
}

// packing is a workload of pods that never end, and are dropped if they do not fit on arrival.
type packing struct{ nodes, pods []shape }

// draw follows Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): it shuffles the list, and then adds or removes
// random pods until they ask for the overload.
func (p packing) draw(seed uint64) packing {
	dice, drawn := rand.New(rand.NewPCG(seed, 0)), packing{slices.Clone(p.nodes), slices.Clone(p.pods)}
	for _, list := range [][]shape{drawn.nodes, drawn.pods} {
		dice.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	}
	total, target := milliGPUs(p.pods), milliGPUs(p.nodes)*overload/100
	if total > target {
		for total > target {
			i := dice.IntN(len(drawn.pods))
			total -= drawn.pods[i].milliGPUs
			drawn.pods = slices.Delete(drawn.pods, i, i+1)
		}
		return drawn
	}
	for {
		// As published, the test counts only one of the pod's GPUs.
		pod := p.pods[dice.IntN(len(p.pods))]
		if total+min(pod.milliGPUs, 1000) > target {
			return drawn
		}
		total, drawn.pods = total+pod.milliGPUs, append(drawn.pods, pod)
	}
}

func podName(i int) string { return fmt.Sprint("j", i) }

func (p packing) flags(t testing.TB) []string {
	t.Helper()
	nodes, jobs := []byte("name,gpus,cpu,memory,product\n"), []byte("name,submit,duration,pods,gpus,cpu,memory,product\n")
	for i, node := range p.nodes {
		nodes = fmt.Appendf(nodes, "n-%04d,%s\n", i, node)
	}
	for i, pod := range p.pods {
		jobs = fmt.Appendf(jobs, "%s,%d,,1,%s\n", podName(i), i, pod)
	}
	return []string{"--nodes", file(t, "nodes.csv", nodes), "--jobs", file(t, "jobs.csv", jobs), "--drop"}
}

// allocation gives the percentage of GPUs allocated when 100% and 130% of them have been asked for, and how many had
// been asked for at the first drop. The first two are means over the arrivals whose load rounds to that figure.
func (p packing) allocation(placed map[string]bool) figures {
	capacity := float64(milliGPUs(p.nodes)) / 100
	var arrived, allocated float64
	sums, counts, firstDrop := map[float64]float64{}, map[float64]float64{}, math.Inf(1)
	for i, pod := range p.pods {
		size := float64(pod.milliGPUs) / capacity
		arrived += size
		if placed[podName(i)] {
			allocated += size
		} else {
			firstDrop = min(firstDrop, arrived)
		}
		sums[math.Round(arrived)] += allocated
		counts[math.Round(arrived)]++
	}
	last := math.Round(arrived)
	return figures{"at100": sums[100] / counts[100], "at130": sums[last] / counts[last], "firstDropAt": firstDrop}
}

// benchmark reports means over the seeds, and the earliest drop of any.
func (p packing) benchmark(b *testing.B) {
	means, earliest := figures{}, math.Inf(1)
	for seed := range uint64(packingSeeds) {
		drawn, placements, placed := p.draw(*firstSeed+seed), filepath.Join(b.TempDir(), "placements.csv"), map[string]bool{}
		_, spent := simulate(b, append(drawn.flags(b), "--placements", placements))
		for _, r := range readTable(b, placements) {
			placed[r.cells["job"]] = true
		}
		allocation := drawn.allocation(placed)
		earliest = min(earliest, allocation["firstDropAt"])
		for _, f := range []figures{allocation, spent.figures()} {
			for u, value := range f {
				means[u] += value / packingSeeds
			}
		}
	}
	report(b, means, figures{"earliestDropAt": earliest})
}

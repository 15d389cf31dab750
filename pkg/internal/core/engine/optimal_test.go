package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// drawCluster makes an uneven tree of partly used nodes, some tainted.
func drawCluster(t *rapid.T, maxNodes int) (w *world, names []string) {
	w = newWorld(t)
	for i := range rapid.IntRange(1, maxNodes).Draw(t, "nodes") {
		name := fmt.Sprint("n", i)
		names = append(names, name)
		w.node(name, 8, spine, fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "spine")), leaf, fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "leaf")))
		if used := rapid.SampledFrom([]int{0, 0, 0, 1, 2, 4, 6, 8}).Draw(t, "used"); used > 0 {
			w.occupy(used, name)
		}
		w.rules.tainted[types.NodeName(name)] = rapid.IntRange(0, 9).Draw(t, "taint") == 9
	}
	return w, names
}

// alike is a gang of alike pods.
type alike struct {
	pods, gpus, segment int
	required, preferred string
	onePerNode          bool
}

func drawAlike(t *rapid.T) alike {
	levels := rapid.SampledFrom([]string{"", "", leaf, spine})
	return alike{
		pods:       rapid.IntRange(1, 14).Draw(t, "pods"),
		gpus:       rapid.SampledFrom([]int{1, 2, 3, 4, 4, 8, 8}).Draw(t, "gpus"),
		segment:    rapid.SampledFrom([]int{0, 0, 2, 3}).Draw(t, "segment"),
		required:   levels.Draw(t, "required"),
		preferred:  levels.Draw(t, "preferred"),
		onePerNode: rapid.IntRange(0, 4).Draw(t, "onePerNode") == 4,
	}
}

func (a alike) job(name string) jobSpec {
	j := job(name, a.pods, a.gpus)
	if a.required != "" {
		j = j.with(keys.TopologyRequired, a.required)
	}
	if a.preferred != "" {
		j = j.with(keys.TopologyPreferred, a.preferred)
	}
	if a.segment > 0 {
		j = j.segments(a.segment)
	}
	if a.onePerNode {
		j = j.apart(corev1.LabelHostname)
	}
	return j
}

// switches is what a placement is judged by, in order.
func (a alike) switches(w *world, nodes []string) []int {
	var preferred int
	if a.preferred != "" {
		preferred = w.spans(nodes, a.preferred)
	}
	return []int{preferred, w.spans(nodes, spine), w.spans(nodes, leaf)}
}

// fitsOn reports whether the gang could be placed within the nodes.
func (a alike) fitsOn(w *world, nodes []string, slots map[string]int) bool {
	if a.required != "" && w.spans(nodes, a.required) > 1 {
		return false
	}
	byLeaf, run := map[string]int{}, max(a.segment, 1)
	for _, node := range nodes {
		byLeaf[w.domain(node, leaf)] += slots[node]
	}
	var full, leftover int
	for _, room := range byLeaf {
		full, leftover = full+room/run, max(leftover, room%run)
	}
	return full > a.pods/run || full == a.pods/run && leftover >= a.pods%run
}

// bruteForce tries every set of nodes, and returns the fewest switches, or nil.
func (a alike) bruteForce(w *world, names []string) (best []int) {
	slots := map[string]int{}
	for _, name := range names {
		if node := types.NodeName(name); !w.rules.tainted[node] {
			slots[name] = w.free(node).GPUs() / a.gpus
		}
		if a.onePerNode {
			slots[name] = min(slots[name], 1)
		}
	}
	for set := 1; set < 1<<len(names); set++ {
		var nodes []string
		for i, name := range names {
			if set&(1<<i) != 0 {
				nodes = append(nodes, name)
			}
		}
		if a.fitsOn(w, nodes, slots) {
			if cost := a.switches(w, nodes); best == nil || slices.Compare(cost, best) < 0 {
				best = cost
			}
		}
	}
	return best
}

// checkRules fails if a placement, in rank order, breaks what the gang asked for.
func (a alike) checkRules(w *world, nodes []string) {
	w.t.Helper()
	if a.required != "" && w.spans(nodes, a.required) > 1 {
		w.t.Fatalf("%v leaves its %s", nodes, a.required)
	}
	if a.onePerNode && w.spans(nodes, corev1.LabelHostname) < len(nodes) {
		w.t.Fatalf("%v shares a node", nodes)
	}
	for segment := range slices.Chunk(nodes, max(a.segment, 1)) {
		if w.spans(segment, leaf) > 1 || w.rules.tainted[types.NodeName(segment[0])] {
			w.t.Fatalf("%v of %v is split or on a tainted node", segment, nodes)
		}
	}
}

func TestAlikePodsMatchBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, names := drawCluster(t, 11)
		gang := drawAlike(t)
		best := gang.bruteForce(w, names)
		w.submit(gang.job("j"))
		nodes := w.where("j")
		switch {
		case best == nil && len(nodes) == 0:
			return
		case best == nil || len(nodes) != gang.pods:
			t.Fatalf("placed on %v; brute force finds %v; %s", nodes, best, w.why["j"].Message)
		}
		gang.checkRules(w, nodes)
		if gang.segment > 0 && gang.pods%gang.segment != 0 {
			return // A short last segment makes the gang a mixed one, which need only be placed.
		}
		if got := gang.switches(w, nodes); !slices.Equal(got, best) {
			t.Fatalf("%v spans %v; brute force finds %v", nodes, got, best)
		}
		for _, level := range []string{spine, leaf, corev1.LabelHostname} {
			changes := slices.CompactFunc(slices.Clone(nodes), func(a, b string) bool { return w.domain(a, level) == w.domain(b, level) })
			if len(changes) != w.spans(nodes, level) {
				t.Fatalf("the ranks on %v leave a %s and come back to it", nodes, level)
			}
		}
	})
}

func packs(requests []capacity.Resources, free []capacity.Resources) bool {
	return len(requests) == 0 || slices.ContainsFunc(free, func(room capacity.Resources) bool {
		if room.Copies(requests[0]) == 0 {
			return false
		}
		room.Add(requests[0], -1)
		defer room.Add(requests[0], 1)
		return packs(requests[1:], free)
	})
}

func TestSmallMixedGangsArePlacedWheneverTheyFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawCluster(t, 4)
		var free, requests []capacity.Resources
		for _, node := range slices.Sorted(maps.Keys(w.nodes)) {
			if !w.rules.tainted[node] {
				free = append(free, w.free(node))
			}
		}
		pods := rapid.IntRange(2, 7).Draw(t, "pods")
		for i := range pods {
			j := job("j", 1, rapid.IntRange(0, 5).Draw(t, "gpus")).cpus(rapid.SampledFrom([]int{1, 20, 40}).Draw(t, "cpus")).from(i).size(pods)
			requests = append(requests, workload.Member(j.pod(0)).Requests)
			w.createPods(j)
		}
		want := 0
		if packs(requests, free) {
			want = pods
		}
		w.run(0)
		if len(w.where("j")) != want {
			t.Fatalf("placed on %v, want %d pods; %s", w.where("j"), want, w.why["j"].Message)
		}
	})
}

package links_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links/linkstest"
)

func list(s links.Set) []int { return slices.Collect(s.All()) }

func TestPickEqualsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := drawNode(t, 1, 10)
		wiring := mustRead(t, node)
		// Several rounds on one Wiring put its memo to the test.
		for range 3 {
			free := drawMost(t, firstN(wiring.Len()))
			for _, among := range []links.Set{free, drawMost(t, free)} {
				for count := 1; count <= wiring.Len()+1; count++ {
					for _, linked := range []bool{false, true} {
						want := (*linkstest.Node)(node).Best(list(among), list(free), count, linked)
						if got := list(wiring.Pick(among, free, count, linked)); !slices.Equal(got, want) {
							t.Fatalf("%d of %v, free %v, linked %t: got %v, want %v", count, list(among), list(free), linked, got, want)
						}
					}
				}
			}
		}
	})
}

func TestPickIsExactOnSixteenGPUs(t *testing.T) {
	node := rapid.Custom(func(t *rapid.T) *v1alpha1.GPUNodeStatus { return drawNode(t, 16, 16) }).Example(1)
	all := firstN(16)
	want := (*linkstest.Node)(node).Best(list(all), list(all), 8, false)
	if got := list(mustRead(t, node).Pick(all, all, 8, false)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPickOnLargeNodes(t *testing.T) {
	// The first ten GPUs are heavily linked, but too few. They tempt a greedy search away from the chain of the rest.
	chain := makeNode(40, func(i, j int) (int, v1alpha1.Distance) {
		switch {
		case j == i+1 && j != 10:
			return 1, ""
		case j < 10:
			return 18, ""
		}
		return 0, ""
	})
	for name, c := range map[string]struct {
		node   *v1alpha1.GPUNodeStatus
		busy   links.Set
		count  int
		linked bool
		want   links.Set
	}{
		"a whole island":            {islands(64, 8), setOf(0), 8, false, setOf(1, 9, 17, 25, 33, 41, 49, 57)},
		"the island already broken": {islands(64, 8), setOf(7), 7, true, setOf(15, 23, 31, 39, 47, 55, 63)},
		"more than an island":       {islands(64, 8), 0, 9, true, 0},
		"all":                       {islands(64, 1), 0, 64, true, firstN(64)},
		"none":                      {islands(64, 1), 0, 0, false, 0},
		"the only connected part":   {chain, firstN(40) &^ firstN(22), 12, true, firstN(22) &^ firstN(10)},
	} {
		free := firstN(len(c.node.GPUs)) &^ c.busy
		if got := mustRead(t, c.node).Pick(free, free, c.count, c.linked); got != c.want {
			t.Errorf("%s: got %v, want %v", name, list(got), list(c.want))
		}
	}
}

func TestAlwaysLinkedEqualsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := drawNode(t, 1, 9)
		wiring := mustRead(t, node)
		for count := 1; count <= wiring.Len()+1; count++ {
			sets := linkstest.Subsets(list(firstN(wiring.Len())), count)
			want := len(sets) > 0 && !slices.ContainsFunc(sets, func(set []int) bool { return !(*linkstest.Node)(node).Linked(set) })
			if first, again := wiring.AlwaysLinked(count), wiring.AlwaysLinked(count); first != want || again != want {
				t.Fatalf("count %d: got %t and then %t, want %t", count, first, again, want)
			}
		}
	})
}

func TestAlwaysLinkedOnLargeNodes(t *testing.T) {
	if !mustRead(t, islands(64, 1)).AlwaysLinked(32) || mustRead(t, islands(64, 2)).AlwaysLinked(32) {
		t.Error("want true for a full mesh, and false for two islands")
	}
}

func TestPickDoesNotAllocate(t *testing.T) {
	wiring, free := mustRead(t, islands(8, 2)), links.Set(0)
	if allocs := testing.AllocsPerRun(255, func() { free++; wiring.Pick(free, free, 3, true) }); allocs != 0 {
		t.Errorf("%v allocations a call", allocs)
	}
}

func BenchmarkPick(b *testing.B) {
	for _, n := range []int{8, 16, 64} {
		all, node := firstN(n), islands(n, 2)
		wiring := mustRead(b, node)
		b.Run(fmt.Sprintf("%d of %d", n/2, n), func(b *testing.B) {
			for b.Loop() {
				unasked := *wiring
				unasked.Pick(all, all, n/2, false)
			}
		})
	}
	b.Run("remembered", func(b *testing.B) {
		wiring := mustRead(b, islands(8, 2))
		for b.Loop() {
			wiring.Pick(0xff, 0xff, 4, false)
		}
	})
}

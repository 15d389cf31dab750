package packing

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

const gib = 1 << 30

// node has eight GPUs, and the given cores, GiB, whole GPUs and parts free.
func node(cores, memory int64, gpus int32, parts ...int32) Room {
	r := Room{CPU: cores * 1000, Memory: memory * gib, Whole: gpus, Total: 8}
	for _, part := range parts {
		r.AddPart(part)
	}
	return r
}

func (r Room) of(product currency.Product) Room {
	r.Product = product
	return r
}

func pod(cores, memory int64, gpus int32) Shape {
	return Shape{CPU: cores * 1000, Memory: memory * gib, GPUs: gpus, Each: whole}
}

func share(each int32) Shape { return Shape{CPU: 1000, Memory: gib, GPUs: 1, Each: each} }

func seen(shapes ...Shape) *Mix {
	m := &Mix{}
	for _, s := range shapes {
		m.Observe(s, 1)
	}
	return m
}

func TestWastePrefers(t *testing.T) {
	tests := []struct {
		name          string
		seen          []Shape
		pod           Shape
		better, worse Room
	}{
		{"leaving CPU for the other GPUs", []Shape{pod(8, 1, 1)}, pod(16, 1, 1), node(64, 512, 4), node(18, 512, 4)},
		{"leaving memory for the other GPUs", []Shape{pod(1, 64, 1)}, pod(1, 128, 1), node(64, 512, 4), node(64, 130, 4)},
		{"CPU for every GPU to CPU for one", []Shape{pod(8, 1, 1)}, Shape{CPU: 24000}, node(64, 512, 4), node(32, 512, 4)},
		{"a remainder that another share can use", []Shape{share(300), share(400)}, share(300), node(64, 512, 0, 700), node(64, 512, 0, 500)},
		{"completing a GPU to splitting another", []Shape{share(700), share(300), pod(1, 1, 1)}, share(300), node(64, 512, 0, 300), node(64, 512, 1)},
		{"a product that nobody insists on", []Shape{{GPUs: 1, Each: whole, Product: "H100"}}, pod(1, 1, 1), node(64, 512, 4).of("L4"), node(64, 512, 4).of("H100")},
		{"a used node before anything is seen", nil, pod(1, 1, 1), node(64, 512, 7), node(64, 512, 8)},
		{"breaking up four GPUs to breaking up eight", []Shape{pod(4, 4, 4)}, pod(1, 1, 1), node(64, 512, 4), node(64, 512, 8)},
		{"stranding a little to opening a node", []Shape{share(300)}, share(300), node(64, 512, 0, 500), node(64, 512, 8)},
		{"opening a node to stranding GPUs", []Shape{pod(8, 1, 1)}, pod(8, 1, 1), node(64, 512, 8), node(9, 512, 4)},
		{"opening the smaller node", nil, pod(1, 1, 1), node(64, 512, 8), node(192, 512, 8)},
		{"opening a node that the largest pod cannot use", []Shape{pod(8, 900, 8)}, pod(1, 1, 1), node(64, 512, 8), node(64, 1024, 8)},
		{"no GPUs to busy ones for a CPU-only pod", []Shape{pod(1, 1, 1)}, Shape{CPU: 1000}, Room{CPU: 64000}, node(64, 512, 0)},
		{"a used node for a CPU-only pod", nil, Shape{CPU: 1000}, node(64, 512, 7), node(64, 512, 8)},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := seen(tt.seen...)
			if better, worse := m.Waste(tt.better, tt.pod, 1), m.Waste(tt.worse, tt.pod, 1); better >= worse {
				t.Errorf("Waste is %d on the better node and %d on the worse", better, worse)
			}
		})
	}
}

func TestRoomAfter(t *testing.T) {
	tests := []struct {
		name       string
		pod        Shape
		pods       int
		room, want Room
	}{
		{"a share takes the tightest GPU", share(300), 1, node(8, 8, 1, 200, 900, 400), node(7, 7, 1, 900, 200, 100)},
		{"shares fill a GPU before the next", share(400), 3, node(8, 8, 2), node(5, 5, 0, 600, 200)},
		{"one pod's shares are on different GPUs", Shape{GPUs: 2, Each: 300}, 1, node(8, 8, 1, 900), node(8, 8, 0, 700, 600)},
		{"whole GPUs leave parts alone", pod(1, 1, 2), 2, node(8, 8, 5, 900), node(6, 6, 1, 900)},
		{"too many pods use up what there is", pod(2, 2, 2), math.MaxInt, node(8, 8, 3, 500), node(0, 0, 0, 500)},
		{"a share that no GPU holds takes none", share(600), 1, node(8, 8, 0, 500), node(7, 7, 0, 500)},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := tt.room.after(tt.pod, tt.pods); got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
		})
	}
}

func TestRoomKeepsTheLargestPartsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.Int32Range(0, whole-1), 0, 2*maxParts).Draw(t, "parts")
		largest := slices.Sorted(slices.Values(parts))[max(len(parts)-maxParts, 0):]
		if got, want := node(1, 1, 0, parts...), node(1, 1, 0, largest...); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestPodsThatTakeAnyProductKeepOffTheScarceOnes(t *testing.T) {
	m := &Mix{}
	for product, gpus := range map[currency.Product]int64{"T4": 10, "V100": 10, "A100": 10, "H100": 70} {
		m.Supply(product, gpus*whole)
	}
	m.Observe(pod(1, 1, 1), 10, "T4")
	m.Observe(pod(1, 1, 1), 10, "V100", "A100")
	m.Observe(pod(1, 1, 1), 14, "H100")
	m.Observe(pod(1, 1, 1), 66)
	waste := func(product currency.Product) int32 { return m.Waste(node(64, 512, 4).of(product), pod(1, 1, 1), 1) }
	if got := []int32{waste("H100"), waste("V100"), waste("A100"), waste("T4")}; !slices.Equal(got, []int32{10, 25, 25, 50}) {
		t.Errorf("Waste is %v", got)
	}
}

// No product is scarce here, since none has a supply.
func TestWholeGPUPodsNeverOpenANodeNeedlessly(t *testing.T) {
	products := rapid.SampledFrom([]currency.Product{"", "H100", "L4"})
	shapes := rapid.Custom(func(t *rapid.T) Shape {
		s := pod(rapid.Int64Range(0, 16).Draw(t, "cores"), rapid.Int64Range(0, 64).Draw(t, "GiB"), rapid.Int32Range(1, 8).Draw(t, "GPUs"))
		s.Product = products.Draw(t, "product")
		return s
	})
	rapid.Check(t, func(t *rapid.T) {
		m, s := seen(rapid.SliceOf(shapes).Draw(t, "seen")...), shapes.Draw(t, "pod")
		fitting := func(name string) Room {
			r := node(256, 1024, rapid.Int32Range(s.GPUs, 8).Draw(t, name)).of(s.Product)
			if s.Product == "" {
				r.Product = products.Draw(t, name+" product")
			}
			r.Total = r.Whole
			return r
		}
		used, free := fitting("used"), fitting("free")
		used.Total++
		if onUsed, onFree := m.Waste(used, s, 1), m.Waste(free, s, 1); onUsed >= onFree {
			t.Fatalf("Waste is %d on the used node and %d on the free one", onUsed, onFree)
		}
	})
}

func TestOldShapesFade(t *testing.T) {
	m, want := &Mix{}, seen(share(200))
	m.Observe(pod(8, 900, 8), 1)
	m.Observe(share(700), 1_000_000)
	rooms := []Room{node(64, 512, 0, 800), node(64, 512, 8)}
	for _, r := range rooms {
		if m.Waste(r, share(200), 1) == want.Waste(r, share(200), 1) {
			t.Fatalf("the old shapes make no difference to %+v", r)
		}
	}
	for range 10 * halfLife {
		m.Observe(share(200), 1)
	}
	for _, r := range rooms {
		if got, want := m.Waste(r, share(200), 1), want.Waste(r, share(200), 1); got != want {
			t.Errorf("Waste on %+v is %d, want %d", r, got, want)
		}
	}
}

func TestDistinctShapesTakeBoundedMemory(t *testing.T) {
	m := &Mix{}
	for i := range int64(20 * maxKnown) {
		m.Observe(Shape{Memory: i, GPUs: 1, Each: 500}, 1)
		if i%50 == 0 {
			m.Observe(share(300), 1)
		}
		if len(m.known) > maxKnown || len(m.scored) > maxScored {
			t.Fatalf("%d shapes are known and %d scored", len(m.known), len(m.scored))
		}
	}
	if got := m.scored[0].shape; got != share(300) {
		t.Errorf("the commonest shape is %+v, want the one that recurs", got)
	}
	for i := range int64(maxMemo + 1) {
		m.Waste(Room{}, Shape{Memory: i}, 1)
	}
	if len(m.memo) > maxMemo {
		t.Errorf("the memo has %d entries", len(m.memo))
	}
}

// BenchmarkDecision scores 10,000 nodes, no two alike, against as many shapes as are ever weighed.
func BenchmarkDecision(b *testing.B) {
	m := &Mix{}
	for i := range int32(maxScored) {
		m.Observe(share(100+14*i), 1)
	}
	rooms := make([]Room, 10_000)
	for i := range int32(len(rooms)) {
		rooms[i] = node(64, 64+int64(i), i%7, i%900, i%700)
	}
	decide := func() {
		for _, r := range rooms {
			m.Waste(r, share(300), 1)
		}
	}
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			clear(m.memo)
			decide()
		}
	})
	b.Run("memoised", func(b *testing.B) {
		decide()
		for b.Loop() {
			decide()
		}
	})
}

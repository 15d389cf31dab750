package links_test

import (
	"fmt"
	"testing"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

type status = v1alpha1.GPUNodeStatus

func TestReadNamesTheFault(t *testing.T) {
	for want, edit := range map[string]func(*status){
		"no GPUs are listed":                                             func(s *status) { s.GPUs = nil },
		"65 GPUs are listed; the limit is 64":                            func(s *status) { *s = *islands(65, 1) },
		"GPU 1: nvlinks has length 3; it needs 4, an entry for each GPU": func(s *status) { s.GPUs[1].NVLinks = []int{0, 0, 0} },
		"GPU 0: pcie has length 1; it needs 4, an entry for each GPU":    func(s *status) { s.GPUs[0].PCIe = s.GPUs[0].PCIe[:1] },
		"GPU 2: nics has length 1; it needs 0, an entry for each NIC":    func(s *status) { s.GPUs[2].NICs = []v1alpha1.Distance{"PIX"} },
		"nvlinks is asymmetric: 18 from GPU 0 to GPU 2, and 4 back":      func(s *status) { s.GPUs[2].NVLinks[0] = 4 },
		"pcie is asymmetric: PIX from GPU 0 to GPU 1, and SYS back":      func(s *status) { s.GPUs[0].PCIe[1] = "PIX" },
		"GPU 0: nvlinks[1] is negative":                                  func(s *status) { s.GPUs[0].NVLinks[1] = -1 },
		"GPU 0: nvlinks[1] is 256; the limit is 255":                     func(s *status) { s.GPUs[0].NVLinks[1] = 256 },
		"GPU -1: the index is negative":                                  func(s *status) { s.GPUs[0].Index = -1 },
		"GPU 3: numaNode is negative; leave it out if it is unknown":     func(s *status) { s.GPUs[3].NUMANode = new(-1) },
		`GPU 0: pcie[1] is the unknown distance "far"`:                   func(s *status) { s.GPUs[0].PCIe[1] = "far" },
		"GPU 0: pcie[1] is X, which is only for the GPU itself":          func(s *status) { s.GPUs[0].PCIe[1] = "X" },
		"the index 1 is repeated":                                        func(s *status) { s.GPUs[3].Index = 1 },
		"the UUID of GPU 0 is repeated by GPU 3":                         func(s *status) { s.GPUs[0].UUID, s.GPUs[3].UUID = "a", "a" },
	} {
		node := islands(4, 2)
		edit(node)
		if _, err := links.Read(node); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEqual(t *testing.T) {
	base := mustRead(t, islands(4, 2))
	for name, c := range map[string]struct {
		edit func(*status)
		want bool
	}{
		"other use":          {func(s *status) { s.GPUs[0].Use.Pods = []string{"a/b"} }, true},
		"one row left out":   {func(s *status) { s.GPUs[0].NVLinks, s.GPUs[0].PCIe = nil, nil }, true},
		"a link lost":        {func(s *status) { s.GPUs[0].NVLinks[2], s.GPUs[2].NVLinks[0] = 17, 17 }, false},
		"another distance":   {func(s *status) { s.GPUs[0].PCIe[1], s.GPUs[1].PCIe[0] = "PIX", "PIX" }, false},
		"a shared NUMA node": {func(s *status) { s.GPUs[0].NUMANode, s.GPUs[1].NUMANode = new(0), new(0) }, false},
		"a near NIC":         {func(s *status) { s.NICs, s.GPUs[0].NICs = make([]v1alpha1.NIC, 1), []v1alpha1.Distance{"PIX"} }, false},
		"more GPUs":          {func(s *status) { *s = *islands(6, 2) }, false},
	} {
		node := islands(4, 2)
		c.edit(node)
		if got := mustRead(t, node).Equal(base); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
	var none *links.Wiring
	if !none.Equal(nil) || none.Equal(base) || base.Equal(nil) {
		t.Error("nil must equal nil alone")
	}
}

func TestGuess(t *testing.T) {
	wiring := links.Guess([]links.Place{{}, {}, {Root: "a", NUMA: "0"}, {Root: "b", NUMA: "1"}, {Root: "c", NUMA: "1"}, {Root: "c", NUMA: "1"}})
	all := firstN(wiring.Len())
	for count, want := range map[int]links.Set{2: setOf(4, 5), 3: setOf(3, 4, 5)} {
		if got := wiring.Pick(all, all, count, false); got != want {
			t.Errorf("%d GPUs: got %v, want %v", count, list(got), list(want))
		}
	}
	if got := wiring.Pick(all, all, 2, true); got != 0 {
		t.Errorf("took %v to be linked", list(got))
	}
	for set, want := range map[links.Set]int{setOf(0): 0, setOf(4, 5): 0, setOf(3, 4, 5): 1, setOf(2, 3): 2, setOf(0, 1): 2, setOf(5, 6): 2} {
		if got := wiring.Spread(set); got != want {
			t.Errorf("spread of %v: got %d, want %d", list(set), got, want)
		}
	}
	for places, want := range map[int]int{0: 0, links.MaxGPUs + 1: links.MaxGPUs} {
		if got := links.Guess(make([]links.Place, places)).Len(); got != want {
			t.Errorf("%d places: got %d GPUs, want %d", places, got, want)
		}
	}
}

func TestSpread(t *testing.T) {
	node := islands(4, 2)
	node.GPUs[0].NUMANode, node.GPUs[1].NUMANode = new(0), new(0)
	for set, want := range map[links.Set]int{setOf(0, 2): 0, setOf(0, 1): 1, setOf(2, 3): 2} {
		if got := mustRead(t, node).Spread(set); got != want {
			t.Errorf("%v: got %d, want %d", list(set), got, want)
		}
	}
}

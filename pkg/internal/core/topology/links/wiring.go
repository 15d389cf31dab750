// Package links knows how the GPUs of one node are wired, and which of them suit a pod best.
// docs/concepts/placement.md gives the order of choice.
package links

import "slices"

// distance ranks the paths over PCIe, nearest first.
type distance uint8

const (
	oneBridge distance = iota + 1
	someBridges
	hostBridge
	sameNUMA
	// furthest also stands for an unknown path.
	furthest
)

// pair is what joins two GPUs.
type pair struct {
	nvlinks uint8
	pcie    distance
	// oneNUMA is false where either GPU's NUMA node is unknown.
	oneNUMA bool
}

// Wiring is the links of one node. It remembers its answers, so it is not safe for concurrent use.
type Wiring struct {
	all Set
	// pairs and costs are symmetric matrices, zero on the diagonal.
	pairs [][]pair
	costs [][]cost
	// peers has the GPUs to which each has an NVLink.
	peers      []Set
	nearestNIC []distance

	picks memo
	// alwaysLinked is indexed by count.
	alwaysLinked [MaxGPUs + 1]struct{ known, answer bool }
}

// newWiring has a GPU for each entry of nearestNIC, and asks for each pair once.
func newWiring(nearestNIC []distance, between func(i, j int) pair) *Wiring {
	n := len(nearestNIC)
	w := &Wiring{all: 1<<n - 1, pairs: square[pair](n), costs: square[cost](n), peers: make([]Set, n), nearestNIC: nearestNIC}
	for j := range n {
		for i := range j {
			p := between(i, j)
			w.pairs[i][j], w.pairs[j][i] = p, p
			w.costs[i][j], w.costs[j][i] = p.cost(), p.cost()
			if p.nvlinks > 0 {
				w.peers[i] |= 1 << j
				w.peers[j] |= 1 << i
			}
		}
	}
	return w
}

func square[T any](n int) [][]T {
	return slices.Collect(slices.Chunk(make([]T, n*n), max(n, 1)))
}

// Place is a DRA device's pcieRoot and numaNode attributes. An empty one is unknown.
type Place struct{ Root, NUMA string }

// Guess wires GPUs of which only the places are known, so it has no NVLink. Places past MaxGPUs are left out.
func Guess(places []Place) *Wiring {
	return newWiring(slices.Repeat([]distance{furthest}, min(len(places), MaxGPUs)), func(i, j int) pair {
		a, b := places[i], places[j]
		p := pair{pcie: furthest, oneNUMA: a.NUMA != "" && a.NUMA == b.NUMA}
		switch {
		case a.Root != "" && a.Root == b.Root:
			p.pcie = hostBridge
		case p.oneNUMA:
			p.pcie = sameNUMA
		}
		return p
	})
}

// Len is the number of GPUs.
func (w *Wiring) Len() int { return w.all.Len() }

// Equal reports whether the two have the same links, the same distances, and the same GPUs together on NUMA nodes.
// Either may be nil.
func (w *Wiring) Equal(other *Wiring) bool {
	if w == nil || other == nil {
		return w == other
	}
	return slices.Equal(w.nearestNIC, other.nearestNIC) && slices.EqualFunc(w.pairs, other.pairs, slices.Equal)
}

// Spread is 0 for GPUs that are Linked or under one PCIe host bridge, 1 for those on one NUMA node, and otherwise 2.
func (w *Wiring) Spread(s Set) int {
	if w.Linked(s) {
		return 0
	}
	if s&^w.all != 0 {
		return 2
	}
	spread := 0
	for i := range s.All() {
		for j := range s.All() {
			switch p := w.pairs[i][j]; {
			case p.pcie <= hostBridge:
			case p.pcie == sameNUMA || p.oneNUMA:
				spread = 1
			default:
				return 2
			}
		}
	}
	return spread
}

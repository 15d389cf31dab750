// Package linkstest chooses GPUs the slow and obvious way, for tests. It shares no code with package links.
package linkstest

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

var steps = map[v1alpha1.Distance]int{"PIX": 1, "PXB": 2, "PHB": 3, "NODE": 4, "SYS": 5, "": 5}

// Node must have every row of its matrix. Its methods take and return ascending positions.
type Node v1alpha1.GPUNodeStatus

// Subsets lists every subset of that size.
func Subsets(of []int, size int) [][]int {
	if size == 0 {
		return [][]int{nil}
	}
	var subsets [][]int
	for i, first := range of {
		for _, rest := range Subsets(of[i+1:], size-1) {
			subsets = append(subsets, append([]int{first}, rest...))
		}
	}
	return subsets
}

// Best returns the set that docs/concepts/placement.md prescribes, or nil.
func (n *Node) Best(among, free []int, count int, linked bool) []int {
	var best, bestRank []int
	for _, set := range Subsets(among, count) {
		if linked && !n.Linked(set) {
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(free), func(gpu int) bool { return slices.Contains(set, gpu) })
		rank := slices.Concat(n.rankPairs(set), []int{n.stepsToNICs(set)}, n.rankPairs(rest), set)
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = set, rank
		}
	}
	return best
}

// Linked reports whether NVLinks within the set lead from its first GPU to all the others.
func (n *Node) Linked(set []int) bool {
	reached := []int{set[0]}
	for i := 0; i < len(reached); i++ {
		for _, gpu := range set {
			if n.GPUs[reached[i]].NVLinks[gpu] > 0 && !slices.Contains(reached, gpu) {
				reached = append(reached, gpu)
			}
		}
	}
	return len(reached) == len(set)
}

func (n *Node) rankPairs(set []int) []int {
	var nvlinks, pcie, apart int
	for k, i := range set {
		for _, j := range set[:k] {
			a, b := &n.GPUs[i], &n.GPUs[j]
			nvlinks += a.NVLinks[j]
			if a.NVLinks[j] == 0 {
				pcie += steps[a.PCIe[j]]
			}
			if a.NUMANode == nil || b.NUMANode == nil || *a.NUMANode != *b.NUMANode {
				apart++
			}
		}
	}
	return []int{-nvlinks, pcie, apart}
}

func (n *Node) stepsToNICs(set []int) (sum int) {
	for _, gpu := range set {
		nearest := steps[v1alpha1.UnknownDistance]
		for i, nic := range n.NICs {
			if !slices.Contains([]v1alpha1.HealthState{v1alpha1.Failed, v1alpha1.Degraded}, nic.Health.State) {
				nearest = min(nearest, steps[n.GPUs[gpu].NICs[i]])
			}
		}
		sum += nearest
	}
	return sum
}

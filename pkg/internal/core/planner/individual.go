package planner

import (
	"math"
	"slices"
)

// maxVainMoves is how many pods in a row may move to the front with no more pods placed.
const maxVainMoves = 8

// placeStuckPodsFirst is for pods that an out-of-tree plugin may tell apart, though they are of one class. One that suits few
// nodes may find them taken by the others, and backtracking would not get back that far. So each pod that finds no node
// moves to the front. It places all or none.
func (s *searcher) placeStuckPodsFirst(order []int) bool {
	if !slices.ContainsFunc(s.Pods, func(m Member) bool { return m.Pod.Traits.Individual() }) {
		return false
	}
	for furthest, vain := 0, 0; vain < maxVainMoves; vain++ {
		s.order, s.stuck, s.giveUpAt = order, nil, math.MaxInt // No backtracking.
		placed := s.descend(0, 0)
		if placed || s.stuck.progress == 0 {
			return placed
		}
		at := s.stuck.progress
		if at > furthest {
			furthest, vain = at, 0
		}
		order = slices.Concat([]int{s.stuck.pod}, order[:at], order[at+1:])
	}
	return false
}

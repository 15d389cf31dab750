package links

import (
	"iter"
	"math/bits"
)

// MaxGPUs is the most that one node may have.
const MaxGPUs = 64

// Set holds GPUs by their position in the node's list.
type Set uint64

// Len is the number of GPUs.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// Has reports whether the GPU at that position is a member.
func (s Set) Has(i int) bool { return s>>uint(i)&1 != 0 }

// All yields the positions in ascending order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0; rest &= rest - 1 {
			if !yield(rest.first()) {
				return
			}
		}
	}
}

func (s Set) first() int { return bits.TrailingZeros64(uint64(s)) }

// before orders sets of one size by the first position in which they differ.
func (s Set) before(other Set) bool { return s.Has((s ^ other).first()) }

// maxSubsets is the most that are tried one by one. Sixteen GPUs have at most 12,870 of one size.
const maxSubsets = 20_000

// enumerable reports whether there are at most maxSubsets subsets of that size.
func (s Set) enumerable(size int) bool {
	n, subsets := s.Len(), 1
	for i := range min(size, n-size) {
		subsets = subsets * (n - i) / (i + 1)
		if subsets > maxSubsets {
			return false
		}
	}
	return true
}

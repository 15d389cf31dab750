package packing

import (
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

const (
	// whole is one GPU, in thousandths.
	whole = 1000
	// maxParts is how many partly used GPUs a Room tells apart.
	maxParts = 8
)

// Room is what a node has free. It is comparable.
type Room struct {
	CPU, Memory int64
	Product     currency.Product
	// Whole counts the node's wholly free GPUs, and Total all of them.
	Whole, Total int32

	// parts are the thousandths free on partly used GPUs, largest first, then zeros.
	parts [maxParts]int16
}

// AddPart records one partly used GPU with that many thousandths free. Of too many, the largest are kept.
func (r *Room) AddPart(free int32) {
	part := int16(min(max(free, 0), whole))
	if at := slices.IndexFunc(r.parts[:], func(p int16) bool { return p < part }); at >= 0 {
		copy(r.parts[at+1:], r.parts[at:])
		r.parts[at] = part
	}
}

func (r *Room) offers(product currency.Product) bool { return product == "" || product == r.Product }

func (r *Room) free() int64 {
	free := int64(r.Whole) * whole
	for _, part := range r.parts {
		free += int64(part)
	}
	return free
}

// after returns the room that the pods leave. What they ask for beyond the room is ignored.
func (r Room) after(s Shape, pods int) Room {
	r.CPU, r.Memory = left(r.CPU, s.CPU, pods), left(r.Memory, s.Memory, pods)
	for range pods {
		if !r.take(s) {
			break
		}
	}
	return r
}

// take gives one pod its GPUs, each the one that fits best, and reports whether it got any.
func (r *Room) take(s Shape) bool {
	if s.GPUs <= 0 || s.Each <= 0 {
		return false
	}
	rest := Room{}
	needed := s.GPUs
	for _, part := range slices.Backward(r.parts[:]) {
		free := int32(part)
		if needed > 0 && free >= s.Each {
			free -= s.Each
			needed--
		}
		rest.AddPart(free)
	}
	for ; needed > 0 && r.Whole > 0; needed-- {
		r.Whole--
		rest.AddPart(whole - s.Each)
	}
	r.parts = rest.parts
	return needed < s.GPUs
}

func left(free, each int64, pods int) int64 {
	if times(free, each) < int64(pods) {
		return 0
	}
	return free - each*int64(pods)
}

// times is how often each goes into free.
func times(free, each int64) int64 {
	if each <= 0 {
		return math.MaxInt64
	}
	return free / each
}

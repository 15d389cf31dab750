package queueing

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

// byTurn implements heap.Interface for active gangs.
type byTurn []*entry

func (h byTurn) Len() int { return len(h) }

func (h byTurn) Less(i, j int) bool { return h[i].before(h[j]) }

func (e *entry) before(other *entry) bool {
	if e.promoted != other.promoted && e.gang.Turn.SameTier(&other.gang.Turn) {
		return e.promoted
	}
	if e.deferred != other.deferred {
		return other.deferred
	}
	return state.CompareTurns(e.gang, other.gang) < 0
}

func (h byTurn) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byTurn) Push(item any) {
	e := item.(*entry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *byTurn) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}

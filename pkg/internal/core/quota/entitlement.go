package quota

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// recompute works out entitlements. They depend on the totals alone, not on how those came about.
func (t *Tree) recompute() {
	for i, r := range t.resources {
		t.root.standings[i].entitlement = t.root.standings[i].quota - t.restricted[r]
		t.root.divideEntitlement(i)
	}
}

// scaleToEntitlement scales the children's quotas down if what they want of them exceeds the queue's entitlement.
// Quota that nobody wants shrinks no other.
func (q *Queue) scaleToEntitlement(i int) {
	var wanted, quotas int64
	for _, child := range q.Children {
		s := &child.standings[i]
		s.assured, wanted, quotas = s.quota, wanted+min(s.quota, s.demand), quotas+s.quota
	}
	left := max(0, q.standings[i].entitlement)
	if wanted <= left {
		return
	}
	partWanted := func(q *Queue) float64 { return float64(q.standings[i].demand) / float64(max(1, q.standings[i].quota)) }
	byPartWanted := func(a, b *Queue) int { return cmp.Compare(partWanted(a), partWanted(b)) }
	for _, child := range slices.SortedStableFunc(slices.Values(q.Children), byPartWanted) {
		s := &child.standings[i]
		if s.quota > 0 {
			s.assured = min(s.quota, scale(left, s.quota, quotas))
			left, quotas = left-min(s.assured, s.demand), quotas-s.quota
		}
	}
}

// divideEntitlement gives each child its quota up to its demand, and the rest by weight up to its demand.
func (q *Queue) divideEntitlement(i int) {
	left, weights := q.standings[i].entitlement, int64(0)
	q.scaleToEntitlement(i)
	var unsatisfied []*Queue
	for _, child := range q.Children {
		s := &child.standings[i]
		s.entitlement = min(s.assured, s.demand)
		left -= s.entitlement
		if s.demand > s.entitlement {
			unsatisfied, weights = append(unsatisfied, child), weights+child.weight
		}
	}
	// Those soonest satisfied go first, so that what they leave is shared among the others.
	unmetPerWeight := func(q *Queue) float64 {
		return float64(q.standings[i].demand-q.standings[i].entitlement) / float64(q.weight)
	}
	slices.SortStableFunc(unsatisfied, func(a, b *Queue) int { return cmp.Compare(unmetPerWeight(a), unmetPerWeight(b)) })
	for _, child := range unsatisfied {
		s := &child.standings[i]
		part, want := scale(max(left, 0), child.weight, weights), s.demand-s.entitlement
		s.entitlement += min(part, want)
		if want <= part {
			left, weights = left-want, weights-child.weight
		}
	}
	for _, child := range q.Children {
		child.divideEntitlement(i)
	}
}

// Contender is a queue that has a gang which is due a turn. The GPUs that are Reserved for one of its gangs count as used,
// if it could be entitled to them.
type Contender struct {
	*Queue
	Reserved currency.Milli
}

// Compare orders siblings for their turn: below quota first, then furthest below entitlement, and
// then least recent use for their weight. It returns 0 for a tie.
func Compare(a, b Contender) int {
	borrows := func(q Contender) int {
		if s := &q.standings[0]; s.fair() < s.assured {
			return 0
		}
		return 1
	}
	if order := cmp.Or(cmp.Compare(borrows(a), borrows(b)), cmp.Compare(a.fullness(), b.fullness())); order != 0 {
		return order
	}
	return cmp.Compare(a.recentUse()/float64(a.weight), b.recentUse()/float64(b.weight))
}

// Fullness is use over entitlement, in GPUs or in a resource of which the queue has a quota, whichever is highest.
func (q *Queue) Fullness() float64 { return Contender{Queue: q}.fullness() }

func (q Contender) fullness() float64 {
	gpus := &q.standings[0]
	used := gpus.fair()
	if q.couldBeEntitledTo(q.Reserved) {
		used += int64(q.Reserved)
	}
	fullness := float64(used) / float64(max(gpus.entitlement, 1))
	for i := range q.standings {
		if s := &q.standings[i]; s.named {
			fullness = max(fullness, float64(s.fair())/float64(max(s.entitlement, 1)))
		}
	}
	return fullness
}

// Borrows reports whether the queue is above its quota of GPUs.
func (q *Queue) Borrows() bool { return q.standings[0].fair() > q.standings[0].assured }

// Headroom counts how many pods of that cost a queue can add before it, or one above it, passes its entitlement.
func (t *Tree) Headroom(q *Queue, each Amounts) int {
	t.Root()
	pods := int64(1 << 20)
	for ; q.Up != nil; q = q.Up {
		for i, r := range t.resources {
			if s := &q.standings[i]; each[r] > 0 {
				pods = min(pods, (s.entitlement-s.fair())/each[r])
			}
		}
	}
	return int(pods)
}

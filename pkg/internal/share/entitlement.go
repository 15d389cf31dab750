package share

import (
	"cmp"
	"slices"
)

// settle works out use, demand and entitlement. They depend on the ledgers alone, not on how those came about.
func (t *Tree) settle() {
	t.gather(t.root)
	for i, r := range t.resources {
		t.root.standings[i].entitlement = t.root.standings[i].quota - t.restricted[r]
		t.root.entitle(i)
	}
}

func (t *Tree) gather(q *Queue) {
	for _, child := range q.Children {
		t.gather(child)
	}
	var own *account
	if q.recent = 0; len(q.Children) == 0 {
		own = t.accounts[q.Name]
	}
	if own != nil {
		q.recent = t.recent(own)
	}
	for _, child := range q.Children {
		q.recent += child.recent
	}
	for i, r := range t.resources {
		s := &q.standings[i]
		s.ledgers, s.kept, s.demand = [ledgers]int64{}, 0, 0
		if own != nil {
			for l := range s.ledgers {
				s.ledgers[l] = own.ledgers[l][r]
			}
			// Room may be kept for a pod that does not exist yet. Were that use and not demand, a queue within its quota would be above its entitlement.
			s.demand = max(s.ledgers[Used]+s.ledgers[Waiting], s.fair())
		}
		for _, child := range q.Children {
			below := &child.standings[i]
			for l := range s.ledgers {
				s.ledgers[l] += below.ledgers[l]
			}
			s.demand += below.demand
			s.kept += max(below.kept, below.withheld-below.ledgers[Used]-below.ledgers[Promised])
		}
		s.demand = min(max(s.demand, s.withheld), s.limit)
	}
}

// assure scales the children's quotas down if what they want of them exceeds the queue's entitlement. Quota that nobody wants shrinks no other.
func (q *Queue) assure(i int) {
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
	for _, child := range slices.SortedStableFunc(slices.Values(q.Children), func(a, b *Queue) int { return cmp.Compare(partWanted(a), partWanted(b)) }) {
		s := &child.standings[i]
		if s.quota > 0 {
			s.assured = min(s.quota, scale(left, s.quota, quotas))
			left, quotas = left-min(s.assured, s.demand), quotas-s.quota
		}
	}
}

// entitle gives each child its quota up to its demand, and the rest by weight up to its demand.
func (q *Queue) entitle(i int) {
	left, weights := q.standings[i].entitlement, int64(0)
	q.assure(i)
	var hungry []*Queue
	for _, child := range q.Children {
		s := &child.standings[i]
		s.entitlement = min(s.assured, s.demand)
		if left -= s.entitlement; s.demand > s.entitlement {
			hungry, weights = append(hungry, child), weights+child.weight
		}
	}
	// Those soonest satisfied go first, so that what they leave is shared among the others.
	appetite := func(q *Queue) float64 {
		return float64(q.standings[i].demand-q.standings[i].entitlement) / float64(q.weight)
	}
	slices.SortStableFunc(hungry, func(a, b *Queue) int { return cmp.Compare(appetite(a), appetite(b)) })
	for _, child := range hungry {
		s := &child.standings[i]
		part, want := scale(max(left, 0), child.weight, weights), s.demand-s.entitlement
		if s.entitlement += min(part, want); want <= part {
			left, weights = left-want, weights-child.weight
		}
	}
	for _, child := range q.Children {
		child.entitle(i)
	}
}

// Compare orders siblings for their turn: below quota first, then furthest below entitlement, and
// then least recent use for their weight. It returns 0 for a tie.
func Compare(a, b *Queue) int {
	borrows := func(q *Queue) int {
		if s := &q.standings[0]; s.fair() < s.assured {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(borrows(a), borrows(b)),
		cmp.Compare(a.Fullness(), b.Fullness()),
		cmp.Compare(a.recent/float64(a.weight), b.recent/float64(b.weight)),
	)
}

// Fullness is use over entitlement, in GPUs or in a resource of which the queue has a quota, whichever is highest.
func (q *Queue) Fullness() (fullness float64) {
	for i := range q.standings {
		if s := &q.standings[i]; i == 0 || s.named {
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

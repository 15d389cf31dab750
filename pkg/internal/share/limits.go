package share

import (
	"fmt"
	"iter"

	"github.com/muster-scheduler/muster/pkg/internal/currency"
)

// Ask is what a gang would add to a queue.
type Ask struct {
	Queue *Queue
	Cost  Amounts
	// Pinned is set for work that cannot be evicted.
	Pinned bool
}

// pinnedIn yields the queues whose quota of a resource the ask must fit, which are none for work that can be evicted.
// Those above count too, since their children's quotas may add up to more than their own.
func (a Ask) pinnedIn(resource int) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for q := a.Queue; a.Pinned && q.Up != nil; q = q.Up {
			if (resource == 0 || q.standings[resource].named) && !yield(q) {
				return
			}
		}
	}
}

// Excess is a bound that an Ask would break.
type Excess struct {
	// Queue has the bound. Only room given up at or below it would help. It is nil where none would.
	Queue    *Queue
	Resource Resource
	// Amount is by how much the bound would be broken.
	Amount int64
	// Detail follows the gang's name.
	Detail string
}

// Horizon says whether pods that are leaving still count.
type Horizon bool

// The horizons.
const (
	Now   Horizon = false
	Later Horizon = true
)

// Exceeds returns every bound that the ask would break.
func (t *Tree) Exceeds(ask Ask, horizon Horizon) (excesses []Excess) {
	if t.Root(); !t.bounded && !ask.Pinned {
		return nil
	}
	for i, r := range t.resources {
		cost := ask.Cost[r]
		if cost == 0 {
			continue
		}
		add := func(q *Queue, amount int64, format string, args ...any) {
			excesses = append(excesses, Excess{q, r, amount, "needs " + r.Describe(cost) + fmt.Sprintf(format, args...)})
		}
		for q := range ask.pinnedIn(i) {
			if s := &q.standings[i]; s.ledgers[Pinned]+cost > s.pinnable {
				add(nil, s.ledgers[Pinned]+cost-s.pinnable, " and is not preemptible, so it must fit the quota of %s, which is %s, of which other such work uses %s",
					q.Title(), r.Quantity(s.pinnable), r.Quantity(s.ledgers[Pinned]))
			}
		}
		// own is the part of what is kept that is kept for this very queue.
		var own int64
		for q := ask.Queue; q != nil; q = q.Up {
			s := &q.standings[i]
			taken := s.ledgers[Used] + s.ledgers[Promised]
			load, kept := taken+s.ledgers[Reserved], s.kept-own
			if horizon == Later {
				load -= s.ledgers[Leaving]
			}
			switch {
			case q.Up == nil:
				// This holds even if the cluster is too small anyway: an autoscaler would buy only what leaves nothing to keep.
				if load -= s.ledgers[Reserved]; kept > 0 && cost > own && load+kept+cost > s.quota {
					var small string
					if cost > s.quota {
						small = "the cluster has only " + r.Quantity(s.quota) + ", and "
					}
					add(q, load+kept+cost-s.quota, "; %slendingLimit keeps %s ready for other queues", small, r.Describe(kept))
				}
			case load+cost > s.limit:
				add(q, load+kept+cost-s.limit, "; %s has a limit of %s, and %s in use or held", q.Title(), r.Quantity(s.limit), r.Quantity(load))
			case load+kept+cost > s.limit:
				add(q, load+kept+cost-s.limit, "; within the limit of %s, lendingLimit keeps %s ready for other queues", q.Title(), r.Describe(kept))
			}
			own += max(0, s.withheld-taken-s.kept)
		}
	}
	return excesses
}

// Ever reports whether the ask would be within bounds if nothing else ran.
func (t *Tree) Ever(ask Ask) bool {
	for i, r := range t.resources {
		for q := range ask.pinnedIn(i) {
			if ask.Cost[r] > q.standings[i].pinnable {
				return false
			}
		}
		for q := ask.Queue; q != nil; q = q.Up {
			if ask.Cost[r] > q.standings[i].limit {
				return false
			}
		}
	}
	return true
}

// Spent lists the products on which the ask's GPUs would break a bound, if they all went there.
func (t *Tree) Spent(ask Ask) (products []currency.Product) {
	if t.Root(); !t.bounded && !ask.Pinned {
		return nil
	}
	for _, r := range t.resources {
		if product, is := r.Product(); is && ask.Cost[r] == 0 && len(t.Exceeds(Ask{ask.Queue, Amounts{r: ask.Cost[GPU]}, ask.Pinned}, Now)) > 0 {
			products = append(products, product)
		}
	}
	return products
}

// Confines reports whether any bound keeps the ask off some or all of the nodes.
func (t *Tree) Confines(ask Ask) bool {
	return len(t.Exceeds(ask, Now))+len(t.Spent(ask)) > 0
}

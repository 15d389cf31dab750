package quota

import (
	"iter"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Ask is what a gang would add to a queue.
type Ask struct {
	Queue *Queue
	User  User
	Cost  Amounts
	// Pinned is set for work that cannot be evicted.
	Pinned bool
	// ReservedAhead is the GPUs that are reserved for another gang of the queue, which this one waits behind.
	// They come out of what the queue may borrow, if that gang could be entitled to them, and never out of a quota.
	ReservedAhead currency.Milli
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

	Bound Bound
	// Of is the queue whose bound it is, whether or not any room would help.
	Of *Queue
	// User is set for a UserLimit.
	User User
	// Needed is the ask, and Limit the bound. Used counts toward it already, and Kept is ready for other queues.
	Needed, Limit, Used, Kept int64
}

// Bound is a kind of bound.
type Bound int

const (
	// HardLimit is a queue's limit.
	HardLimit Bound = iota
	// PinnedQuota is the quota, which bounds the work that cannot be evicted.
	PinnedQuota
	// KeptInCluster is what other queues' lendingLimit leaves of the cluster.
	KeptInCluster
	// KeptWithinLimit is what it leaves of a parent's limit.
	KeptWithinLimit
	// UserLimit is a queue's perUserLimit.
	UserLimit
)

// Horizon says whether pods that are leaving still count.
type Horizon bool

// The horizons.
const (
	Now   Horizon = false
	Later Horizon = true
)

// Exceeds returns every bound that the ask would break.
func (t *Tree) Exceeds(ask Ask, horizon Horizon) (excesses []Excess) {
	t.Root()
	if !t.bounded && !ask.Pinned {
		return nil
	}
	for i, r := range t.resources {
		cost := ask.Cost[r]
		if cost == 0 {
			continue
		}
		for q := range ask.pinnedIn(i) {
			s := &q.standings[i]
			if over := s.totals[Pinned] + cost - s.pinnable; over > 0 {
				excesses = append(excesses, Excess{Resource: r, Amount: over, Bound: PinnedQuota, Of: q, Needed: cost, Limit: s.pinnable, Used: s.totals[Pinned]})
			}
		}
		excesses = append(excesses, t.overUserLimits(ask, i, cost, horizon)...)
		// own is the part of what is kept that is kept for this very queue.
		var own int64
		for q := ask.Queue; q != nil; q = q.Up {
			s := &q.standings[i]
			taken := s.totals[Used] + s.totals[Promised]
			load, kept := taken+s.totals[Reserved], s.kept-own
			if horizon == Later {
				load -= s.totals[Leaving]
			}
			excess := Excess{Queue: q, Resource: r, Of: q, Needed: cost, Limit: s.limit, Used: load, Kept: kept}
			switch {
			case q.Up == nil:
				// This holds even if the cluster is too small anyway: an autoscaler would buy only what leaves nothing to keep.
				excess.Bound, excess.Limit, excess.Used = KeptInCluster, s.quota, load-s.totals[Reserved]
				if kept > 0 && cost > own {
					excess.Amount = excess.Used + kept + cost - s.quota
				}
			case load+cost > s.limit:
				excess.Bound, excess.Amount = HardLimit, load+kept+cost-s.limit
			case load+kept+cost > s.limit:
				excess.Bound, excess.Amount = KeptWithinLimit, load+kept+cost-s.limit
			}
			if excess.Amount > 0 {
				excesses = append(excesses, excess)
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
			if s := &q.standings[i]; ask.Cost[r] > min(s.limit, ptr.Deref(s.userLimit, unlimited)) {
				return false
			}
		}
	}
	return true
}

// Spent lists the products on which the ask's GPUs would break a bound, if they all went there.
func (t *Tree) Spent(ask Ask) (products []currency.Product) {
	t.Root()
	if !t.bounded && !ask.Pinned {
		return nil
	}
	for _, r := range t.resources {
		if product, is := r.Product(); is && ask.Cost[r] == 0 && len(t.Exceeds(Ask{Queue: ask.Queue, User: ask.User, Cost: Amounts{r: ask.Cost[GPU]}, Pinned: ask.Pinned}, Now)) > 0 {
			products = append(products, product)
		}
	}
	return products
}

// CountsOnlyGPUs reports whether neither a queue nor one above it has a quota or a limit of anything else.
func (t *Tree) CountsOnlyGPUs(name Name) bool {
	for q := t.Leaf(name); q != nil; q = q.Up {
		for i, r := range t.resources {
			if s := &q.standings[i]; !r.IsGPU() && (s.named || s.limit != unlimited || s.userLimit != nil) {
				return false
			}
		}
	}
	return true
}

// Confines reports whether any bound keeps the ask off some or all of the nodes.
func (t *Tree) Confines(ask Ask) bool {
	return len(t.Exceeds(ask, Now))+len(t.Spent(ask)) > 0
}

// GPULimits yields each limit on GPUs, or on those of a product, from a queue up.
func (t *Tree) GPULimits(name Name, product currency.Product) iter.Seq2[Name, currency.Milli] {
	return func(yield func(Name, currency.Milli) bool) {
		t.Root()
		for q := t.Leaf(name); q != nil; q = q.Up {
			for i, r := range t.resources {
				limit := q.standings[i].limit
				if (r == GPU || r == OfProduct(product)) && limit != unlimited && !yield(q.Name, currency.Milli(limit)) {
					return
				}
			}
		}
	}
}

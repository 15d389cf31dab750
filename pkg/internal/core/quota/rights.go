package quota

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Rights weighs one ask against the queues that it might take room from. It is valid until the tree changes.
type Rights struct {
	tree *Tree
	ask  Ask
	// contested are the resources by which the ask is judged, the most particular first.
	contested []int
	rights    map[*Queue]*Right
	// taken lists the cost of each victim so far, at every level that it counts toward.
	taken map[level]*haul
}

type level struct {
	queue    *Queue
	resource int
}

type haul struct {
	total int64
	each  []int64
}

// Right is an ask's ground for taking from one queue.
type Right struct {
	// ByQuota is set where the preemptor stays within its quota. Otherwise it stays within its entitlement.
	ByQuota bool

	resource int
	// unlimited is set against work without GPUs that no quota covers.
	unlimited bool
	// mine and theirs are the children of the two queues' common ancestor.
	leaf, mine, theirs *Queue
}

// Rights starts weighing an ask.
func (t *Tree) Rights(ask Ask) *Rights {
	t.Root()
	c := &Rights{tree: t, ask: ask}
	for i, r := range t.resources {
		if ask.Cost[r] > 0 && (r.IsGPU() || ask.Queue.standings[i].named) {
			c.contested = append(c.contested, i)
		}
	}
	if len(c.contested) > 1 && t.resources[c.contested[0]] == GPU {
		if product := slices.IndexFunc(c.contested[1:], func(i int) bool { return t.resources[i].IsGPU() }); product >= 0 {
			c.contested[0], c.contested[product+1] = c.contested[product+1], c.contested[0]
		}
	}
	if ask.ReservedAhead > 0 && ask.Queue != nil && (!ask.Queue.couldBeEntitledTo(ask.ReservedAhead) || c.withinAnyQuota()) {
		c.ask.ReservedAhead = 0
	}
	return c
}

// withinAnyQuota reports whether the ask is within that of its queue or of one above.
func (c *Rights) withinAnyQuota() bool {
	for q := c.ask.Queue; q.Up != nil; q = q.Up {
		if c.within(q, quota) {
			return true
		}
	}
	return false
}

// couldBeEntitledTo is false of a gang that would have no right to its room even if its queue ran nothing else.
func (q *Queue) couldBeEntitledTo(gpus currency.Milli) bool {
	return int64(gpus) <= share(&q.standings[0])
}

func (c *Rights) within(q *Queue, bound func(*standing) int64) bool {
	return len(c.contested) > 0 && !slices.ContainsFunc(c.contested, func(i int) bool {
		s := &q.standings[i]
		most := bound(s)
		if q == c.ask.Queue && c.tree.resources[i] == GPU {
			most = max(s.assured, most-int64(c.ask.ReservedAhead))
		}
		return s.fair()+c.ask.Cost[c.tree.resources[i]] > most
	})
}

func quota(s *standing) int64 { return s.assured }
func share(s *standing) int64 { return max(s.assured, s.entitlement) }

// Owed reports whether the ask is within the quota of its queue, or of one above it that owes it a share.
func (c *Rights) Owed() bool {
	for q := c.ask.Queue; q.Up != nil && c.within(q, share); q = q.Up {
		if c.within(q, quota) {
			return true
		}
	}
	return false
}

// Against returns the ask's right to take from another leaf, or nil. The tests hold at every level
// below the two queues' common ancestor.
func (c *Rights) Against(leaf *Queue) *Right {
	right, known := c.rights[leaf]
	if !known {
		if c.rights == nil {
			c.rights = map[*Queue]*Right{}
		}
		right = c.weigh(leaf)
		c.rights[leaf] = right
	}
	return right
}

// rivals returns the two children of the common ancestor of the preemptor and another leaf. They are nil unless
// the ask is within its share at every level up to there.
func (c *Rights) rivals(leaf *Queue) (mine, theirs *Queue) {
	for mine = c.ask.Queue; mine != leaf && c.within(mine, share); mine = mine.Up {
		if mine.Up.Contains(leaf) {
			return mine, leaf.above(mine.depth)
		}
	}
	return nil, nil
}

func (c *Rights) weigh(leaf *Queue) *Right {
	mine, theirs := c.rivals(leaf)
	if mine == nil {
		return nil
	}
	byQuota := c.within(mine, quota)
	// A closed queue's quota is unknown, and a slip in its spec must cost it no more than others' guarantees need.
	if leaf.isClosed() && !byQuota {
		return nil
	}
	for _, i := range c.contested {
		right := Right{ByQuota: byQuota, resource: i, leaf: leaf, mine: mine, theirs: theirs}
		if c.allows(&right, 1) {
			return new(right)
		}
	}
	return nil
}

// allows reports whether one more victim of that cost may go. A preemptor within its quota takes while
// the other queue is above its own, so the last victim, which is the largest, may take that below it.
func (c *Rights) allows(right *Right, cost int64) bool {
	for q := right.leaf; q != right.theirs.Up; q = q.Up {
		s, h := &q.standings[right.resource], c.taken[level{q, right.resource}]
		if h == nil {
			h = &haul{}
		}
		switch left := s.fair() - h.total; {
		case !right.ByQuota && left-cost < s.entitlement:
			return false
		case right.ByQuota && left <= s.assured && (len(h.each) == 0 || left-cost+slices.Max(h.each) <= s.assured):
			return false
		}
	}
	return true
}

// Take counts a victim against its queue, and reports false, counting nothing, if the right does not go so far.
func (c *Rights) Take(right *Right, victim Amounts) bool {
	r := c.tree.resources[right.resource]
	// A quota of CPU elsewhere does not undo a guarantee of GPUs.
	shielded := !r.IsGPU() && victim[GPU] > 0 && !right.leaf.standings[right.resource].named
	if !right.unlimited && (victim[r] == 0 || shielded || !c.allows(right, victim[r])) {
		return false
	}
	c.Count(right, victim)
	return true
}

// Count is Take for a victim that goes on other grounds, and so whatever the right.
func (c *Rights) Count(right *Right, victim Amounts) {
	r := c.tree.resources[right.resource]
	if c.taken == nil {
		c.taken = map[level]*haul{}
	}
	for q := right.leaf; q != right.theirs.Up; q = q.Up {
		at := level{q, right.resource}
		if c.taken[at] == nil {
			c.taken[at] = &haul{}
		}
		h := c.taken[at]
		h.total, h.each = h.total+victim[r], append(h.each, victim[r])
	}
}

// Return undoes a Take or a Count.
func (c *Rights) Return(right *Right, victim Amounts) {
	cost := victim[c.tree.resources[right.resource]]
	for q := right.leaf; q != right.theirs.Up; q = q.Up {
		h := c.taken[level{q, right.resource}]
		last := len(h.each) - 1
		at := last
		for h.each[at] != cost {
			at--
		}
		h.total, h.each[at], h.each = h.total-cost, h.each[last], h.each[:last]
	}
}

// Comparison is the figures behind a right.
type Comparison struct {
	Resource Resource
	// ByQuota is set if the bounds are quotas. Otherwise they are entitlements.
	ByQuota bool
	// Mine and Theirs are the titles of the queues that are compared.
	Mine, Theirs                  string
	MyBound, TheirUse, TheirBound int64
}

// Compare returns the figures as they stand.
func (c *Rights) Compare(right *Right) Comparison {
	mine, theirs := &right.mine.standings[right.resource], &right.theirs.standings[right.resource]
	bound := share
	if right.ByQuota {
		bound = quota
	}
	return Comparison{
		Resource: c.tree.resources[right.resource], ByQuota: right.ByQuota, Mine: right.mine.Title(), Theirs: right.theirs.Title(),
		MyBound: bound(mine), TheirUse: theirs.fair(), TheirBound: bound(theirs),
	}
}

// Limit is the most GPUs that the right covers. By quota, the largest victim comes on top.
func (c *Rights) Limit(right *Right) currency.Milli {
	limit := int64(unlimited)
	for q := right.leaf; q != right.theirs.Up && c.tree.resources[right.resource] == GPU; q = q.Up {
		if s := &q.standings[right.resource]; right.ByQuota {
			limit = min(limit, s.fair()-s.assured-1)
		} else {
			limit = min(limit, s.fair()-s.entitlement)
		}
	}
	return currency.Milli(limit)
}

// Entitled reports whether the ask is within its own queue's share, without which it has no right against any other.
func (c *Rights) Entitled() bool { return c.within(c.ask.Queue, share) }

package quota

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
)

const unlimited = math.MaxInt64

// standing is a queue's figures in one resource, with those of the queues below it.
type standing struct {
	// These follow from the specs and the cluster's size. Withheld quota is not lent.
	quota, limit, withheld int64
	// pinnable bounds the work that cannot be evicted. It is the stated quota if that fits by itself, however far quota is scaled down.
	pinnable int64
	// userLimit is nil where there is none.
	userLimit *int64
	// named is set where the queue or one above it has a quota of this very resource.
	named bool

	totals [categories]int64
	// kept is quota below this queue that is withheld and unused.
	kept                int64
	demand, entitlement int64
	// demandBelow sums the children's.
	demandBelow int64
	// assured is the quota that holds between queues.
	// It is less than quota only while restricted GPUs leave too few for all that is wanted within quotas.
	assured int64
}

// fair is the use by which queues are compared: as it will be when all that is under way is done.
func (s *standing) fair() int64 {
	return s.totals[Used] - s.totals[Booked] - s.totals[Leaving] + s.totals[Promised]
}

// computeQuotas works out every queue's quota and limits in one resource.
func (t *Tree) computeQuotas(i int) {
	capacity := t.capacity[t.resources[i]]
	t.root.standings[i] = standing{quota: capacity, pinnable: capacity, limit: unlimited}
	t.divideQuota(t.root, i)
}

// base is what the percentages of a queue's children are of: the nearest stated quota, or the cluster.
func (t *Tree) base(q *Queue, r Resource) int64 {
	if q.Up == nil {
		return t.capacity[r]
	}
	if b, stated := q.quota[r]; stated {
		return min(b.of(t.base(q.Up, r)), t.capacity[r])
	}
	return t.base(q.Up, r)
}

// asked is the quota that a queue's spec asks for. If it states none, that is what its products, or
// else its children, add up to.
func (t *Tree) asked(q *Queue, r Resource) (amount int64, named bool) {
	for stated, b := range q.quota {
		if stated == r {
			return b.of(t.base(q.Up, r)), true
		}
		if r == GPU && stated.IsGPU() {
			there := t.base(q.Up, stated) // A misspelt product must not take GPUs from the siblings.
			amount, named = amount+min(b.of(there), there), true
		}
	}
	if named {
		return amount, true
	}
	for _, child := range q.Children {
		part, found := t.asked(child, r)
		amount, named = amount+part, named || found
	}
	return min(amount, t.base(q.Up, r)), named
}

// plausibleExcess is how many times the cluster's size a quota may be, and still be put down to lost nodes.
const plausibleExcess = 2

// whyTooLarge says why a child's quota is too large for lost nodes to be the cause, if it is.
func (t *Tree) whyTooLarge(parent *Queue, r Resource, asked int64) string {
	const format = "its quota is %s and %s has %s, so it gets what the other quotas leave"
	for q := parent; q.Up != nil; q = q.Up {
		b, stated := q.quota[r]
		if !stated {
			continue
		}
		if b.percent > 0 {
			break // That shrinks with the cluster.
		}
		if asked > b.amount {
			return fmt.Sprintf(format, r.Describe(asked), q.Title(), r.Quantity(b.amount))
		}
		return ""
	}
	if asked > plausibleExcess*t.installed[r] {
		return fmt.Sprintf(format, r.Describe(asked), t.root.Title(), r.Quantity(t.installed[r]))
	}
	return ""
}

// divideQuota fits the children's quotas into their parent's, in proportion. Those far too large come last, so that
// one wrong figure does not shrink its siblings.
func (t *Tree) divideQuota(parent *Queue, i int) {
	r, above := t.resources[i], &parent.standings[i]
	asks, anyNamed := make([]int64, len(parent.Children)), false
	for c, child := range parent.Children {
		var named bool
		asks[c], named = t.asked(child, r)
		_, stated := child.quota[r]
		child.standings[i] = standing{limit: unlimited, named: stated || above.named}
		anyNamed = anyNamed || named
	}
	var sums [2]int64
	excessive := make([]int, len(asks))
	for c, child := range parent.Children {
		if _, product := r.Product(); product && !anyNamed && child != parent.Own {
			// With no word on this product, a quota of GPUs serves for it, as far as it goes round.
			asks[c] = min(child.standings[0].quota, above.quota)
		} else if cause := t.whyTooLarge(parent, r, asks[c]); cause != "" {
			excessive[c], child.tooLarge = 1, cmp.Or(child.tooLarge, cause)
		}
		if b, found := child.limit[r]; found {
			child.standings[i].limit = b.of(t.base(parent, r))
			asks[c] = min(asks[c], child.standings[i].limit)
		}
		if b, found := child.userLimit[r]; found {
			child.standings[i].userLimit = new(b.of(t.base(child, r)))
		}
		if child.OverBudget() {
			asks[c] = 0
		}
		sums[excessive[c]] += asks[c]
	}
	room, left := [2]int64{above.quota, max(0, above.quota-sums[0])}, above.quota
	for c, child := range parent.Children {
		s, kind := &child.standings[i], excessive[c]
		s.quota = asks[c]
		switch {
		case child == parent.Own:
			s.quota = left
		case sums[kind] > room[kind]:
			s.quota = scale(asks[c], room[kind], sums[kind])
		}
		switch {
		case child == parent.Own:
			s.pinnable = max(s.quota, above.pinnable-sums[0]-sums[1])
		case asks[c] <= above.pinnable:
			s.pinnable = asks[c]
		default:
			s.pinnable = s.quota
		}
		if b, found := child.lending[r]; found {
			s.withheld = max(0, s.quota-b.of(s.quota))
		}
		left -= s.quota
		t.divideQuota(child, i)
	}
}

// scale returns amount × part ÷ whole, rounded down, where part is at most whole.
func scale(amount, part, whole int64) int64 {
	high, low := bits.Mul64(uint64(amount), uint64(part))
	result, _ := bits.Div64(high, low, uint64(whole))
	return int64(result)
}

// Title is how a message refers to the queue.
func (q *Queue) Title() string {
	if q.depth == 0 {
		return "the cluster"
	}
	return "queue " + string(q.Name)
}

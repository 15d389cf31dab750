package planner

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// optionsPerLook is how many options are compared for the effort of one look.
const optionsPerLook = 4

// splitter divides a number of alike pods over the tree on the least span. It is a knapsack, solved
// from the leaves up: taking the largest domains first can cost a leaf more than the best choice.
type splitter struct {
	plan  *plan
	gauge *cluster.Gauge
	// like is one of the pods.
	like  int
	limit limit
	// want counts the pods, and runs has the subgroups in which they come.
	want    int
	runs    []run
	portion portion
	fronts  map[*cluster.Domain][]option
	scratch [3][]option
}

// option is one way to use a domain: it takes that many pods for that span.
type option struct {
	span span
	pods int
	// The option gives share pods to child, and the others as rest says.
	child *cluster.Domain
	share int
	rest  *option
}

func (p *plan) splitter(b *batch, want int, l limit) *splitter {
	return &splitter{plan: p, gauge: p.gauge(b.pods[0]), like: b.pods[0], limit: l, want: want, runs: b.runs, fronts: map[*cluster.Domain][]option{}}
}

// forPods returns a splitter for another number of the same pods.
func (s *splitter) forPods(want int) *splitter {
	return &splitter{plan: s.plan, gauge: s.gauge, like: s.like, limit: s.limit, want: want, runs: s.runs, portion: s.portion, fronts: map[*cluster.Domain][]option{}}
}

// usable returns how many of the pods that a domain has room for it may take, going by the subgroups and the portion.
func (s *splitter) usable(d *cluster.Domain, pods int) int {
	if s.portion.depth == d.Depth && s.portion.most > 0 {
		pods = min(pods, s.portion.most)
	}
	for _, r := range s.runs {
		if r.depth == d.Depth {
			pods -= pods % r.pods
		}
	}
	if s.portion.depth == d.Depth && pods < s.portion.least {
		return 0
	}
	return pods
}

// capacity returns how many of the wanted pods the domain can take.
func (s *splitter) capacity(d *cluster.Domain) int {
	if front := s.front(d); len(front) > 0 {
		return min(front[len(front)-1].pods, s.want)
	}
	return 0
}

func (s *splitter) room(d *cluster.Domain) int {
	s.plan.look(1)
	slots := s.gauge.Slots(d)
	switch {
	case slots == 0 || s.limit == nil:
		return slots
	case d.Node != nil:
		return min(slots, s.limit(d))
	}
	var room int
	for _, child := range d.Children {
		room += s.room(child)
	}
	return room
}

// front lists the options of a domain that no other beats in both span and pods, cheapest first.
// Only the last can take all the pods.
func (s *splitter) front(d *cluster.Domain) []option {
	if s.gauge.Slots(d) == 0 || slices.ContainsFunc(s.runs, func(r run) bool { return !labelledAt(d, r.depth) }) {
		return nil
	}
	if front, found := s.fronts[d]; found {
		return front
	}
	var inner []option
	if d.Depth == s.plan.leaves {
		inner = []option{{pods: s.room(d)}}
	} else {
		// With the largest first, the child that completes the gang is the one that fits the rest best.
		children := slices.Clone(d.Children)
		slices.SortStableFunc(children, func(a, b *cluster.Domain) int { return cmp.Compare(s.gauge.Slots(b), s.gauge.Slots(a)) })
		for _, child := range children {
			inner = s.merge(inner, child)
		}
	}
	front, entry, most := make([]option, 0, len(inner)), s.entry(d), 0
	for _, o := range inner {
		o.span, o.pods = o.span.plus(entry), s.usable(d, o.pods)
		if o.pods > most {
			front, most = append(front, o), o.pods
		}
	}
	s.fronts[d] = front
	return front
}

// entry is the span of the first of the pods in a domain.
func (s *splitter) entry(d *cluster.Domain) span {
	entry := s.plan.entry(d)
	for subgroup := range s.plan.Pods[s.like].Subgroup.Outwards() {
		if s.plan.enters(subgroup, d) {
			entry = entry.plus(onePreferredDomain)
		}
	}
	return entry
}

// merge extends the front of some children by one more. Options point into the front they extend,
// so that one is never written to.
func (s *splitter) merge(have []option, child *cluster.Domain) []option {
	additions := s.front(child)
	if len(additions) == 0 {
		return have
	}
	best := have
	for i, add := range additions {
		with := s.scratch[2][:0]
		with = append(with, option{add.span, add.pods, child, add.pods, nil})
		for j := 0; j < len(have) && have[j].pods < s.want && with[j].pods < s.want; j++ {
			with = append(with, option{have[j].span.plus(add.span), have[j].pods + add.pods, child, add.pods, &have[j]})
		}
		s.plan.look(1 + (len(best)+len(with))/optionsPerLook)
		best = s.undominated(s.scratch[i%2][:0], best, with)
		s.scratch[i%2], s.scratch[2] = best, with
	}
	return slices.Clone(best)
}

// undominated appends to front the options of two lists, each in order of span, that are worth keeping.
func (s *splitter) undominated(front, a, b []option) []option {
	for len(a)+len(b) > 0 {
		var next *option
		if len(a) == 0 || len(b) > 0 && b[0].span.compare(&a[0].span) < 0 {
			next, b = &b[0], b[1:]
		} else {
			next, a = &a[0], a[1:]
		}
		if len(front) == 0 {
			front = append(front, *next)
			continue
		}
		switch last := &front[len(front)-1]; {
		case last.pods >= s.want:
			if last.span == next.span && next.pods >= s.want && next.pods < last.pods {
				*last = *next
			}
		case next.pods <= last.pods:
		case last.span == next.span:
			*last = *next
		default:
			front = append(front, *next)
		}
	}
	return front
}

// total is the least span of all the pods in the domain, with the switches above it.
func (s *splitter) total(d *cluster.Domain) span {
	front := s.front(d)
	total := front[len(front)-1].span
	for above := d.Parent; above != nil; above = above.Parent {
		total = total.plus(s.entry(above))
	}
	return total
}

// shortlist returns the domains that take all the pods on the least span, and that span.
func (s *splitter) shortlist(domains []*cluster.Domain) (best []*cluster.Domain, least span) {
	for _, d := range domains {
		if s.gauge.Slots(d) < s.want || s.capacity(d) < s.want {
			continue
		}
		switch total := s.total(d); {
		case len(best) == 0 || total.compare(&least) < 0:
			best, least = append(best[:0], d), total
		case total == least:
			best = append(best, d)
		}
	}
	return best, least
}

// into puts all the pods in the best one of the domains. It returns nil if none takes them.
func (s *splitter) into(domains []*cluster.Domain) []share {
	candidates, _ := s.shortlist(domains)
	if len(candidates) == 1 {
		return s.divide(candidates[0])
	}
	var best []share
	var lowest price
	for _, d := range candidates {
		shares := s.divide(d)
		if price := s.plan.price(shares); best == nil || price.compare(&lowest) < 0 {
			best, lowest = shares, price
		}
	}
	return best
}

// divide spreads the pods over a domain that takes them all. The shares of each domain within it
// stand together, so handing them out in rank order keeps neighbours close.
func (s *splitter) divide(d *cluster.Domain) []share {
	if d.Depth == s.plan.leaves {
		return s.fillNodes(d)
	}
	if alone, least := s.shortlist(d.Children); len(alone) > 0 && least == s.total(d) {
		return s.into(alone)
	}
	front := s.front(d)
	var parts []*option
	for o := &front[len(front)-1]; o != nil; o = o.rest {
		parts = append(parts, o)
	}
	slices.SortFunc(parts, func(a, b *option) int {
		return cmp.Or(cmp.Compare(b.share, a.share), cmp.Compare(a.child.Index, b.child.Index))
	})
	var shares []share
	left := s.want
	for _, part := range parts {
		if want := min(part.share, left); want > 0 {
			shares, left = append(shares, s.forPods(want).divide(part.child)...), left-want
		}
	}
	return shares
}

// fillNodes uses the nodes that the gang is on, and then as few others as it can: the roomiest,
// until one node holds the rest, and for that the one that it suits best.
func (s *splitter) fillNodes(leaf *cluster.Domain) []share {
	var shares []share
	open, left := slices.Grow(s.plan.open[:0], len(leaf.Children)), s.want
	s.plan.open = open
	for _, host := range leaf.Children {
		switch room := s.room(host); {
		case room == 0 || left == 0:
		case s.plan.near(host):
			shares, left = append(shares, share{host, min(room, left), s.like}), left-min(room, left)
		default:
			open = append(open, share{host, room, s.like})
		}
	}
	if left == 0 {
		return shares
	}
	if !slices.ContainsFunc(open, func(o share) bool { return o.pods >= left }) {
		slices.SortStableFunc(open, func(a, b share) int { return cmp.Or(cmp.Compare(b.pods, a.pods), s.plan.tighter(a.host, b.host)) })
		for ; open[0].pods < left; open = open[1:] {
			shares, left = append(shares, open[0]), left-open[0].pods
		}
	}
	var last share
	var finest grain
	for _, o := range open {
		if o.pods < left {
			continue
		}
		grain := s.plan.grain(share{o.host, left, s.like})
		if last.host == nil || cmp.Or(s.plan.replicas[o.host]-s.plan.replicas[last.host], grain.compare(finest), s.plan.tighter(o.host, last.host), o.pods-last.pods) < 0 {
			last, finest = o, grain
		}
	}
	return append(shares, share{last.host, left, s.like})
}

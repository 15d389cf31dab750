package planner

import (
	"cmp"
	"slices"
	"sort"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// An even split gives the domains of one level about as many pods each, as in 4 and 4 where packing gives 7 and 1.

// portion bounds the pods that each used domain of one depth takes. The zero value bounds nothing.
type portion struct{ depth, least, most int }

// evenly is into, with the most even of the splits that take the fewest switches: the smallest share is as large as can be,
// and then the largest as small.
func (s *splitter) evenly(scopes []*cluster.Domain) []share {
	packed := s.into(scopes)
	depth, unit := s.evenLevel()
	used := len(domainsOf(packed, depth))
	if used < 2 {
		return packed
	}
	_, fewest := s.shortlist(scopes)
	bounded := func(least, most int) *splitter {
		other := s.forPods(s.want)
		other.portion = portion{depth, least * unit, most * unit}
		return other
	}
	works := func(least, most int) bool {
		domains, span := bounded(least, most).shortlist(scopes)
		return len(domains) > 0 && span.switches().compare(fewest.switches()) <= 0
	}
	units := s.want / unit
	least := sort.Search(units/used, func(below int) bool { return !works(below+1, units) })
	most := sort.Search(units, func(most int) bool { return most > 0 && works(least, most) })
	even := s.level(bounded(least, most).into(scopes), portion{depth, least * unit, most * unit}, unit)
	a, b := s.plan.price(even), s.plan.price(packed)
	if even == nil || a.span.switches().compare(b.span.switches()) > 0 {
		return packed
	}
	return even
}

// evenLevel returns the depth over which the pods are evened out, and how many of them go together.
func (s *splitter) evenLevel() (depth, unit int) {
	depth, unit = cmp.Or(s.plan.preferred, s.plan.leaves), 1
	if preferring := s.plan.preferring(s.like); preferring != nil {
		depth = s.plan.tree.Depth(preferring.Preferred)
	}
	for _, r := range s.runs {
		if r.pods < s.want {
			depth, unit = min(depth, r.depth), max(unit, r.pods)
		}
	}
	return depth, unit
}

// level deals the pods out in turn to the domains that a split uses, for as long as each has room under as many switches as
// it has there. It returns nil if they do not take them all.
func (s *splitter) level(split []share, bounds portion, unit int) (shares []share) {
	// A subgroup of all the pods holds already, since the domains were chosen for it.
	part := s.forPods(s.want)
	part.runs = slices.DeleteFunc(slices.Clone(s.runs), func(r run) bool { return r.pods == s.want })
	domains, given := domainsOf(split, bounds.depth), map[*cluster.Domain]int{}
	for _, share := range split {
		given[share.host.At(bounds.depth)] += share.pods
	}
	room, dealt := make([]int, len(domains)), make([]int, len(domains))
	for i, d := range domains {
		room[i] = part.roomOnSwitchesFor(d, max(given[d], bounds.least))
	}
	for left := s.want; left > 0; {
		before := left
		for i := range domains {
			if left > 0 && dealt[i]+unit <= room[i] {
				dealt[i], left = dealt[i]+unit, left-unit
			}
		}
		if left == before {
			return nil
		}
	}
	for i, d := range domains {
		if dealt[i] > 0 {
			shares = append(shares, part.forPods(dealt[i]).divide(d)...)
		}
	}
	return shares
}

// roomOnSwitchesFor returns the most pods that a domain takes on no more switches than so many need there.
func (s *splitter) roomOnSwitchesFor(d *cluster.Domain, pods int) (room int) {
	var needed *span
	for _, o := range s.front(d) {
		if needed == nil && o.pods >= pods {
			needed = o.span.switches()
		}
		if needed == nil || o.span.switches().compare(needed) <= 0 {
			room = o.pods
		}
	}
	return room
}

// domainsOf lists the domains of one depth that shares use. Those of one domain stand together.
func domainsOf(shares []share, depth int) (domains []*cluster.Domain) {
	for _, s := range shares {
		domains = append(domains, s.host.At(depth))
	}
	return slices.Compact(domains)
}

package planner

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
)

// span counts the domains that a placement adds to the gang, by depth, and is compared in that
// order: one spine fewer outweighs any number of leaves. The root is never counted, so lane 0 repeats
// the preferred level, which outweighs all. The last lane counts the wholly free domains among them.
type span [fabric.MaxLevels + 2]uint16

const wholeLane = len(span{}) - 1

func (s span) plus(other span) span {
	for i := range s {
		s[i] += other[i]
	}
	return s
}

func (s *span) compare(other *span) int { return slices.Compare(s[:], other[:]) }

// entry is the span of the first member in a switch's domain.
func (p *plan) entry(d *cluster.Domain) (s span) {
	if d.Depth == 0 || p.near(d) {
		return s
	}
	s[d.Depth] = 1
	if d.Depth == p.preferred {
		s[0] = 1
	}
	if d.Whole() && !p.Spread {
		s[wholeLane] = 1
	}
	return s
}

// price ranks placements, by its fields in order. Lower is better.
type price struct {
	span span
	// crowd counts the replicas in the domains used, widest first.
	crowd [fabric.MaxLevels + 2]int32
	nodes int
	// slack counts the free GPUs of the domains used, narrowest first: the tightest fit has fewest.
	slack [fabric.MaxLevels + 2]int32
	// size counts the GPUs of the nodes, which keeps CPU work off GPU nodes.
	size int
}

func (a *price) compare(b *price) int {
	return cmp.Or(
		a.span.compare(&b.span),
		slices.Compare(a.crowd[:], b.crowd[:]),
		cmp.Compare(a.nodes, b.nodes),
		slices.Compare(a.slack[:], b.slack[:]),
		cmp.Compare(a.size, b.size),
	)
}

// share is a number of alike pods on one node.
type share struct {
	spot *cluster.Domain
	pods int
}

// price prices shares that are not taken yet. Those of one domain must stand together.
func (p *plan) price(shares []share) price {
	var total price
	var previous *cluster.Domain
	for _, s := range shares {
		// Climb to where this node's path joins that of the one before.
		for d, counted := s.spot, previous; d != counted && d.Depth > 0; d = d.Parent {
			total.crowd[d.Depth] += int32(p.replicas[d])
			total.slack[p.tree.NodeDepth()-d.Depth] += int32(d.FreeGPUs)
			switch {
			case d.Node == nil:
				total.span = total.span.plus(p.entry(d))
			case !p.near(d):
				total.nodes++
				total.size += d.GPUs
			}
			if counted != nil {
				counted = counted.Parent
			}
		}
		previous = s.spot
	}
	return total
}

func (p *plan) priceOf(seats layout) price {
	shares := make([]share, len(seats))
	for i, s := range seats {
		shares[i] = share{s.spot, 1}
	}
	slices.SortFunc(shares, func(a, b share) int { return cmp.Compare(a.spot.Index, b.spot.Index) })
	return p.price(shares)
}

// tighter orders domains of one depth as price would for a gang that fits in either.
func (p *plan) tighter(a, b *cluster.Domain) int {
	if p.Spread {
		if order := cmp.Compare(p.replicas[a], p.replicas[b]); order != 0 {
			return order
		}
	} else if a.Node == nil && a.Whole() != b.Whole() {
		return first(b.Whole())
	}
	return cmp.Or(cmp.Compare(a.FreeGPUs, b.FreeGPUs), cmp.Compare(a.GPUs, b.GPUs))
}

// first is the result of a comparison in which a goes first exactly if the condition holds.
func first(a bool) int {
	if a {
		return -1
	}
	return 1
}

package planner

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster/packing"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// span counts the domains that a placement adds to the gang, by depth, and is compared in that
// order: one spine fewer outweighs any number of leaves. The root is never counted, so lane 0 repeats
// the preferred levels, which outweigh all. The last lane counts the wholly free domains among them.
//
// Lanes are 16 bits, which no gang overflows, packed so that adding and comparing words does the same for lanes.
type span [wholeLane/lanesPerWord + 1]uint64

const (
	wholeLane    = fabric.MaxLevels + 1
	lanesPerWord = 4
)

// onePreferredDomain is the span of a subgroup's first member in a domain of its preferred level.
var onePreferredDomain = span{1 << shift(0)}

func shift(lane int) int { return 16 * (lanesPerWord - 1 - lane%lanesPerWord) }

func (s *span) mark(lane int) { s[lane/lanesPerWord] |= 1 << shift(lane) }

// switches leaves out whether the domains were wholly free.
func (s span) switches() *span {
	s[wholeLane/lanesPerWord] &^= math.MaxUint16 << shift(wholeLane)
	return &s
}

func (s span) plus(other span) span {
	for i := range s {
		s[i] += other[i]
	}
	return s
}

func (s *span) compare(other *span) int {
	for i := range s {
		if s[i] != other[i] {
			return first(s[i] < other[i])
		}
	}
	return 0
}

// entry is the span of the first member in a switch's domain.
func (p *plan) entry(d *cluster.Domain) (s span) {
	if d.Depth == 0 || p.near(d) {
		return s
	}
	s.mark(d.Depth)
	if d.Depth == p.preferred {
		s.mark(0)
	}
	if d.Whole() && !p.Spread {
		s.mark(wholeLane)
	}
	return s
}

// price ranks placements, by its fields in order. Lower is better.
type price struct {
	// onGPUNodes counts the pods that would rather be on nodes without GPUs.
	onGPUNodes int
	span       span
	// crowd counts the replicas in the domains used, widest first.
	crowd [fabric.MaxLevels + 2]int32
	nodes int
	grain grain
	// slack counts the free GPUs of the domains used, narrowest first: the tightest fit has fewest.
	slack [fabric.MaxLevels + 2]int32
	// size counts the GPUs of the nodes, which keeps CPU work off GPU nodes.
	size currency.Milli
}

func (a *price) compare(b *price) int {
	return cmp.Or(
		cmp.Compare(a.onGPUNodes, b.onGPUNodes),
		a.span.compare(&b.span),
		slices.Compare(a.crowd[:], b.crowd[:]),
		cmp.Compare(a.nodes, b.nodes),
		a.grain.compare(b.grain),
		slices.Compare(a.slack[:], b.slack[:]),
		cmp.Compare(a.size, b.size),
	)
}

// grain is how well pods suit the inside of their nodes, by its fields in order. Lower is better.
type grain struct {
	// spread is how far apart each pod's GPUs are, and waste the fragmentation that the pods add.
	spread, waste int
}

func (a grain) compare(b grain) int { return cmp.Or(a.spread-b.spread, a.waste-b.waste) }

func (p *plan) grain(s share) (g grain) {
	member, node := p.Pods[s.like], s.host.Node
	if member.Pod.Devices != nil {
		g.spread = node.Site().Spread(member.Pod.Devices, p.terms)
	}
	if p.Mix != nil && !p.BestFit {
		if last := &p.wasted; last.pods != s.pods || last.like != s.like || last.room != node.Room {
			*last = wasted{node.Room, s.like, s.pods, int(p.Mix.Waste(node.Room, p.shape(s.like), s.pods))}
		}
		g.waste = p.wasted.points
	}
	return g
}

type wasted struct {
	room               packing.Room
	like, pods, points int
}

func (p *plan) shape(pod int) packing.Shape {
	if p.shaped != &p.Pods[pod] {
		p.shaped, p.lastShape = &p.Pods[pod], p.Pods[pod].Shape()
	}
	return p.lastShape
}

// Shape is the member as packing sees it.
func (m Member) Shape() packing.Shape {
	shape := packing.Shape{CPU: m.Pod.Requests[corev1.ResourceCPU], Memory: m.Pod.Requests[corev1.ResourceMemory], Product: m.Pod.Product}
	if gpus := min((m.GPUs+currency.Whole-1)/currency.Whole, math.MaxInt16); gpus > 0 {
		shape.GPUs, shape.Each = int32(gpus), int32(min(m.GPUs/gpus, currency.Whole))
	}
	return shape
}

// share is a number of pods on one node, all like the one with that index.
type share struct {
	host       *cluster.Domain
	pods, like int
}

// price prices shares that are not taken yet. Those of one domain must stand together.
func (p *plan) price(shares []share) price {
	var total price
	var previous *cluster.Domain
	for _, s := range shares {
		if p.cpuFirst && s.host.GPUs > 0 {
			total.onGPUNodes += s.pods
		}
		grain := p.grain(s)
		total.grain.spread, total.grain.waste = total.grain.spread+grain.spread, total.grain.waste+grain.waste
		// Climb to where this node's path joins that of the one before.
		for d, counted := s.host, previous; d != counted && d.Depth > 0; d = d.Parent {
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
		previous = s.host
	}
	if p.Topology.SubgroupsPrefer != "" {
		total.span = total.span.plus(p.preferredBySubgroups(shares))
	}
	return total
}

// preferredBySubgroups counts the domains of their preferred levels that the shares add to their subgroups.
func (p *plan) preferredBySubgroups(shares []share) (total span) {
	counted := sets.New[presence]()
	for _, s := range shares {
		for subgroup := range p.Pods[s.like].Subgroup.Outwards() {
			if at := (presence{subgroup, s.host.At(p.tree.Depth(subgroup.Preferred))}); p.enters(subgroup, at.domain) && !counted.Has(at) {
				total = total.plus(onePreferredDomain)
				counted.Insert(at)
			}
		}
	}
	return total
}

func (p *plan) priceOf(proposals layout) price {
	proposals = slices.Clone(proposals)
	slices.SortStableFunc(proposals, func(a, b proposal) int { return cmp.Compare(a.host.Index, b.host.Index) })
	var shares []share
	for _, s := range proposals {
		alike := func(pod int) bool { return p.class(pod) == p.class(s.pod) && p.preferring(pod) == p.preferring(s.pod) }
		if last := len(shares) - 1; last >= 0 && shares[last].host == s.host && alike(shares[last].like) {
			shares[last].pods++
		} else {
			shares = append(shares, share{s.host, 1, s.pod})
		}
	}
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

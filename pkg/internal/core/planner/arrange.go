package planner

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// maxRivals is how many workable domains of one depth a mixed gang compares.
const maxRivals = 16

// arrange lays the gang out by room and by what is known of the rules, without asking them.
func (p *plan) arrange() layout {
	all := batches(p, p.kind)
	if len(all) == 1 && all[0].parts == nil && !p.scatter {
		if !p.put(all[0], p.bounds) {
			p.rewind(0)
			return nil
		}
		return p.lift()
	}
	// Batch by batch, the first would take a domain too tight for the others. So choose the domain first.
	depth := p.leaves
	if p.scatter || p.cpuFirst {
		depth = p.required
	}
	var best rival
	for ; depth >= p.required && !p.exhausted(); depth-- {
		p.compete(&best, p.scopes(depth), all)
		// A preferred level outweighs the wider ones, so a wider domain may still do better.
		if best.layout != nil && depth >= p.narrowestPreferred() {
			break
		}
	}
	if p.exhausted() {
		return nil
	}
	return best.layout
}

func (p *plan) narrowestPreferred() (depth int) {
	for _, key := range p.Topology.SubgroupsPrefer.Keys() {
		depth = max(depth, p.tree.Depth(key))
	}
	return max(depth, p.preferred)
}

// rival is the cheapest layout so far.
type rival struct {
	layout layout
	price  price
}

// compete lays the gang out in some of the scopes, and keeps any layout that is cheaper than the best.
func (p *plan) compete(best *rival, scopes []*cluster.Domain, all []*batch) {
	var rivals int
	for _, scope := range scopes {
		if p.exhausted() || rivals == maxRivals {
			return
		}
		if !p.fill(scope, all) {
			continue
		}
		proposals := p.lift()
		if price := p.priceOf(proposals); best.layout == nil || price.compare(&best.price) < 0 {
			*best = rival{proposals, price}
		}
		rivals++
	}
}

// fill takes proposals for all the batches within one domain, or for none.
func (p *plan) fill(scope *cluster.Domain, all []*batch) bool {
	before := len(p.trail)
	return reorder(all, func(order []*batch) *batch {
		for _, b := range order {
			if !p.put(b, []*cluster.Domain{scope}) {
				p.rewind(before)
				return b
			}
		}
		return nil
	})
}

// put takes proposals for a batch in one of the scopes, or anywhere if it is exempt. If it fails it may have taken some.
func (p *plan) put(b *batch, scopes []*cluster.Domain) bool {
	if !b.exempt {
		return p.putWithin(b, scopes)
	}
	before := len(p.trail)
	beside := len(scopes) == 1 && !p.cpuFirst && p.putWithin(b, scopes)
	if beside {
		return true
	}
	p.rewind(before)
	return p.putWithin(b, p.tree.Layers[0])
}

func (p *plan) putWithin(b *batch, scopes []*cluster.Domain) bool {
	if b.parts != nil {
		return slices.ContainsFunc(p.homesFor(b, scopes[0]), func(home *cluster.Domain) bool { return p.fill(home, b.parts) })
	}
	if pin := p.pins[b.pods[0]]; pin != nil {
		return p.roomAtPin(b.pods[0], scopes) >= len(b.pods) && p.distribute(b.pods, []share{{host: pin, pods: len(b.pods)}})
	}
	size := len(b.pods)
	if p.scatter {
		size = 1
	}
	for pods := range slices.Chunk(b.pods, size) {
		if p.cpuFirst {
			pods = p.putOnCPUNodes(b, pods, scopes)
		}
		if len(pods) > 0 && !p.distribute(pods, p.split(b, pods, scopes)) {
			return false
		}
	}
	return true
}

// split finds room for some of a batch's pods in the best of the scopes. It returns nil if none takes them.
func (p *plan) split(b *batch, pods []int, scopes []*cluster.Domain) []share {
	s := p.splitter(b, len(pods), p.allowed(pods[0]))
	if p.Even && len(p.Placed) == 0 {
		return s.evenly(scopes)
	}
	return s.into(scopes)
}

// distribute hands the shares out in rank order, and reports whether there were any.
func (p *plan) distribute(pods []int, shares []share) bool {
	for _, s := range shares {
		for _, pod := range pods[:s.pods] {
			if !p.take(proposal{pod, s.host}) {
				return false
			}
		}
		pods = pods[s.pods:]
	}
	return shares != nil
}

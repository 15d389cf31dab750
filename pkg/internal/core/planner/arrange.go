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
	for ; depth >= p.required; depth-- {
		if proposals := p.arrangeInOne(p.scopes(depth), all); proposals != nil {
			return proposals
		}
	}
	return nil
}

func (p *plan) arrangeInOne(scopes []*cluster.Domain, all []*batch) layout {
	var best layout
	var lowest price
	var rivals int
	for _, scope := range scopes {
		if p.exhausted() {
			return nil
		}
		if !p.fill(scope, all) {
			continue
		}
		proposals := p.lift()
		if price := p.priceOf(proposals); best == nil || price.compare(&lowest) < 0 {
			best, lowest = proposals, price
		}
		rivals++
		if rivals == maxRivals {
			break
		}
	}
	return best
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

// put takes proposals for a batch in one of the scopes. If it fails it may have taken some.
func (p *plan) put(b *batch, scopes []*cluster.Domain) bool {
	if b.parts != nil {
		return slices.ContainsFunc(p.homesFor(b, scopes[0]), func(home *cluster.Domain) bool { return p.fill(home, b.parts) })
	}
	size := len(b.pods)
	if p.scatter {
		size = 1
	}
	for pods := range slices.Chunk(b.pods, size) {
		if p.cpuFirst {
			pods = p.putOnCPUNodes(b, pods, scopes)
		}
		if len(pods) > 0 && !p.distribute(pods, p.splitter(b, len(pods), p.allowed(pods[0])).into(scopes)) {
			return false
		}
	}
	return true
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

// homesFor returns the domains within a scope that might take a segment, nearest to the gang first.
func (p *plan) homesFor(segment *batch, scope *cluster.Domain) []*cluster.Domain {
	candidates := p.tree.Layers[p.segment]
	if home := p.homes[p.Pods[segment.pods[0]].Segment]; home != nil {
		candidates = []*cluster.Domain{home}
	}
	var homes []*cluster.Domain
	for _, d := range candidates {
		switch {
		case !d.Labelled:
		case scope.Contains(d):
			homes = append(homes, d)
		case d.Contains(scope):
			homes = append(homes, scope)
		}
	}
	homes = p.holding(homes, segment.pods)
	slices.SortStableFunc(homes, func(a, b *cluster.Domain) int {
		if order := p.meeting(b) - p.meeting(a); order != 0 {
			return order
		}
		return p.tighter(a, b)
	})
	return homes
}

// meeting returns the depth of the narrowest domain that holds both d and some of the gang.
func (p *plan) meeting(d *cluster.Domain) int {
	for d.Depth > 0 && !p.near(d) {
		d = d.Parent
	}
	return d.Depth
}

package planner

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// batch is pods that are placed in one go.
type batch struct {
	pods []int
	// run is the length of each of its segments, or 0.
	run int
	// parts is set on a single segment whose pods differ or that already has a home.
	parts []*batch
}

// kind is equal for pods that are alike as far as is known. Pods of different classes start out
// alike, because most rules, such as a selector that every node meets, turn out not to matter.
type kind struct {
	shape  capacity.Shape
	survey *survey
}

func (p *plan) kind(pod int) kind {
	return kind{p.Pods[pod].Pod.Shape, p.surveys[p.class(pod)]}
}

// batches groups the pods that have one key, hardest batch first.
func batches[K comparable](p *plan, key func(pod int) K) []*batch {
	p.look(len(p.Pods))
	var all []*batch
	type segmentKind struct {
		key K
		run int
	}
	byKind := map[segmentKind]*batch{}
	for _, pods := range groupBy(p.everyPod(), func(pod int) Segment { return p.Pods[pod].Segment }) {
		var parts []*batch
		for _, alike := range groupBy(pods, key) {
			parts = append(parts, &batch{pods: alike})
		}
		slices.SortStableFunc(parts, p.harder)
		switch segment, k := p.Pods[pods[0]].Segment, (segmentKind{key(pods[0]), len(pods)}); {
		case segment == 0:
			all = append(all, parts...)
		case len(parts) > 1 || p.homes[segment] != nil:
			all = append(all, &batch{pods: flatten(parts), run: len(pods), parts: parts})
		case byKind[k] == nil:
			byKind[k] = &batch{pods: pods, run: len(pods)}
			all = append(all, byKind[k])
		default:
			byKind[k].pods = append(byKind[k].pods, pods...)
		}
	}
	slices.SortStableFunc(all, p.harder)
	return all
}

func flatten(batches []*batch) []int {
	var pods []int
	for _, b := range batches {
		pods = append(pods, b.pods...)
	}
	return pods
}

func (p *plan) harder(a, b *batch) int {
	x, y := p.Pods[a.pods[0]], p.Pods[b.pods[0]]
	if tied := p.homes[x.Segment] != nil; tied != (p.homes[y.Segment] != nil) {
		return first(tied)
	}
	slots := func(b *batch) int { return p.gauge(b.pods[0]).Slots(p.tree.Root()) }
	return cmp.Or(cmp.Compare(y.GPUs, x.GPUs), cmp.Compare(b.run, a.run), cmp.Compare(slots(a), slots(b)))
}

// maxOrders bounds the orders in which the batches of one gang are tried in one domain.
const maxOrders = 6

// reorder calls attempt until it succeeds. The batch that fails goes first, in case others took its
// room, and also last, in case it must be near one of them.
func reorder(batches []*batch, attempt func(order []*batch) (failed *batch)) bool {
	orders := [][]*batch{batches}
	for i := 0; i < len(orders) && i < maxOrders; i++ {
		failed := attempt(orders[i])
		if failed == nil {
			return true
		}
		others := slices.DeleteFunc(slices.Clone(orders[i]), func(b *batch) bool { return b == failed })
		for _, order := range [][]*batch{slices.Concat([]*batch{failed}, others), append(others, failed)} {
			if !slices.ContainsFunc(orders, func(o []*batch) bool { return slices.Equal(o, order) }) {
				orders = append(orders, order)
			}
		}
	}
	return false
}

// holding returns the domains that might hold the pods, going by totals.
func (p *plan) holding(domains []*cluster.Domain, pods []int) []*cluster.Domain {
	return p.holdingAll(domains, p.byShape(pods))
}

func (p *plan) byShape(pods []int) [][]int {
	p.look(len(pods))
	return groupBy(pods, func(pod int) capacity.Shape { return p.Pods[pod].Pod.Shape })
}

// holdingAll is holding for pods that are grouped by shape.
func (p *plan) holdingAll(domains []*cluster.Domain, shapes [][]int) []*cluster.Domain {
	p.look(len(domains) * len(shapes))
	domains = slices.Clone(domains)
	var gpus currency.Milli
	for _, alike := range shapes {
		gauge := p.gauge(alike[0])
		if pod := p.Pods[alike[0]].Pod; p.cluster.AtFace(pod.Devices) {
			gpus += currency.Milli(len(alike)) * p.cluster.Face().Worth(pod.Requests)
		}
		domains = slices.DeleteFunc(domains, func(d *cluster.Domain) bool { return gauge.Slots(d) < len(alike) || d.FreeGPUs < gpus })
	}
	return domains
}

// scopes returns the domains of a depth that might hold the whole gang, tightest first.
func (p *plan) scopes(depth int) []*cluster.Domain {
	domains := p.bounds
	if depth > p.required {
		placed := p.members[p.tree.Root()]
		domains = slices.DeleteFunc(slices.Clone(p.tree.Layers[depth]), func(d *cluster.Domain) bool {
			return p.members[d] < placed || !p.labelled(d)
		})
	}
	domains = p.holding(domains, p.everyPod())
	slices.SortStableFunc(domains, p.tighter)
	return domains
}

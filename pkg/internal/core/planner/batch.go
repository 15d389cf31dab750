package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// batch is pods that are placed in one go.
type batch struct {
	pods []int
	// runs is set where the pods are alike and come in alike subgroups. It describes those, outermost first.
	runs []run
	// parts is set on a single subgroup whose pods differ or that already has a home. They must share a domain of that depth.
	parts []*batch
	depth int
	// subgroup is that one, or the first of the alike ones.
	subgroup *Subgroup
	// exempt is set on a batch that lies in no other, if all its pods are exempt.
	exempt bool
}

// run says that each so many pods, in order, must share a domain of that depth.
type run struct{ depth, pods int }

// together is the most pods of the batch that must share a domain, or 0 if none must.
func (b *batch) together() int {
	switch {
	case b.parts != nil:
		return len(b.pods)
	case b.runs != nil:
		return b.runs[0].pods
	}
	return 0
}

// bySubgroup turns a batch with runs into one with parts for each of its outermost subgroups.
func (b *batch) bySubgroup() (all []*batch) {
	for pods := range slices.Chunk(b.pods, b.runs[0].pods) {
		part := &batch{pods: pods}
		if len(b.runs) > 1 {
			part.runs = b.runs[1:]
		}
		all = append(all, &batch{pods: pods, parts: []*batch{part}, depth: b.runs[0].depth})
	}
	return all
}

// scopeOf returns the domain within which a batch goes, where the gang goes within the scope.
func (p *plan) scopeOf(b *batch, scope *cluster.Domain) *cluster.Domain {
	if b.exempt {
		return p.tree.Root()
	}
	return scope
}

// kind is equal for pods that are alike as far as is known. Pods of different classes start out
// alike, because most rules, such as a selector that every node meets, turn out not to matter.
type kind struct {
	shape  capacity.Shape
	survey *survey
	pin    *cluster.Domain
}

func (p *plan) kind(pod int) kind {
	return kind{p.Pods[pod].Pod.Shape, p.surveys[p.class(pod)], p.pins[pod]}
}

// batches groups the pods that have one key, hardest batch first.
func batches[K comparable](p *plan, key func(pod int) K) []*batch {
	p.look(len(p.Pods))
	all := batchesIn(p, nil, p.everyPod(), key)
	for _, b := range all {
		b.exempt = !slices.ContainsFunc(b.pods, func(pod int) bool { return !p.Pods[pod].Exempt })
	}
	return all
}

// batchesIn is batches for the pods of one subgroup, or of the gang if that is nil.
func batchesIn[K comparable](p *plan, outer *Subgroup, pods []int, key func(pod int) K) (all []*batch) {
	type likeness struct {
		key        K
		exempt     bool
		preferring *Subgroup
		runs       string
	}
	likenessOf := func(pod int) likeness {
		return likeness{key: key(pod), exempt: p.Pods[pod].Exempt, preferring: p.preferring(pod)}
	}
	subgroupOf := func(pod int) *Subgroup { return p.Pods[pod].Subgroup.below(outer) }
	merged := map[likeness]*batch{}
	for _, pods := range groupBy(pods, subgroupOf) {
		subgroup := subgroupOf(pods[0])
		if subgroup == nil {
			for _, alike := range groupBy(pods, likenessOf) {
				all = append(all, &batch{pods: alike})
			}
			continue
		}
		parts, depth := batchesIn(p, subgroup, pods, key), p.requiredDepth(subgroup)
		if depth == 0 {
			all = append(all, parts...)
			continue
		}
		if len(parts) > 1 || parts[0].parts != nil || p.homes[subgroup] != nil {
			all = append(all, &batch{pods: flatten(parts), parts: parts, subgroup: subgroup, depth: depth})
			continue
		}
		like, runs := likenessOf(pods[0]), append([]run{{depth, len(pods)}}, parts[0].runs...)
		like.runs = fmt.Sprint(runs)
		if merged[like] == nil {
			merged[like] = &batch{runs: runs, subgroup: subgroup}
			all = append(all, merged[like])
		}
		merged[like].pods = append(merged[like].pods, parts[0].pods...)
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
	tied := func(b *batch) bool { return p.homes[b.subgroup] != nil || p.pins[b.pods[0]] != nil }
	if tied(a) != tied(b) {
		return first(tied(a))
	}
	slots := func(b *batch) int { return p.gauge(b.pods[0]).Slots(p.tree.Root()) }
	return cmp.Or(cmp.Compare(y.GPUs, x.GPUs), cmp.Compare(b.together(), a.together()), cmp.Compare(slots(a), slots(b)))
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
	return slices.DeleteFunc(p.holdingAll(domains, p.byShape(pods)), func(d *cluster.Domain) bool { return !p.holdsPins(d, pods) })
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

// scopes returns the domains of a depth that might hold the whole gang but for its exempt pods, tightest first.
func (p *plan) scopes(depth int) []*cluster.Domain {
	domains := p.bounds
	if depth > p.required {
		placed := p.members[p.tree.Root()]
		domains = slices.DeleteFunc(slices.Clone(p.tree.Layers[depth]), func(d *cluster.Domain) bool {
			return p.members[d] < placed || !p.labelled(d)
		})
	}
	domains = p.holding(domains, p.confined())
	slices.SortStableFunc(domains, p.tighter)
	return domains
}

package engine

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// price is what one pod costs. The claims that other pods may use too stand apart, to be counted once.
type price struct {
	own    share.Amounts
	common map[gpu.ClaimID]share.Amounts
	// lowest is set on a quote once no node is known to be cheaper.
	lowest bool
}

func (p price) gpus() currency.Milli {
	gpus := p.own[share.GPU]
	for _, cost := range p.common {
		gpus += cost[share.GPU]
	}
	return currency.Milli(gpus)
}

// counters is the cost of a pod on a node, but for its devices.
func (e *Engine) counters(node types.NodeName, load cluster.Load) share.Amounts {
	tariff := e.cluster.Tariff(node)
	cost := share.Cost(load.Requests, tariff)
	if load.Devices.Extended() {
		for name, amount := range load.Requests {
			if n := e.cluster.Node(node); n == nil || n.Allocatable[name] == 0 {
				twice := share.Amounts{}
				twice.AddGPUs(tariff.Rate(name)*currency.Milli(amount), tariff.Product)
				cost.Add(twice, -1)
			}
		}
	}
	return cost
}

// devices is the cost of an allocation, or one part of so many. The first part has what does not divide.
func (e *Engine) devices(node types.NodeName, a *gpu.Allocation, parts int, first bool) share.Amounts {
	cost := share.Amounts{}
	for product, worth := range e.catalog.Cost(a) {
		part := worth / currency.Milli(parts)
		if first {
			part += worth % currency.Milli(parts)
		}
		cost.AddGPUs(part, e.cluster.Product(node, product))
	}
	return cost
}

func (e *Engine) priceOf(a planner.Assignment) price {
	p := price{own: e.counters(a.Node, a.Load())}
	for _, allocation := range a.Devices.All() {
		cost := e.devices(a.Node, allocation, 1, true)
		switch {
		case !a.Pod.Devices.Particular(allocation.Claim):
			p.own.Add(cost, 1)
		case p.common == nil:
			p.common = map[gpu.ClaimID]share.Amounts{allocation.Claim: cost}
		default:
			p.common[allocation.Claim] = cost
		}
	}
	return p
}

// quote is the price of a pod that has no node yet: what it would cost on an empty cluster. It names
// a product only if the pod can run on no other.
func (e *Engine) quote(pod *workload.Pod) price {
	p, known := e.quotes[pod.Traits.Class]
	if known {
		return p
	}
	if p, known = e.priceAlone(pod, nil); !known {
		p.own, p.lowest = share.Cost(pod.Requests, e.cluster.Face()), true
		p.own.AddGPUs(pod.Devices.FaceValue(), "")
	}
	return e.setQuote(pod, p)
}

// priceAlone reports false for a pod that costs its face value anywhere, or that fits none of the nodes.
func (e *Engine) priceAlone(pod *workload.Pod, avoid func(*cluster.Node) bool) (p price, found bool) {
	if e.emptied.AtFace(pod.Devices) {
		return p, false
	}
	defer e.meter.Lift()()
	request := planner.Request{Policy: planner.Policy{Levels: e.profiles[pod.Profile].Levels}, Pods: []planner.Member{{Pod: pod}}, Avoid: avoid}
	placed, _ := planner.Place(e.emptied, planner.Lasting{Rules: e.rules.Rules}, request)
	if placed == nil {
		return p, false
	}
	return e.priceOf(placed[0]), true
}

// haggle lowers the quotes to the cost on the cheapest nodes. It looks at them all, so it is for a gang that its queue would refuse.
func (e *Engine) haggle(members []planner.Member) {
	for _, m := range members {
		for p := e.quote(m.Pod); !p.lowest; {
			lower, found := e.priceAlone(m.Pod, e.dearerThan(map[*workload.Pod]currency.Milli{m.Pod: p.gpus() - 1}))
			if p.lowest = true; found && lower.gpus() < p.gpus() {
				p = lower
			}
			e.setQuote(m.Pod, p)
		}
	}
}

func (e *Engine) setQuote(pod *workload.Pod, p price) price {
	product := cmp.Or(pod.Product, pod.Devices.Product())
	retie(p.own, product)
	for _, cost := range p.common {
		retie(cost, product)
	}
	if len(e.quotes) == maxQuotes {
		clear(e.quotes)
	}
	e.quotes[pod.Traits.Class] = p
	return p
}

const maxQuotes = 4096

func retie(cost share.Amounts, product currency.Product) {
	gpus := cost[share.GPU]
	maps.DeleteFunc(cost, func(r share.Resource, _ int64) bool { return r.IsGPU() })
	cost.AddGPUs(currency.Milli(gpus), product)
}

// till adds prices up for one gang, and leaves out the claims that it has counted or that the queue pays for already.
type till struct {
	*Engine
	terms   bill
	counted map[gpu.ClaimID]bool
}

func (e *Engine) till(g *gang) till {
	return till{Engine: e, terms: bill{queue: g.queue, pinned: g.spec.Preemptible == workload.Never}}
}

func (t *till) add(total share.Amounts, p price, pods int) {
	total.Add(p.own, pods)
	for id, cost := range p.common {
		if !t.counted[id] && !t.deviceClaims[id].paidFor(t.terms) {
			total.Add(cost, 1)
		}
		if t.counted == nil {
			t.counted = map[gpu.ClaimID]bool{}
		}
		t.counted[id] = true
	}
}

// quoted is what pods that have no node yet would add to a queue.
func (e *Engine) quoted(g *gang, pods []*workload.Pod) share.Amounts {
	total, t := share.Amounts{}, e.till(g)
	for start, end := 0, 0; start < len(pods); start = end {
		for end < len(pods) && pods[end].Traits.Class == pods[start].Traits.Class {
			end++
		}
		t.add(total, e.quote(pods[start]), end-start)
	}
	return total
}

// actual is what a placement adds to a queue. It can exceed the quote only where a pod's cost depends on its node.
func (e *Engine) actual(g *gang, d *demand, assignments []planner.Assignment) share.Amounts {
	if d.atFace {
		return d.cost
	}
	total, t := share.Amounts{}, e.till(g)
	for _, a := range assignments {
		t.add(total, e.priceOf(a), 1)
	}
	return total
}

// dearer returns a test for the nodes on which any of the pods would cost more than its quote.
func (e *Engine) dearer(d *demand) func(*cluster.Node) bool {
	kinds, most := map[workload.Class]bool{}, map[*workload.Pod]currency.Milli{}
	for _, m := range d.Pods {
		if !kinds[m.Pod.Traits.Class] {
			kinds[m.Pod.Traits.Class], most[m.Pod] = true, e.quote(m.Pod).gpus()
		}
	}
	return e.dearerThan(most)
}

func (e *Engine) dearerThan(most map[*workload.Pod]currency.Milli) func(*cluster.Node) bool {
	known := map[*cluster.Node]bool{}
	return func(node *cluster.Node) bool {
		if _, asked := known[node]; !asked {
			known[node] = false
			for pod, limit := range most {
				grant, fits := node.Choose(cluster.Need{Requests: pod.Requests, Devices: pod.Devices, Terms: gpu.Terms{Choice: gpu.AnyChoice}}, nil)
				known[node] = known[node] || fits && e.priceOf(planner.Assignment{Pod: pod, Node: node.Name, Devices: grant}).gpus() > limit
			}
		}
		return known[node]
	}
}

// observe tells packing of each pod once.
func (e *Engine) observe(p *pod, gpus currency.Milli) {
	if !p.observed {
		p.observed = true
		e.mix.Observe(planner.Member{Pod: p.Pod, GPUs: gpus}.Shape(), 1, p.Products...)
	}
}

package placement

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// maxEstimates bounds the cache.
const maxEstimates = 4096

// estimate is the price of a pod that has no node yet: what it would cost on an empty cluster.
// It names a product only if the pod can run on no other.
type estimate struct {
	accounting.Price
	// lowest is set once no node is known to be cheaper.
	lowest bool
}

func (pl *Placer) estimate(pod *workload.Pod) estimate {
	pl.dropStale()
	if e, known := pl.estimates[pod.Traits.Class]; known {
		return e
	}
	price, found := pl.priceAlone(pod, nil)
	if !found {
		price.Own = pl.faceValue(pod)
	}
	return pl.setEstimate(pod, estimate{price, !found})
}

func (pl *Placer) faceValue(pod *workload.Pod) quota.Amounts {
	cost := quota.Cost(pod.Requests, pl.store.Cluster.Face())
	cost.AddGPUs(pod.Devices.FaceValue(), "")
	return cost
}

// PendingGPUs is what the members with no node ask for. It makes no search, so where the gang has no demand it takes them at face value.
func (pl *Placer) PendingGPUs(g *state.Gang) (gpus currency.Milli) {
	estimated := pl.Demand(g) != nil
	if estimated {
		gpus = currency.Milli(pl.Wants(g)[quota.GPU])
	}
	for _, p := range g.Members {
		if p.State == state.Pending && (!estimated || p.Info.Gated) {
			gpus += pl.store.Cluster.Face().Worth(p.Info.Requests) + p.Info.Devices.FaceValue()
		}
	}
	return gpus
}

// priceAlone reports false for a pod that costs its face value anywhere, or that fits none of the nodes.
func (pl *Placer) priceAlone(pod *workload.Pod, avoid func(*cluster.Node) bool) (price accounting.Price, found bool) {
	if pl.store.Emptied.AtFace(pod.Devices) {
		return price, false
	}
	defer pl.store.Meter.Lift()()
	request := planner.Request{Policy: planner.Policy{Levels: pl.store.Profiles[pod.Profile].Levels}, Pods: []planner.Member{{Pod: pod}}, Avoid: avoid}
	placed, _ := planner.Place(pl.store.Emptied, planner.Lasting{Rules: pl.metered}, request)
	if placed == nil {
		return price, false
	}
	return pl.books.PriceOf(placed[0]), true
}

// lowerEstimates brings them down to the cost on the cheapest nodes. It looks at them all, so it is for a gang that its queue would refuse.
func (pl *Placer) lowerEstimates(members []planner.Member) {
	for _, m := range members {
		for e := pl.estimate(m.Pod); !e.lowest; {
			lower, found := pl.priceAlone(m.Pod, pl.dearerThan(map[*workload.Pod]currency.Milli{m.Pod: e.GPUs() - 1}))
			if found && lower.GPUs() < e.GPUs() {
				e.Price = lower
			} else {
				e.lowest = true
			}
			pl.setEstimate(m.Pod, e)
		}
	}
}

func (pl *Placer) setEstimate(pod *workload.Pod, e estimate) estimate {
	product := cmp.Or(pod.Product, pod.Devices.Product())
	setProduct(e.Own, product)
	for _, cost := range e.Shared {
		setProduct(cost, product)
	}
	if len(pl.estimates) == maxEstimates {
		clear(pl.estimates)
	}
	pl.estimates[pod.Traits.Class] = e
	return e
}

func setProduct(cost quota.Amounts, product currency.Product) {
	gpus := cost[quota.GPU]
	maps.DeleteFunc(cost, func(r quota.Resource, _ int64) bool { return r.IsGPU() })
	cost.AddGPUs(currency.Milli(gpus), product)
}

// Estimate is what pods that have no node yet would add to the gang's queue.
func (pl *Placer) Estimate(g *state.Gang, pods []*workload.Pod) quota.Amounts {
	total, adder := quota.Amounts{}, pl.books.NewAdder(g)
	for start, end := 0, 0; start < len(pods); start = end {
		for end < len(pods) && pods[end].Traits.Class == pods[start].Traits.Class {
			end++
		}
		adder.Add(total, pl.estimate(pods[start]).Price, end-start)
	}
	return total
}

// Cost is what a placement adds to the gang's queue. It can exceed the estimate only where a pod's cost depends on its node.
func (pl *Placer) Cost(g *state.Gang, d *Demand, assignments []planner.Assignment) quota.Amounts {
	if d.atFace {
		return d.Cost
	}
	total, adder := quota.Amounts{}, pl.books.NewAdder(g)
	for _, a := range assignments {
		adder.Add(total, pl.books.PriceOf(a), 1)
	}
	return total
}

// dearerThanEstimated returns a test for the nodes on which any of the pods would cost more than its estimate.
func (pl *Placer) dearerThanEstimated(d *Demand) func(*cluster.Node) bool {
	classes, most := sets.New[workload.Class](), map[*workload.Pod]currency.Milli{}
	for _, m := range d.Pods {
		if !classes.Has(m.Pod.Traits.Class) {
			classes.Insert(m.Pod.Traits.Class)
			most[m.Pod] = pl.estimate(m.Pod).GPUs()
		}
	}
	return pl.dearerThan(most)
}

func (pl *Placer) dearerThan(most map[*workload.Pod]currency.Milli) func(*cluster.Node) bool {
	known := map[*cluster.Node]bool{}
	return func(node *cluster.Node) bool {
		dearer, asked := known[node]
		if asked {
			return dearer
		}
		for pod, limit := range most {
			grant, fits := node.Choose(cluster.Need{Requests: pod.Requests, Devices: pod.Devices, Terms: dra.Terms{Choice: dra.AnyChoice}}, nil)
			dearer = dearer || fits && pl.books.PriceOf(planner.Assignment{Pod: pod, Node: node.Name, Devices: grant}).GPUs() > limit
		}
		known[node] = dearer
		return dearer
	}
}

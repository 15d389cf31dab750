package accounting

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Price is what one pod costs its queue.
type Price struct {
	Own quota.Amounts
	// Shared has the claims that other pods may use too. They stand apart, to be counted once.
	Shared map[dra.ClaimID]quota.Amounts
}

// GPUs is the part of the price that is read most.
func (p Price) GPUs() currency.Milli {
	gpus := p.Own[quota.GPU]
	for _, cost := range p.Shared {
		gpus += cost[quota.GPU]
	}
	return currency.Milli(gpus)
}

// PriceOf returns that of a pod on a node.
func (b *Books) PriceOf(a planner.Assignment) Price {
	price := Price{Own: b.costOfRequests(a.Node, a.Load())}
	for _, allocation := range a.Devices.All() {
		cost := b.claims.Cost(a.Node, allocation)
		switch {
		case !a.Pod.Devices.Particular(allocation.Claim):
			price.Own.Add(cost, 1)
		case price.Shared == nil:
			price.Shared = map[dra.ClaimID]quota.Amounts{allocation.Claim: cost}
		default:
			price.Shared[allocation.Claim] = cost
		}
	}
	return price
}

// costOfRequests is the cost of a pod on a node, but for its devices.
func (b *Books) costOfRequests(name types.NodeName, load cluster.Load) quota.Amounts {
	priceList := b.store.Cluster.PriceList(name)
	cost := quota.Cost(load.Requests, priceList)
	if !load.Devices.Extended() {
		return cost
	}
	// A request that devices stand in for is paid for with those.
	node := b.store.Cluster.Node(name)
	for resource, amount := range load.Requests {
		if node == nil || node.Allocatable[resource] == 0 {
			twice := quota.Amounts{}
			twice.AddGPUs(priceList.Rate(resource)*currency.Milli(amount), priceList.Product)
			cost.Add(twice, -1)
		}
	}
	return cost
}

// Adder adds prices up for one gang. It leaves out the claims that it has counted, and those that the queue pays for already.
type Adder struct {
	claims  *devices.Claims
	terms   state.Bill
	counted sets.Set[dra.ClaimID]
}

// NewAdder returns one that has counted nothing.
func (b *Books) NewAdder(g *state.Gang) Adder {
	return Adder{claims: b.claims, terms: state.Bill{Account: g.Account(), Pinned: g.Spec.Preemptible == workload.Never}}
}

// Add adds that many pods of one price to a total.
func (a *Adder) Add(total quota.Amounts, price Price, pods int) {
	total.Add(price.Own, pods)
	for id, cost := range price.Shared {
		if !a.counted.Has(id) && !a.claims.PaidFor(id, a.terms) {
			total.Add(cost, 1)
		}
		if a.counted == nil {
			a.counted = sets.New[dra.ClaimID]()
		}
		a.counted.Insert(id)
	}
}

// Package pricing says what DRA claims come to in GPUs, for commands that look at a cluster from outside the scheduler.
package pricing

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Devices is a catalog that prices what is asked of it.
type Devices struct {
	*dra.Catalog
	// nodes have published GPUs.
	nodes sets.Set[types.NodeName]
	// quotes hold until the catalog changes.
	quotes map[dra.Key]Quote
}

// Quote is what some devices come to.
type Quote struct {
	GPUs currency.Milli
	// Product is set if no other would do.
	Product currency.Product
	Known   bool
}

// New returns an empty catalog.
func New(rates currency.Rates) *Devices {
	// What a cluster lacks of these is not in its objects either.
	features := dra.Features{ExtendedResources: true, Features: structured.Features{
		AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true,
	}}
	return &Devices{dra.NewCatalog(features, rates, &effort.Meter{}), sets.New[types.NodeName](), map[dra.Key]Quote{}}
}

// Update takes in the changes to classes and slices, and returns the nodes whose inventories are new.
func (d *Devices) Update() []types.NodeName {
	changed := d.Catalog.Update()
	for _, node := range changed {
		clear(d.quotes)
		if d.Inventory(node).Worth() > 0 {
			d.nodes.Insert(node)
		}
	}
	return changed
}

// Worth adds up the GPUs that claims have been given.
func (d *Devices) Worth(allocations ...*dra.Allocation) (worth currency.Milli) {
	for _, allocation := range allocations {
		for _, cost := range d.Cost(allocation) {
			worth += cost
		}
	}
	return worth
}

// Quote tries the nodes as if they were empty.
func (d *Devices) Quote(ask *dra.Ask) Quote {
	if ask == nil {
		return Quote{}
	}
	q, asked := d.quotes[ask.Key]
	if asked {
		return q
	}
	q.GPUs = ask.FaceValue()
	q.Known = q.GPUs > 0
	if ask.Fault() == nil {
		// Devices that are no GPUs, such as NICs, are known to be worth none.
		amount, _ := ask.Amount()
		q.Product, q.Known = ask.Product(), q.Known || amount.Noun == "device"
		var local, remote dra.Stock
		remote.SetInventory(d.Inventory(dra.Remote))
		for _, node := range sets.List(d.nodes) {
			local.SetInventory(d.Inventory(node))
			if grant, fits := (dra.Site{Name: node, Local: &local, Remote: &remote}).Choose(ask, dra.Terms{Choice: dra.AnyChoice}, nil); fits {
				q.GPUs, q.Known = d.Worth(grant.All()...), true
				break
			}
		}
	}
	d.quotes[ask.Key] = q
	return q
}

package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster/packing"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Node is a machine. Its fields are read-only outside this package.
type Node struct {
	Name        types.NodeName
	Labels      fabric.Labels
	Allocatable capacity.Resources
	// Free is negative where a node shrank under its pods, and in a resource for which devices stand in.
	Free      capacity.Resources
	PriceList *currency.PriceList
	// Room sums Free and the devices up for packing.
	Room packing.Room

	// gpuResources are the resources of Allocatable that are GPUs.
	gpuResources []gpuResource
	// balance is their free GPUs. It is negative where holds lie on running pods.
	balance currency.Milli
	stake   stake
	// mixed is set if the slices have several products.
	mixed  bool
	stock  dra.Stock
	remote *dra.Stock

	exists bool
	// charges keeps the record of a node that has pods but no Node object, yet or any more.
	charges int
	// hosts are the node's own domains, one in each tree.
	hosts []*Domain
}

type gpuResource struct {
	name corev1.ResourceName
	rate currency.Milli
}

// Need is what one pod asks of a node.
type Need struct {
	// Shape is equal for equal requests and devices.
	Shape    capacity.Shape
	Requests capacity.Resources
	Devices  *dra.Ask
	dra.Terms
}

// Load is what one pod takes up.
type Load struct {
	Requests capacity.Resources
	Devices  *dra.Grant
}

// Site is the node as a place to find devices.
func (n *Node) Site() dra.Site {
	return dra.Site{Name: n.Name, Labels: n.Labels, Offered: n.Allocatable, Local: &n.stock, Remote: n.remote}
}

// Product is the model of the node's GPUs, if that is known.
func (n *Node) Product() currency.Product { return n.Room.Product }

// Counts is false for a resource that the pod would get as devices here.
func (n *Node) Counts(need Need, name corev1.ResourceName) bool {
	return n.Allocatable[name] > 0 || !need.Devices.Backs(name)
}

// Slots returns how many such pods the free room could take.
func (n *Node) Slots(need Need) int {
	requested := func(c gpuResource) bool { return need.Requests[c.name] > 0 && n.Allocatable[c.name] > 0 }
	if need.Sound && n.stock.Inventory().Degraded() && slices.ContainsFunc(n.gpuResources, requested) {
		return 0 // The kubelet might pick the degraded one.
	}
	if need.Devices == nil && need.Links == dra.Best {
		return n.Free.Copies(need.Requests)
	}
	slots := int64(dra.Unlimited)
	for name, amount := range need.Requests {
		if n.Counts(need, name) {
			slots = min(slots, n.Free[name]/amount)
		}
	}
	switch terms := n.terms(need); {
	case slots <= 0 || terms.Links != dra.Best && !n.alwaysLinked(need):
		return 0
	case need.Devices != nil:
		return min(int(slots), n.Site().Copies(need.Devices, terms))
	}
	return int(slots)
}

// Choose returns the devices that the pod would get, and whether there are any to be had.
func (n *Node) Choose(need Need, ties dra.Ties) (grant *dra.Grant, fits bool) {
	if need.Devices == nil {
		return nil, true
	}
	return n.Site().Choose(need.Devices, n.terms(need), ties)
}

// terms drop the demand on links for a node in a clique, whose GPUs all share NVLink.
func (n *Node) terms(need Need) dra.Terms {
	if need.Links != dra.Best && n.Labels.Has(fabric.Clique) {
		need.Links = dra.Best
	}
	return need.Terms
}

// alwaysLinked reports whether the GPUs that a device plugin would give the pod share NVLink, whichever they are.
func (n *Node) alwaysLinked(need Need) bool {
	var units int64
	var worth currency.Milli
	for name, amount := range need.Requests {
		if rate := n.PriceList.Rate(name); rate > 0 && n.Counts(need, name) {
			units, worth = units+amount, worth+rate*currency.Milli(amount)
		}
	}
	return units < 2 || worth == currency.Whole*currency.Milli(units) && n.stock.Inventory().AlwaysLinked(int(units), need.Links)
}

func (n *Node) gpus() currency.Milli {
	return n.PriceList.Worth(n.Allocatable) + n.stock.Inventory().Worth()
}

// updateRoom brings Room up to date, and returns the free GPUs.
func (n *Node) updateRoom() currency.Milli {
	n.Room = packing.Room{CPU: n.Free[corev1.ResourceCPU], Memory: n.Free[corev1.ResourceMemory], Product: n.Room.Product, Total: n.Room.Total}
	var total currency.Milli
	add := func(free currency.Milli) {
		total, n.Room.Whole = total+free, n.Room.Whole+int32(free/currency.Whole)
		if part := free % currency.Whole; part > 0 {
			n.Room.AddPart(int32(part))
		}
	}
	for _, c := range n.gpuResources {
		n.balance = c.rate * currency.Milli(n.Free[c.name])
		add(max(0, n.balance))
	}
	if len(n.gpuResources) != 1 { // A debt in one resource takes nothing from another.
		n.balance = total
	}
	n.stock.EachFree(add)
	return total
}

// updateCapacity sets the parts of Room that charges do not change.
func (n *Node) updateCapacity() {
	n.gpuResources = nil
	for name := range n.Allocatable {
		if rate := n.PriceList.Rate(name); rate > 0 {
			n.gpuResources = append(n.gpuResources, gpuResource{name, rate})
		}
	}
	product, products := n.PriceList.Product, n.stock.Inventory().Products()
	n.mixed = len(products) > 1
	for published := range products {
		if !n.mixed {
			product = cmp.Or(product, published)
		}
	}
	n.Room.Product, n.Room.Total = product, int32((n.gpus()+currency.Whole-1)/currency.Whole)
	n.updateRoom()
}

// Exists is false of nil, and of a node that has charges but no Node object.
func (n *Node) Exists() bool { return n != nil && n.exists }

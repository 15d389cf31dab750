package dra

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// ClaimID names a claim. The one that stands for a pod's extended resources goes by that pod instead.
type ClaimID struct {
	Namespace, Name string
	Pod             types.UID
}

// StandsFor names the claim by the pod whose extended resources it says that it serves, if it does.
func StandsFor(claim *resourceapi.ResourceClaim) (id ClaimID, found bool) {
	owner := metav1.GetControllerOfNoCopy(claim)
	if owner == nil || claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] != "true" {
		return id, false
	}
	return ClaimID{Namespace: claim.Namespace, Pod: owner.UID}, true
}

// Allocation is the devices of one claim. However many pods use it, it takes them up once.
type Allocation struct {
	Claim ClaimID
	// Node is Remote unless the devices tie the claim to one node.
	Node types.NodeName

	selector *corev1.NodeSelector
	parts    []part
}

type part struct {
	id structured.DeviceID
	// consumed is nil unless the part is a share.
	consumed map[resourceapi.QualifiedName]resource.Quantity
	// These outlast the slice, which a driver takes away while it restarts.
	cost    currency.Milli
	product currency.Product
	gpu     identity
}

// ReadAllocation returns nil for a claim that has none.
func ReadAllocation(id ClaimID, result *resourceapi.AllocationResult) *Allocation {
	if result == nil {
		return nil
	}
	a := &Allocation{Claim: id, selector: result.NodeSelector}
	if s := result.NodeSelector; s != nil && len(s.NodeSelectorTerms) == 1 {
		for _, field := range s.NodeSelectorTerms[0].MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				a.Node = types.NodeName(field.Values[0])
			}
		}
	}
	for _, r := range result.Devices.Results {
		if ptr.Deref(r.AdminAccess, false) {
			continue // It only watches.
		}
		p := part{id: structured.MakeDeviceID(r.Driver, r.Pool, r.Device)}
		if r.ShareID != nil {
			p.consumed = r.ConsumedCapacity
			if p.consumed == nil {
				p.consumed = map[resourceapi.QualifiedName]resource.Quantity{}
			}
		}
		a.parts = append(a.parts, p)
	}
	return a
}

// Exclusive lists the devices that no other claim may have.
func (a *Allocation) Exclusive() iter.Seq[structured.DeviceID] {
	return func(yield func(structured.DeviceID) bool) {
		for _, p := range a.parts {
			if p.consumed == nil && !yield(p.id) {
				return
			}
		}
	}
}

// Same reports whether two allocations take up the same.
func (a *Allocation) Same(other *Allocation) bool {
	if a == nil || other == nil {
		return a == other
	}
	return a.Node == other.Node && len(a.parts) == len(other.parts) && !slices.ContainsFunc(a.parts, func(p part) bool {
		return !slices.ContainsFunc(other.parts, p.same)
	})
}

func (p part) same(other part) bool {
	for name, amount := range p.consumed {
		if amount.Cmp(other.consumed[name]) != 0 {
			return false
		}
	}
	return p.id == other.id && len(p.consumed) == len(other.consumed)
}

// devices names the devices, as driver/pool/device.
func (a *Allocation) devices() []string {
	if a == nil {
		return nil
	}
	names := make([]string, len(a.parts))
	for i, p := range a.parts {
		names[i] = p.id.String()
	}
	return names
}

// in returns what the part takes of a device of that inventory, if it is there.
func (p *part) in(inventory *Inventory) (u use, found bool) {
	if inventory == nil {
		return u, false
	}
	u.device = inventory.byID[p.id]
	if u.device != nil && p.consumed != nil {
		u = u.share(p.consumed)
	}
	return u, u.device != nil
}

// Cost prices an allocation, by product. The allocation remembers its GPUs and their prices, for when its slice is gone.
func (c *Catalog) Cost(a *Allocation) map[currency.Product]currency.Milli {
	cost := map[currency.Product]currency.Milli{}
	for i := range a.parts {
		p := &a.parts[i]
		for _, node := range []types.NodeName{a.Node, Remote} {
			if u, found := p.in(c.inventories[node]); found && u.gpu != noGPU {
				p.cost, p.product, p.gpu = u.cost(), u.product, c.inventories[node].gpus[u.gpu].identity
			}
		}
		if p.cost > 0 {
			cost[p.product] += p.cost
		}
	}
	return cost
}

// Grant is the devices of one pod.
type Grant struct {
	Allocations []*Allocation
	// View is set on a grant that has been proved, and has claims yet to be allocated.
	View *View
}

// All lists the allocations of a grant, which may be nil.
func (g *Grant) All() []*Allocation {
	if g == nil {
		return nil
	}
	return g.Allocations
}

// Names lists the devices, as their slices name them.
func (g *Grant) Names() (names []string) {
	for _, a := range g.All() {
		for _, p := range a.parts {
			names = append(names, p.id.Device.String())
		}
	}
	return names
}

// Extended reports whether the grant stands in for the extended resources that its node does not offer.
func (g *Grant) Extended() bool {
	return slices.ContainsFunc(g.All(), func(a *Allocation) bool { return a.Claim.Pod != "" })
}

package overview

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/view/pricing"
)

// absurd bounds a pod's GPUs, so that no tenant can make a sum overflow.
const absurd = 1_000_000 * One

// prices counts placed pods' GPUs by every route.
type prices struct {
	priceLists map[types.NodeName]*currency.PriceList
	// face is for a pod whose node could not be read.
	face    *currency.PriceList
	devices *pricing.Devices
	// claims is empty if the slices could not be read, since a claim does not say what its devices are.
	claims map[types.NamespacedName]*claim
}

// claim is paid for by the pods that use it, in equal parts.
type claim struct {
	*resourceapi.ResourceClaim
	payers int
	// unpaid is what the pods yet to be priced divide.
	unpaid GPUs
	priced bool
}

func newPrices(objects *Objects) *prices {
	p := &prices{
		priceLists: map[types.NodeName]*currency.PriceList{}, face: objects.Site.Rates.PriceList(nil, nil),
		devices: pricing.New(objects.Site.Rates), claims: map[types.NamespacedName]*claim{},
	}
	for _, node := range objects.Nodes {
		p.priceLists[types.NodeName(node.Name)] = objects.Site.Rates.PriceList(node.Labels, capacity.FromList(node.Status.Allocatable))
	}
	for _, class := range objects.Classes {
		p.devices.SetClass(class.Name, class)
	}
	for _, slice := range objects.Slices {
		p.devices.SetSlice(slice.Name, slice)
	}
	p.devices.Update()
	if !objects.Lacks(Slices) {
		for _, object := range objects.Claims {
			p.claims[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = &claim{ResourceClaim: object}
		}
	}
	return p
}

// price sets the GPUs of the pods.
func (p *prices) price(pods []*pod) {
	claims := make([][]*claim, len(pods))
	for i, member := range pods {
		member.gpus, claims[i] = p.itemize(member)
		for _, c := range claims[i] {
			c.payers++
		}
	}
	for i, member := range pods {
		for _, c := range claims[i] {
			member.gpus = member.gpus.Plus(p.part(c))
		}
	}
}

// itemize returns the worth of a pod's extended resources, and its claims.
func (p *prices) itemize(member *pod) (gpus GPUs, claims []*claim) {
	find := func(name string) *claim {
		return p.claims[types.NamespacedName{Namespace: member.Namespace, Name: name}]
	}
	requests := member.Requests
	if stand := member.object.Status.ExtendedResourceClaimStatus; stand != nil && find(stand.ResourceClaimName) != nil {
		claims, requests = append(claims, find(stand.ResourceClaimName)), maps.Clone(requests)
		for _, mapping := range stand.RequestMappings {
			delete(requests, corev1.ResourceName(mapping.ResourceName))
		}
	}
	gpus = min(p.counted(member.Node, requests), absurd)
	for _, named := range member.Claims {
		if c := find(named.Name); c != nil {
			claims = append(claims, c)
		} else {
			gpus = Unknown
		}
	}
	return gpus, claims
}

func (p *prices) counted(node types.NodeName, requests capacity.Resources) GPUs {
	if priceList := p.priceLists[node]; priceList != nil {
		return GPUs(priceList.Worth(requests))
	}
	worth := p.face.Worth(requests)
	if worth == 0 {
		// A device class may stand behind an extended resource of any name.
		worth = p.devices.Quote(p.devices.Ask(nil, dra.ClaimID{}, requests)).GPUs
	}
	return GPUs(worth)
}

// part is one pod's. The parts of a claim add up to all of it.
func (p *prices) part(c *claim) GPUs {
	if !c.priced {
		c.unpaid, c.priced = p.worth(c.ResourceClaim), true
	}
	if c.unpaid == Unknown {
		return Unknown
	}
	part := c.unpaid / GPUs(c.payers)
	c.unpaid, c.payers = c.unpaid-part, c.payers-1
	return part
}

// worth goes by the devices that a claim was given, or else by those that it would be.
func (p *prices) worth(c *resourceapi.ResourceClaim) GPUs {
	if allocation := dra.ReadAllocation(dra.ClaimID{}, c.Status.Allocation); allocation != nil {
		return GPUs(p.devices.Worth(allocation))
	}
	if quote := p.devices.Quote(p.devices.Ask([]dra.Entry{{Spec: p.devices.ReadSpec(c)}}, dra.ClaimID{}, nil)); quote.Known {
		return GPUs(quote.GPUs)
	}
	return Unknown
}

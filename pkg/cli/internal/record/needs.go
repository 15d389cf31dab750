package record

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// need is a pod's GPUs, by every route.
type need struct {
	gpus     trace.MilliGPUs
	products []trace.Product
	// unpriced is set if it has a claim whose worth is not known.
	unpriced bool
}

type appraiser struct {
	*site
	// sharers has the most pods that have named each claim at once.
	sharers map[types.NamespacedName]int
	// unbound has the worth of requests that have no node.
	unbound map[capacity.Shape]currency.Milli
}

func newAppraiser(s *site, pods []*pod) *appraiser {
	a, lives := &appraiser{s, map[types.NamespacedName]int{}, map[capacity.Shape]currency.Milli{}}, map[types.NamespacedName][]span{}
	for _, p := range pods {
		for _, claim := range p.claims {
			if name := (types.NamespacedName{Namespace: p.Namespace, Name: claim.Name}); claim.Template == "" {
				lives[name] = append(lives[name], span{p.CreationTimestamp.Time, p.left})
			}
		}
	}
	for name, spans := range lives {
		a.sharers[name] = peak(spans)
	}
	return a
}

func (a *appraiser) need(p *pod) (n need) {
	gpus := a.counted(p) + p.fraction
	if gpus == 0 {
		// A device class may stand behind an extended resource of any name.
		gpus = a.devices.catalog.Quote(a.devices.catalog.Ask(nil, dra.ClaimID{}, p.member.Requests)).GPUs
	}
	n.products = a.products(p)
	for _, claim := range p.claims {
		q := a.devices.price(p.Namespace, claim)
		if sharers := a.sharers[types.NamespacedName{Namespace: p.Namespace, Name: claim.Name}]; sharers > 1 && q.GPUs > 0 {
			q.GPUs = max(1, q.GPUs/currency.Milli(sharers))
		}
		gpus, n.unpriced = gpus+q.GPUs, n.unpriced || !q.Known
		if q.Product != "" {
			n.products = []trace.Product{trace.Product(q.Product)}
		}
	}
	n.gpus = trace.MilliGPUs(min(gpus, maxPodGPUs)).Askable()
	if gpus == 0 {
		n.products = nil
	}
	return n
}

// maxPodGPUs is more than any node has, and keeps a pod that asks for an absurd number within what a table may say.
const maxPodGPUs = (trace.MaxNodeGPUs + 1) * currency.Whole

// counted prices extended resources. One name may be a GPU on one node and a part of one on the next, so a pod that has
// no node goes by the dearest that could take it.
func (a *appraiser) counted(p *pod) currency.Milli {
	requests := p.member.Requests
	if m := a.history.machines[p.member.Node]; m != nil {
		return m.priceList.Worth(requests)
	}
	worth, known := a.unbound[p.member.Shape]
	if known {
		return worth
	}
	names := requests.Names()
	for _, m := range a.machines {
		if !slices.ContainsFunc(names, func(name corev1.ResourceName) bool { return m.priceList.Rate(name) > 0 && m.offered[name] == 0 }) {
			worth = max(worth, m.priceList.Worth(requests))
		}
	}
	if worth == 0 {
		worth = currency.Rates{}.PriceList(nil, nil).Worth(requests)
	}
	a.unbound[p.member.Shape] = worth
	return worth
}

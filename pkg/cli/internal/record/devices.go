package record

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/view/pricing"
)

// devices is what has been seen of DRA. Claims and templates are kept when they are deleted, for the pods that used them.
type devices struct {
	catalog *pricing.Devices
	// published has the most GPUs that each node's slices have listed: a driver takes them away while it restarts.
	published         map[types.NodeName]holding
	claims, templates map[types.NamespacedName]*claimed
}

type holding struct {
	gpus    currency.Milli
	product currency.Product
}

// claimed is a claim or a template.
type claimed struct {
	spec *dra.Spec
	// given is the worth of the devices that a claim has had.
	given currency.Milli
}

func newDevices() *devices {
	return &devices{
		catalog: pricing.New(currency.Rates{}), published: map[types.NodeName]holding{},
		claims: map[types.NamespacedName]*claimed{}, templates: map[types.NamespacedName]*claimed{},
	}
}

func (d *devices) takeClass(class *resourceapi.DeviceClass, _ news) {
	d.catalog.SetClass(class.Name, class)
}

func (d *devices) takeSlice(slice *resourceapi.ResourceSlice, n news) {
	if !n.gone {
		d.catalog.SetSlice(slice.Name, slice)
		return
	}
	d.settle()
	d.catalog.SetSlice(slice.Name, nil)
}

func (d *devices) takeTemplate(template *resourceapi.ResourceClaimTemplate, _ news) {
	spec := d.catalog.ReadSpec(&resourceapi.ResourceClaim{Spec: template.Spec.Spec})
	d.templates[types.NamespacedName{Namespace: template.Namespace, Name: template.Name}] = &claimed{spec: spec}
}

func (d *devices) takeClaim(claim *resourceapi.ResourceClaim, _ news) {
	name, c := types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}, &claimed{spec: d.catalog.ReadSpec(claim)}
	if allocation := dra.ReadAllocation(dra.ClaimID{}, claim.Status.Allocation); allocation != nil {
		d.settle()
		c.given = d.catalog.Worth(allocation)
	}
	if before := d.claims[name]; before != nil && c.given == 0 {
		c.given = before.given
	}
	d.claims[name] = c
}

// settle takes in the changes to classes and slices.
func (d *devices) settle() {
	for _, node := range d.catalog.Update() {
		var now holding
		products := d.catalog.Inventory(node).Products()
		for _, product := range sets.List(sets.KeySet(products)) {
			now.gpus += products[product]
			if products[product] > products[now.product] {
				now.product = product
			}
		}
		if now.gpus > 0 && now.gpus >= d.published[node].gpus {
			d.published[node] = now
		}
	}
}

// price goes by the devices that a claim was given, or else by those that it would be.
func (d *devices) price(namespace string, claim workload.Claim) pricing.Quote {
	c := d.claims[types.NamespacedName{Namespace: namespace, Name: claim.Name}]
	if c == nil {
		c = d.templates[types.NamespacedName{Namespace: namespace, Name: claim.Template}]
	}
	if c == nil {
		return pricing.Quote{}
	}
	q := d.catalog.Quote(d.catalog.Ask([]dra.Entry{{Spec: c.spec}}, dra.ClaimID{}, nil))
	if c.given > 0 {
		q.GPUs, q.Known = c.given, true
	}
	return q
}

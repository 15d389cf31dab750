package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// The attributes that Kubernetes defines for any driver.
const (
	pcieRoot = "resource.kubernetes.io/pcieRoot"
	pciBusID = "resource.kubernetes.io/pciBusID"
	numaNode = "resource.kubernetes.io/numaNode"
)

// noGPU is the position of a device that is no GPU, nor part of one.
const noGPU = -1

// device is one entry of a slice. Partitions of one GPU overlap, and draw on the same counters.
type device struct {
	*resourceapi.Device
	id              structured.DeviceID
	pool            *usablePool
	index           int
	cachedSignature unique.Handle[string]
	// capacities are in order of name, and limits has their values in thousandths.
	capacities  []resourceapi.QualifiedName
	limits      []int64
	counterUses []counterUse

	// gpu is the position of the physical GPU.
	gpu     int
	worth   currency.Milli
	product currency.Product
	place   links.Place
	// partition is set on a part of a GPU. Even one that is worth a whole GPU has no NVLink.
	partition        bool
	failed, degraded bool
}

// counterUse is an amount, in thousandths, of the counter with that index in the inventory.
type counterUse struct {
	counter int
	amount  int64
}

func newDevice(pool *usablePool, listed *resourceapi.Device) *device {
	spec := &pool.template.Spec
	d := &device{Device: listed, pool: pool, id: structured.MakeDeviceID(spec.Driver, spec.Pool.Name, listed.Name), gpu: noGPU}
	d.capacities = slices.Sorted(maps.Keys(listed.Capacity))
	for _, name := range d.capacities {
		value := listed.Capacity[name].Value
		d.limits = append(d.limits, value.MilliValue())
	}
	d.place = links.Place{Root: d.attribute(pcieRoot), NUMA: d.attribute(numaNode)}
	return d
}

func (d *device) driver() string { return d.pool.template.Spec.Driver }

// signature is equal for devices that any request would consume alike.
func (d *device) signature() unique.Handle[string] {
	if d.cachedSignature == (unique.Handle[string]{}) {
		stripped := d.stripped()
		encoded, _ := stripped.Marshal() // API types always encode.
		d.cachedSignature = unique.Make(d.driver() + string(encoded))
	}
	return d.cachedSignature
}

// stripped is the device less all that only selectors and counters look at.
func (d *device) stripped() resourceapi.Device {
	return resourceapi.Device{
		Capacity: d.Capacity, Taints: d.Taints, AllowMultipleAllocations: d.AllowMultipleAllocations, BindingConditions: d.BindingConditions,
	}
}

// spellings lists the keys under which a field may stand. A driver may leave its own domain out.
func (d *device) spellings(domain, name string) []resourceapi.QualifiedName {
	if domain == d.driver() {
		return []resourceapi.QualifiedName{resourceapi.QualifiedName(name), resourceapi.QualifiedName(domain + "/" + name)}
	}
	return []resourceapi.QualifiedName{resourceapi.QualifiedName(domain + "/" + name)}
}

func (d *device) has(attribute resourceapi.QualifiedName) bool {
	domain, id, _ := strings.Cut(string(attribute), "/")
	return slices.ContainsFunc(d.spellings(domain, id), func(name resourceapi.QualifiedName) bool {
		_, found := d.Attributes[name]
		return found
	})
}

// attribute returns a value as text, or nothing. A name without a domain is in the driver's.
func (d *device) attribute(name resourceapi.QualifiedName) string {
	value, found := d.Attributes[name]
	if !found {
		domain, id, qualified := strings.Cut(string(name), "/")
		if !qualified {
			domain, id = d.driver(), domain
		}
		for _, spelling := range d.spellings(domain, id) {
			if other, found := d.Attributes[spelling]; found {
				value = other
			}
		}
	}
	switch {
	case value.StringValue != nil:
		return *value.StringValue
	case value.VersionValue != nil:
		return *value.VersionValue
	case value.IntValue != nil:
		return fmt.Sprint(*value.IntValue)
	case value.BoolValue != nil:
		return fmt.Sprint(*value.BoolValue)
	case len(value.IntValues) > 0:
		return fmt.Sprint(value.IntValues[0])
	}
	return ""
}

// model is what a driver calls a GPU, and the MIG profile of a part of it.
type model struct{ productName, profile string }

// modelWorth is what a model comes to. Its worth is 0 unless it is a MIG profile.
type modelWorth struct {
	product currency.Product
	worth   currency.Milli
}

// setWorth sets the worth of a GPU or a part of one, given the inventory's counters.
func (d *device) setWorth(counters []int64, known map[model]modelWorth) {
	m := model{d.attribute("productName"), d.attribute("profile")}
	a, found := known[m]
	if !found {
		a.product = currency.ProductOf(m.productName)
		a.worth, _ = a.product.Slice(m.profile)
		known[m] = a
	}
	d.product, d.worth = a.product, a.worth
	if d.worth > 0 {
		d.partition = true
		return
	}
	var largest currency.Milli
	for _, c := range d.counterUses {
		largest = max(largest, fraction(currency.Whole, c.amount, counters[c.counter]))
	}
	d.worth = cmp.Or(largest, currency.Whole)
	d.partition = d.worth < currency.Whole
}

func fraction(of currency.Milli, part, whole int64) currency.Milli {
	if part >= whole {
		return of
	}
	return currency.Milli(float64(of) * float64(part) / float64(whole))
}

// use is what one request takes of one device: all of it, or a share.
type use struct {
	*device
	// amounts has a share's part of each capacity, in thousandths. It is nil for the whole device.
	amounts []int64
}

func (d *device) share(consumed map[resourceapi.QualifiedName]resource.Quantity) use {
	u := use{d, make([]int64, len(d.capacities))}
	for i, name := range d.capacities {
		amount := consumed[name]
		u.amounts[i] = amount.MilliValue()
	}
	return u
}

// cost prices a share by the capacity of which it takes most. No share of a GPU is free.
func (u use) cost() currency.Milli {
	if u.amounts == nil || u.worth == 0 {
		return u.worth
	}
	cost := currency.Milli(1)
	for i, amount := range u.amounts {
		if amount > 0 {
			cost = max(cost, fraction(u.worth, amount, u.limits[i]))
		}
	}
	return cost
}

func (u use) consumed() map[resourceapi.QualifiedName]resource.Quantity {
	if u.amounts == nil {
		return nil
	}
	consumed := make(map[resourceapi.QualifiedName]resource.Quantity, len(u.amounts))
	for i, name := range u.capacities {
		consumed[name] = *resource.NewMilliQuantity(u.amounts[i], resource.DecimalSI)
	}
	return consumed
}

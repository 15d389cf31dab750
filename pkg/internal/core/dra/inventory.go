package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// Inventory is the devices of one node and their links. It is replaced when they change.
type Inventory struct {
	node    types.NodeName
	version int

	pools   []*usablePool
	devices []*device
	byID    map[structured.DeviceID]*device
	// counters has the size of each shared counter, in thousandths.
	counters []int64
	// hasUnusablePool is set while a pool is incomplete or invalid. Its devices are left out.
	hasUnusablePool bool

	// gpus are in the order of the report, where that covers them all.
	gpus   []physicalGPU
	report *Report
	// reportProblem says why a report was not taken up.
	reportProblem string
	degraded      bool
	// preferred is the wiring to choose by: that of a fresh report, or else a guess from the slices.
	preferred *links.Wiring

	// inClass remembers which devices each class selects.
	inClass map[string][]*device
}

// usablePool is a pool that can be allocated from.
type usablePool struct {
	slices []*resourceapi.ResourceSlice
	// template is one of the slices that list devices.
	template *resourceapi.ResourceSlice
}

// physicalGPU is one GPU.
type physicalGPU struct {
	identity
	devices []*device
	// worth is 0 once it has failed.
	worth currency.Milli
}

func (c *Catalog) newInventory(node types.NodeName) *Inventory {
	in := &Inventory{node: node, version: c.version, byID: map[structured.DeviceID]*device{}, inClass: map[string][]*device{}}
	for _, id := range slices.SortedFunc(maps.Keys(c.poolsOn[node]), func(a, b poolID) int {
		return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.name, b.name))
	}) {
		added := in.addPool(c.pools[id].current(), c.features)
		if !added {
			in.hasUnusablePool = true
		}
	}
	in.findGPUs(c.rates)
	in.markHealth(c.reports[node])
	in.readLinks(c.reports[node])
	return in
}

// current returns the slices of the newest generation in order of name, or nil unless all are there.
func (p *pool) current() []*resourceapi.ResourceSlice {
	all := slices.SortedFunc(maps.Values(p.slices), func(a, b *resourceapi.ResourceSlice) int {
		return cmp.Or(cmp.Compare(b.Spec.Pool.Generation, a.Spec.Pool.Generation), cmp.Compare(a.Name, b.Name))
	})
	newest := all[0].Spec.Pool
	all = slices.DeleteFunc(all, func(s *resourceapi.ResourceSlice) bool { return s.Spec.Pool.Generation != newest.Generation })
	if int64(len(all)) != newest.ResourceSliceCount {
		return nil
	}
	return all
}

// addPool reports false, adding no device, for a pool that the allocator would not use.
func (in *Inventory) addPool(listed []*resourceapi.ResourceSlice, features Features) bool {
	type counterID struct{ set, name string }
	p, counters := &usablePool{slices: listed}, map[counterID]int{}
	for _, slice := range listed {
		for _, set := range slice.Spec.SharedCounters {
			for _, name := range slices.Sorted(maps.Keys(set.Counters)) { // In order, so that alike nodes have one fingerprint.
				size := set.Counters[name].Value
				counters[counterID{set.Name, name}], in.counters = len(in.counters), append(in.counters, size.MilliValue())
			}
		}
	}
	if listed == nil || len(counters) > 0 && !features.PartitionableDevices {
		return false
	}
	var devices []*device
	names := sets.New[string]()
	for _, slice := range listed {
		for i := range slice.Spec.Devices {
			p.template = slice
			d := newDevice(p, &slice.Spec.Devices[i])
			for _, consumption := range d.ConsumesCounters {
				for name, counter := range consumption.Counters {
					index, found := counters[counterID{consumption.CounterSet, name}]
					if !found {
						return false
					}
					d.counterUses = append(d.counterUses, counterUse{index, counter.Value.MilliValue()})
				}
			}
			slices.SortFunc(d.counterUses, func(a, b counterUse) int { return a.counter - b.counter })
			if names.Has(d.Name) {
				return false
			}
			names.Insert(d.Name)
			devices = append(devices, d)
		}
	}
	for _, d := range devices {
		d.index, in.byID[d.id], in.devices = len(in.devices), d, append(in.devices, d)
	}
	in.pools = append(in.pools, p)
	return true
}

// findGPUs groups the devices that are parts of one GPU.
func (in *Inventory) findGPUs(rates currency.Rates) {
	type parent struct {
		pool *usablePool
		name string
	}
	positions, models := map[parent]int{}, map[model]modelWorth{}
	for _, d := range in.devices {
		if !rates.Counts(d.driver()) {
			continue
		}
		d.setWorth(in.counters, models)
		id := identity{cmp.Or(d.attribute("parentUUID"), d.attribute("uuid")), d.attribute(pciBusID)}
		key := parent{d.pool, cmp.Or(id.uuid, d.Name)}
		if len(d.ConsumesCounters) > 0 {
			key.name = d.ConsumesCounters[0].CounterSet
		}
		position, found := positions[key]
		if !found {
			position, positions[key], in.gpus = len(in.gpus), len(in.gpus), append(in.gpus, physicalGPU{identity: id})
		}
		gpu := &in.gpus[position]
		d.gpu, gpu.devices, gpu.worth = position, append(gpu.devices, d), min(currency.Whole, gpu.worth+d.worth)
	}
}

// readLinks takes up a report, unless it lacks one of the GPUs that the slices have.
func (in *Inventory) readLinks(report *Report) {
	if report != nil && report.Fault != nil {
		in.reportProblem = "is malformed: " + report.Fault.Error()
	} else if report != nil {
		in.orderGPUs(report)
	}
	places := make([]links.Place, len(in.gpus))
	for position, gpu := range in.gpus {
		for _, d := range gpu.devices {
			d.gpu, places[position] = position, d.place
		}
	}
	switch {
	case in.report != nil && !report.Stale:
		in.preferred = report.wiring
	case len(places) > 0 && len(places) <= links.MaxGPUs:
		in.preferred = links.Guess(places)
	}
}

// orderGPUs puts the GPUs in the report's order and keeps the report, if that has them all.
func (in *Inventory) orderGPUs(report *Report) {
	ordered := make([]physicalGPU, len(report.gpus))
	for _, gpu := range in.gpus {
		at := slices.IndexFunc(report.gpus, gpu.matches)
		if at < 0 || ordered[at].devices != nil {
			in.reportProblem = fmt.Sprintf("has no GPU with the uuid or busID of %s", gpu.devices[0].Name)
			return
		}
		ordered[at] = gpu
	}
	in.gpus, in.report = ordered, report
}

// Worth counts the GPUs that the slices publish.
func (in *Inventory) Worth() (worth currency.Milli) {
	for _, each := range in.Products() {
		worth += each
	}
	return worth
}

// Products counts those GPUs by product. Some may have none.
func (in *Inventory) Products() map[currency.Product]currency.Milli {
	if in == nil {
		return nil
	}
	products := map[currency.Product]currency.Milli{}
	for _, gpu := range in.gpus {
		if gpu.worth > 0 {
			products[gpu.devices[0].product] += gpu.worth
		}
	}
	return products
}

// Reported is true if a GPUNode describes the links.
func (in *Inventory) Reported() bool { return in.knowsLinks(Required) }

// Unreported says why not, as the end of a sentence about the GPUNode.
func (in *Inventory) Unreported() string {
	if in == nil || in.reportProblem == "" {
		return "is missing"
	}
	return in.reportProblem
}

// AlwaysLinked reports whether that many GPUs share NVLink, whichever the kubelet picks.
func (in *Inventory) AlwaysLinked(count int, links Links) bool {
	return in.knowsLinks(links) && in.report.wiring.AlwaysLinked(count)
}

// knowsLinks reports whether the report is good enough for that demand on links.
func (in *Inventory) knowsLinks(links Links) bool {
	return in != nil && in.report != nil && (links == Required || !in.report.Stale)
}

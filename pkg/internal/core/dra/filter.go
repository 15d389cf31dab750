package dra

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// filter finds the devices that could serve a request, booked or not. Requests that differ only in count share one.
type filter struct {
	catalog *Catalog
	request resourceapi.ExactDeviceRequest
	// takes has what the request takes of each signature of device. A signature that it cannot use has no device.
	takes map[unique.Handle[string]]use

	// tooCostly is set once its own selectors have cost too much. To find that out again would cost as much.
	tooCostly bool

	// pass is set while an evaluation has been cut short.
	pass *pass

	// These hold as of a version of the catalog, once no pass is under way.
	version int
	fault   error
	// load is the part of a claim's allowance that the last pass over the whole cluster took.
	load float64
	// found has the nodes with a match, and their matches, cheapest first.
	found map[types.NodeName][]use
	// tainted has, for some nodes, a device that is selected and has a taint which is not tolerated.
	tainted  map[types.NodeName]*device
	most     int
	products sets.Set[currency.Product]
	imex     bool
	// cause is why nothing is found, once that has been asked.
	cause string
}

// imexDriver hands out the channels through which pods on several nodes use NVLink.
const imexDriver = "compute-domain.nvidia.com"

func (c *Catalog) filter(request resourceapi.ExactDeviceRequest) *filter {
	request.AllocationMode, request.Count = resourceapi.DeviceAllocationModeExactCount, 1
	key, _ := json.Marshal(request) // API types always encode.
	f := c.filters[string(key)]
	if f == nil {
		if len(c.filters) == maxFilters {
			clear(c.filters)
		}
		f = &filter{
			catalog: c, request: request,
			takes: map[unique.Handle[string]]use{}, found: map[types.NodeName][]use{}, tainted: map[types.NodeName]*device{},
		}
		c.filters[string(key)] = f
	}
	return f
}

// on returns the matches on one node.
func (f *filter) on(node types.NodeName) []use { return f.current().found[node] }

// current looks at the inventories that are new since the last pass.
func (f *filter) current() *filter {
	if !f.upToDate() {
		f.advance(func() bool { return false })
	}
	return f
}

func (f *filter) upToDate() bool {
	return f.pass == nil && (f.version == f.catalog.version || f.tooCostly)
}

// pass is an evaluation that is under way.
type pass struct {
	evaluation
	// since is the version up to which the inventories have been looked at before.
	since int
	// nodes are those that are left. They are in order, so that the same device is blamed each time.
	nodes []types.NodeName
}

// advance looks at one inventory after another, until the filter is up to date or it is told to stop.
func (f *filter) advance(stop func() bool) {
	for !f.upToDate() && !stop() {
		switch {
		case f.pass == nil:
			f.beginPass()
		case f.fault != nil:
			f.endPass()
		case f.catalog.classes[f.request.DeviceClassName] == nil:
			f.fault = fmt.Errorf("device class %s does not exist", f.request.DeviceClassName)
		case len(f.pass.nodes) == 0:
			f.endPass()
		default:
			f.visitNext()
		}
	}
}

func (f *filter) beginPass() {
	c, since := f.catalog, f.version
	if f.fault != nil {
		since = 0
	}
	f.version, f.fault = c.version, nil
	f.most, f.products, f.imex, f.cause = 0, sets.New[currency.Product](), false, ""
	outdated := func(node types.NodeName) bool {
		return c.inventories[node] == nil || c.inventories[node].version > since
	}
	maps.DeleteFunc(f.found, func(node types.NodeName, _ []use) bool { return outdated(node) })
	maps.DeleteFunc(f.tainted, func(node types.NodeName, _ *device) bool { return outdated(node) })
	f.pass = &pass{evaluation{c, map[string]*selector{}, &budget{allowance: costPerClaim}}, since, c.sortedNodes}
}

func (f *filter) visitNext() {
	c, p := f.catalog, f.pass
	inventory := c.inventories[p.nodes[0]]
	p.nodes = p.nodes[1:]
	if inventory == nil || inventory.version <= p.since {
		return
	}
	before := p.budget.spent
	p.budget.allowance += costPerDevice * int64(len(inventory.devices))
	f.fault = f.search(p.evaluation, inventory)
	c.meter.Spend(effortPerNode + time.Duration(p.budget.spent-before)*effortPerCost)
}

func (f *filter) endPass() {
	if f.pass.since == 0 {
		f.load = float64(f.pass.budget.spent) / float64(f.pass.budget.allowance)
	}
	f.pass = nil
	if f.fault != nil {
		clear(f.found)
	}
	for _, matches := range f.found {
		f.catalog.meter.Spend(time.Duration(len(matches)) * effortPerMatch)
		f.most = max(f.most, len(matches))
		for _, u := range matches {
			f.imex = f.imex || u.driver() == imexDriver
			if u.gpu != noGPU {
				f.products.Insert(u.product)
			}
		}
	}
}

func (f *filter) search(l evaluation, inventory *Inventory) error {
	devices, err := l.inClass(inventory, f.request.DeviceClassName)
	if err == nil {
		devices, err = l.selected(devices, f.request.Selectors)
		f.tooCostly = errors.Is(err, errTooCostly)
	}
	var matches []use
	for _, d := range devices {
		if u := f.take(d); u.device != nil {
			matches = append(matches, use{d, u.amounts})
		} else if len(d.Taints) > 0 && len(f.request.Tolerations) == 0 {
			f.tainted[inventory.node] = d
		}
	}
	if len(matches) > 0 {
		slices.SortStableFunc(matches, func(a, b use) int { return int(a.cost() - b.cost()) })
		f.found[inventory.node] = matches
	}
	return err
}

// evaluation is the state of one pass over some inventories. Its selectors keep their answers throughout.
type evaluation struct {
	*Catalog
	selectors map[string]*selector
	budget    *budget
}

func (l evaluation) inClass(inventory *Inventory, class string) ([]*device, error) {
	devices, known := inventory.inClass[class]
	if !known {
		var err error
		devices, err = l.selected(inventory.devices, l.classes[class].Spec.Selectors)
		if err != nil {
			return nil, fmt.Errorf("in device class %s, %w", class, err)
		}
		inventory.inClass[class] = devices
	}
	return devices, nil
}

func (l evaluation) selected(devices []*device, selectors []resourceapi.DeviceSelector) ([]*device, error) {
	for i, s := range selectors {
		if s.CEL == nil {
			return nil, fmt.Errorf("selector %d is of an unknown kind", i+1)
		}
		if l.selectors[s.CEL.Expression] == nil {
			l.selectors[s.CEL.Expression] = l.selector(s.CEL.Expression, l.budget)
		}
		var err error
		devices, err = l.selectors[s.CEL.Expression].among(devices)
		if err != nil {
			return nil, fmt.Errorf("selector %d %w", i+1, err)
		}
	}
	return devices, nil
}

// take has the allocator try the request on one bare device, which settles taints and request policies.
func (f *filter) take(d *device) use {
	u, known := f.takes[d.signature()]
	if known {
		return u
	}
	request, stripped := f.request, d.stripped()
	request.Selectors, request.DerivedAttributes = nil, nil
	view := &View{Slices: []*resourceapi.ResourceSlice{{Spec: resourceapi.ResourceSliceSpec{
		Driver: d.driver(), Pool: resourceapi.ResourcePool{ResourceSliceCount: 1}, AllNodes: ptr.To(true),
		Devices: []resourceapi.Device{stripped},
	}}}}
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Exactly: &request}}
	claims := []*resourceapi.ResourceClaim{claim}
	results, _ := f.catalog.allocate(view, &corev1.Node{}, classes{request.DeviceClassName: {}}, claims, quickSteps)
	if results != nil {
		u.device = d
		if results[0].Devices.Results[0].ShareID != nil {
			u = d.share(results[0].Devices.Results[0].ConsumedCapacity)
		}
	}
	f.takes[d.signature()] = u
	return u
}

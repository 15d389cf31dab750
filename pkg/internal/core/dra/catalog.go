// Package dra keeps the books of DRA devices, and chooses those that suit a pod's claims.
//
// It ranks, and counts what is left. Whether a device matches, what a request consumes of it, and
// whether a choice is valid are for Kubernetes' own CEL library and allocator to say.
package dra

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Features are the parts of DRA that the cluster has.
type Features struct {
	structured.Features
	ExtendedResources bool
}

func (f Features) cel() cel.Features {
	return cel.Features{EnableConsumableCapacity: f.ConsumableCapacity, EnableListTypeAttributes: f.ListTypeAttributes}
}

// Remote stands for the node of the devices that belong to no single one.
const Remote types.NodeName = ""

// maxFilters bounds the filters and compiled expressions that are kept for reuse.
const maxFilters = 1024

// Catalog has the cluster's device classes, slices and link reports.
type Catalog struct {
	features Features
	rates    currency.Rates
	meter    *effort.Meter
	cel      *cel.Cache
	programs map[string]cel.CompilationResult

	classes map[string]*resourceapi.DeviceClass
	// backing has the class that serves each extended resource.
	backing map[corev1.ResourceName]string
	poolOf  map[string]poolID
	pools   map[poolID]*pool
	poolsOn map[types.NodeName]sets.Set[poolID]
	reports map[types.NodeName]*Report

	inventories map[types.NodeName]*Inventory
	// sortedNodes has the keys of inventories, in order.
	sortedNodes []types.NodeName
	changed     sets.Set[types.NodeName]
	// version rises with every change that could alter what matches.
	version int
	filters map[string]*filter
	// abandonedSearches counts, by ask, the searches that were given up.
	abandonedSearches map[Key]int
	// copies has the counts that took the allocator, for all the nodes that look alike to it.
	copies map[equivalenceKey]int
}

type poolID struct{ driver, name string }

type pool struct {
	slices map[string]*resourceapi.ResourceSlice
	node   types.NodeName
}

// NewCatalog returns an empty catalog. Selectors and searches for devices are counted on the meter.
func NewCatalog(features Features, rates currency.Rates, meter *effort.Meter) *Catalog {
	return &Catalog{
		features: features, rates: rates, meter: meter, version: 1,
		cel:               cel.NewCache(maxFilters, features.cel()),
		programs:          map[string]cel.CompilationResult{},
		classes:           map[string]*resourceapi.DeviceClass{},
		poolOf:            map[string]poolID{},
		pools:             map[poolID]*pool{},
		poolsOn:           map[types.NodeName]sets.Set[poolID]{},
		reports:           map[types.NodeName]*Report{},
		inventories:       map[types.NodeName]*Inventory{},
		changed:           sets.New[types.NodeName](),
		filters:           map[string]*filter{},
		abandonedSearches: map[Key]int{},
		copies:            map[equivalenceKey]int{},
	}
}

// SetClass adds or replaces a class. Nil removes it.
func (c *Catalog) SetClass(name string, class *resourceapi.DeviceClass) {
	c.classes[name] = class
	if class == nil {
		delete(c.classes, name)
	}
	for node := range c.inventories {
		c.changed.Insert(node)
	}
	c.changed.Insert(Remote)
	c.backing = map[corev1.ResourceName]string{}
	if !c.features.ExtendedResources {
		return
	}
	// Of the classes that name one resource the newest wins, and then the first by name.
	for _, class := range slices.SortedFunc(maps.Values(c.classes), func(a, b *resourceapi.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(b.Name, a.Name))
	}) {
		c.backing[corev1.ResourceName(resourceapi.ResourceDeviceClassPrefix+class.Name)] = class.Name
		if resource := class.Spec.ExtendedResourceName; resource != nil {
			c.backing[corev1.ResourceName(*resource)] = class.Name
		}
	}
}

// SetSlice adds or replaces a slice. Nil removes it.
func (c *Catalog) SetSlice(name string, slice *resourceapi.ResourceSlice) {
	if id, known := c.poolOf[name]; known {
		if slice != nil && equality.Semantic.DeepEqual(&slice.Spec, &c.pools[id].slices[name].Spec) {
			return
		}
		delete(c.poolOf, name)
		delete(c.pools[id].slices, name)
		c.assignPool(id)
	}
	if slice != nil {
		id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
		if c.pools[id] == nil {
			c.pools[id] = &pool{slices: map[string]*resourceapi.ResourceSlice{}, node: nodeOf(slice)}
		}
		c.poolOf[name], c.pools[id].slices[name] = id, slice
		c.assignPool(id)
	}
}

func nodeOf(slice *resourceapi.ResourceSlice) types.NodeName {
	return types.NodeName(ptr.Deref(slice.Spec.NodeName, ""))
}

// assignPool files a pool under the node that all its slices name, or else as remote.
func (c *Catalog) assignPool(id poolID) {
	p := c.pools[id]
	c.changed.Insert(p.node)
	c.poolsOn[p.node].Delete(id)
	if len(c.poolsOn[p.node]) == 0 {
		delete(c.poolsOn, p.node)
	}
	nodes := sets.New[types.NodeName]()
	for _, slice := range p.slices {
		nodes.Insert(nodeOf(slice))
	}
	if len(nodes) == 0 {
		delete(c.pools, id)
		return
	}
	p.node, _ = nodes.PopAny()
	if len(nodes) > 0 {
		p.node = Remote
	}
	if c.poolsOn[p.node] == nil {
		c.poolsOn[p.node] = sets.New[poolID]()
	}
	c.poolsOn[p.node].Insert(id)
	c.changed.Insert(p.node)
}

// SetReport says how a node's GPUs are linked. Nil says that this is unknown.
func (c *Catalog) SetReport(node types.NodeName, report *Report) {
	if !report.equal(c.reports[node]) {
		c.reports[node] = report
		if report == nil {
			delete(c.reports, node)
		}
		c.changed.Insert(node)
	}
}

// Update takes in the changes so far, and returns the nodes whose inventories are new.
func (c *Catalog) Update() []types.NodeName {
	if len(c.changed) == 0 {
		return nil
	}
	c.version++
	clear(c.abandonedSearches)
	clear(c.copies)
	nodes := sets.List(c.changed)
	for _, node := range nodes {
		delete(c.inventories, node)
		if c.poolsOn[node] != nil || c.reports[node] != nil {
			c.inventories[node] = c.newInventory(node)
		}
	}
	clear(c.changed)
	c.sortedNodes = slices.Sorted(maps.Keys(c.inventories))
	return nodes
}

// Inventory returns what a node had at the last Update, or nil.
func (c *Catalog) Inventory(node types.NodeName) *Inventory { return c.inventories[node] }

// Hint says why a resource that no node offers is not served from the GPUs that drivers publish, if there are any.
func (c *Catalog) Hint() string {
	for _, inventory := range c.inventories {
		switch {
		case inventory.Worth() == 0:
		case c.features.ExtendedResources:
			return "a DRA driver publishes GPUs, so use a claim, or name the resource in their class's extendedResourceName"
		default:
			return "a DRA driver publishes GPUs, but to get them without a claim " + needs(extendedResources)
		}
	}
	return ""
}

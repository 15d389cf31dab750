package dra

import (
	"fmt"
	"hash/fnv"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Entry is one claim of a pod.
type Entry struct {
	ID ClaimID
	// Spec is nil where there is a Fault, such as that the claim does not exist.
	Spec  *Spec
	Fault error
	// Allocation is set once the claim has its devices.
	Allocation *Allocation
	// Shared is set where other waiting members of the gang name the claim too.
	Shared bool

	// resource is set where the claim stands in for an extended resource, on nodes that do not offer it.
	resource corev1.ResourceName
}

// Key is equal for asks that any node would answer alike.
type Key uint64

// Ask is the devices that one pod needs. It is never changed once made.
type Ask struct {
	// Kind goes by what the claims ask for alone. Key also tells claims apart that are shared, allocated or faulty.
	Kind, Key Key

	catalog *Catalog
	entries []Entry
	// several is set if any request may be for more than one device.
	several bool
	// skipped is how many of each request's first options are left out.
	skipped int
}

// Links is a demand on how the GPUs of one pod are joined.
type Links int

const (
	// Best takes the best-linked GPUs of a node, whatever those are.
	Best Links = iota
	// Wanted takes only GPUs that a fresh report shows to share NVLink.
	Wanted
	// Required takes only GPUs that are known to share NVLink.
	Required
)

// Terms narrow an ask.
type Terms struct {
	// Choice is the last of each request's options that may be used, counted from 0.
	Choice int
	Links  Links
	// Sound rules degraded GPUs out.
	Sound bool
}

// AnyChoice allows every option.
const AnyChoice = resourceapi.FirstAvailableDeviceRequestMaxSize

// Ask returns the needs of a pod with those claims and requests, or nil if it needs no device.
// extended names the claim that would stand for its extended resources.
func (c *Catalog) Ask(claims []Entry, extended ClaimID, requests capacity.Resources) *Ask {
	var backed []corev1.ResourceName
	for name := range requests {
		if c.backing[name] != "" {
			backed = append(backed, name)
		}
	}
	slices.Sort(backed)
	for _, name := range backed {
		exact := &resourceapi.ExactDeviceRequest{
			DeviceClassName: c.backing[name], AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: requests[name],
		}
		spec := c.newSpec(resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: string(name), Exactly: exact}}})
		// Nodes with a device plugin may serve the pod, whatever is wrong with the class.
		if spec.check() == nil && len(spec.requests[0][0].found) > 0 {
			claims = append(claims, Entry{ID: extended, Spec: spec, resource: name})
		}
	}
	if len(claims) == 0 {
		return nil
	}
	return c.newAsk(claims)
}

func (c *Catalog) newAsk(claims []Entry) *Ask {
	a, hash := &Ask{catalog: c, entries: claims}, fnv.New64a()
	for _, e := range claims {
		if e.Spec != nil {
			fmt.Fprint(hash, e.Spec.key)
		}
	}
	a.Kind = Key(hash.Sum64())
	for r := range a.requests() {
		a.several = a.several || slices.ContainsFunc(r, func(o option) bool { return o.count > 1 })
	}
	for _, e := range claims {
		if e.Fault != nil || e.particular() {
			fmt.Fprint(hash, e.ID, e.Fault, e.Allocation.devices())
		}
	}
	a.Key = Key(hash.Sum64())
	return a
}

func (e Entry) particular() bool { return e.Shared || e.Allocation != nil }

// Particular reports whether all pods with this key use that very claim, and not each its own like it.
func (a *Ask) Particular(id ClaimID) bool {
	return a != nil && slices.ContainsFunc(a.entries, func(e Entry) bool { return e.ID == id && e.particular() })
}

// Fault is what keeps the pod from any node. Its text names the claim, the request and the cause.
func (a *Ask) Fault() error {
	if a == nil {
		return nil
	}
	for _, e := range a.entries {
		if e.Fault != nil {
			return e.Fault
		}
		if e.Allocation == nil && e.resource == "" {
			if err := e.Spec.check(); err != nil {
				return fmt.Errorf("claim %s, %w", e.ID.Name, err)
			}
		}
	}
	return nil
}

// requests yields those of the claims that have no devices yet.
func (a *Ask) requests() iter.Seq[request] {
	return func(yield func(request) bool) {
		if a == nil {
			return
		}
		for _, e := range a.entries {
			if e.Spec != nil && e.Allocation == nil && slices.ContainsFunc(e.Spec.requests, func(r request) bool { return !yield(r) }) {
				return
			}
		}
	}
}

// any is false of a faulty ask, whose remaining selectors are never evaluated.
func (a *Ask) any(test func(*filter) bool) bool {
	if a.Fault() != nil {
		return false
	}
	for r := range a.requests() {
		if slices.ContainsFunc(r, func(o option) bool { return test(o.current()) }) {
			return true
		}
	}
	return false
}

// LastChoice is the highest Terms.Choice that makes a difference.
func (a *Ask) LastChoice() (last int) {
	for r := range a.requests() {
		last = max(last, len(r)-1)
	}
	return last
}

// Shared lists the claims that the pod's siblings need too, and that have no devices yet.
func (a *Ask) Shared() (ids []ClaimID) {
	if a != nil {
		for _, e := range a.entries {
			if e.Shared && e.Allocation == nil {
				ids = append(ids, e.ID)
			}
		}
	}
	return ids
}

// Remote reports whether the pod may use devices that pods on other nodes compete for.
func (a *Ask) Remote() bool { return a.any(func(f *filter) bool { return f.found[Remote] != nil }) }

// MultiNode reports whether the pod is to reach other nodes over NVLink.
func (a *Ask) MultiNode() bool { return a.any(func(f *filter) bool { return f.imex }) }

// Backs reports whether devices can stand in for that resource.
func (a *Ask) Backs(name corev1.ResourceName) bool {
	return a != nil && slices.ContainsFunc(a.entries, func(e Entry) bool { return e.resource == name })
}

// Product is set if the pod's selectors leave it one GPU product.
func (a *Ask) Product() currency.Product {
	products := sets.New[currency.Product]()
	a.any(func(f *filter) bool {
		maps.Copy(products, f.products)
		return false
	})
	if len(products) != 1 || !a.any(func(f *filter) bool { return len(f.request.Selectors) > 0 }) {
		return ""
	}
	return products.UnsortedList()[0]
}

// FaceValue guesses the cost of a pod that fits nowhere, from the names of its classes.
func (a *Ask) FaceValue() (worth currency.Milli) {
	for r := range a.requests() {
		if o := r[0]; o.request.Capacity == nil && !a.Backs(corev1.ResourceName(o.name)) && a.catalog.rates.Counts(o.request.DeviceClassName) {
			worth += currency.Whole * currency.Milli(min(o.count, resourceapi.AllocationResultsMaxSize))
		}
	}
	return worth
}

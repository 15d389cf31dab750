package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Amount is how a message counts the devices of a pod.
type Amount struct {
	// Count is that of the main request, or 0 for all that match. Total adds the other requests for the same noun.
	Count, Total int
	// Noun is singular, such as "GPU".
	Noun string
	// Request names the main request, if the pod has others.
	Request string
	// Shared is set if the pod's siblings use the same devices.
	Shared bool
}

// main is the request that a message is about: the first for GPUs, or else the first.
func (a *Ask) main() (main request) {
	for r := range a.requests() {
		if main == nil || len(main[0].current().products) == 0 && len(r[0].current().products) > 0 {
			main = r
		}
	}
	return main
}

// Amount describes the first choices of the pod's requests, if it has any that need devices.
func (a *Ask) Amount() (amount Amount, found bool) {
	main := a.main()
	if main == nil {
		return amount, false
	}
	amount = Amount{Count: main[0].count, Noun: main[0].noun(), Shared: a.shares(main)}
	for r := range a.requests() {
		if &r[0] != &main[0] {
			amount.Request = main[0].name
		}
		if r[0].noun() == amount.Noun && a.shares(r) == amount.Shared {
			amount.Total += r[0].count
		}
	}
	return amount, true
}

func (a *Ask) shares(r request) bool {
	return slices.ContainsFunc(a.entries, func(e Entry) bool {
		return e.Shared && slices.ContainsFunc(e.Spec.requests, func(other request) bool { return &other[0] == &r[0] })
	})
}

func (o option) noun() string {
	if len(o.current().found) == 0 {
		if o.catalog.rates.Counts(o.request.DeviceClassName) {
			return "GPU"
		}
		return "device"
	}
	switch u := o.found[slices.Min(slices.Collect(maps.Keys(o.found)))][0]; {
	case u.gpu == noGPU:
		return "device"
	case u.partition:
		return "GPU slice"
	case u.cost() < currency.Whole:
		return "GPU share"
	}
	return "GPU"
}

// Free counts the node's free devices that match the main request. It is not known for one with several options.
func (s Site) Free(ask *Ask) (free int, known bool) {
	main := ask.main()
	if len(main) != 1 || main[0].count == 0 || main[0].on(Remote) != nil {
		return 0, false
	}
	main = request{{filter: main[0].filter, count: 1}}
	return nodeClaims{Site: s}.countSimple(main), true
}

// Conditions words what else the ask depends on, for the end of a message about room.
func (a *Ask) Conditions() (text string) {
	if a == nil {
		return ""
	}
	for _, e := range a.entries {
		switch {
		case e.Allocation != nil && e.Allocation.Node != Remote:
			text += fmt.Sprintf("; claim %s has its devices on node %s", e.ID.Name, e.Allocation.Node)
		case e.Allocation != nil:
		case e.Shared:
			text += fmt.Sprintf("; the pods that share claim %s must all reach its devices", e.ID.Name)
		}
	}
	amount, found := a.Amount()
	if !found {
		return text
	}
	if amount.Request != "" {
		text += "; one node must meet all of a pod's requests"
	}
	if at := slices.IndexFunc(a.entries, func(e Entry) bool { return e.Allocation == nil && len(e.Spec.devices.Constraints) > 0 }); at >= 0 {
		c, relation := a.entries[at].Spec.devices.Constraints[0], "agree"
		if c.MatchAttribute == nil {
			relation = "differ"
		}
		text += fmt.Sprintf("; its devices must also %s in %s", relation, ptr.Deref(cmp.Or(c.MatchAttribute, c.DistinctAttribute), ""))
	}
	if tainted := a.main()[0].tainted; len(tainted) > 0 {
		node := slices.Min(slices.Collect(maps.Keys(tainted)))
		text += fmt.Sprintf("; it does not tolerate the taint %s of %s", tainted[node].Taints[0].Key, tainted[node].id)
	}
	if a.catalog.abandonedSearches[a.Key] > 0 {
		text += "; the search for such devices takes too long and is cut short, so ask for fewer or select them more narrowly"
	}
	// The API server may have turned a request for a share into this one, and left no trace.
	if amount.Total == 1 && amount.Noun == "GPU" && !a.catalog.features.ConsumableCapacity {
		text += "; each claim takes whole GPUs here, since a share " + needs(consumableCapacity)
	}
	return text
}

package dra

import (
	"cmp"
	"fmt"
	"slices"
)

// Skipping returns the ask without that many of the first options of each request. A request keeps its last.
// The count is from the claims as they are written, so 0 undoes an earlier call.
func (a *Ask) Skipping(options int) *Ask {
	if a == nil || a.skipped == options {
		return a
	}
	entries := slices.Clone(a.entries)
	for i, e := range entries {
		if e.Spec != nil {
			entries[i].Spec = e.Spec.asWritten().skipping(options)
		}
	}
	rest := a.catalog.newAsk(entries)
	rest.Kind, rest.skipped = a.Kind, options
	return rest
}

func (s *Spec) asWritten() *Spec { return cmp.Or(s.whole, s) }

func (s *Spec) skipping(options int) *Spec {
	if options == 0 || s.fault != nil {
		return s
	}
	rest := &Spec{key: fmt.Sprint(s.key, " skipping ", options), devices: s.devices, requests: slices.Clone(s.requests), whole: s}
	rest.devices.Requests = slices.Clone(s.devices.Requests)
	for i, r := range s.requests {
		first := min(options, len(r)-1)
		rest.requests[i] = r[first:]
		rest.devices.Requests[i].FirstAvailable = s.devices.Requests[i].FirstAvailable[first:]
	}
	return rest
}

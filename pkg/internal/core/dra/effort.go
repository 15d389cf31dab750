package dra

import "time"

// The effort of the work on devices.
const (
	// effortPerCost is for one unit of a selector's cost.
	effortPerCost = 500 * time.Nanosecond
	// effortPerMatch is for each device that a filter keeps, and effortPerNode for one pod's look at one node.
	effortPerMatch = 100 * time.Nanosecond
	effortPerNode  = 2 * time.Microsecond
	// effortPerFingerprint is for summing up one device.
	effortPerFingerprint = 500 * time.Nanosecond
	// effortPerSearch and effortPerStep are for the allocator.
	effortPerSearch = 100 * time.Microsecond
	effortPerStep   = 5 * time.Microsecond
)

// Prepare evaluates the ask's selectors until the meter is exhausted, and reports whether they are all done.
// The next call goes on from there. Any other use of an ask evaluates them to the end, whatever the budget.
func (a *Ask) Prepare() (done bool) {
	if a == nil {
		return true
	}
	for _, e := range a.entries {
		if e.Fault != nil {
			break
		}
		if e.Allocation != nil {
			continue
		}
		done, fault := e.Spec.checkUntil(a.catalog.meter.Exhausted)
		if !done || fault != nil && e.resource == "" {
			return done
		}
	}
	return true
}

package dra

import "slices"

// Competes reports whether a grant takes up a remote device that the ask could use, or counters that such a device may draw on.
func (a *Ask) Competes(grant *Grant) bool {
	for _, allocation := range grant.All() {
		for _, p := range allocation.parts {
			held, remote := p.in(a.catalog.inventories[Remote])
			overlaps := func(u use) bool {
				return u.device == held.device || u.pool == held.pool && len(u.counterUses) > 0 && len(held.counterUses) > 0
			}
			if remote && a.any(func(f *filter) bool { return slices.ContainsFunc(f.found[Remote], overlaps) }) {
				return true
			}
		}
	}
	return false
}

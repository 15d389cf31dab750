package dra

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// equivalenceKey is equal for nodes that can serve one ask equally often.
type equivalenceKey struct {
	copiesKey
	devices uint64
}

// maxEquivalenceKeys bounds the counts that are kept.
const maxEquivalenceKeys = 4096

var fingerprintSeed = maphash.MakeSeed()

// countAlike has the allocator count once for all the nodes that look alike to it. Most nodes of a fleet do.
func (o nodeClaims) countAlike() int {
	catalog := o.ask.catalog
	// An equivalenceKey does not cover links, nor attributes that are lists or derived.
	if o.Links != Best || o.Local.inventory == nil || catalog.features.ListTypeAttributes || catalog.features.DerivedAttributes {
		return o.countSearched()
	}
	like := equivalenceKey{copiesKey{o.ask.Key, o.Terms}, o.fingerprint()}
	copies, known := catalog.copies[like]
	if !known {
		copies = o.countSearched()
		if len(catalog.copies) == maxEquivalenceKeys {
			clear(catalog.copies)
		}
		catalog.copies[like] = copies
	}
	return copies
}

// fingerprint sums up what is booked of the node's devices, which of them match, and which agree on each constraint.
func (o nodeClaims) fingerprint() uint64 {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	write := func(numbers ...int64) {
		maphash.WriteComparable(&h, len(numbers))
		for _, n := range numbers {
			maphash.WriteComparable(&h, n)
		}
	}
	in := o.Local.inventory
	o.ask.catalog.meter.Spend(time.Duration(len(in.devices)) * effortPerFingerprint)
	maphash.WriteComparable(&h, in.hasUnusablePool)
	write(in.counters...)
	for i, d := range in.devices {
		t := o.Local.usage[i]
		maphash.WriteComparable(&h, d.signature())
		maphash.WriteComparable(&h, [...]bool{d.failed, d.degraded})
		write(int64(d.gpu), int64(t.owners), int64(t.sharers))
		write(t.consumed...)
		for _, c := range d.counterUses {
			write(int64(c.counter), c.amount)
		}
	}
	for _, e := range o.open {
		for _, option := range slices.Concat(e.Spec.requests...) {
			for _, u := range option.on(o.Name) {
				write(int64(u.index))
			}
			write()
		}
		for _, c := range e.Spec.devices.Constraints {
			name, first := resourceapi.QualifiedName(ptr.Deref(cmp.Or(c.MatchAttribute, c.DistinctAttribute), "")), map[string]int{"": -1}
			for i, d := range in.devices {
				value := d.attribute(name)
				if _, seen := first[value]; !seen {
					first[value] = i
				}
				write(int64(first[value]))
			}
		}
	}
	return h.Sum64()
}

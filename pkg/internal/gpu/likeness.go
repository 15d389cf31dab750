package gpu

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// likeness is equal for nodes that can serve one ask equally often.
type likeness struct {
	question
	devices uint64
}

// maxLikenesses bounds the counts that are kept.
const maxLikenesses = 4096

var likenessSeed = maphash.MakeSeed()

// countAlike has the allocator count once for all the nodes that look alike to it. Most nodes of a fleet do.
func (o order) countAlike() int {
	catalog := o.ask.catalog
	// A likeness does not cover links, nor attributes that are lists or derived.
	if o.Links != Best || o.Local.inventory == nil || catalog.features.ListTypeAttributes || catalog.features.DerivedAttributes {
		return o.countSearched()
	}
	like := likeness{question{o.ask.Key, o.Terms}, o.outline()}
	copies, known := catalog.copies[like]
	if !known {
		if copies = o.countSearched(); len(catalog.copies) == maxLikenesses {
			clear(catalog.copies)
		}
		catalog.copies[like] = copies
	}
	return copies
}

// outline sums up what is booked of the node's devices, which of them match, and which agree on each constraint.
func (o order) outline() uint64 {
	var h maphash.Hash
	h.SetSeed(likenessSeed)
	write := func(numbers ...int64) {
		maphash.WriteComparable(&h, len(numbers))
		for _, n := range numbers {
			maphash.WriteComparable(&h, n)
		}
	}
	in := o.Local.inventory
	o.ask.catalog.meter.Spend(time.Duration(len(in.devices)) * effortPerOutline)
	maphash.WriteComparable(&h, in.unsettled)
	write(in.counters...)
	for i, d := range in.devices {
		t := o.Local.tallies[i]
		maphash.WriteComparable(&h, d.make())
		maphash.WriteComparable(&h, [...]bool{d.failed, d.degraded})
		write(int64(d.gpu), int64(t.owners), int64(t.sharers))
		write(t.consumed...)
		for _, draw := range d.draws {
			write(int64(draw.counter), draw.amount)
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

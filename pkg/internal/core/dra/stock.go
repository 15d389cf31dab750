package dra

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// Stock is what is booked of one inventory. A hold may book what a pod has too, so any count may
// exceed what there is. The zero Stock is empty.
type Stock struct {
	inventory *Inventory
	// bookings counts the pods and holds that use each allocation.
	bookings map[*Allocation]int

	// These are by device, by counter and by GPU.
	usage        []deviceUsage
	countersUsed []int64
	spent        []currency.Milli

	// copies remembers the answers that took the allocator, until the next change.
	copies map[copiesKey]int
}

type deviceUsage struct {
	owners, sharers int
	// consumed is by capacity, in thousandths.
	consumed []int64
}

// Inventory is nil for a node with neither slices nor a report.
func (s *Stock) Inventory() *Inventory { return s.inventory }

// SetInventory keeps the bookings, even of devices that are gone for now.
func (s *Stock) SetInventory(inventory *Inventory) {
	*s = Stock{inventory: inventory, bookings: s.bookings}
	if inventory == nil {
		return
	}
	s.usage = make([]deviceUsage, len(inventory.devices))
	s.countersUsed = make([]int64, len(inventory.counters))
	s.spent = make([]currency.Milli, len(inventory.gpus))
	for a := range s.bookings {
		s.count(a, 1)
	}
}

// Book adds a user to each allocation, or with a sign of -1 takes one away.
func (s *Stock) Book(allocations []*Allocation, sign int) {
	for _, a := range allocations {
		if s.bookings == nil {
			s.bookings = map[*Allocation]int{}
		}
		before := s.bookings[a]
		s.bookings[a] += sign
		if before+sign == 0 {
			delete(s.bookings, a)
		}
		if before == 0 || before+sign == 0 {
			s.count(a, sign)
			s.copies = nil
		}
	}
}

func (s *Stock) count(a *Allocation, sign int) {
	for i := range a.parts {
		if u, found := a.parts[i].in(s.inventory); found {
			s.take(sign, u)
		}
	}
}

func (s *Stock) take(sign int, uses ...use) {
	for _, u := range uses {
		t := &s.usage[u.index]
		before := t.owners + t.sharers
		if u.amounts == nil {
			t.owners += sign
		} else {
			t.sharers += sign
			if t.consumed == nil {
				t.consumed = make([]int64, len(u.amounts))
			}
		}
		for i, amount := range u.amounts {
			t.consumed[i] += int64(sign) * amount
		}
		if before == 0 || before+sign == 0 {
			for _, d := range u.counterUses {
				s.countersUsed[d.counter] += int64(sign) * d.amount
			}
		}
		if u.gpu != noGPU {
			s.spent[u.gpu] += currency.Milli(sign) * u.cost()
		}
	}
}

func (s *Stock) available(u use) bool {
	t := &s.usage[u.index]
	switch {
	case u.failed || t.owners > 0 || t.sharers > 0 && u.amounts == nil:
		return false
	case t.sharers == 0:
		return !slices.ContainsFunc(u.counterUses, func(c counterUse) bool { return c.amount > s.counterLeft(c.counter) })
	}
	for i, amount := range u.amounts {
		if t.consumed[i]+amount > u.limits[i] {
			return false
		}
	}
	return true
}

func (s *Stock) counterLeft(counter int) int64 {
	return s.inventory.counters[counter] - s.countersUsed[counter]
}

func (s *Stock) inUse(d *device) bool {
	return s.usage[d.index].owners+s.usage[d.index].sharers > 0
}

// Overbooked reports whether anything is booked twice.
func (s *Stock) Overbooked() bool {
	return s.inventory != nil && slices.ContainsFunc(s.inventory.devices, s.overbooked)
}

func (s *Stock) overbooked(d *device) bool {
	t := s.usage[d.index]
	for i, amount := range t.consumed {
		if amount > d.limits[i] {
			return true
		}
	}
	return t.owners > 0 && t.owners+t.sharers > 1 ||
		s.inUse(d) && slices.ContainsFunc(d.counterUses, func(c counterUse) bool { return s.counterLeft(c.counter) < 0 })
}

// conflicts reports whether something else is booked on top of an allocation.
func (s *Stock) conflicts(a *Allocation) bool {
	if s.bookings[a] == 0 {
		s.count(a, 1)
		defer s.count(a, -1)
	}
	return slices.ContainsFunc(a.parts, func(p part) bool {
		u, found := p.in(s.inventory)
		return found && s.overbooked(u.device)
	})
}

// EachFree calls back with what is left of each GPU that has anything left.
func (s *Stock) EachFree(do func(free currency.Milli)) {
	for position := range s.spent {
		if free := s.left(position); free > 0 {
			do(free)
		}
	}
}

func (s *Stock) left(gpu int) currency.Milli { return s.inventory.gpus[gpu].worth - s.spent[gpu] }

// untouched lists the GPUs of which nothing is booked.
func (s *Stock) untouched() (set links.Set) {
	for position, spent := range s.spent {
		if spent == 0 && s.inventory.gpus[position].worth > 0 {
			set |= 1 << position
		}
	}
	return set
}

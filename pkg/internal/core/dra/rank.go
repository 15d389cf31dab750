package dra

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// pick returns the best count of the matches that can be had together, or nil.
func (s *Stock) pick(matches []use, count int, demand Links) []use {
	if s.inventory != nil && s.inventory.preferred != nil {
		if picked, decided := s.pickWhole(matches, count, demand); decided {
			return picked
		}
	}
	var picked []use
	for len(picked) < count {
		u, found := s.pickPart(matches, picked)
		if !found {
			break
		}
		s.take(1, u)
		picked = append(picked, u)
	}
	s.take(-1, picked...)
	if len(picked) < count || !s.linked(picked, demand) {
		return nil
	}
	return picked
}

// pickWhole chooses by links, where all that is to be had is whole GPUs.
func (s *Stock) pickWhole(matches []use, count int, demand Links) (picked []use, decided bool) {
	var among links.Set
	for _, u := range matches {
		if s.available(u) {
			if u.partition || u.cost() != currency.Whole {
				return nil, false
			}
			among |= 1 << u.gpu
		}
	}
	wiring, linked := s.inventory.preferred, demand != Best && count > 1
	if linked {
		if !s.inventory.knowsLinks(demand) {
			return nil, true
		}
		wiring = s.inventory.report.wiring
	}
	set := wiring.Pick(among, among|s.untouched(), count, linked)
	for _, u := range matches {
		if u.gpu != noGPU && set.Has(u.gpu) && s.available(u) {
			picked, set = append(picked, u), set&^(1<<u.gpu)
		}
	}
	return picked, true
}

// fit ranks a slice or a share, by its fields in order. Lower is better.
type fit struct {
	cost currency.Milli
	// losses are the partitions that would no longer be possible, largest first. A GPU that is
	// whole loses the largest of all, so one that is cut already comes before it.
	losses []currency.Milli
	// left is what is free of the GPU. The least that will do keeps larger gaps for larger requests.
	left currency.Milli
}

func (a fit) compare(b fit) int {
	return cmp.Or(cmp.Compare(a.cost, b.cost), slices.Compare(a.losses, b.losses), cmp.Compare(a.left, b.left))
}

func (s *Stock) pickPart(matches, picked []use) (best use, found bool) {
	var least fit
	var tied []use
	for _, u := range matches {
		if len(tied) > 0 && u.cost() > least.cost {
			break
		}
		if !s.available(u) || slices.ContainsFunc(picked, func(p use) bool { return p.device == u.device }) {
			continue
		}
		switch f := s.fit(u); {
		case len(tied) == 0 || f.compare(least) < 0:
			least, tied = f, append(tied[:0], u)
		case f.compare(least) == 0:
			tied = append(tied, u)
		}
	}
	if len(tied) == 0 {
		return best, false
	}
	// Of the untouched GPUs, open the one that the next pod of whole GPUs would miss least.
	if wiring, among := s.inventory.preferred, setOf(tied); wiring != nil && among != 0 && among&^s.untouched() == 0 {
		set := wiring.Pick(among, s.untouched(), 1, false)
		return tied[slices.IndexFunc(tied, func(u use) bool { return u.gpu != noGPU && set.Has(u.gpu) })], true
	}
	return tied[0], true
}

func (s *Stock) fit(u use) fit {
	if u.gpu == noGPU {
		return fit{}
	}
	f := fit{cost: u.cost(), left: s.left(u.gpu)}
	if len(u.counterUses) == 0 {
		return f
	}
	possible := slices.DeleteFunc(slices.Clone(s.inventory.gpus[u.gpu].devices), func(d *device) bool {
		return d == u.device || !s.available(use{device: d})
	})
	s.take(1, u)
	for _, d := range possible {
		if !s.available(use{device: d}) {
			f.losses = append(f.losses, d.worth)
		}
	}
	s.take(-1, u)
	slices.SortFunc(f.losses, func(a, b currency.Milli) int { return cmp.Compare(b, a) })
	return f
}

func setOf(uses []use) (set links.Set) {
	for _, u := range uses {
		if u.gpu != noGPU {
			set |= 1 << u.gpu
		}
	}
	return set
}

// linked reports whether the GPUs among the uses meet the demand. MIG slices have no NVLink.
func (s *Stock) linked(uses []use, demand Links) bool {
	if demand == Best {
		return true
	}
	gpus := slices.DeleteFunc(slices.Clone(uses), func(u use) bool { return u.gpu == noGPU })
	if slices.ContainsFunc(gpus, func(u use) bool { return u.partition }) {
		return len(gpus) == 1
	}
	set := setOf(gpus)
	return set.Len() < 2 || s.inventory.knowsLinks(demand) && s.inventory.report.wiring.Linked(set)
}

// nearness orders other devices, such as NICs, by how close they are to any of the GPUs.
func nearness(gpus []use) func(a, b use) int {
	distance := func(u use) int {
		switch {
		case u.place.Root != "" && slices.ContainsFunc(gpus, func(gpu use) bool { return gpu.place.Root == u.place.Root }):
			return 0
		case u.place.NUMA != "" && slices.ContainsFunc(gpus, func(gpu use) bool { return gpu.place.NUMA == u.place.NUMA }):
			return 1
		}
		return 2
	}
	return func(a, b use) int { return distance(a) - distance(b) }
}

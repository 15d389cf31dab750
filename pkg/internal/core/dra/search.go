package dra

import (
	"errors"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// requests lists those of the open claims, with the options that may be used.
func (o nodeClaims) requests() (requests []request) {
	for _, e := range o.open {
		for _, r := range e.Spec.requests {
			requests = append(requests, r.upTo(o.Choice))
		}
	}
	return requests
}

// mightFit is false if a request lacks devices even by itself, or beside others for the same. The allocator is slow to find that.
func (o nodeClaims) mightFit() bool {
	wanted := map[*filter]int{}
	return !slices.ContainsFunc(o.requests(), func(r request) bool {
		return !slices.ContainsFunc(r, func(option option) bool {
			free, count := o.free(option), option.count
			if len(r) == 1 && !option.adminAccess() && !slices.ContainsFunc(option.on(o.Name), func(u use) bool { return u.amounts != nil }) {
				wanted[option.filter] += count
				count = wanted[option.filter]
			}
			return option.on(Remote) != nil || free > 0 && free >= count
		})
	})
}

func (o nodeClaims) free(option option) (free int) {
	for _, u := range o.matches(option) {
		if option.adminAccess() || o.Local.available(u) {
			free++
		}
	}
	return free
}

// search has the allocator meet all the requests and constraints, trying the best devices first.
func (o nodeClaims) search() []*Allocation {
	for among := ^links.Set(0); o.mightFit(); {
		allocations, _ := o.allocate(o.view(o.ranked(among)))
		if allocations == nil {
			return nil
		}
		// The allocator may have left the best GPUs for a group that meets a constraint. Choose again within that group.
		group := o.group(o.uses(allocations)) & among
		if group != among {
			if better, _ := o.allocate(o.view(o.ranked(group))); better != nil {
				allocations = better
			}
		}
		if o.Local.linked(o.uses(allocations), o.Links) {
			return allocations
		}
		among &^= group
		if among == 0 || group == 0 {
			return nil
		}
	}
	return nil
}

// ranked lists the matches that are on those GPUs or on none: each request's pick, and then the rest.
func (o nodeClaims) ranked(among links.Set) []use {
	// Requests for the same kind of GPU want to be linked with each other too.
	counts := map[*filter]int{}
	var options []option
	for _, r := range o.requests() {
		counts[r[0].filter] += r[0].count
		options = append(options, r...)
	}
	var picked, rest []use
	for _, option := range options {
		matches := slices.DeleteFunc(slices.Clone(o.matches(option)), func(u use) bool {
			return u.failed || u.gpu != noGPU && u.gpu < links.MaxGPUs && !among.Has(u.gpu)
		})
		if len(matches) > 0 && matches[0].gpu != noGPU && option.count > 0 {
			picked = append(picked, o.Local.pick(matches, max(option.count, counts[option.filter]), o.Links)...)
		}
		rest = append(rest, matches...)
	}
	slices.SortStableFunc(rest, nearness(picked))
	return append(picked, rest...)
}

// group returns the GPUs that agree with those in use on every attribute that has to match.
func (o nodeClaims) group(uses []use) links.Set {
	group := ^links.Set(0)
	at := slices.IndexFunc(uses, func(u use) bool { return u.gpu != noGPU })
	for _, e := range o.open {
		for _, constraint := range e.Spec.devices.Constraints {
			if constraint.MatchAttribute == nil || at < 0 {
				continue
			}
			name := resourceapi.QualifiedName(*constraint.MatchAttribute)
			var agreeing links.Set
			for _, d := range o.Local.inventory.devices {
				if d.gpu != noGPU && d.attribute(name) == uses[at].attribute(name) {
					agreeing |= 1 << d.gpu
				}
			}
			group &= agreeing
		}
	}
	return group
}

// view shows those uses' devices first. A request for all that match must see every device, or it would settle for some.
func (o nodeClaims) view(uses []use) *View {
	devices := make([]*device, len(uses))
	for i, u := range uses {
		devices[i] = u.device
	}
	inventory := o.Local.inventory
	for _, r := range o.requests() {
		for _, option := range r {
			switch {
			case inventory == nil:
			case option.count == 0 && (inventory.hasUnusablePool || !option.adminAccess() && o.excludesUnhealthy(option)):
				return NewView()
			case option.count == 0:
				devices = append(devices, inventory.devices...)
			case option.adminAccess():
				for _, u := range option.on(o.Name) {
					devices = append(devices, u.device)
				}
			}
		}
	}
	view := NewView()
	view.show(o.Local, devices)
	if o.ask.Remote() {
		view.showAll(o.Remote)
	}
	return view
}

// allocate returns an allocation for each open claim, or nil. Those for extended resources are joined, as their claim will be.
func (o nodeClaims) allocate(view *View) (allocations []*Allocation, err error) {
	claims := make([]*resourceapi.ResourceClaim, len(o.open))
	for i, e := range o.open {
		claims[i] = e.Spec.object(o.Choice)
	}
	catalog, steps := o.ask.catalog, maxSteps
	if catalog.abandonedSearches[o.ask.Key] >= maxAbandonedSearches {
		steps = quickSteps
	}
	results, err := catalog.allocate(view, o.node(), catalog.classes, claims, steps)
	if errors.Is(err, errTooManySteps) {
		catalog.abandonedSearches[o.ask.Key]++
	}
	for i := range results {
		a := ReadAllocation(o.open[i].ID, &results[i])
		if i > 0 && a.Claim == o.open[i-1].ID {
			last := allocations[len(allocations)-1]
			last.parts = append(last.parts, a.parts...)
		} else {
			allocations = append(allocations, a)
		}
	}
	return allocations, err
}

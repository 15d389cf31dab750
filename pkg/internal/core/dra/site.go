package dra

import (
	"errors"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
)

// Site is a node, as a place to find devices.
type Site struct {
	Name   types.NodeName
	Labels map[string]string
	// Offered are the resources of its device plugins, for which no device stands in.
	Offered       capacity.Resources
	Local, Remote *Stock
}

// Ties has the devices that earlier members of a gang were given for the claims that they share.
type Ties map[ClaimID]*Allocation

// Unlimited is the number of pods that a node takes if devices do not limit them.
const Unlimited = math.MaxInt16

// The counts of pods at which counting stops, by itself and with the allocator.
const (
	maxCopies         = 512
	maxSearchedCopies = 32
)

// maxCopiesKeys bounds the answers that one node remembers.
const maxCopiesKeys = 16

type copiesKey struct {
	Key
	Terms
}

func (s Site) node() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: string(s.Name), Labels: s.Labels}}
}

func (s Site) reaches(a *Allocation, features Features) bool {
	if a.Node != Remote || a.selector == nil {
		return a.Node == s.Name || a.Node == Remote
	}
	reached, _ := structured.NodeMatches(features.Features, s.node(), "", false, a.selector) // One that does not parse reaches nothing.
	return reached
}

// nodeClaims is the claims of one pod that have yet to get devices on one node.
type nodeClaims struct {
	Site
	Terms
	ask  *Ask
	open []Entry
}

// nodeClaims splits the claims into those that have devices and those that need them. It is not
// possible if the node cannot reach the former, or if they have failed or are held for another gang.
func (s Site) nodeClaims(ask *Ask, terms Terms, ties Ties) (o nodeClaims, have []*Allocation, possible bool) {
	o = nodeClaims{Site: s, Terms: terms, ask: ask}
	for _, e := range ask.entries {
		if e.Shared && e.Allocation == nil {
			e.Allocation = ties[e.ID]
		}
		switch {
		case e.Fault != nil || e.Allocation == nil && e.Spec.fault != nil:
			return o, nil, false
		case e.Allocation != nil:
			have = append(have, e.Allocation)
			if !s.reaches(e.Allocation, ask.catalog.features) || s.Local.conflicts(e.Allocation) || s.Local.failed(e.Allocation) {
				return o, nil, false
			}
		case e.resource == "" || s.Offered[e.resource] == 0:
			o.open = append(o.open, e)
		}
	}
	return o, have, true
}

// simpleRequest returns the options of claims that come to one request for a number of the node's own devices.
// Such a request is served by rank alone. Any other needs the allocator's search.
func (o nodeClaims) simpleRequest() request {
	if len(o.open) != 1 || len(o.open[0].Spec.requests) != 1 || len(o.open[0].Spec.devices.Constraints) > 0 {
		return nil
	}
	options := o.open[0].Spec.requests[0].upTo(o.Choice)
	if slices.ContainsFunc(options, func(o option) bool { return o.count == 0 || o.adminAccess() || o.on(Remote) != nil }) {
		return nil
	}
	return options
}

// Copies counts the pods with that ask whose own claims the node could serve. The claims that they
// share are left out, and so are remote devices, since neither depends on this node alone.
// Once the meter is exhausted, a node that only the allocator could count has none.
func (s Site) Copies(ask *Ask, terms Terms) int {
	ask.catalog.meter.Spend(effortPerNode)
	o, _, possible := s.nodeClaims(ask, terms, nil)
	o.open = slices.DeleteFunc(o.open, func(e Entry) bool { return e.Shared })
	switch options := o.simpleRequest(); {
	case !possible:
		return 0
	case len(o.open) == 0:
		return Unlimited
	case options != nil:
		return o.countSimple(options)
	case !o.mightFit():
		return 0
	case ask.Remote():
		return Unlimited
	}
	q := copiesKey{ask.Key, terms}
	copies, known := s.Local.copies[q]
	if !known && !ask.catalog.meter.Exhausted() {
		copies = o.countAlike()
		if len(s.Local.copies)%maxCopiesKeys == 0 {
			s.Local.copies = map[copiesKey]int{}
		}
		s.Local.copies[q] = copies
	}
	return copies
}

func (o nodeClaims) countSimple(options request) (copies int) {
	var taken []use
	for _, option := range options {
		matches := o.matches(option)
		for ; copies < maxCopies; copies++ {
			before := len(taken)
			if o.Links != Best && option.count > 1 {
				taken = append(taken, o.Local.pick(matches, option.count, o.Links)...)
				o.Local.take(1, taken[before:]...)
			} else {
				// Ranking is the costly part, and makes little difference to how many pods fit.
				for i := 0; i < len(matches) && len(taken)-before < option.count; i++ {
					if o.Local.available(matches[i]) {
						taken = append(taken, matches[i])
						o.Local.take(1, matches[i])
					}
				}
			}
			if len(taken)-before < option.count {
				o.Local.take(-1, taken[before:]...)
				taken = taken[:before]
				break
			}
		}
	}
	o.Local.take(-1, taken...)
	return copies
}

func (o nodeClaims) countSearched() (copies int) {
	for ; copies < maxSearchedCopies; copies++ {
		allocations := o.search()
		if allocations == nil {
			break
		}
		if !slices.ContainsFunc(allocations, func(a *Allocation) bool { return len(a.parts) > 0 }) {
			return Unlimited
		}
		for _, a := range allocations {
			o.Local.count(a, 1)
			defer o.Local.count(a, -1)
		}
	}
	return copies
}

// Choose returns the best devices of the node for a pod. The grant is nil if the pod needs none there.
func (s Site) Choose(ask *Ask, terms Terms, ties Ties) (grant *Grant, fits bool) {
	if !terms.Sound && s.Local.inventory.Degraded() {
		grant, fits = s.Choose(ask, Terms{terms.Choice, terms.Links, true}, ties)
		if fits {
			return grant, true
		}
	}
	ask.catalog.meter.Spend(effortPerNode)
	o, have, possible := s.nodeClaims(ask, terms, ties)
	var chosen []*Allocation
	if options := o.simpleRequest(); possible && options != nil {
		if uses := o.pick(options); uses != nil {
			chosen = []*Allocation{o.allocation(uses)}
		}
	} else if possible && len(o.open) > 0 {
		chosen = o.search()
	}
	if !possible || len(o.open) > 0 && chosen == nil {
		return nil, false
	}
	if len(have)+len(chosen) == 0 {
		return nil, true
	}
	return &Grant{Allocations: append(have, chosen...)}, true
}

func (o nodeClaims) pick(options request) []use {
	for _, option := range options {
		if uses := o.Local.pick(o.matches(option), option.count, o.Links); uses != nil {
			return uses
		}
	}
	return nil
}

func (o nodeClaims) allocation(uses []use) *Allocation {
	a := &Allocation{Claim: o.open[0].ID, Node: o.Name, parts: make([]part, len(uses))}
	for i, u := range uses {
		a.parts[i] = part{id: u.id, consumed: u.consumed()}
	}
	return a
}

// farApart is the largest result of Spread.
const farApart = 2

// Spread says how far apart the GPUs are that a pod would get, from 0 up, where that is quick to tell.
// An untouched node counts as the worst, since nearness over PCIe is not worth opening one for.
func (s Site) Spread(ask *Ask, terms Terms) int {
	if !ask.several {
		return 0
	}
	o, _, _ := s.nodeClaims(ask, terms, nil)
	options := o.simpleRequest()
	several := slices.ContainsFunc(options, func(o option) bool { return o.count > 1 })
	switch {
	case !several || s.Local.inventory == nil || s.Local.inventory.preferred == nil:
		return 0
	case len(s.Local.bookings) == 0:
		return farApart
	}
	return s.Local.inventory.preferred.Spread(setOf(o.pick(options)))
}

func (s Site) uses(allocations []*Allocation) (uses []use) {
	for _, a := range allocations {
		for i := range a.parts {
			if u, found := a.parts[i].in(s.Local.inventory); found {
				uses = append(uses, u)
			}
		}
	}
	return uses
}

// Prove has the allocator make a grant that is not booked yet, and returns it with the view in which it did.
func (s Site) Prove(ask *Ask, grant *Grant, ties Ties) (*Grant, error) {
	o, have, _ := s.nodeClaims(ask, Terms{Choice: AnyChoice}, ties)
	if len(o.open) == 0 {
		return grant, nil
	}
	chosen := grant.All()[len(have):]
	view := o.view(s.uses(chosen))
	// kube-scheduler's plugin will allocate the claims as they are written, so only the view may rule their first options out.
	if ask.skipped > 0 {
		view.leaveOnly(s.Local, s.uses(chosen))
	}
	for i, e := range o.open {
		o.open[i].Spec = e.Spec.asWritten()
	}
	allocations, err := o.allocate(view)
	if err == nil && !sameDevices(allocations, chosen) {
		err = errors.New("the allocator did not accept the devices")
	}
	return &Grant{Allocations: append(have, allocations...), View: view}, err
}

// sameDevices lets two claims of one pod swap devices.
func sameDevices(a, b []*Allocation) bool {
	var x, y Allocation
	for i := range min(len(a), len(b)) {
		x.parts, y.parts = append(x.parts, a[i].parts...), append(y.parts, b[i].parts...)
	}
	return len(a) == len(b) && x.Same(&y)
}

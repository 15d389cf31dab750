package dra

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// Spec is what one claim asks for. Kubernetes does not let it change.
type Spec struct {
	key      string
	devices  resourceapi.DeviceClaim
	requests []request
	// fault is what no change to the devices would put right.
	fault error
	// whole is set on a spec that leaves the first options out, and is the claim's own.
	whole *Spec
}

// request has one option, or those of firstAvailable in order.
type request []option

type option struct {
	*filter
	name string
	// count is 0 for all the devices that match.
	count int
}

// feature is a part of DRA that Kubernetes 1.34 and 1.35 lack by default.
type feature string

const (
	consumableCapacity feature = "DRAConsumableCapacity"
	extendedResources  feature = "DRAExtendedResource"
)

func needs(f feature) string {
	return fmt.Sprintf("needs Kubernetes 1.36, or the feature gate %s on both the API server and Muster", f)
}

// ReadSpec reads a claim's requests and constraints.
func (c *Catalog) ReadSpec(claim *resourceapi.ResourceClaim) *Spec {
	s := c.newSpec(resourceapi.DeviceClaim{Requests: withinLimit(claim.Spec.Devices.Requests), Constraints: claim.Spec.Devices.Constraints})
	if c.features.ConsumableCapacity {
		return s
	}
	// An API server without the feature drops the field in silence, but kubectl keeps a copy of what was applied.
	var applied resourceapi.ResourceClaim
	text := []byte(claim.Annotations[corev1.LastAppliedConfigAnnotation])
	err := quantity.CheckJSON(text, &applied)
	if err == nil {
		_ = json.Unmarshal(text, &applied) // Most claims have none.
	}
	wantsShare := func(sub resourceapi.DeviceSubRequest) bool { return sub.Capacity != nil }
	for _, r := range slices.Concat(claim.Spec.Devices.Requests, applied.Spec.Devices.Requests) {
		if r.Exactly != nil && r.Exactly.Capacity != nil || slices.ContainsFunc(r.FirstAvailable, wantsShare) {
			s.fault = fmt.Errorf("request %s asks for a share of a device, which %s", r.Name, needs(consumableCapacity))
			s.key += " needs shares"
			break
		}
	}
	constraints := slices.Concat(claim.Spec.Devices.Constraints, applied.Spec.Devices.Constraints)
	if slices.ContainsFunc(constraints, func(c resourceapi.DeviceConstraint) bool { return c.MatchAttribute == nil }) {
		s.fault = fmt.Errorf("its constraint distinctAttribute %s", needs(consumableCapacity))
		s.key += " needs distinct devices"
	}
	return s
}

// withinLimit drops the options of firstAvailable that no claim could hold, as long as another is left.
func withinLimit(requests []resourceapi.DeviceRequest) []resourceapi.DeviceRequest {
	requests = slices.Clone(requests)
	for i, r := range requests {
		if rest := slices.DeleteFunc(slices.Clone(r.FirstAvailable), func(sub resourceapi.DeviceSubRequest) bool {
			return sub.Count > resourceapi.AllocationResultsMaxSize
		}); len(rest) > 0 {
			requests[i].FirstAvailable = rest
		}
	}
	return requests
}

func (c *Catalog) newSpec(devices resourceapi.DeviceClaim) *Spec {
	key, _ := json.Marshal(devices) // API types always encode.
	s := &Spec{key: string(key), devices: devices}
	var least int64
	for _, r := range devices.Requests {
		var options request
		fewest := int64(resourceapi.AllocationResultsMaxSize + 1)
		add := func(name string, exact resourceapi.ExactDeviceRequest) {
			if exact.AllocationMode == resourceapi.DeviceAllocationModeAll {
				exact.Count = 0
			} else {
				exact.Count = max(1, exact.Count)
			}
			options, fewest = append(options, option{c.filter(exact), name, int(exact.Count)}), min(fewest, exact.Count)
		}
		if r.Exactly != nil {
			add(r.Name, *r.Exactly)
		}
		for _, sub := range r.FirstAvailable {
			add(r.Name+"/"+sub.Name, resourceapi.ExactDeviceRequest{
				DeviceClassName: sub.DeviceClassName, Selectors: sub.Selectors, AllocationMode: sub.AllocationMode, Count: sub.Count,
				Tolerations: sub.Tolerations, Capacity: sub.Capacity, DerivedAttributes: sub.DerivedAttributes,
			})
		}
		least += fewest
		switch {
		case options == nil:
			s.fault = fmt.Errorf("request %s is of an unknown kind", r.Name)
			return s
		case least > resourceapi.AllocationResultsMaxSize:
			s.fault = fmt.Errorf("request %s takes the claim past the %d devices that Kubernetes allows",
				r.Name, resourceapi.AllocationResultsMaxSize)
		}
		s.requests = append(s.requests, options)
	}
	return s
}

// check returns what keeps the claim from being evaluated now.
func (s *Spec) check() error {
	_, fault := s.checkUntil(func() bool { return false })
	return fault
}

// checkUntil evaluates the selectors up to the first fault, unless it is told to stop. The next call goes on from there.
func (s *Spec) checkUntil(stop func() bool) (done bool, fault error) {
	if s.fault != nil {
		return true, s.fault
	}
	var load float64
	var counted []*filter
	for _, r := range s.requests {
		for _, o := range r {
			o.advance(stop)
			if !o.upToDate() {
				return false, nil
			}
			if o.fault != nil {
				return true, fmt.Errorf("request %s: %w", o.name, o.fault)
			}
			if !slices.Contains(counted, o.filter) {
				counted, load = append(counted, o.filter), load+o.load
			}
			if load > 1 {
				s.fault = fmt.Errorf("request %s %w, together with the requests before it", o.name, errTooCostly)
				return true, s.fault
			}
		}
	}
	return true, nil
}

// object returns a claim for the allocator, with no request's options past that choice.
func (s *Spec) object(choice int) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: s.devices}}
	requests := slices.Clone(s.devices.Requests)
	for i, r := range requests {
		requests[i].FirstAvailable = r.FirstAvailable[:min(len(r.FirstAvailable), choice+1)]
	}
	claim.Spec.Devices.Requests = requests
	return claim
}

func (r request) upTo(choice int) request { return r[:min(len(r), choice+1)] }

func (o option) adminAccess() bool { return ptr.Deref(o.request.AdminAccess, false) }

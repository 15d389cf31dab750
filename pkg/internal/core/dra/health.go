package dra

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// Health has GPUs by their position in a report. New work avoids the degraded, and never gets the failed.
type Health struct{ Failed, Degraded links.Set }

// Failure is one failed GPU.
type Failure struct {
	// Position is in the report, and Index what nvidia-smi calls it.
	Position, Index int
	Reason          string
	Since           time.Time
	// Pods hold it, and are written namespace/name.
	Pods []string
	// Contained is set if those pods are unharmed so far.
	Contained bool

	identity
}

func (r *Report) readHealth(status *v1alpha1.GPUNodeStatus) {
	for position, gpu := range status.GPUs[:len(r.gpus)] {
		switch {
		case gpu.Health.State == v1alpha1.Failed:
			r.Health.Failed |= 1 << position
			r.Failures = append(r.Failures, Failure{position, gpu.Index, gpu.Health.Reason, gpu.Health.Since.Time, gpu.Use.Pods, gpu.Health.Contained, r.gpus[position]})
		case gpu.Health.State == v1alpha1.Degraded || links.CutOff(status, position):
			r.Health.Degraded |= 1 << position
		}
	}
}

// markHealth marks the devices of each GPU that the report knows, even if its links are of no use.
func (in *Inventory) markHealth(report *Report) {
	if report == nil {
		return
	}
	in.degraded = report.Health.Degraded != 0
	for i := range in.gpus {
		gpu := &in.gpus[i]
		position := slices.IndexFunc(report.gpus, gpu.matches)
		if position < 0 {
			continue
		}
		for _, d := range gpu.devices {
			d.failed, d.degraded = report.Health.Failed.Has(position), report.Health.Degraded.Has(position)
		}
		if report.Health.Failed.Has(position) {
			gpu.worth = 0
		}
	}
}

// Degraded reports whether any of the node's GPUs is.
func (in *Inventory) Degraded() bool { return in != nil && in.degraded }

// Uses reports whether a grant has any part of the GPU that failed.
func (c *Catalog) Uses(grant *Grant, failure Failure) bool {
	return slices.ContainsFunc(grant.All(), func(a *Allocation) bool {
		c.Cost(a)
		return slices.ContainsFunc(a.parts, func(p part) bool { return p.gpu.matches(failure.identity) })
	})
}

func (s *Stock) failed(a *Allocation) bool {
	return slices.ContainsFunc(a.parts, func(p part) bool {
		u, found := p.in(s.inventory)
		return found && u.failed
	})
}

// matches returns those of an option on the node that the terms allow.
func (o nodeClaims) matches(option option) []use {
	matches := option.on(o.Name)
	if o.Sound && o.Local.inventory.Degraded() {
		return slices.DeleteFunc(slices.Clone(matches), func(u use) bool { return u.degraded })
	}
	return matches
}

// excludesUnhealthy reports whether the terms rule out any match of an option.
func (o nodeClaims) excludesUnhealthy(option option) bool {
	return slices.ContainsFunc(option.on(o.Name), func(u use) bool { return u.failed || u.degraded && o.Sound })
}

package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Some GPUs are in service, and yet closed to nearly all work: by a taint, or by maintenance that is to come. A taint may mark
// a fault, or a pool that one team is guaranteed. So such GPUs are left out of entitlements, and quotas shrink only
// while the work that waits or runs within them does not fit the rest.

func (e *Engine) setTolerations(p *pod, keys []workload.TaintKey) {
	if len(keys) > 0 && len(p.Claims) == 0 && e.cluster.Face().Worth(p.Requests) == 0 {
		keys = nil // It has no use for those GPUs.
	}
	if !slices.Equal(p.tolerates, keys) {
		e.countTolerations(p, -1)
		p.tolerates = keys
		e.countTolerations(p, 1)
	}
}

// countTolerations adds one of our pods' tolerations, or takes them away.
func (e *Engine) countTolerations(p *pod, times int) {
	for _, key := range p.tolerates {
		before := e.tolerated[key]
		e.tolerated[key] += times
		if e.tolerated[key] == 0 {
			delete(e.tolerated, key)
		}
		if before == 0 || e.tolerated[key] == 0 {
			maps.Copy(e.unusable.stale, e.unusable.tainted)
		}
	}
}

// restrictedOn returns the node's free GPUs that are closed in that way.
func (e *Engine) restrictedOn(node types.NodeName) share.Amounts {
	e.unusable.tainted.Delete(node)
	m := e.machines[node]
	if m == nil || m.node == nil || !e.inService(node) {
		return nil
	}
	if len(m.node.Taints) > 0 {
		e.unusable.tainted.Insert(node)
	}
	untolerated := func(key workload.TaintKey) bool { return e.tolerated[key]+e.tolerated[workload.AnyTaint] == 0 }
	closed := m.offers
	if _, dueForMaintenance := e.windows[node]; !dueForMaintenance && !slices.ContainsFunc(m.node.Taints, untolerated) {
		closed = share.Amounts{}
		for product, worth := range e.catalog.Inventory(node).Tainted() {
			closed.AddGPUs(worth, e.cluster.Product(node, product))
		}
	}
	if closed[share.GPU] == 0 {
		return nil
	}
	e.unusable.impaired.Insert(node)
	restricted := share.Amounts{}
	for resource, free := range e.freeOn(node) {
		if amount := min(free, closed[resource]); resource.IsGPU() && amount > 0 {
			restricted[resource] = amount
		}
	}
	return restricted
}

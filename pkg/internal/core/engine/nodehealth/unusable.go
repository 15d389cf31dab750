package nodehealth

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// unusable is the room on each node that has no work and can take none. It is left out of what the queues divide,
// or a queue could hold all that does work and still be within its share.
//
// Restricted GPUs are in service, and yet closed to nearly all work: by a taint, or by maintenance that is to come. A taint
// may mark a fault, or a pool that one team is guaranteed. So such GPUs are left out of entitlements, and quotas shrink only
// while the work that waits or runs within them does not fit the rest.
type unusable struct {
	outOfService, restricted amountsByNode
	// impaired nodes have an amount that depends on their pods. stale ones are to be counted again.
	impaired, stale sets.Set[types.NodeName]
	// tainted nodes have one that depends on what any pod tolerates.
	tainted sets.Set[types.NodeName]
	// tolerated counts our GPU pods by the taints that they tolerate.
	tolerated map[workload.TaintKey]int
}

// tolerations is what that count has of a pod.
var tolerations = state.NewPodKey[[]workload.TaintKey]()

type amountsByNode map[types.NodeName]quota.Amounts

// set passes a change on to the queues' total, and reports whether there was one.
func (a amountsByNode) set(name types.NodeName, amounts quota.Amounts, addToTotal func(amounts quota.Amounts, times int)) (changed bool) {
	if maps.Equal(amounts, a[name]) {
		return false
	}
	addToTotal(a[name], -1)
	addToTotal(amounts, 1)
	a[name] = amounts
	if len(amounts) == 0 {
		delete(a, name)
	}
	return true
}

func newUnusable() unusable {
	return unusable{
		outOfService: amountsByNode{}, restricted: amountsByNode{}, tolerated: map[workload.TaintKey]int{},
		impaired: sets.New[types.NodeName](), stale: sets.New[types.NodeName](), tainted: sets.New[types.NodeName](),
	}
}

// InService reports whether a node takes new pods.
func (ns *Nodes) InService(name types.NodeName) bool {
	n := ns.byName[name]
	if n == nil || n.object == nil {
		return true // These are the devices that belong to no node.
	}
	window, drained := ns.windows[name]
	return !n.object.Cordoned && n.object.Readiness.State == event.Ready && (!drained || !window.Begun(ns.store.Now))
}

func (ns *Nodes) noteChangedCharges() {
	changed := ns.books.ChangedNodes()
	if len(changed) == 0 {
		return
	}
	for name := range changed {
		if ns.unusable.impaired.Has(name) {
			ns.unusable.stale.Insert(name)
		}
	}
	clear(changed)
}

// RecountUnusable must run between turns, since a change of capacity builds the tree of queues anew.
func (ns *Nodes) RecountUnusable() {
	ns.noteChangedCharges()
	u := &ns.unusable
	if len(u.stale) == 0 {
		return
	}
	for name := range u.stale {
		u.impaired.Delete(name)
		quotasMoved := u.outOfService.set(name, ns.outOfServiceOn(name), ns.store.Queues.SetAside)
		sharesMoved := u.restricted.set(name, ns.restrictedOn(name), ns.store.Queues.Restrict)
		if quotasMoved {
			ns.line.RetryAllInFull() // A gang that could never have started may now.
		}
		if quotasMoved || sharesMoved {
			ns.line.RoomGrew()
			ns.store.ReportQueuesSoon()
		}
	}
	clear(u.stale)
}

// outOfServiceOn is negative where pods run on GPUs that a quarantine has taken out of the node's offer.
func (ns *Nodes) outOfServiceOn(name types.NodeName) quota.Amounts {
	n, inService := ns.byName[name], ns.InService(name)
	if n == nil || inService && n.gpus.quarantined == 0 {
		return nil
	}
	ns.unusable.impaired.Insert(name)
	uncharged := ns.uncharged(n)
	if inService {
		maps.DeleteFunc(uncharged, func(_ quota.Resource, amount int64) bool { return amount > 0 })
	}
	return uncharged
}

func (ns *Nodes) restrictedOn(name types.NodeName) quota.Amounts {
	u, n := &ns.unusable, ns.byName[name]
	u.tainted.Delete(name)
	if n == nil || n.object == nil || !ns.InService(name) {
		return nil
	}
	if len(n.object.Taints) > 0 {
		u.tainted.Insert(name)
	}
	untolerated := func(key workload.TaintKey) bool { return u.tolerated[key]+u.tolerated[workload.AnyTaint] == 0 }
	closed := n.offers
	if _, dueForMaintenance := ns.windows[name]; !dueForMaintenance && !slices.ContainsFunc(n.object.Taints, untolerated) {
		closed = quota.Amounts{}
		for product, worth := range ns.store.Catalog.Inventory(name).Tainted() {
			closed.AddGPUs(worth, ns.store.Cluster.Product(name, product))
		}
	}
	if closed[quota.GPU] == 0 {
		return nil
	}
	u.impaired.Insert(name)
	restricted := quota.Amounts{}
	for resource, free := range ns.uncharged(n) {
		if amount := min(free, closed[resource]); resource.IsGPU() && amount > 0 {
			restricted[resource] = amount
		}
	}
	return restricted
}

// uncharged is what the node offers, less what the queues are charged for there. Unlike its free room, it includes holds and overdue pods.
func (ns *Nodes) uncharged(n *node) quota.Amounts {
	rest := quota.Amounts{}
	rest.Add(n.offers, 1)
	for p := range ns.store.PodsOn(n.name) {
		rest.Add(p.Cost, -1)
	}
	return rest
}

// SetTolerations takes in those of one of our pods. They are nil once it is gone.
func (ns *Nodes) SetTolerations(p *state.Pod, tolerated []workload.TaintKey) {
	if len(tolerated) > 0 && len(p.Info.Claims) == 0 && ns.store.Cluster.Face().Worth(p.Info.Requests) == 0 {
		tolerated = nil // It has no use for those GPUs.
	}
	if counted := tolerations.Of(p); !slices.Equal(*counted, tolerated) {
		ns.unusable.countTolerations(*counted, -1)
		*counted = tolerated
		ns.unusable.countTolerations(tolerated, 1)
	}
}

func (u *unusable) countTolerations(tolerated []workload.TaintKey, times int) {
	for _, key := range tolerated {
		before := u.tolerated[key]
		u.tolerated[key] += times
		if u.tolerated[key] == 0 {
			delete(u.tolerated, key)
		}
		if before == 0 || u.tolerated[key] == 0 {
			maps.Copy(u.stale, u.tainted)
		}
	}
}

package engine

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// unusable is the room on each node that has no work and can take none. It is left out of what the queues divide,
// or a queue could hold all that does work and still be within its share.
type unusable struct {
	outOfService, restricted amountsByNode
	// impaired nodes have an amount that depends on their pods. stale ones are to be counted again.
	impaired, stale sets.Set[types.NodeName]
	// tainted nodes have one that depends on what any pod tolerates.
	tainted sets.Set[types.NodeName]
}

type amountsByNode map[types.NodeName]share.Amounts

// set passes a change on to the tree's total, and reports whether there was one.
func (a amountsByNode) set(node types.NodeName, amounts share.Amounts, addToTotal func(amounts share.Amounts, times int)) (changed bool) {
	if maps.Equal(amounts, a[node]) {
		return false
	}
	addToTotal(a[node], -1)
	addToTotal(amounts, 1)
	a[node] = amounts
	if len(amounts) == 0 {
		delete(a, node)
	}
	return true
}

func newUnusable() unusable {
	return unusable{
		outOfService: amountsByNode{}, restricted: amountsByNode{},
		impaired: sets.New[types.NodeName](), stale: sets.New[types.NodeName](), tainted: sets.New[types.NodeName](),
	}
}

func (c *unusable) nodeChanged(node types.NodeName) { c.stale.Insert(node) }

func (c *unusable) podsChanged(node types.NodeName) {
	if c.impaired.Has(node) {
		c.stale.Insert(node)
	}
}

// inService reports whether a node takes new pods.
func (e *Engine) inService(node types.NodeName) bool {
	m := e.machines[node]
	if m == nil || m.node == nil {
		return true // These are the devices that belong to no node.
	}
	window, drained := e.windows[node]
	return !m.node.Cordoned && m.node.Readiness.State == nodehealth.Ready && (!drained || !window.Begun(e.now))
}

// recountUnusable runs between turns, since a change of capacity builds the tree of queues anew.
func (e *Engine) recountUnusable() {
	c := &e.unusable
	for node := range c.stale {
		c.impaired.Delete(node)
		quotasMoved := c.outOfService.set(node, e.outOfServiceOn(node), e.tree.SetAside)
		sharesMoved := c.restricted.set(node, e.restrictedOn(node), e.tree.Restrict)
		if quotasMoved {
			e.hearing++ // A gang that could never have started may now.
		}
		if quotasMoved || sharesMoved {
			e.roomGrew()
			e.reportSoon()
		}
	}
	clear(c.stale)
}

// outOfServiceOn is negative where pods run on GPUs that a quarantine has taken out of the node's offer.
func (e *Engine) outOfServiceOn(node types.NodeName) share.Amounts {
	m, inService := e.machines[node], e.inService(node)
	if m == nil || inService && m.quarantined == 0 {
		return nil
	}
	e.unusable.impaired.Insert(node)
	free := e.freeOn(node)
	if inService {
		maps.DeleteFunc(free, func(_ share.Resource, amount int64) bool { return amount > 0 })
	}
	return free
}

// freeOn is what the node offers, less what the queues are charged for there.
func (e *Engine) freeOn(node types.NodeName) share.Amounts {
	free := share.Amounts{}
	free.Add(e.machines[node].offers, 1)
	for p := range e.podsOn[node] {
		free.Add(p.cost, -1)
	}
	return free
}

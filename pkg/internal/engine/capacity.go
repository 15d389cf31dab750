package engine

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// sharedCapacity is what each node adds to the capacity that the queues divide. Room that can take no work is left out,
// or a queue could hold all that does work and still be within its share.
type sharedCapacity struct {
	byNode map[types.NodeName]share.Amounts
	// impaired nodes add an amount that depends on their pods. stale ones are to be counted again.
	impaired, stale sets.Set[types.NodeName]
}

func newSharedCapacity() sharedCapacity {
	return sharedCapacity{byNode: map[types.NodeName]share.Amounts{}, impaired: sets.New[types.NodeName](), stale: sets.New[types.NodeName]()}
}

func (c *sharedCapacity) nodeChanged(node types.NodeName) { c.stale.Insert(node) }

func (c *sharedCapacity) podsChanged(node types.NodeName) {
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

// recountCapacity runs between turns, since a change of capacity builds the tree of queues anew.
func (e *Engine) recountCapacity() {
	c, changed := &e.capacity, false
	for node := range c.stale {
		amounts := e.capacityOf(node)
		if !maps.Equal(amounts, c.byNode[node]) {
			e.tree.AddCapacity(c.byNode[node], -1)
			e.tree.AddCapacity(amounts, 1)
			c.byNode[node], changed = amounts, true
		}
		if len(amounts) == 0 {
			delete(c.byNode, node)
		}
	}
	clear(c.stale)
	if changed {
		e.hearing++
		e.roomGrew()
		e.reportSoon()
	}
}

// capacityOf is what the node offers if it is in service, and never less than its pods are charged.
func (e *Engine) capacityOf(node types.NodeName) share.Amounts {
	e.capacity.impaired.Delete(node)
	m := e.machines[node]
	switch {
	case m == nil:
		return nil
	case e.inService(node) && m.quarantined == 0:
		return m.offers
	}
	e.capacity.impaired.Insert(node)
	amounts := share.Amounts{}
	for p := range e.podsOn[node] {
		amounts.Add(p.cost, 1)
	}
	if e.inService(node) {
		for resource, offered := range m.offers {
			amounts[resource] = max(amounts[resource], offered)
		}
	}
	return amounts
}

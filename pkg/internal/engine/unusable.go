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
	byNode map[types.NodeName]share.Amounts
	// impaired nodes have an amount that depends on their pods. stale ones are to be counted again.
	impaired, stale sets.Set[types.NodeName]
}

func newUnusable() unusable {
	return unusable{byNode: map[types.NodeName]share.Amounts{}, impaired: sets.New[types.NodeName](), stale: sets.New[types.NodeName]()}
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
	c, changed := &e.unusable, false
	for node := range c.stale {
		amounts := e.unusableOn(node)
		if !maps.Equal(amounts, c.byNode[node]) {
			e.tree.SetAside(c.byNode[node], -1)
			e.tree.SetAside(amounts, 1)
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

// unusableOn is negative where pods run on GPUs that a quarantine has taken out of the node's offer.
func (e *Engine) unusableOn(node types.NodeName) share.Amounts {
	e.unusable.impaired.Delete(node)
	m, inService := e.machines[node], e.inService(node)
	if m == nil || inService && m.quarantined == 0 {
		return nil
	}
	e.unusable.impaired.Insert(node)
	free := share.Amounts{}
	free.Add(m.offers, 1)
	for p := range e.podsOn[node] {
		free.Add(p.cost, -1)
	}
	if inService {
		maps.DeleteFunc(free, func(_ share.Resource, amount int64) bool { return amount > 0 })
	}
	return free
}

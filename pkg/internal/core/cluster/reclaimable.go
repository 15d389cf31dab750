package cluster

import "github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"

// Reclaimable adds up, node by node, the GPUs that might fall free. It counts device plugins' GPUs and nothing
// else, so it can only overstate the room for a pod that asks for those. A cluster has one at a time.
type Reclaimable struct {
	nodes, offering []*Node
	// total is what may fall free on all the nodes together. offered and largest are as in a stake.
	total, offered, largest currency.Milli
}

// stake is a node's part in the Reclaimable.
type stake struct {
	counted bool
	gain    currency.Milli
	// offered is not yet granted, and largest is the greatest lot that it belongs to.
	offered, largest currency.Milli
}

// Reclaimable returns an empty one, in place of the last.
func (c *Cluster) Reclaimable() *Reclaimable {
	for _, node := range c.reclaimable.nodes {
		node.stake = stake{}
	}
	c.reclaimable = Reclaimable{nodes: c.reclaimable.nodes[:0], offering: c.reclaimable.offering[:0]}
	return &c.reclaimable
}

// Add counts a node on which something may fall free, even if that is no GPU.
func (w *Reclaimable) Add(node *Node, gpus currency.Milli) {
	if !node.stake.counted {
		node.stake.counted, w.nodes = true, append(w.nodes, node)
	}
	node.stake.gain += gpus
	w.total += gpus
}

// Offer is Add for GPUs that go with a lot of that size, and only as far as the next Grant allows.
func (w *Reclaimable) Offer(node *Node, gpus, lot currency.Milli) {
	w.Add(node, 0)
	if node.stake.offered == 0 && gpus > 0 {
		w.offering = append(w.offering, node)
	}
	node.stake.offered, node.stake.largest = node.stake.offered+gpus, max(node.stake.largest, lot)
	w.offered, w.largest = w.offered+gpus, max(w.largest, lot)
}

// Grant adds what is on offer, up to a limit. If it is loose, the largest lot comes on top of that.
func (w *Reclaimable) Grant(limit currency.Milli, loose bool) {
	grant := func(offered, largest currency.Milli) currency.Milli {
		if loose {
			return min(offered-largest, limit) + largest
		}
		return min(offered, limit)
	}
	for _, node := range w.offering {
		node.stake.gain += grant(node.stake.offered, node.stake.largest)
		node.stake.offered, node.stake.largest = 0, 0
	}
	w.total += grant(w.offered, w.largest)
	w.offering, w.offered, w.largest = w.offering[:0], 0, 0
}

// Total is the most GPUs that could fall free.
func (w *Reclaimable) Total() currency.Milli { return w.total }

// Slots is the most pods with that many GPUs that the counted nodes could then take.
func (w *Reclaimable) Slots(each currency.Milli) (slots int) {
	for _, node := range w.nodes {
		slots += w.SlotsOn(node, each)
	}
	return slots
}

// SlotsOn is Slots for one node.
func (w *Reclaimable) SlotsOn(node *Node, each currency.Milli) int {
	if room := node.balance + node.stake.gain; room >= each {
		return int(room / each)
	}
	return 0
}

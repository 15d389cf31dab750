package devices

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// payers says which of a claim's users pay for it, in equal parts: those on nodes that are billed at all, or if
// any of them cannot be evicted, only those. Then what cannot be taken back counts as that in full.
type payers struct {
	count  int
	pinned bool
	// first also pays what does not divide.
	first *state.Pod
	// unpaid is, for each queue with a user, the part that other queues pay.
	unpaid map[quota.Name]quota.Amounts
}

func (ps *payers) include(p *state.Pod) bool { return p.Bill.Queue != "" && p.Bill.Pinned == ps.pinned }

// BillChanged shares out the cost of the pod's claims again.
func (cs *Claims) BillChanged(p *state.Pod) {
	for _, c := range users.Of(p).claims {
		cs.apportion(c)
	}
}

func (cs *Claims) apportion(c *claim) {
	ps := &c.payers
	*ps = payers{unpaid: ps.unpaid}
	for p := range c.onNodes {
		ps.pinned = ps.pinned || p.Bill.Pinned
	}
	for p := range c.onNodes {
		if !ps.include(p) {
			continue
		}
		ps.count++
		if ps.first == nil || p.Info.UID < ps.first.Info.UID {
			ps.first = p
		}
	}
	for p := range c.onNodes {
		cs.reprice(p)
	}
	cs.reserveUnpaid(c)
}

// reserveUnpaid counts the whole of a claim toward the limits of each queue that has a user. The other queues'
// users may leave at any time, and their part then falls to those that stay.
func (cs *Claims) reserveUnpaid(c *claim) {
	unpaid := map[quota.Name]quota.Amounts{}
	if c.allocation != nil && c.spansQueues() {
		for p := range c.onNodes {
			queue := p.Bill.Queue
			if queue != "" && unpaid[queue] == nil {
				unpaid[queue] = cs.Cost(p.Node, c.allocation)
			}
			if c.payers.include(p) {
				unpaid[queue].Add(cs.partOf(c, p), -1)
			}
		}
	}
	for queue, amounts := range c.payers.unpaid {
		cs.store.Queues.Post(queue, quota.Reserved, amounts, -1)
	}
	for queue, amounts := range unpaid {
		cs.store.Queues.Post(queue, quota.Reserved, amounts, 1)
	}
	c.payers.unpaid = unpaid
}

func (c *claim) spansQueues() bool {
	for p := range c.onNodes {
		if p.Bill.Queue != "" && p.Bill.Queue != c.payers.first.Bill.Queue {
			return true
		}
	}
	return false
}

// Cost is that of an allocation on a node.
func (cs *Claims) Cost(node types.NodeName, a *dra.Allocation) quota.Amounts {
	return cs.divide(node, a, 1, true)
}

func (cs *Claims) partOf(c *claim, p *state.Pod) quota.Amounts {
	return cs.divide(p.Node, c.allocation, max(1, c.payers.count), c.payers.first == p)
}

func (cs *Claims) divide(node types.NodeName, a *dra.Allocation, parts int, withRemainder bool) quota.Amounts {
	cost := quota.Amounts{}
	for product, worth := range cs.store.Catalog.Cost(a) {
		part := worth / currency.Milli(parts)
		if withRemainder {
			part += worth % currency.Milli(parts)
		}
		cost.AddGPUs(part, cs.store.Cluster.Product(node, product))
	}
	return cost
}

// AddParts adds to a cost what a pod on a node pays for its claims.
func (cs *Claims) AddParts(cost quota.Amounts, p *state.Pod) {
	for _, c := range users.Of(p).claims {
		if c.allocation != nil && c.payers.include(p) {
			cost.Add(cs.partOf(c, p), 1)
		}
	}
}

// Relief is what the queues are charged less once the pod has gone. The other users of a claim take over its part.
func (cs *Claims) Relief(p *state.Pod) quota.Amounts {
	cost := p.Cost
	for _, c := range users.Of(p).claims {
		if c.allocation != nil && c.payers.include(p) && c.payers.count > 1 {
			cost = maps.Clone(cost)
			cost.Add(cs.partOf(c, p), -1)
		}
	}
	return cost
}

// PaidFor reports whether a pod that is to stay pays for the claim on those terms.
func (cs *Claims) PaidFor(id dra.ClaimID, terms state.Bill) bool {
	c := cs.byID[id]
	if c == nil {
		return false
	}
	for p := range c.onNodes {
		if p.Bill.Queue == terms.Queue && !p.Bill.Leaving && (p.Bill.Pinned || !terms.Pinned) {
			return true
		}
	}
	return false
}

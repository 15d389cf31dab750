package engine

import "github.com/muster-scheduler/muster/pkg/internal/share"

// account says which holders of a claim pay for it, in equal parts: those that are billed at all, or if
// any of them cannot be evicted, only those. Then what cannot be taken back counts as that in full.
type account struct {
	payers int
	pinned bool
	// first also pays what does not divide.
	first *pod
	// unpaid is, for each queue with a holder, the part that other queues pay.
	unpaid map[share.Name]share.Amounts
}

func (a *account) charges(p *pod) bool { return p.bill.queue != "" && p.bill.pinned == a.pinned }

func (e *Engine) apportion(c *deviceClaim) {
	c.account = account{unpaid: c.unpaid}
	for p := range c.holders {
		c.pinned = c.pinned || p.bill.pinned
	}
	for p := range c.holders {
		if c.charges(p) {
			c.payers++
			if c.first == nil || p.UID < c.first.UID {
				c.first = p
			}
		}
	}
	for p := range c.holders {
		e.reprice(p)
	}
	e.reserveUnpaid(c)
}

// reserveUnpaid counts the whole of a claim toward the limits of each queue that has a holder. The other queues'
// holders may leave at any time, and their part then falls to those that stay.
func (e *Engine) reserveUnpaid(c *deviceClaim) {
	unpaid := map[share.Name]share.Amounts{}
	if c.allocation != nil && c.spansQueues() {
		for p := range c.holders {
			if p.bill.queue != "" && unpaid[p.bill.queue] == nil {
				unpaid[p.bill.queue] = e.devices(p.node, c.allocation, 1, true)
			}
			if c.charges(p) {
				unpaid[p.bill.queue].Add(e.devices(p.node, c.allocation, c.payers, c.first == p), -1)
			}
		}
	}
	for queue, amounts := range c.unpaid {
		e.tree.Post(queue, share.Reserved, amounts, -1)
	}
	for queue, amounts := range unpaid {
		e.tree.Post(queue, share.Reserved, amounts, 1)
	}
	c.unpaid = unpaid
}

func (c *deviceClaim) spansQueues() bool {
	for p := range c.holders {
		if p.bill.queue != "" && p.bill.queue != c.first.bill.queue {
			return true
		}
	}
	return false
}

// paidFor reports whether a pod that is to stay pays for the claim on those terms. The claim may be nil.
func (c *deviceClaim) paidFor(terms bill) bool {
	if c != nil {
		for p := range c.holders {
			if p.bill.queue == terms.queue && !p.bill.leaving && (p.bill.pinned || !terms.pinned) {
				return true
			}
		}
	}
	return false
}

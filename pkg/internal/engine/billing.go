package engine

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// overdueAfter is how long past its grace period a pod is still expected to go.
const overdueAfter = 30 * time.Second

// bill is how a pod on a node is entered in the queues' accounts. The zero bill charges nobody.
type bill struct {
	queue           share.Name
	leaving, pinned bool
}

func (p *pod) assignment() planner.Assignment {
	return planner.Assignment{Pod: p.Pod, Node: p.node, Devices: p.grant}
}

// shiftLoad charges or refunds a pod. Another scheduler's pod stays on the emptied cluster too.
func (e *Engine) shiftLoad(p *pod, book func(*cluster.Cluster, types.NodeName, cluster.Load)) {
	load := p.assignment().Load()
	if book(e.cluster, p.node, load); p.gang == nil {
		book(e.emptied, p.node, load)
		clear(e.possible)
	}
}

func (e *Engine) book(p *pod, node types.NodeName) {
	p.node, p.grant = node, p.allocated()
	e.shiftLoad(p, (*cluster.Cluster).Charge)
	p.host = e.cluster.Node(node)
	e.settleClaims(p)
	join(e.podsOn, node, p)
	if p.isPlaceholder() {
		e.heldNodes.count(node, false, 1)
	}
	if e.profiles[p.Profile].Spread {
		join(e.replicas, p.Service, p)
	}
	e.rebill(p)
	e.roomShrank()
}

func (e *Engine) unbook(p *pod) {
	if p.node == "" {
		return
	}
	e.shiftLoad(p, (*cluster.Cluster).Refund)
	e.unusable.podsChanged(p.node)
	leave(e.podsOn, p.node, p)
	if p.isPlaceholder() {
		e.heldNodes.count(p.node, false, -1)
	}
	leave(e.replicas, p.Service, p)
	p.node, p.host, p.grant = "", nil, nil
	e.rebill(p)
	e.settleClaims(p)
	e.roomGrew()
	e.replanSoon(e.replanAfter())
}

type podSet map[*pod]struct{}

func join[K comparable](index map[K]podSet, key K, p *pod) {
	if index[key] == nil {
		index[key] = podSet{}
	}
	index[key][p] = struct{}{}
}

func leave[K comparable](index map[K]podSet, key K, p *pod) {
	if delete(index[key], p); len(index[key]) == 0 {
		delete(index, key)
	}
}

// rebill brings a pod's entries in line with its state. An overdue pod, as on a dead node, is charged
// to nobody: it must not keep its replacement out, and nobody may count on its room.
func (e *Engine) rebill(p *pod) {
	e.guardVictim(p)
	var b bill
	if p.node != "" && !p.overdue(e.now) {
		b = bill{queue: e.namespaceQueue(p.Namespace), leaving: p.state == leaving || p.doom != nil}
		if p.gang != nil {
			b.queue, b.pinned = cmp.Or(e.payer(p), b.queue), p.gang.spec.Preemptible == workload.Never && !b.leaving
		}
	}
	if b != p.bill {
		e.enter(p, b)
		for _, c := range p.claims {
			e.apportion(c)
		}
	}
}

// payer is a member's queue. One that is leaving stays in the queue that it ran in: its gang may have no other member
// left to name that, or may by now be another job.
func (e *Engine) payer(p *pod) share.Name {
	switch {
	case p.state != leaving || e.options.Quotaless:
		return p.gang.queue
	case p.Marks.Terms != nil:
		return p.Marks.Terms.Queue
	}
	return p.bill.queue
}

// reprice enters a pod again, after a change in what its node or its devices are worth.
func (e *Engine) reprice(p *pod) {
	if p.bill.queue != "" && !maps.Equal(p.cost, e.costOf(p)) {
		e.enter(p, p.bill)
		e.roomGrew()
	}
}

// costOf is that of a pod on its node.
func (e *Engine) costOf(p *pod) share.Amounts {
	cost := e.counters(p.node, p.assignment().Load())
	for _, c := range p.claims {
		if c.allocation != nil && c.charges(p) {
			cost.Add(e.devices(p.node, c.allocation, max(1, c.payers), c.first == p), 1)
		}
	}
	return cost
}

// relief is what the queues are charged less once the pod has gone. The other holders of a claim take over its part.
func (e *Engine) relief(p *pod) share.Amounts {
	cost := p.cost
	for _, c := range p.claims {
		if c.allocation != nil && c.charges(p) && c.payers > 1 {
			cost = maps.Clone(cost)
			cost.Add(e.devices(p.node, c.allocation, c.payers, c.first == p), -1)
		}
	}
	return cost
}

func (e *Engine) enter(p *pod, b bill) {
	e.post(p, -1)
	e.unusable.podsChanged(p.node)
	if p.bill, p.cost = b, nil; b.queue != "" {
		p.cost = e.costOf(p)
	}
	p.gpus = currency.Milli(p.cost[share.GPU])
	e.post(p, 1)
	if delete(e.departing, p); b.leaving {
		e.departing[p] = struct{}{}
	}
	e.reportSoon()
}

func (e *Engine) post(p *pod, times int) {
	e.tree.Post(p.bill.queue, share.Used, p.cost, times)
	if p.bill.leaving {
		e.tree.Post(p.bill.queue, share.Leaving, p.cost, times)
	}
	if p.bill.pinned {
		e.tree.Post(p.bill.queue, share.Pinned, p.cost, times)
	}
}

func (p *pod) overdue(now time.Time) bool { return !p.overdueAt.IsZero() && !p.overdueAt.After(now) }

// leavingPods lists the pods whose room is about to be free for a gang. One whose quota is overdue
// does not wait out the long grace period of a pod that its owner deleted.
func (e *Engine) leavingPods(g *gang) []planner.Assignment {
	var pods []planner.Assignment
	urgent := e.urgent(g)
	for p := range e.departing {
		slow := urgent && !p.evicted && p.overdueAt.Sub(e.now) > 2*overdueAfter
		if !p.overdue(e.now) && !slow {
			pods = append(pods, p.assignment())
			e.line.resumeBy(p.overdueAt)
		}
	}
	for c := range e.lingering {
		if c.goneBy.After(e.now) {
			pods = append(pods, c.asPod())
			e.line.resumeBy(c.goneBy)
		}
	}
	return pods
}

// setWaiting replaces what a gang adds to its queue's demand.
func (e *Engine) setWaiting(g *gang, amounts share.Amounts) {
	if maps.Equal(amounts, g.waiting) && (len(amounts) == 0 || g.waitingIn == g.queue) {
		return
	}
	e.tree.Post(g.waitingIn, share.Waiting, g.waiting, -1)
	g.waiting, g.waitingIn = amounts, g.queue
	e.tree.Post(g.waitingIn, share.Waiting, g.waiting, 1)
	e.roomShrank() // Entitlements have moved.
	e.reportSoon()
}

func (e *Engine) reportSoon() {
	if e.tree.Declared() {
		e.reportAt = earliest(e.reportAt, e.now.Add(e.options.Lag))
	}
}

func (e *Engine) report() {
	if !e.reportAt.IsZero() && !e.reportAt.After(e.now) {
		if e.reportAt = (time.Time{}); e.tree.Declared() && len(e.podsOn) > 0 {
			e.reportAt = e.now.Add(max(e.options.Lag, e.tree.HistoryStep()))
		}
		e.actions = append(e.actions, Report{e.tree.Statuses(e.line.length)})
	}
}

package engine

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// overdueAfter is how long past its grace period a pod is still expected to go.
const overdueAfter = 30 * time.Second

// bill is how a pod on a node is entered in the queues' accounts. The zero bill charges nobody.
type bill struct {
	queue           share.Name
	product         share.Product
	leaving, pinned bool
}

func (e *Engine) book(p *pod, node types.NodeName) {
	p.node = node
	e.cluster.Charge(node, p.Requests)
	if p.gang == nil {
		e.emptied.Charge(node, p.Requests)
		clear(e.possible)
	}
	join(e.podsOn, node, p)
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
	e.cluster.Refund(p.node, p.Requests)
	if p.gang == nil {
		e.emptied.Refund(p.node, p.Requests)
		clear(e.possible)
	}
	leave(e.podsOn, p.node, p)
	leave(e.replicas, p.Service, p)
	p.node = ""
	e.rebill(p)
	e.roomGrew()
	e.replanSoon(replanAfter)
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
	var b bill
	if p.node != "" && !p.overdue(e.now) {
		b = bill{queue: e.namespaceQueue(p.Namespace), product: e.products[p.node], leaving: p.state == leaving || p.doom != nil}
		if p.gang != nil {
			b.queue, b.pinned = cmp.Or(p.gang.queue, b.queue), p.gang.spec.Preemptible == workload.Never && !b.leaving
		}
	}
	if b == p.bill {
		return
	}
	e.post(p, -1)
	p.bill, p.cost = b, nil
	if b.queue != "" {
		p.cost = share.Cost(p.Requests, b.product)
	}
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
			pods = append(pods, planner.Assignment{Pod: p.Pod, Node: p.node})
			e.line.resumeBy(p.overdueAt)
		}
	}
	return pods
}

func (e *Engine) namespaceQueue(namespace string) share.Name {
	return share.Name(cmp.Or(e.namespaces[namespace][string(keys.Queue)], keys.DefaultQueue))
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

// costOf is what pods that have no node yet would be charged.
func costOf(pods []*workload.Pod) share.Amounts {
	total := share.Amounts{}
	for start, end := 0, 0; start < len(pods); start = end {
		first := pods[start]
		for end < len(pods) && pods[end].Shape == first.Shape && pods[end].Product == first.Product {
			end++
		}
		total.Add(share.Cost(first.Requests, first.Product), end-start)
	}
	return total
}

// hold is room that is booked with no pod in it. One with no node counts toward the queue alone.
type hold struct {
	node   types.NodeName
	amount capacity.Resources
	queue  share.Name
	ledger share.Ledger
	cost   share.Amounts
	pinned bool

	// These are set where the room is that of a lost member.
	of    *pod
	until time.Time
}

func (e *Engine) holdsFor(g *gang, ledger share.Ledger, assignments []planner.Assignment) []hold {
	holds := make([]hold, len(assignments))
	for i, a := range assignments {
		holds[i] = hold{node: a.Node, amount: a.Pod.Requests, queue: g.queue, ledger: ledger, cost: share.Cost(a.Pod.Requests, e.products[a.Node])}
		holds[i].pinned = ledger == share.Promised && g.spec.Preemptible == workload.Never
	}
	return holds
}

func (e *Engine) lay(holds ...hold)  { e.shift(holds, e.cluster.Charge, 1) }
func (e *Engine) lift(holds ...hold) { e.shift(holds, e.cluster.Refund, -1) }

func (e *Engine) shift(holds []hold, book func(types.NodeName, capacity.Resources), times int) {
	for _, h := range holds {
		if h.node != "" {
			book(h.node, h.amount)
			e.heldGPUs += times * h.amount.GPUs()
		}
		if e.tree.Post(h.queue, h.ledger, h.cost, times); h.pinned {
			e.tree.Post(h.queue, share.Pinned, h.cost, times)
		}
	}
}

func (e *Engine) setNode(name types.NodeName, nodeLabels map[string]string, allocatable capacity.Resources) {
	if !e.cluster.SetNode(name, nodeLabels, allocatable) {
		return
	}
	e.emptied.SetNode(name, nodeLabels, allocatable)
	e.products[name] = share.Product(nodeLabels[share.ProductLabel])
	e.tree.AddCapacity(e.offers[name], -1)
	e.offers[name] = share.Cost(allocatable, e.products[name])
	e.tree.AddCapacity(e.offers[name], 1)
	for p := range e.podsOn[name] {
		e.rebill(p)
	}
	e.rulesChanged()
}

func (e *Engine) removeNode(name types.NodeName) {
	e.cluster.RemoveNode(name)
	e.emptied.RemoveNode(name)
	e.tree.AddCapacity(e.offers[name], -1)
	delete(e.offers, name)
	delete(e.products, name)
	e.rulesChanged()
}

func (e *Engine) setNamespace(name string, namespaceLabels labels.Set) {
	if maps.Equal(e.namespaces[name], namespaceLabels) {
		return
	}
	queue := e.namespaceQueue(name)
	if e.namespaces[name] = namespaceLabels; namespaceLabels == nil {
		delete(e.namespaces, name)
	}
	for _, g := range e.gangs {
		if g.id.Namespace == name {
			e.touch(g)
		}
	}
	if queue != e.namespaceQueue(name) {
		for _, p := range e.pods {
			e.rebill(p)
		}
	}
}

// reportEvery is the most that the queues' statuses lag.
const reportEvery = time.Second

func (e *Engine) reportSoon() {
	if e.tree.Declared() {
		e.reportAt = earliest(e.reportAt, e.now.Add(reportEvery))
	}
}

func (e *Engine) report() {
	if !e.reportAt.IsZero() && !e.reportAt.After(e.now) {
		if e.reportAt = (time.Time{}); e.tree.Declared() && len(e.podsOn) > 0 {
			e.reportAt = e.now.Add(e.tree.HistoryStep())
		}
		e.actions = append(e.actions, Report{e.tree.Statuses(e.line.length)})
	}
}

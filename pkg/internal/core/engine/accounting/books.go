// Package accounting books pods on their nodes, and charges them to their queues.
package accounting

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/coexistence"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Books keeps the cluster's free room and the queues' use in line with the pods.
type Books struct {
	store  *state.Store
	line   *queueing.Line
	claims *devices.Claims
	others *coexistence.Others
	// leaving pods are terminating or are victims, and are still charged.
	leaving state.PodSet
	// replicas has the pods of each service that take up room, under profiles that spread.
	replicas state.PodIndex[workload.Service]
	// changedNodes are those on which a pod's charge has changed, since someone last took them.
	changedNodes sets.Set[types.NodeName]
	listener     func(types.NodeName)
	// homesChanged is set from when a namespace gets another queue until its pods have followed.
	homesChanged bool
}

// demand is what a gang adds to the waiting work of a queue.
type demand struct {
	amounts quota.Amounts
	queue   quota.Name
}

var demands = state.NewGangKey[demand]()

// New returns books with no pods.
func New(store *state.Store, line *queueing.Line, claims *devices.Claims, others *coexistence.Others) *Books {
	return &Books{
		store: store, line: line, claims: claims, others: others,
		leaving: state.PodSet{}, replicas: state.PodIndex[workload.Service]{}, changedNodes: sets.New[types.NodeName](),
	}
}

// Book has a pod take up room on a node.
func (b *Books) Book(p *state.Pod, node types.NodeName) {
	b.store.PutOnNode(p, node, b.claims.Allocated(p))
	b.claims.PodMoved(p)
	if p.IsPlaceholder() {
		b.others.CountHold(node, false, 1)
	}
	if b.store.Profiles[p.Info.Profile].Spread {
		b.replicas.Add(p.Info.Service, p)
	}
	b.Rebill(p)
	b.line.RoomShrank()
}

// Unbook frees a pod's room, if it has any.
func (b *Books) Unbook(p *state.Pod) {
	if p.Node == "" {
		return
	}
	b.nodeChanged(p.Node)
	if p.IsPlaceholder() {
		b.others.CountHold(p.Node, false, -1)
	}
	b.replicas.Remove(p.Info.Service, p)
	b.store.TakeOffNode(p)
	b.Rebill(p)
	b.claims.PodMoved(p)
	b.line.RoomVacated()
}

// Rebill brings a pod's entries in line with its state. An overdue pod, as on a dead node, is charged
// to nobody: it must not keep its replacement out, and nobody may count on its room.
func (b *Books) Rebill(p *state.Pod) {
	b.others.GuardInheritedVictim(p)
	var bill state.Bill
	if p.Node != "" && !p.Overdue(b.store.Now) {
		bill.Leaving = p.State == state.Terminating || p.Victim
		if p.Gang != nil {
			bill.Queue, bill.Pinned = b.payer(p), p.Gang.Spec.Preemptible == workload.Never && !bill.Leaving
			bill.User, bill.Booked = p.Gang.User, p.Bill.Booked && !bill.Leaving
		}
		if p.State == state.Terminating {
			bill.User = cmp.Or(p.Bill.User, p.Info.User)
		}
		bill.User = cmp.Or(bill.User, quota.User(p.Info.Namespace))
		if bill.Queue == "" {
			bill.Queue = b.store.Tenant(p.Info.Namespace).Home
		}
	}
	if bill != p.Bill {
		b.enter(p, bill)
		b.claims.BillChanged(p)
	}
}

// payer is a member's queue. One that is terminating stays in the queue that it ran in: its gang may have no other member
// left to name that, or may by now be another job.
func (b *Books) payer(p *state.Pod) quota.Name {
	switch {
	case p.State != state.Terminating || b.store.Options.Quotaless:
		return p.Gang.Queue
	case p.Info.Marks.Terms != nil:
		return p.Info.Marks.Terms.Queue
	}
	return p.Bill.Queue
}

// SetBooked says whether a member that is not leaving is in room that its queue has booked.
func (b *Books) SetBooked(p *state.Pod, booked bool) {
	if bill := p.Bill; bill.Booked != booked {
		bill.Booked = booked
		b.enter(p, bill)
		b.line.RoomGrew() // Rights have changed.
	}
}

// Reprice enters a pod again, after a change in what its node or its devices are worth.
func (b *Books) Reprice(p *state.Pod) {
	if p.Bill.Queue != "" && !maps.Equal(p.Cost, b.costOf(p)) {
		b.enter(p, p.Bill)
		b.line.RoomGrew()
	}
}

func (b *Books) costOf(p *state.Pod) quota.Amounts {
	cost := b.costOfRequests(p.Node, p.Assignment().Load())
	b.claims.AddParts(cost, p)
	return cost
}

func (b *Books) enter(p *state.Pod, bill state.Bill) {
	b.post(p, -1)
	p.Bill, p.Cost = bill, nil
	if bill.Queue != "" {
		p.Cost = b.costOf(p)
	}
	p.GPUs = currency.Milli(p.Cost[quota.GPU])
	b.post(p, 1)
	if p.Node != "" {
		b.nodeChanged(p.Node)
	}
	if bill.Leaving {
		b.leaving.Insert(p)
	} else {
		b.leaving.Delete(p)
	}
	b.store.ReportQueuesSoon()
}

func (b *Books) post(p *state.Pod, times int) {
	queues := b.store.Queues
	queues.PostFor(p.Bill.Account, quota.Used, p.Cost, times)
	if p.Bill.Leaving {
		queues.PostFor(p.Bill.Account, quota.Leaving, p.Cost, times)
	}
	if p.Bill.Booked {
		queues.Post(p.Bill.Queue, quota.Booked, p.Cost, times)
	}
	if p.Bill.Pinned {
		queues.Post(p.Bill.Queue, quota.Pinned, p.Cost, times)
	}
}

// OnNodeChange has the function told of each node on which a charge changes.
func (b *Books) OnNodeChange(listener func(types.NodeName)) { b.listener = listener }

func (b *Books) nodeChanged(name types.NodeName) {
	b.changedNodes.Insert(name)
	if b.listener != nil {
		b.listener(name)
	}
}

// ChangedNodes has the nodes on which a charge has changed. Its one reader clears it.
func (b *Books) ChangedNodes() sets.Set[types.NodeName] { return b.changedNodes }

// Replicas has the pods of a service that take up room. The caller must not change it.
func (b *Books) Replicas(service workload.Service) state.PodSet { return b.replicas[service] }

// Leaving has the pods that are terminating or are victims. The caller must not change it.
func (b *Books) Leaving() state.PodSet { return b.leaving }

// AnyVacating reports whether any room is about to be free.
func (b *Books) AnyVacating() bool { return len(b.leaving) > 0 || b.claims.AnyLingering() }

// Vacating lists the room that is about to be free for a gang, and has parked gangs retried when any of it is overdue.
// A gang whose quota is overdue does not wait out the long grace period of a pod that its owner deleted.
func (b *Books) Vacating(g *state.Gang) (room []planner.Assignment) {
	now, overdue := b.store.Now, b.store.QuotaOverdue(g)
	for p := range b.leaving {
		slow := overdue && !p.Evicted && p.OverdueAt.Sub(now) > 2*state.OverdueAfter
		if !p.Overdue(now) && !slow {
			room = append(room, p.Assignment())
			b.line.RetryBy(p.OverdueAt)
		}
	}
	for devices, goneBy := range b.claims.Lingering() {
		room = append(room, devices)
		b.line.RetryBy(goneBy)
	}
	return room
}

// SetDemand replaces what a gang adds to its queue's waiting work.
func (b *Books) SetDemand(g *state.Gang, amounts quota.Amounts) {
	d := demands.Of(g)
	if maps.Equal(amounts, d.amounts) && (len(amounts) == 0 || d.queue == g.Queue) {
		return
	}
	b.store.Queues.Post(d.queue, quota.Waiting, d.amounts, -1)
	*d = demand{amounts, g.Queue}
	b.store.Queues.Post(d.queue, quota.Waiting, d.amounts, 1)
	b.line.VictimsChanged() // Entitlements have moved.
	b.store.ReportQueuesSoon()
}

// Demand returns what SetDemand was last given.
func (b *Books) Demand(g *state.Gang) quota.Amounts { return demands.Of(g).amounts }

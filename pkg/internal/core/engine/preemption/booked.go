package preemption

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// This file is for bookings: a queue takes back the room that it has lent, and its work in that room is safe from other queues.

// NominateInBooking is Nominate for a gang that may take back the room which its queue has lent. It waits for no new nodes.
func (ev *Evaluator) NominateInBooking(g *state.Gang, room *booking.Room, refusal *state.Refusal) bool {
	ban, _ := ev.Ban(g)
	if ban != nil || !mayPreempt(g) {
		return false
	}
	d := ev.parts.Placer.Demand(g)
	p := ev.newPool(g, d, reclaim, ev.rightsBeyond(g, currency.Milli(d.Cost[quota.GPU])-room.GPUs()), room)
	if p == nil {
		return false
	}
	found := p.search(d, nil)
	refusal.RetryBy(p.retryAt)
	nominated := found != nil && ev.SafeInBooking(g, room, found.Assignments) &&
		ev.preempt(g, &candidate{d, found.Assignments, p.evictions(found.Victims)}, refusal)
	preemptors.Of(g).inBooking = nominated
	return nominated
}

// rightsBeyond are those of the part of a gang that its queue's booking does not cover.
func (ev *Evaluator) rightsBeyond(g *state.Gang, gpus currency.Milli) *quota.Rights {
	cost := quota.Amounts{}
	for resource, amount := range ev.parts.Placer.Demand(g).Cost {
		if resource.IsGPU() && gpus > 0 {
			cost[resource] = min(amount, int64(gpus))
		}
	}
	return ev.store.Rights(g, cost)
}

// CoversBeyond reports whether the queue's quota covers so many of a gang's GPUs, which lie outside its booking.
func (ev *Evaluator) CoversBeyond(g *state.Gang, gpus currency.Milli) bool {
	return gpus <= 0 || ev.rightsBeyond(g, gpus).Owed()
}

// SafeInBooking reports whether no other queue could reclaim a placement. If one could, it and the booker would evict each other for ever.
func (ev *Evaluator) SafeInBooking(g *state.Gang, room *booking.Room, assignments []planner.Assignment) bool {
	var outside currency.Milli
	taken := map[types.NodeName]currency.Milli{}
	for _, a := range assignments {
		if gpus := ev.parts.Books.PriceOf(a).GPUs(); taken[a.Node]+gpus <= room.On(a.Node) {
			taken[a.Node] += gpus
		} else {
			outside += gpus
		}
	}
	return ev.CoversBeyond(g, outside)
}

// NominatedInBooking reports whether the gang's nomination came from that.
func (ev *Evaluator) NominatedInBooking(g *state.Gang) bool { return preemptors.Peek(g).inBooking }

// lenderOf returns the booking of the preemptor's that some of those pods are in, or nil.
func (p *pool) lenderOf(pods []*state.Pod) *explain.Booked {
	if p.booked == nil {
		return nil
	}
	for _, member := range pods {
		if lender := p.booked.Lender(member); lender != nil {
			return lender
		}
	}
	return nil
}

// stillLent reports whether the victims so far leave any of the unit in booked room. Only a part of a node may be booked.
func (p *pool) stillLent(u *unit) bool {
	return slices.ContainsFunc(u.pods, func(member *state.Pod) bool {
		return p.booked.Lender(member) != nil && (member.GPUs == 0 || p.booked.Lent(member.Node) > p.takenBack[member.Node])
	})
}

func (p *pool) countTakenBack(u *unit, times int) {
	if p.takenBack == nil {
		p.takenBack = map[types.NodeName]currency.Milli{}
	}
	for _, member := range u.pods {
		p.takenBack[member.Node] += currency.Milli(times) * member.GPUs
	}
}

// inOwnBooking reports whether the unit is in room that its queue has booked. A whole gang is if its minimum is.
func (u *unit) inOwnBooking() bool {
	booked := func(member *state.Pod) bool { return member.Bill.Booked }
	outside := func(member *state.Pod) bool { return member.GPUs > 0 && !member.Bill.Booked }
	switch {
	case !slices.ContainsFunc(u.pods, booked):
		return false
	case u.whole:
		return u.gang.Without(outside).Shortfall() == 0
	}
	return !slices.ContainsFunc(u.pods, outside)
}

// keptByBooking reports whether the unit's room will go to the next gang of its own queue, so that no reservation may wait for it.
func (p *pool) keptByBooking(u *unit) bool {
	return u.inOwnBooking() && slices.ContainsFunc(u.pods, func(member *state.Pod) bool { return p.evaluator.parts.Bookings.KeptFrom(p.preemptor, member) })
}

// bookedTooSoon returns a test for the nodes that a booking would close to the gang before the work on them had left.
func (ev *Evaluator) bookedTooSoon(g *state.Gang) func(*cluster.Node) bool {
	return func(node *cluster.Node) bool {
		return ev.parts.Bookings.Closes(node.Name, g, ev.store.Now.Add(ev.timeToClear(node, g))) != nil
	}
}

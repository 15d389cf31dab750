package preemption

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// This file is for bookings: a queue takes back the room that it has lent, and its work in that room is safe from other queues.

// NominateInBooking is Nominate for a gang that the placer has confined to its queue's booked room. It waits for no new nodes.
func (ev *Evaluator) NominateInBooking(g *state.Gang, refusal *state.Refusal) bool {
	ban, _ := ev.Ban(g)
	if ban != nil || !mayPreempt(g) {
		return false
	}
	found := ev.search(g, ev.parts.Placer.Demand(g), reclaim, nil, refusal)
	nominated := found != nil && ev.preempt(g, found, refusal)
	preemptors.Of(g).inBooking = nominated
	return nominated
}

// NominatedInBooking reports whether the gang's nomination came from that.
func (ev *Evaluator) NominatedInBooking(g *state.Gang) bool { return preemptors.Of(g).inBooking }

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

// bookedTooSoon returns a test for the nodes that a booking would close to the gang before the work on them had left.
func (ev *Evaluator) bookedTooSoon(g *state.Gang) func(*cluster.Node) bool {
	return func(node *cluster.Node) bool {
		return ev.parts.Bookings.Closes(node.Name, g, g.Pending[0].Info.Grace, ev.store.Now.Add(ev.timeToClear(node, g))) != nil
	}
}

package booking

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// This file has the bookings that have begun, as their own queues see them.

// countUse works out, on the nodes that have changed, which pods are in their queue's booking. The first to have started are.
func (bs *Bookings) countUse() {
	for _, name := range sets.List(bs.staleNodes) {
		for _, b := range bs.onNode[name] {
			delete(b.used, name)
		}
		for _, p := range bs.membersOn(name) {
			at := slices.IndexFunc(bs.onNode[name], func(b *booking) bool {
				return b.stage.active() && p.GPUs > 0 && !p.Bill.Leaving && p.GPUs <= b.unusedOn(name) && bs.isBooker(b, p.Gang)
			})
			bs.books.SetBooked(p, at >= 0)
			if at >= 0 {
				bs.onNode[name][at].use(name, p.GPUs)
			}
			if p.Victim {
				bs.store.ReconcileSoon(p.Gang) // Other work may have made way, so that it can stay.
			}
		}
	}
	clear(bs.staleNodes)
	for _, b := range bs.standing {
		b.unused = 0
		for name := range b.gpus {
			if b.stage.active() {
				b.unused += b.unusedOn(name)
			}
		}
	}
}

func (b *booking) use(node types.NodeName, gpus currency.Milli) {
	if b.used == nil {
		b.used = map[types.NodeName]currency.Milli{}
	}
	b.used[node] += gpus
}

func (b *booking) unusedOn(node types.NodeName) currency.Milli {
	return max(0, currency.Milli(b.gpus[node])*currency.Whole-b.used[node])
}

// Room is what a queue has booked for now, and does not use. It is valid until the next Settle.
type Room struct {
	all *Bookings
	own []*booking
}

// HasRoom reports whether RoomOf would return any.
func (bs *Bookings) HasRoom(queue quota.Name) bool {
	return slices.ContainsFunc(bs.standing, func(b *booking) bool { return bs.hasRoomFor(b, queue) })
}

func (bs *Bookings) hasRoomFor(b *booking, queue quota.Name) bool {
	return b.unused > 0 && bs.store.Queues.Within(queue, b.queue())
}

// RoomOf returns that of a queue and of those above it, or nil if there is none.
func (bs *Bookings) RoomOf(queue quota.Name) *Room {
	if !bs.HasRoom(queue) {
		return nil
	}
	return &Room{bs, slices.DeleteFunc(slices.Clone(bs.standing), func(b *booking) bool { return !bs.hasRoomFor(b, queue) })}
}

// BookedFor reports whether that queue may use all of it too.
func (r *Room) BookedFor(queue quota.Name) bool {
	return !slices.ContainsFunc(r.own, func(b *booking) bool { return !r.all.store.Queues.Within(queue, b.queue()) })
}

// GPUs counts them on all nodes.
func (r *Room) GPUs() (gpus currency.Milli) {
	for _, b := range r.own {
		gpus += b.unused
	}
	return gpus
}

// On counts them on one.
func (r *Room) On(node types.NodeName) (gpus currency.Milli) {
	for _, b := range r.own {
		gpus += b.unusedOn(node)
	}
	return gpus
}

// Lent is the part of that which other work has, and is not yet leaving.
func (r *Room) Lent(node types.NodeName) currency.Milli {
	free := currency.Milli(r.all.soundGPUs(node)) * currency.Whole
	for p := range r.all.store.PodsOn(node) {
		if p.Gang != nil && !p.Bill.Leaving {
			free -= p.GPUs
		}
	}
	return max(0, r.On(node)-max(0, free))
}

// Lender returns the booking on whose unused room a member of another queue runs, or nil.
// Work without GPUs counts too, since it may fill the node.
func (r *Room) Lender(p *state.Pod) *explain.Booked {
	for _, b := range r.own {
		if b.unusedOn(p.Node) == 0 || p.Bill.Booked || r.all.isBooker(b, p.Gang) {
			continue
		}
		mustLeave := r.all.protectionOf(p) == unprotected || r.all.inTheWay(b, p)
		if mustLeave && (p.GPUs == 0 || r.Lent(p.Node) > 0) {
			lender := b.explain()
			lender.Lent = true
			return &lender
		}
	}
	return nil
}

// Since is when the first of the bookings began.
func (r *Room) Since() time.Time {
	return slices.MinFunc(r.own, func(a, b *booking) int { return a.terms.Start.Compare(b.terms.Start.Time) }).terms.Start.Time
}

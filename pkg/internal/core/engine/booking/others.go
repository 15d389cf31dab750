package booking

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file says when other queues' work may run on booked nodes, and when it must leave.

const (
	// margin allows for a notice whose deadline is rounded up, and for the writes.
	margin = 2 * time.Second
	// For its first ten minutes, or its first tenth, a booking lends only to work whose notice is quickNotice or less.
	// Or the work that it has just cleared would come back, and a booker who was a moment late would wait for another notice.
	longestOpening = 10 * time.Minute
	quickNotice    = time.Minute
)

func (b *booking) lendsFreelyFrom() time.Time {
	return b.terms.Start.Add(min(longestOpening, b.terms.Duration.Duration/10))
}

// noticeFrom is when a gang must get its notice, to be gone by the start.
func (b *booking) noticeFrom(g *state.Gang) time.Time {
	return b.terms.Start.Add(-g.Spec.CheckpointTimeout.Duration - g.Grace() - margin)
}

// Any reports whether any room is booked.
func (bs *Bookings) Any() bool { return len(bs.standing) > 0 }

func (bs *Bookings) isBooker(b *booking, g *state.Gang) bool {
	return bs.store.Queues.Within(g.Queue, b.queue())
}

// Closes returns the booking that keeps a gang off a node, if it starts at that time. It is nil if there is none.
// It is for the whole node, even if only a part is booked.
func (bs *Bookings) Closes(node types.NodeName, g *state.Gang, at time.Time) *explain.Booked {
	for _, b := range bs.onNode[node] {
		if b.stage != dormant && !bs.isBooker(b, g) && !b.admits(g, at) {
			return new(b.explain())
		}
	}
	return nil
}

func (b *booking) admits(g *state.Gang, at time.Time) bool {
	evictable := g.Spec.Preemptible != workload.Never
	if b.terms.Start.After(at) {
		end := g.End()
		if runtime := g.Runtime(g.Members); runtime > 0 && len(g.Placed) == 0 {
			end = at.Add(runtime)
		}
		return evictable && b.noticeFrom(g).After(at) || end.After(at) && !end.After(b.terms.Start.Time)
	}
	return evictable && (g.Spec.CheckpointTimeout.Duration <= quickNotice || !b.lendsFreelyFrom().After(at))
}

func (b *booking) explain() explain.Booked {
	return explain.Booked{Name: b.object.Name, Queue: b.queue(), From: b.terms.Start.Time, Until: b.terms.End()}
}

// DueNotice returns the booking for which a member must have notice now, or nil, and when time alone will next change that.
// Once a booking has begun it gives no new notice, and lets those run out that it has given.
func (bs *Bookings) DueNotice(p *state.Pod, underNotice bool) (due *explain.Booked, again time.Time) {
	if p.GPUs == 0 || p.IsPlaceholder() {
		return nil, again
	}
	for _, b := range bs.onNode[p.Node] {
		if b.stage == dormant || b.stage.active() && !underNotice || bs.isBooker(b, p.Gang) {
			continue
		}
		from := b.noticeFrom(p.Gang)
		if bs.endsBy(p, b.terms.Start.Time) {
			from = moment.Latest(from, p.Gang.End())
		}
		switch {
		case from.After(bs.store.Now):
			again = moment.Earliest(again, from)
		case !underNotice && bs.mayStayOnLoan(b, p.Gang):
			again = moment.Earliest(again, bs.store.Now.Add(margin)) // The booker may yet get in line, in the last minute.
		case bs.inTheWay(b, p):
			return new(b.explain()), again
		}
	}
	return nil, again
}

// NoticeCameBeforeStart reports whether a pod's notice may be one for a booking of its node. A later one has some other cause.
func (bs *Bookings) NoticeCameBeforeStart(p *state.Pod) bool {
	given := p.Notice.Add(-p.Gang.Spec.CheckpointTimeout.Duration)
	return slices.ContainsFunc(bs.onNode[p.Node], func(b *booking) bool { return !given.After(b.terms.Start.Add(margin)) })
}

// mayStayOnLoan is true of a gang that takes no notice and stops quickly, while the booker has nothing in line.
// To evict it ahead of time would lose its work, and it would be lent the same room at the start.
func (bs *Bookings) mayStayOnLoan(b *booking, g *state.Gang) bool {
	if g.Spec.CheckpointTimeout.Duration > 0 || g.Grace() > quickNotice {
		return false
	}
	for queue, waiting := range bs.line.Queues() {
		if len(waiting) > 0 && bs.store.Queues.Within(queue, b.queue()) {
			return false
		}
	}
	return true
}

// inTheWay reports whether the GPUs that are not booked on a pod's node are too few for it and for the work with a better claim to them.
func (bs *Bookings) inTheWay(b *booking, p *state.Pod) bool {
	if !bs.mayEvict(p) {
		return false
	}
	start := b.terms.Start.Time
	left := currency.Milli(bs.soundGPUs(p.Node)-bs.bookedAt(p.Node, start)) * currency.Whole
	members := bs.membersOn(p.Node)
	slices.SortStableFunc(members, func(x, y *state.Pod) int { return cmp.Compare(bs.protectionOf(y), bs.protectionOf(x)) })
	for _, other := range members {
		inBooking := func(own *booking) bool { return own.covers(start) && bs.isBooker(own, other.Gang) }
		switch {
		case slices.ContainsFunc(bs.onNode[p.Node], inBooking):
			if other == p {
				return false
			}
		case other == p:
			return p.GPUs > left
		case bs.endsBy(other, start):
		case other.GPUs <= left || !bs.mayEvict(other):
			left -= other.GPUs
		}
	}
	return false
}

// protection is how well another queue's work stands against a booking. Work that is not preemptible was let onto booked
// nodes because of the end that it declared, and is safe only as long as that holds.
type protection int

const (
	unprotected protection = iota
	// extended work has been given more time. It comes first for the GPUs that are not booked, and may keep no others.
	extended
	protected
)

func (bs *Bookings) protectionOf(p *state.Pod) protection {
	switch g := p.Gang; {
	case g.Spec.Preemptible != workload.Never || bs.store.Passed(g.End()):
		return unprotected
	case g.TimeLimit.Extension > 0:
		return extended
	}
	return protected
}

func (bs *Bookings) mayEvict(p *state.Pod) bool { return bs.protectionOf(p) != protected }

// protectedGPUs are those of a node that other queues' work will still have at the start, and cannot be made to leave.
func (bs *Bookings) protectedGPUs(b *booking, node types.NodeName) int {
	var gpus currency.Milli
	for p := range bs.store.PodsOn(node) {
		if p.Gang != nil && !p.Bill.Leaving && !bs.mayEvict(p) && !bs.isBooker(b, p.Gang) && !bs.endsBy(p, b.terms.Start.Time) {
			gpus += p.GPUs
		}
	}
	return wholeGPUs(gpus)
}

// KeptFrom reports whether a member is in an active booking that the gang has no part in, so that its room would not go to that gang.
func (bs *Bookings) KeptFrom(g *state.Gang, p *state.Pod) bool {
	return p.Bill.Booked && slices.ContainsFunc(bs.onNode[p.Node], func(b *booking) bool {
		return b.stage.active() && bs.isBooker(b, p.Gang) && !bs.isBooker(b, g)
	})
}

// membersOn lists the placed members on a node, the first to have started first.
func (bs *Bookings) membersOn(node types.NodeName) (members []*state.Pod) {
	for p := range bs.store.PodsOn(node) {
		if p.Gang != nil && p.Placed() {
			members = append(members, p)
		}
	}
	slices.SortFunc(members, func(a, b *state.Pod) int {
		return cmp.Or(a.Started.Compare(b.Started), state.CompareIDs(a.Gang, b.Gang), state.CompareRanks(a, b))
	})
	return members
}

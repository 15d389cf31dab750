package reservation

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// heads are the gangs at the front of the queues.
type heads struct {
	// due has those that are due a reservation, oldest first. early ones are first in line and not due one yet, and get an estimate.
	due, early []*state.Gang
	// changeAt is when time alone next changes that.
	changeAt time.Time
}

func (m *Manager) findHeads() (h heads) {
	for name, waiting := range m.line.Queues() {
		q := m.queue(name)
		last := q.head
		q.head = nil
		if m.store.Queues.Leaf(name) == nil {
			continue
		}
		q.head = m.findHead(waiting, &h)
		if q.head == nil {
			continue
		}
		if m.keepsReservation(last, q.head) {
			q.head = last
		}
		gangRecords.Of(q.head).headOf = q
		from := m.store.Future(m.stuckFrom(q.head))
		h.changeAt = moment.Earliest(h.changeAt, from)
		switch {
		case from.IsZero():
			h.due = append(h.due, q.head)
		case q.head == waiting[0] && m.store.RuntimesDeclared:
			h.early = append(h.early, q.head)
		}
	}
	slices.SortFunc(h.due, state.CompareWaits)
	return h
}

// findHead returns the first gang of one line that has waited its reserveAfter, or nil.
//
// An evicted pod returns to its old place, and so is tried first, but it does not take the reservation from a gang
// that was waiting while it ran. That gang would lose the room that has fallen free for it.
func (m *Manager) findHead(waiting []*state.Gang, h *heads) (head *state.Gang) {
	for i, g := range waiting {
		if g.Wait.Lacks == "" || m.ledger.Nomination(g) != nil || m.placer.OverUserLimit(g) {
			continue
		}
		if from := m.store.Future(m.store.ReservationDueAt(g)); !from.IsZero() {
			h.changeAt = moment.Earliest(h.changeAt, from)
			if i == 0 && m.store.RuntimesDeclared && g.Wait.Lacks == reasons.Unschedulable {
				h.early = append(h.early, g)
			}
			continue
		}
		if head == nil || g.Turn.SameTier(&head.Turn) && g.Turn.Standing == head.Turn.Standing && state.CompareWaits(g, head) < 0 {
			head = g
		}
		if !returned(g) { // No gang behind it has waited longer.
			break
		}
	}
	return head
}

// keepsReservation reports whether the last head stays that, though another user's turn has come since, or it has been set back. It does once GPUs
// have fallen free for it: users change places with every start, so a large gang would never get all its room.
func (m *Manager) keepsReservation(last, next *state.Gang) bool {
	if last == nil || last.Wait.Lacks == "" || m.ledger.Nomination(last) != nil || !last.Turn.SameTier(&next.Turn) || last.User == next.User && last.Turn.Setback == 0 {
		return false
	}
	h := m.ledger.Reservation(last)
	return h != nil && (len(h.Assignments) == 0 || slices.ContainsFunc(h.Assignments, m.hasUnusedGPUs))
}

func (m *Manager) hasUnusedGPUs(reserved planner.Assignment) bool {
	node := m.store.Cluster.Node(reserved.Node)
	unused := currency.Milli(node.Room.Total) * currency.Whole
	for p := range m.store.PodsOn(node.Name) {
		unused -= p.GPUs
	}
	return unused > 0
}

// returned reports whether the gang replaces an evicted pod, and so stands ahead of gangs that have waited longer.
func returned(g *state.Gang) bool { return g.Since.Before(g.WaitingSince()) }

// stuckFrom is zero but for a pod of one GPU or less. That fits wherever a GPU falls free, so it needs nothing held while its line moves.
func (m *Manager) stuckFrom(g *state.Gang) time.Time {
	if m.ledger.Reservation(g) != nil || g.Wait.Lacks != reasons.Unschedulable {
		return time.Time{}
	}
	if pods := m.placer.Demand(g).Pods; len(pods) > 1 || pods[0].GPUs == 0 || pods[0].GPUs > currency.Whole {
		return time.Time{}
	}
	return m.queue(g.Queue).movedAt.Add(m.store.Queues.Leaf(g.Queue).ReserveAfter)
}

// Package reservation keeps a gang that has waited long from being passed for ever by smaller ones.
//
// A reservation is a placement that will work once the gangs now in it have ended. Nobody is evicted for it:
// its hold just keeps new work out of the room as that falls free, but for backfill.
package reservation

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/preemption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// stallAfter is how long a reservation keeps room empty with no end in sight. Any gang may then backfill it.
const stallAfter = 4 * time.Hour

// Manager decides which gang of each queue has a reservation.
type Manager struct {
	store      *state.Store
	line       *queueing.Line
	nodes      *nodehealth.Nodes
	ledger     *holds.Ledger
	placer     *placement.Placer
	preemption *preemption.Evaluator
	queues     map[quota.Name]*queue
	// review expires when another gang may be due a reservation.
	review *timers.Timer
}

// queue is what this package knows of one.
type queue struct {
	// head is the gang that is due a reservation, whether or not there is room for one.
	head *state.Gang
	// movedAt is when a gang at the front last started, and forecastAt when the queue may next have a forecast.
	movedAt, forecastAt time.Time
}

// gangRecord is what this package knows of a gang.
type gangRecord struct {
	// headOf is the queue whose head it last was. The gang may have left that since.
	headOf *queue
	// since is when it first had a reservation. Planning afresh does not change that.
	since time.Time
	// startBy is when the gangs in its way have said they will have ended. It is zero if any has not said.
	startBy   time.Time
	estimated bool
	forecasts forecasts
	// foundNoRoom is set if older reservations left it none when all were last planned afresh.
	foundNoRoom bool
}

var gangRecords = state.NewGangKey[gangRecord]()

// New returns a manager with no reservations.
func New(store *state.Store, line *queueing.Line, nodes *nodehealth.Nodes, ledger *holds.Ledger, placer *placement.Placer, evaluator *preemption.Evaluator) *Manager {
	return &Manager{
		store: store, line: line, nodes: nodes, ledger: ledger, placer: placer, preemption: evaluator,
		queues: map[quota.Name]*queue{}, review: store.Timers.New(),
	}
}

func (m *Manager) queue(name quota.Name) *queue {
	if m.queues[name] == nil {
		m.queues[name] = &queue{}
	}
	return m.queues[name]
}

// IsHead reports whether the gang is the one of its queue that is due a reservation.
func (m *Manager) IsHead(g *state.Gang) bool {
	q := m.queues[g.Queue]
	return q != nil && q.head == g
}

// Since is when the gang first had a reservation, or zero.
func (m *Manager) Since(g *state.Gang) time.Time { return gangRecords.Of(g).since }

// RestoreSince takes that up from an earlier leader. The gang goes before other users, who would take the room that it has gathered.
func (m *Manager) RestoreSince(g *state.Gang, since time.Time) {
	gangRecords.Of(g).since = since
	m.line.Promote(g)
}

// Refused takes in the result of a gang's turn.
func (m *Manager) Refused(g *state.Gang, refusal *state.Refusal) {
	lacks := refusal.Reason
	overBudget := m.store.Queues.Controls(g.Queue).SpentBy != "" // It may keep no room from others.
	if !refusal.LacksRoomOrQuota() || refusal.Pinned || g.Turn.Surplus || !g.Wait.Possible || overBudget {
		lacks = ""
	}
	if g.Wait.Lacks == lacks {
		return
	}
	g.Wait.Lacks = lacks
	switch head := m.queue(g.Queue).head; {
	case lacks == "" || head == g: // What it lacks has changed.
		m.Cancel(g)
	case head != nil && m.line.Contains(head) && head.Queue == g.Queue && head.Wait.Lacks != "" && state.CompareTurns(head, g) < 0:
	case m.line.Ahead(g) == 0 && m.store.RuntimesDeclared:
		m.review.Set(m.store.Now)
	default:
		m.review.SetBy(m.store.ReservationDueAt(g))
	}
}

// Placed is for each placement of a gang, while it is still in line.
func (m *Manager) Placed(g *state.Gang) {
	if q := m.queue(g.Queue); q.head == g || m.line.Ahead(g) == 0 && !returned(g) {
		q.movedAt = m.store.Now
	}
	g.Wait.Lacks = ""
	m.Cancel(g)
	*gangRecords.Of(g) = gangRecord{}
}

// CancelIfOutdated is for a gang that has been reconciled.
func (m *Manager) CancelIfOutdated(g *state.Gang) {
	if h := m.ledger.Reservation(g); !m.line.Contains(g) || h != nil && !m.ledger.StillWanted(h) {
		g.Wait.Lacks = ""
		m.Cancel(g)
	}
}

// Cancel takes from a gang its reservation, its estimate, and its place as the head of its queue.
func (m *Manager) Cancel(g *state.Gang) {
	m.GiveUp(g)
	r := gangRecords.Of(g)
	r.startBy, r.estimated = time.Time{}, false
	if q := r.headOf; q != nil && q.head == g {
		q.head = nil
		m.review.Set(m.store.Now)
	}
}

// GiveUp ends just the gang's reservation, if it has one. The next in line is then due one.
func (m *Manager) GiveUp(g *state.Gang) {
	if h := m.ledger.Reservation(g); h != nil {
		m.ledger.Remove(h)
		m.review.Set(m.store.Now)
	}
}

// NodeBackOffsChanged has the reservations planned afresh if one may now be on a closed node, or could be made.
func (m *Manager) NodeBackOffsChanged() {
	closed := func(a planner.Assignment) bool { return m.nodes.Objection(a.Pod, a.Node) != nil }
	for _, q := range m.queues {
		if q.head == nil {
			continue
		}
		if h := m.ledger.Reservation(q.head); h == nil || slices.ContainsFunc(h.Assignments, closed) {
			m.line.ReplanWithin(state.RefreshAfter)
		}
	}
}

// Update holds nodes for the first gang of each queue that has waited long enough, oldest first, and estimates the start
// of each queue's first gang. It reports whether any of that was due.
//
// Planning afresh looks only at the gangs that are still in the way. So a reservation keeps a node that has fallen
// wholly free, but may give up one that is partly free for a node whose work seems likely to end sooner.
func (m *Manager) Update() bool {
	afresh := m.line.ReplanTimer().Expired(m.store.Now)
	if !afresh && !m.review.Expired(m.store.Now) {
		return false
	}
	heads := m.findHeads()
	// changed has the gangs whose reservation differs from before, with the old one.
	changed := map[*state.Gang]*holds.Hold{}
	for _, h := range slices.Clone(m.ledger.All(holds.Reservation)) {
		if afresh || !slices.Contains(heads.due, h.Gang) {
			changed[h.Gang] = h
			m.ledger.RemoveToReplan(h)
		}
	}
	m.review.Set(heads.changeAt)
	if afresh {
		m.line.ReplanTimer().Stop()
	}
	for _, g := range heads.due {
		if m.ledger.Reservation(g) != nil {
			continue
		}
		granted, old := m.grant(g, afresh), changed[g]
		switch {
		case granted == nil:
		case old == nil:
			m.line.RetryInFull(g)
			changed[g] = nil
		case slices.EqualFunc(old.Assignments, granted.Assignments, planner.Assignment.Same):
			delete(changed, g)
		}
	}
	for _, g := range heads.early {
		if afresh || !gangRecords.Of(g).estimated {
			m.forecast(g)
		}
	}
	m.openStalled()
	if len(changed) > 0 {
		m.line.RoomGrew()
	}
	return true
}

// grant returns the gang's new reservation, or nil. If those of younger gangs are in its way, all are soon planned afresh.
func (m *Manager) grant(g *state.Gang, afresh bool) *holds.Hold {
	r, h := gangRecords.Of(g), m.ledger.PriceLimit(g, m.placer.Demand(g).Cost)
	if g.Wait.Lacks == reasons.Unschedulable {
		assignments := m.forecast(g)
		if assignments == nil {
			younger := func(other *holds.Hold) bool { return state.CompareWaits(g, other.Gang) < 0 }
			switch {
			case afresh:
				r.foundNoRoom = true
			case !slices.ContainsFunc(m.ledger.All(holds.Reservation), younger):
			case r.foundNoRoom: // Or each start of a reserved gang would have all the others planned again.
				m.line.ReplanInDueCourse()
			default:
				m.line.ReplanTimer().Set(m.store.Now)
			}
			return nil
		}
		h = m.ledger.Price(holds.Reservation, g, assignments)
	}
	r.since, r.foundNoRoom = cmp.Or(r.since, m.store.Now), false
	m.ledger.Add(h)
	m.store.StatusChanged(g)
	return h
}

// openStalled opens the reservations whose time has come, and has the others looked at again when theirs does.
func (m *Manager) openStalled() {
	for _, h := range m.ledger.All(holds.Reservation) {
		r := gangRecords.Of(h.Gang)
		at := r.since.Add(stallAfter)
		if r.startBy.Sub(m.store.Now) <= stallAfter {
			at = moment.Latest(at, r.startBy)
		}
		switch {
		case at.After(m.store.Now):
			m.review.SetBy(at)
		case !h.Stalled():
			m.ledger.MarkStalled(h)
			m.line.RoomGrew()
		}
	}
}

// Outlook is a gang's place in line, and what is known of its start.
func (m *Manager) Outlook(g *state.Gang) explain.InLine {
	ahead, h := m.line.Ahead(g), m.ledger.Reservation(g)
	outlook := explain.InLine{Queue: g.Queue, Position: ahead + 1, Reserved: h != nil && len(h.Assignments) > 0}
	if ahead >= queueing.ExactPositions {
		outlook.Position, outlook.Behind = 0, queueing.ExactPositions
		for outlook.Behind*2 <= ahead {
			outlook.Behind *= 2
		}
	}
	if ahead == 0 || h != nil {
		outlook.StartBy = m.store.Future(gangRecords.Of(g).startBy)
	}
	return outlook
}

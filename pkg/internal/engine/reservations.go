package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// replanAfter is how soon after room falls free the reservations and estimates are worked out again.
// Without run times there is no estimate to keep fresh, and one node is seldom known to be better than another.
func (e *Engine) replanAfter() time.Duration {
	if e.declared {
		return 30 * time.Second
	}
	return 10 * time.Minute
}

// reservation is a placement that will work once the gangs now in it have ended. Nobody is evicted
// for it: its holds just keep new work out of the room as it falls free.
type reservation struct {
	// assignments is empty for a gang that its queue's limit holds back, which reserves only a part of that limit.
	assignments []planner.Assignment
	holds       []hold
	// stalled is set once the work in its way has outlasted stallAfter. Any gang may then be its guest.
	stalled bool
}

// stallAfter is how long a reservation keeps room empty with no end in sight.
const stallAfter = 4 * time.Hour

// waiter is the state of a gang that has been refused for lack of room or quota.
type waiter struct {
	blocked     reasons.Reason
	reservation *reservation
	// reservedSince is when it first had one. Planning afresh does not change that.
	reservedSince time.Time
	// startBy is when the gangs in its way have said they will have ended. It is zero if any has not said.
	startBy  time.Time
	forecast bool
	// fits is set if the gang would fit an emptied cluster, and possible if its queue would let it too.
	fits, possible bool
}

func (e *Engine) noteBlocked(g *gang, v *verdict) {
	reason := v.reason
	if reason != reasons.Unschedulable && reason != reasons.QueueLimit || v.pinned || g.turn.surplus || !g.possible {
		reason = ""
	}
	if g.blocked == reason {
		return
	}
	if g.blocked = reason; reason == "" {
		e.dropReservation(g)
		return
	}
	switch head := g.lane.head; {
	case head == g:
		e.dropReservation(g) // What it lacks has changed.
	case head != nil && head.lane == g.lane && head.blocked != "" && compareTurns(head, g) < 0:
	case g.place() == 0 && e.declared:
		e.reserveAt = e.now
	default:
		e.reserveAt = earliest(e.reserveAt, e.reserveFrom(g))
	}
}

func (e *Engine) reserveFrom(g *gang) time.Time {
	if leaf := e.tree.Leaf(g.queue); leaf != nil {
		return g.waitingSince().Add(leaf.ReserveAfter)
	}
	return time.Time{}
}

func (e *Engine) overdueForNodes(g *gang) bool {
	from := e.reserveFrom(g)
	return !from.IsZero() && !from.After(e.now)
}

// stuckFrom is zero but for a pod of one GPU or less. That fits wherever a GPU falls free, so it needs nothing held while its line moves.
func (e *Engine) stuckFrom(g *gang) time.Time {
	if d := g.demand; g.reservation != nil || g.blocked != reasons.Unschedulable || len(d.Pods) > 1 || d.Pods[0].GPUs == 0 || d.Pods[0].GPUs > currency.Whole {
		return time.Time{}
	}
	return g.lane.movedAt.Add(e.tree.Leaf(g.queue).ReserveAfter)
}

// replanSoon has all the reservations and estimates worked out afresh, within that time.
func (e *Engine) replanSoon(delay time.Duration) {
	if e.line.aside() || e.line.ready > 0 {
		e.replanAt = earliest(e.replanAt, e.now.Add(delay))
	}
}

// reserve holds nodes for the first gang of each queue that has waited long enough, oldest first, and
// estimates the start of each queue's first gang. Room that has drained costs nothing, so planning
// afresh keeps it, and a gang's progress is never lost. It reports whether it was due.
func (e *Engine) reserve() bool {
	afresh := !e.replanAt.IsZero() && !e.replanAt.After(e.now)
	if !afresh && (e.reserveAt.IsZero() || e.reserveAt.After(e.now)) {
		return false
	}
	due, early, next := e.heads()
	changed := map[*gang]*reservation{}
	for _, g := range slices.Clone(e.reserved) {
		if afresh || !slices.Contains(due, g) {
			changed[g] = g.reservation
			e.lift(g.reservation.holds...)
			e.forgetReservation(g)
		}
	}
	if e.reserveAt = next; afresh {
		e.replanAt = time.Time{}
	}
	for _, g := range due {
		if g.reservation != nil || !e.grant(g, afresh) {
			continue
		}
		old := changed[g]
		if old == nil {
			e.line.summon(g)
		}
		if old != nil && slices.EqualFunc(old.assignments, g.reservation.assignments, planner.Assignment.Same) {
			delete(changed, g)
		} else {
			changed[g] = nil
		}
	}
	for _, g := range early {
		if afresh || !g.forecast {
			e.forecast(g)
		}
	}
	e.markStalled()
	if len(changed) > 0 {
		e.roomGrew()
	}
	return true
}

// markStalled opens the reservations whose time has come, and has the others looked at again when theirs does.
func (e *Engine) markStalled() {
	for _, g := range e.reserved {
		at := g.reservedSince.Add(stallAfter)
		if g.startBy.Sub(e.now) <= stallAfter {
			at = latest(at, g.startBy)
		}
		switch {
		case at.After(e.now):
			e.reserveAt = earliest(e.reserveAt, at)
		case !g.reservation.stalled:
			g.reservation.stalled = true
			e.roomGrew()
		}
	}
}

// grant reports whether the gang got a reservation. If those of younger gangs are in its way, all are soon planned afresh.
func (e *Engine) grant(g *gang, afresh bool) bool {
	r := &reservation{holds: []hold{{queue: g.queue, ledger: share.Reserved, cost: g.demand.cost}}}
	if g.blocked == reasons.Unschedulable {
		if r.assignments = e.forecast(g); r.assignments == nil {
			if !afresh && slices.ContainsFunc(e.reserved, func(other *gang) bool { return compareWaits(g, other) < 0 }) {
				e.replanAt = e.now
			}
			return false
		}
		r.holds = e.holdsFor(g, share.Reserved, r.assignments)
	}
	g.reservation, g.reservedSince, e.reserved = r, cmp.Or(g.reservedSince, e.now), append(e.reserved, g)
	e.lay(r.holds...)
	return true
}

// heads returns the gangs that are due a reservation, oldest first; the first in each line that is not
// due one yet; and when that next changes.
func (e *Engine) heads() (due, early []*gang, next time.Time) {
	for name, lane := range e.line.lanes {
		if lane.head = nil; e.tree.Leaf(name) == nil {
			continue
		}
		for i, g := range lane.waiting {
			if g.blocked == "" || g.claim != nil {
				continue
			}
			from := e.reserveFrom(g)
			if from.After(e.now) {
				next = earliest(next, from)
				if i == 0 && e.declared && g.blocked == reasons.Unschedulable {
					early = append(early, g)
				}
				continue
			}
			if lane.head == nil || waitedLonger(g, lane.head) {
				lane.head = g
			}
			if !g.returned() { // No gang behind it has waited longer.
				break
			}
		}
		if lane.head == nil {
			continue
		}
		switch from := e.ahead(e.stuckFrom(lane.head)); {
		case from.IsZero():
			due = append(due, lane.head)
		case lane.head == lane.waiting[0] && e.declared:
			next, early = earliest(next, from), append(early, lane.head)
		default:
			next = earliest(next, from)
		}
	}
	slices.SortFunc(due, compareWaits)
	return due, early, next
}

// waitedLonger orders the gangs of one line for its reservation. An evicted pod returns to its old place, and so is tried first,
// but it does not take the reservation from a gang that was waiting while it ran. That gang would lose the room that has drained for it.
func waitedLonger(g, other *gang) bool { return g.turn == other.turn && compareWaits(g, other) < 0 }

func compareWaits(a, b *gang) int {
	return cmp.Or(a.waitingSince().Compare(b.waitingSince()), compareIDs(a, b))
}

// comparedNodes is the largest cluster whose nodes are all compared for a reservation, where no run time is declared.
const comparedNodes = 128

// forecast finds the nodes that will be free for the gang soonest, and sets its estimate.
func (e *Engine) forecast(g *gang) []planner.Assignment {
	// Without run times, no node is known to be free sooner than another, so it is seldom worth comparing them all.
	search := planner.Thorough
	switch {
	case e.declared:
	case len(e.machines) > comparedNodes:
		search = planner.Rough
	case len(g.demand.Pods) == 1:
		search = planner.Quick
	}
	e.lift(g.holds...)
	found := e.budgetForecast(g, func() *planner.Eviction {
		return planner.Preempt(e.cluster, e.rules, e.request(g, g.demand), e.leavingPods(g), e.newPool(g, g.demand, forecast, e.rights(g, g.demand)), search)
	})
	e.lay(g.holds...)
	g.forecast = true
	var by int64
	var assignments []planner.Assignment
	if found != nil {
		assignments = found.Assignments
		for _, v := range found.Victims {
			by = max(by, v.Damage.Tier[0])
		}
	}
	var startBy time.Time
	if by > 0 && by < math.MaxInt64 {
		startBy = time.Unix(by, 0).UTC()
	}
	if !startBy.Equal(g.startBy) {
		g.startBy = startBy
		e.line.summon(g)
		e.roomGrew() // The message changes, and so may what can backfill.
	}
	return assignments
}

func (e *Engine) dropReservation(g *gang) {
	if g.reservation != nil {
		e.lift(g.reservation.holds...)
		e.forgetReservation(g)
		e.roomGrew()
	}
	g.startBy, g.forecast = time.Time{}, false
	if lane := e.line.lanes[g.queue]; lane != nil && lane.head == g {
		lane.head, e.reserveAt = nil, e.now
	}
}

// forgetReservation drops a reservation whose holds are lifted. The next in line is then due one.
func (e *Engine) forgetReservation(g *gang) {
	if g.reservation != nil {
		g.reservation, e.reserveAt = nil, e.now
		e.reserved = slices.DeleteFunc(e.reserved, func(other *gang) bool { return other == g })
	}
}

func (e *Engine) liftReservations(gangs []*gang) (undo func()) {
	for _, g := range gangs {
		e.lift(g.reservation.holds...)
	}
	return func() {
		for _, g := range gangs {
			e.lay(g.reservation.holds...)
		}
	}
}

// yields reports whether a reservation gives way to g: to a repair, to a higher priority of
// its own queue, to another queue's gang that is within its quota, and to an older reservation,
// which would otherwise wait for both to drain where two share a node.
func yields(host, g *gang, owed bool) bool {
	return host != g && (g.outranks(host, host.turn.priority, owed) || g.turn.repair || g.reservation != nil && compareWaits(g, host) < 0)
}

// outranks reports whether a waiting gang has the better right to room that is held for a gang of that priority.
// Within a queue the priority decides, and across queues whether the waiting gang is within its quota.
func (g *gang) outranks(other *gang, priority int32, owed bool) bool {
	if other.queue == g.queue {
		return g.turn.priority > priority
	}
	return owed
}

func (e *Engine) yielding(g *gang, owed bool) []*gang {
	return slices.DeleteFunc(slices.Clone(e.reserved), func(host *gang) bool { return !yields(host, g, owed) })
}

// backfills reports whether g may use another gang's reserved room, on the terms that it leaves when that gang can start.
func (e *Engine) backfills(g, host *gang) bool {
	if host == g || g.spec.Preemptible == workload.Never {
		return false
	}
	runtime := g.runtime(g.candidates)
	// A guest that declares a run time stays for all of it, and so must not put off a start that has an estimate.
	if host.reservation.stalled && (runtime == 0 || host.startBy.IsZero()) {
		return true
	}
	return g.spec.Preemptible == workload.Freely || runtime > 0 && !e.now.Add(runtime).After(host.startBy)
}

func (e *Engine) backfillable(g *gang) (hosts []*gang) {
	for _, host := range e.reserved {
		if e.backfills(g, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// hosts lists the other gangs in whose reserved room g may run as a guest.
func (e *Engine) hosts(g *gang, yielding []*gang) []*gang {
	return slices.DeleteFunc(e.backfillable(g), func(host *gang) bool { return slices.Contains(yielding, host) || e.drained(host) })
}

// drained reports whether a gang that has yet to have its turn will find its reserved room free.
func (e *Engine) drained(g *gang) bool {
	return g.inLine > 0 && !slices.ContainsFunc(g.reservation.holds, func(h hold) bool { return e.cluster.Overbooked(h.node) })
}

// exactPlaces is how far down the line places are given exactly. Beyond it each start would rewrite every pod.
const exactPlaces = 20

// outlook ends a message with the gang's place in line, and what is known of its start.
func (e *Engine) outlook(g *gang, reason reasons.Reason) string {
	switch {
	case reason != reasons.Unschedulable && reason != reasons.QueueLimit:
		return ""
	case !g.fits:
		return "; it would not fit even if all of Muster's other work ended"
	case !g.possible:
		return "; it is too large for its queue even when that is empty"
	}
	ahead := g.place()
	text := fmt.Sprintf("; it is number %d in queue %s", ahead+1, g.queue)
	if ahead >= exactPlaces {
		round := exactPlaces
		for round*2 <= ahead {
			round *= 2
		}
		text = fmt.Sprintf("; at least %d gangs are ahead of it in queue %s", round, g.queue)
	}
	if g.reservation != nil && len(g.reservation.assignments) > 0 {
		text += ", with nodes held for it"
	}
	if g.startBy.After(e.now) && (ahead == 0 || g.reservation != nil) {
		text += ", and should start by " + g.startBy.Format(time.RFC3339)
	}
	return text
}

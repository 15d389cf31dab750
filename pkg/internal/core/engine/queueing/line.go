// Package queueing decides whose turn it is, and when a gang that was refused gets another.
//
// A gang in line is active or parked. An active gang is due a turn. A parked gang has been refused, and stands aside
// until something changes, so that it blocks nobody. These are kube-scheduler's active queue and unschedulable pool.
package queueing

import (
	"cmp"
	"container/heap"
	"iter"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// ExactPositions is how far down a line places are given exactly. Beyond it each start would rewrite every pod.
const ExactPositions = 20

// Line has the waiting gangs of every queue.
type Line struct {
	store *state.Store
	lanes map[quota.Name]*lane
	// repairs are active gangs too, but go before those of any lane.
	repairs byTurn
	// active counts the gangs in the lanes' heaps.
	active int
	// current is the lane whose turn it was. It keeps the turn while its gangs are refused.
	current *lane
	// parked has the gangs that are in no equivalence class.
	parked      sets.Set[*entry]
	classes     classes
	submissions submissions
	retries     retries
	// placing is the effort of this round's placements.
	placing time.Duration
	// nextRound is when an active gang that had to wait may go, and nextLongTurn when one of those is due.
	nextRound, nextLongTurn *timers.Timer
	isBooker                func(quota.Name) bool
	overUserLimit           func(*state.Gang) bool
}

// lane has the gangs of one queue.
type lane struct {
	// waiting has the active and the parked, in turn.
	waiting []*state.Gang
	// front has the gangs that were first when their messages were last refreshed.
	front  []*state.Gang
	users  map[quota.User]*user
	active byFirstTurn
	// due counts its active gangs, and dueRepairs the repairs among them.
	due, dueRepairs int
	// pausedUntil is set while they wait for a dry run.
	pausedUntil time.Time
	pace        pace
	longTurns   longTurns
}

// entry is what the line knows of a gang.
type entry struct {
	gang *state.Gang
	// lane is nil while the gang is not in line.
	lane *lane
	// user is nil then too, and for a repair.
	user *user
	// active is set while it is in a heap, at index.
	active bool
	index  int
	// deferred is set while it is active, if it lets those go first that have never been refused. promoted does the opposite.
	deferred, promoted bool
	// forBooking is set during a turn that it has ahead of other queues, and so only for booked room. bookingTried is set until its next.
	forBooking, bookingTried bool
	// parkedIn is the group that it waits in, and triedFor the one for which it is having a turn.
	parkedIn, triedFor *group
	// footprint is that of its pods, while it is in a group.
	footprint workload.Footprint
	// lackedRoomIn is the generation in which it was last refused for lack of room, if that is why it is parked.
	lackedRoomIn int
	// nominated and reserved say which room is held for it.
	nominated, reserved bool
	backOff             backOff
	search              search
	trial               trial
}

var entries = state.NewGangKey[entry]()

// New returns an empty line.
func New(store *state.Store) *Line {
	l := &Line{
		store: store, lanes: map[quota.Name]*lane{}, parked: sets.New[*entry](), classes: newClasses(), submissions: newSubmissions(),
		isBooker:  func(quota.Name) bool { return false },
		nextRound: store.Timers.New(), nextLongTurn: store.Timers.New(),
	}
	l.retries = newRetries(l)
	store.Timers.Every(store.Queues.HistoryStep(), l.refreshStandings)
	return l
}

func (l *Line) laneOf(queue quota.Name) *lane {
	if l.lanes[queue] == nil {
		l.lanes[queue] = &lane{users: map[quota.User]*user{}}
	}
	return l.lanes[queue]
}

// Add puts a gang in line, and makes it active. Its surplus waits behind other gangs, unless surplusFirst is set.
func (l *Line) Add(g *state.Gang, surplusFirst bool) {
	if l.submissions.updatedAt.Before(l.store.Now) { // A sweep proves long by time alone, and the gang may have to pass it.
		l.updateSetbacks()
	}
	surplus, lastPriority := g.Shortfall() == 0, g.Turn.Priority
	g.Turn = state.Turn{Repair: g.Phase() == v1alpha1.GangRepairing, Surplus: surplus, Last: surplus && !surplusFirst, Priority: math.MinInt32}
	for _, p := range g.Pending {
		g.Turn.Priority = max(g.Turn.Priority, g.PriorityOf(p.Info))
	}
	e := entries.Of(g)
	if e.gang != nil && g.Turn.Priority != lastPriority {
		l.VictimsChanged() // The places of the others change too.
	}
	e.gang, e.lane = g, l.laneOf(g.Queue)
	if !g.Turn.Repair {
		l.join(e)
	}
	l.startWaiting(e)
	e.lane.waiting = slices.Insert(e.lane.waiting, e.position(), g)
	l.activate(e)
}

// Remove takes a gang out of line, if it is there.
func (l *Line) Remove(g *state.Gang) {
	e := entries.Of(g)
	if e.lane == nil {
		return
	}
	l.parked.Delete(e)
	e.lackedRoomIn = 0
	l.classes.leave(e)
	l.tryNextAfter(e)
	if e.active {
		l.deactivate(e)
	}
	at := e.position()
	e.lane.waiting = slices.Delete(e.lane.waiting, at, at+1)
	e.leaveUser()
	l.stopWaiting(e)
	e.lane.front = slices.DeleteFunc(e.lane.front, func(other *state.Gang) bool { return other == g })
	e.lane = nil
}

// sortAgain is for lanes in which the order of many gangs has changed.
func (l *Line) sortAgain(lanes sets.Set[*lane]) {
	if len(lanes) == 0 {
		return
	}
	for lane := range lanes {
		slices.SortFunc(lane.waiting, state.CompareTurns)
		for _, u := range lane.users {
			heap.Init(&u.active)
		}
		heap.Init(&lane.active)
	}
	for g := range l.classes.groups {
		if len(g.members) > 1 && lanes.Has(g.members[0].lane) {
			slices.SortFunc(g.members, func(a, b *entry) int { return state.CompareTurns(b.gang, a.gang) })
		}
	}
}

// Contains reports whether the gang is in line.
func (l *Line) Contains(g *state.Gang) bool { return entries.Of(g).lane != nil }

// IsActive reports whether the gang is due a turn.
func (l *Line) IsActive(g *state.Gang) bool { return entries.Of(g).active }

// Ahead counts the gangs of its queue that are ahead of one that is in line.
func (l *Line) Ahead(g *state.Gang) int { return entries.Of(g).position() }

func (e *entry) position() int {
	at, _ := slices.BinarySearchFunc(e.lane.waiting, e.gang, state.CompareTurns)
	return at
}

// Waiting returns a queue's gangs in turn. The caller must not change it.
func (l *Line) Waiting(queue quota.Name) []*state.Gang {
	if lane := l.lanes[queue]; lane != nil {
		return lane.waiting
	}
	return nil
}

// Length counts them.
func (l *Line) Length(queue quota.Name) int { return len(l.Waiting(queue)) }

// Queues yields each queue that has had gangs in line, with those that it has now.
func (l *Line) Queues() iter.Seq2[quota.Name, []*state.Gang] {
	return func(yield func(quota.Name, []*state.Gang) bool) {
		for name, lane := range l.lanes {
			if !yield(name, lane.waiting) {
				return
			}
		}
	}
}

// OtherQueuesActive reports whether a gang of another queue than this one's is due a turn.
func (l *Line) OtherQueuesActive(g *state.Gang) bool {
	own := entries.Of(g).lane
	return l.active != own.due-own.dueRepairs
}

// SetHeld tells the line which room is held for a gang. Such gangs keep their turns when their queue falls behind.
func (l *Line) SetHeld(g *state.Gang, nominated, reserved bool) {
	e := entries.Of(g)
	switch {
	case reserved && !e.reserved:
		l.retries.reservations++
	case e.reserved && !reserved:
		l.retries.reservations--
	}
	e.nominated, e.reserved = nominated, reserved
}

// Next takes out the gang whose turn it is, if any may go: repairs first, and then by the queues' shares.
// The turn must end with Park, Requeue or the like, or with the gang being reconciled.
func (l *Line) Next() *state.Gang {
	e := l.firstRepair()
	if e == nil && l.active > 0 {
		first := ordinary
		if !l.offers(l.current) {
			l.current, first = l.neediest(l.store.Queues.Root())
		}
		if l.current != nil {
			e = l.current.active.first()
			e.forBooking = first == booker
		}
		if first == booker {
			l.current = nil
		}
	}
	if e == nil {
		return nil
	}
	l.deactivate(e)
	return e.gang
}

func (l *Line) firstRepair() (first *entry) {
	if len(l.repairs) > 0 && l.mayGo(l.repairs[0]) {
		return l.repairs[0]
	}
	for _, e := range l.repairs {
		if l.mayGo(e) && (first == nil || state.CompareTurns(e.gang, first.gang) < 0) {
			first = e
		}
	}
	return first
}

func (l *Line) offers(lane *lane) bool {
	return lane != nil && len(lane.active) > 0 && l.mayGo(lane.active.first())
}

// precedence comes before the queues' shares. The lower goes first.
type precedence int

const (
	// A booker goes first, or its room would be lent just before it asked for it.
	booker precedence = iota
	ordinary
	overBudget
)

// SetBookers gives the test for the queues that have booked room which they do not use.
func (l *Line) SetBookers(isBooker func(quota.Name) bool) { l.isBooker = isBooker }

// neediest returns the lane, of those below a queue that have a gang that may go, whose turn it is.
func (l *Line) neediest(q *quota.Queue) (best *lane, first precedence) {
	if lane := l.lanes[q.Name]; len(q.Children) == 0 && l.offers(lane) {
		switch {
		case l.isBooker(q.Name) && !lane.active.first().bookingTried:
			return lane, booker
		case q.OverBudget():
			return lane, overBudget
		}
		return lane, ordinary
	}
	var winner quota.Contender
	first = ordinary
	for _, child := range q.Children {
		lane, own := l.neediest(child)
		if lane == nil {
			continue
		}
		contender := quota.Contender{Queue: child}
		if len(child.Children) == 0 { // Whichever gang is first, or the order would depend on whose turns are skipped.
			contender.Reserved = l.store.Reserved(child.Name)
		}
		if best == nil || cmp.Or(cmp.Compare(own, first), quota.Compare(contender, winner), state.CompareAges(lane.active.first().gang, best.active.first().gang)) < 0 {
			best, winner, first = lane, contender, own
		}
	}
	return best, first
}

// OnlyForBooking reports whether the gang has its present turn ahead of other queues, and so may take only booked room.
func (l *Line) OnlyForBooking(g *state.Gang) bool { return entries.Of(g).forBooking && !g.Turn.Repair }

// RequeueByShare ends such a turn. The gang has the next when its queue's share says.
func (l *Line) RequeueByShare(g *state.Gang) {
	l.Requeue(g)
	entries.Of(g).bookingTried = true
}

// Promote gives an active gang the next turn of its queue and priority.
func (l *Line) Promote(g *state.Gang) {
	if e := entries.Of(g); e.active {
		l.deactivate(e)
		e.promoted = true
		l.activate(e)
	}
}

// Requeue ends a turn that is to be had again as soon as the gang's queue may go on.
func (l *Line) Requeue(g *state.Gang) { l.activate(entries.Of(g)) }

// Park ends a turn whose refusal holds for this gang alone.
func (l *Line) Park(g *state.Gang) {
	e := entries.Of(g)
	l.parked.Insert(e)
	l.tryNextAfter(e)
}

func (l *Line) anyParked() bool { return len(l.parked)+len(l.classes.groups) > 0 }

// Pause keeps a queue's gangs from having turns until then. The zero time ends that.
func (l *Line) Pause(queue quota.Name, until time.Time) { l.laneOf(queue).pausedUntil = until }

// Paused reports whether the queue of a gang in line is paused.
func (l *Line) Paused(g *state.Gang) bool { return entries.Of(g).lane.pausedUntil.After(l.store.Now) }

func (l *Line) activate(e *entry) {
	e.active, e.bookingTried = true, false
	e.lane.due++
	if e.gang.Turn.Repair {
		heap.Push(&l.repairs, e)
		e.lane.dueRepairs++
		return
	}
	e.lane.active.add(e)
	l.active++
}

func (l *Line) deactivate(e *entry) {
	if e.gang.Turn.Repair {
		heap.Remove(&l.repairs, e.index)
		e.lane.dueRepairs--
	} else {
		e.lane.active.remove(e)
		l.active--
	}
	e.lane.due--
	e.active, e.deferred, e.promoted = false, false, false
}

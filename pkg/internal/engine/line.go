package engine

import (
	"cmp"
	"container/heap"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// line is the order in which gangs are tried. A refused gang stands aside until something changes,
// so it blocks nobody.
type line struct {
	repairs gangHeap[byTurn]
	lanes   map[share.Name]*lane
	// current is the lane whose turn it was. It keeps the turn while its gangs are refused.
	current *lane
	// ready counts the gangs in the lanes' heaps.
	ready  int
	parked map[*gang]struct{}
	crowds map[crowdKey]*crowd
	// resumeAt is when the parked gangs get another turn. It is zero if none is due.
	resumeAt time.Time
}

// lane has the gangs of one queue.
type lane struct {
	ready gangHeap[byTurn]
	// waiting has the ready and the parked, in turn.
	waiting []*gang
	// head is the gang that is due a reservation, whether or not there is room for one.
	head *gang
	// lastUnheld is the gang that last gave up the room for its late pods.
	lastUnheld *gang
	// movedAt is when a gang at the front last started.
	movedAt time.Time
	// running has the gangs that could be evicted, least damage first.
	running []*gang
	// cpuOnGPUNodes counts those of them whose tenure says so.
	cpuOnGPUNodes int
	// due counts its gangs that are ready, repairs included.
	due int
	// dryRunUntil is set while they wait for a DryRun.
	dryRunUntil time.Time
	longTurns   longTurns
	pace
}

// position is a gang's place in the line and among the alarms.
type position struct {
	turn turn
	// lane is set while the gang is among its waiting.
	lane *lane
	// crowd is the one that it waits in, and scouts the one that it is being tried for.
	crowd, scouts *crowd
	// deniedIn is the hearing in which it was last refused for lack of room, if that is why it stands aside.
	deniedIn int
	// These are one more than the index in a heap, so that 0 means outside it.
	inLine, inAlarms int
	alarm            time.Time
	// defers is set while the gang is ready, if it lets those go first that have never been refused.
	defers bool
	searches
	// passedDryRun stands until the gang is placed.
	passedDryRun bool
}

// turn is fixed while the gang is in line.
type turn struct {
	// repair is set for a gang that has lost members, and surplus for one that has reached its minimum.
	repair, surplus bool
	// last is set for surplus, but for that of an unheld gang, which has waited for those pods already.
	last     bool
	priority int32
}

func (l *line) laneOf(queue share.Name) *lane {
	if l.lanes[queue] == nil {
		l.lanes[queue] = &lane{}
	}
	return l.lanes[queue]
}

func (l *line) length(queue share.Name) int {
	if lane := l.lanes[queue]; lane != nil {
		return len(lane.waiting)
	}
	return 0
}

func (l *line) add(g *gang, missing int) {
	g.turn = turn{repair: missing > 0 && len(g.holders)+len(g.holds) > 0, surplus: missing == 0, last: missing == 0 && !g.unheld(), priority: math.MinInt32}
	for _, p := range g.candidates {
		g.turn.priority = max(g.turn.priority, p.Priority)
	}
	g.lane = l.laneOf(g.queue)
	g.lane.waiting = slices.Insert(g.lane.waiting, g.place(), g)
	l.push(g)
}

// place counts the gangs of its queue that are ahead of it.
func (g *gang) place() int {
	i, _ := slices.BinarySearchFunc(g.lane.waiting, g, compareTurns)
	return i
}

func (l *line) push(g *gang) {
	g.lane.due++
	if g.turn.repair {
		heap.Push(&l.repairs, g)
		return
	}
	heap.Push(&g.lane.ready, g)
	l.ready++
}

func (l *line) pull(g *gang) {
	g.lane.due--
	defer func() { g.defers = false }()
	if g.turn.repair {
		heap.Remove(&l.repairs, g.inLine-1)
		return
	}
	heap.Remove(&g.lane.ready, g.inLine-1)
	l.ready--
}

func (l *line) remove(g *gang) {
	delete(l.parked, g)
	g.deniedIn = 0
	l.leaveCrowd(g)
	l.relieve(g)
	if g.inLine > 0 {
		l.pull(g)
	}
	if g.lane != nil {
		at := g.place()
		g.lane.waiting, g.lane = slices.Delete(g.lane.waiting, at, at+1), nil
	}
}

// next takes out the gang whose turn it is, if any may go: repairs first, and then by the queues' shares.
func (l *line) next(tree *share.Tree, mayGo func(*gang) bool) *gang {
	g := l.firstRepair(mayGo)
	if g == nil && l.ready > 0 {
		if !l.current.offers(mayGo) {
			l.current = l.neediest(tree.Root(), mayGo)
		}
		if l.current != nil {
			g = l.current.ready[0]
		}
	}
	if g != nil {
		l.pull(g)
	}
	return g
}

func (l *line) firstRepair(mayGo func(*gang) bool) (first *gang) {
	if len(l.repairs) > 0 && mayGo(l.repairs[0]) {
		return l.repairs[0]
	}
	for _, g := range l.repairs {
		if mayGo(g) && (first == nil || compareTurns(g, first) < 0) {
			first = g
		}
	}
	return first
}

// offers is false of a nil lane.
func (l *lane) offers(mayGo func(*gang) bool) bool {
	return l != nil && len(l.ready) > 0 && mayGo(l.ready[0])
}

// neediest returns the lane, of those below a queue that have a gang that may go, whose turn it is.
func (l *line) neediest(q *share.Queue, mayGo func(*gang) bool) (best *lane) {
	if lane := l.lanes[q.Name]; len(q.Children) == 0 && lane.offers(mayGo) {
		return lane
	}
	var winner *share.Queue
	for _, child := range q.Children {
		if lane := l.neediest(child, mayGo); lane != nil && (best == nil || cmp.Or(share.Compare(child, winner), compareAges(lane.ready[0], best.ready[0])) < 0) {
			best, winner = lane, child
		}
	}
	return best
}

func (l *line) park(g *gang) {
	l.parked[g] = struct{}{}
	l.relieve(g)
}

// aside reports whether any gang has been refused and stands aside.
func (l *line) aside() bool { return len(l.parked)+len(l.crowds) > 0 }

// resumeBy ignores the zero time.
func (l *line) resumeBy(deadline time.Time) { l.resumeAt = earliest(l.resumeAt, deadline) }

// resume reports whether the parked gangs were due. Only those that are picked get a turn.
func (l *line) resume(now time.Time, picked func(*gang) bool) bool {
	if l.resumeAt.IsZero() || l.resumeAt.After(now) {
		return false
	}
	l.resumeAt, l.current = time.Time{}, nil
	l.resumeOnly(picked)
	return true
}

func (l *line) resumeOnly(picked func(*gang) bool) {
	for g := range l.parked {
		if picked(g) {
			delete(l.parked, g)
			g.defers = g.mustDefer()
			l.push(g)
		}
	}
	for _, c := range l.crowds {
		if !c.scouting && picked(c.first()) {
			c.first().defers = c.first().mustDefer()
			l.scout(c)
		}
	}
}

// call makes one gang of the line ready, wherever it stands.
func (l *line) call(g *gang) {
	if g.inLine == 0 {
		l.summon(g)
		delete(l.parked, g)
		l.push(g)
	}
}

type byTurn struct{}

func (byTurn) index(g *gang) *int { return &g.inLine }

func (byTurn) before(a, b *gang) bool {
	if a.defers != b.defers {
		return b.defers
	}
	return compareTurns(a, b) < 0
}

func compareTurns(a, b *gang) int {
	switch {
	case a.turn.repair != b.turn.repair:
		return firstIf(a.turn.repair)
	case a.turn.priority != b.turn.priority:
		return firstIf(a.turn.priority > b.turn.priority)
	case a.turn.last != b.turn.last:
		return firstIf(b.turn.last)
	}
	return compareAges(a, b)
}

func firstIf(condition bool) int {
	if condition {
		return -1
	}
	return 1
}

// compareAges is a total order, so that equal histories give equal decisions.
func compareAges(a, b *gang) int {
	if order := a.since.Compare(b.since); order != 0 {
		return order
	}
	return compareIDs(a, b)
}

func compareIDs(a, b *gang) int {
	return cmp.Or(cmp.Compare(a.id.Namespace, b.id.Namespace), cmp.Compare(a.id.Name, b.id.Name), cmp.Compare(a.id.Scope, b.id.Scope), cmp.Compare(a.id.Lone, b.id.Lone))
}

package engine

import (
	"cmp"
	"container/heap"
	"math"
	"time"
)

// line is the order in which gangs are tried. A refused gang stands aside until something changes,
// so it blocks nobody.
type line struct {
	ready  gangHeap[byTurn]
	parked map[*gang]struct{}
	// resumeAt is when the parked gangs get another turn. It is zero if none is due.
	resumeAt time.Time
}

// position is a gang's place in the line and among the alarms.
type position struct {
	turn turn
	// These are one more than the index in a heap, so that 0 means outside it.
	inLine, inAlarms int
	alarm            time.Time
}

// turn is fixed while the gang is in line.
type turn struct {
	// repair is set for a gang that is bound below its minimum, and surplus for one that has reached it.
	repair, surplus bool
	priority        int32
}

func (l *line) add(g *gang, missing int) {
	g.turn = turn{repair: missing > 0 && len(g.holders) > 0, surplus: missing == 0, priority: math.MinInt32}
	for _, p := range g.candidates {
		g.turn.priority = max(g.turn.priority, p.Priority)
	}
	heap.Push(&l.ready, g)
}

func (l *line) remove(g *gang) {
	delete(l.parked, g)
	if g.inLine > 0 {
		heap.Remove(&l.ready, g.inLine-1)
	}
}

// next takes out the gang whose turn it is, if any.
func (l *line) next() *gang {
	if len(l.ready) == 0 {
		return nil
	}
	g := l.ready[0]
	heap.Pop(&l.ready)
	return g
}

func (l *line) park(g *gang) {
	if l.parked == nil {
		l.parked = map[*gang]struct{}{}
	}
	l.parked[g] = struct{}{}
}

func (l *line) resumeBy(deadline time.Time) {
	if len(l.parked) > 0 {
		l.resumeAt = earliest(l.resumeAt, deadline)
	}
}

func (l *line) resume(now time.Time) {
	if l.resumeAt.IsZero() || l.resumeAt.After(now) {
		return
	}
	for g := range l.parked {
		heap.Push(&l.ready, g)
	}
	clear(l.parked)
	l.resumeAt = time.Time{}
}

type byTurn struct{}

func (byTurn) index(g *gang) *int { return &g.inLine }

func (byTurn) before(a, b *gang) bool {
	switch {
	case a.turn.repair != b.turn.repair:
		return a.turn.repair
	case a.turn.priority != b.turn.priority:
		return a.turn.priority > b.turn.priority
	case a.turn.surplus != b.turn.surplus:
		return b.turn.surplus
	}
	return older(a, b)
}

// older is a total order, so that equal histories give equal decisions.
func older(a, b *gang) bool {
	if !a.since.Equal(b.since) {
		return a.since.Before(b.since)
	}
	return cmp.Or(cmp.Compare(a.id.Namespace, b.id.Namespace), cmp.Compare(a.id.Name, b.id.Name), cmp.Compare(a.id.Lone, b.id.Lone)) < 0
}

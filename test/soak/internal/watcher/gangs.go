package watcher

import (
	"cmp"
	"slices"
	"time"
)

type gang struct {
	// name is as in Muster's messages, such as "gang team/train".
	name, queue string
	size        int
	// members has every pod that the gang ever had.
	members []*pod
	story   []string
	// spells are the times that it was partly bound.
	spells []*spell
	// wanted is the last counted time at which a member waited.
	waiting bool
	wanted  time.Duration
}

// spell is one time that something held, such as that a gang had members on nodes, and fewer than its size.
type spell struct {
	// began and ended are in counted time. A notice puts began off.
	began, ended time.Duration
	// from and until enclose, on the wall clock, all the time that the scheduler can have known of it.
	from, until time.Time
	// over is when it ended, or zero.
	over time.Time
}

// answered takes in the answer to a probe that was sent at that time.
func (s *spell) answered(sent, now time.Time) {
	if !s.over.IsZero() && s.until.IsZero() && sent.After(s.over) {
		s.until = now
	}
}

// longest is the most that the scheduler can take it to have lasted.
func (s *spell) longest(now time.Time) time.Duration { return cmp.Or(s.until, now).Sub(s.from) }

// recent reports whether the scheduler's answer to a spell may still be on its way.
func (l *Ledger) recent(s *spell) bool { return s.over.IsZero() || l.Counted-s.ended <= l.rules.Lag }

func (g *gang) current() *spell {
	if n := len(g.spells); n > 0 && g.spells[n-1].over.IsZero() {
		return g.spells[n-1]
	}
	return nil
}

// count gives the members that run, and those that count toward the minimum.
func (g *gang) count() (running, present int) {
	for i, p := range g.members {
		if p.runs() {
			running++
		}
		// A Job that missed a success makes another pod in its place.
		if p.runs() || p.succeeded && !slices.ContainsFunc(g.members[i:], p.twin) {
			present++
		}
	}
	return running, present
}

func (l *Ledger) review(g *gang) {
	if g.waiting {
		g.wanted = l.Counted
	}
	g.waiting = slices.ContainsFunc(g.members, (*pod).waits)
	running, present := g.count()
	switch s, short := g.current(), running > 0 && present < g.size; {
	case short && s == nil:
		g.spells = append(g.spells, &spell{began: l.Counted, from: l.proved})
	case !short && s != nil:
		s.ended, s.over = l.Counted, l.now()
	}
}

// checkWhole follows the answer to a probe that was sent at that time.
func (l *Ledger) checkWhole(g *gang, sent time.Time) {
	for _, s := range g.spells {
		s.answered(sent, l.now())
	}
	s := g.current()
	if s == nil {
		return
	}
	// A gang that is saving its work is neither repaired nor released.
	if slices.ContainsFunc(g.members, func(p *pod) bool { return p.runs() && p.notice().After(sent) }) {
		s.began = l.Counted
	}
	lasted := l.Counted - s.began
	l.LongestPartlyBound = max(l.LongestPartlyBound, lasted)
	if lasted > l.rules.Repair+l.rules.Lag {
		_, present := g.count()
		l.violate(PartlyBound, g, "%s has had %d of its %d pods for %s", g.name, present, g.size, lasted)
	}
}

// Members counts a gang's pods that run, and those that run or have succeeded.
func (l *Ledger) Members(namespace, name string) (running, present int) {
	if g := l.gangs["gang "+namespace+"/"+name]; g != nil {
		return g.count()
	}
	return 0, 0
}

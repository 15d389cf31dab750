package engine

import (
	"container/heap"
	"time"
)

// alarms has the gangs that need a review at a set time, news or not.
type alarms struct{ gangs gangHeap[byAlarm] }

// set replaces the gang's alarm. The zero time clears it.
func (a *alarms) set(g *gang, at time.Time) {
	if g.inAlarms > 0 {
		heap.Remove(&a.gangs, g.inAlarms-1)
	}
	if g.alarm = at; !at.IsZero() {
		heap.Push(&a.gangs, g)
	}
}

func (a *alarms) next() time.Time {
	if len(a.gangs) == 0 {
		return time.Time{}
	}
	return a.gangs[0].alarm
}

// due takes out the gangs whose time has come.
func (a *alarms) due(now time.Time) (gangs []*gang) {
	for len(a.gangs) > 0 && !a.next().After(now) {
		gangs = append(gangs, a.gangs[0])
		heap.Pop(&a.gangs)
	}
	return gangs
}

type byAlarm struct{}

func (byAlarm) index(g *gang) *int     { return &g.inAlarms }
func (byAlarm) before(a, b *gang) bool { return a.alarm.Before(b.alarm) }

package queueing

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
)

// This file decides when parked gangs get another turn. The other parts of the engine say what has changed,
// by RoomGrew, RoomShrank and RulesChanged, or name a time at which an answer will, by RetryBy.

type retries struct {
	// generation counts, from 1, the times that every parked gang has become due a full turn.
	generation int
	// retry is when the parked gangs are next looked at.
	retry *timers.Timer
	// recheck is a second look, for a change that the filters' own caches may hear of after we do.
	recheck *timers.Timer
	// refresh is when the figures in messages are brought up to date.
	refresh *timers.Timer
	// replan is when reservations and estimates are worked out afresh.
	replan *timers.Timer
	// reservations counts the gangs that have one.
	reservations int
}

func newRetries(l *Line) retries {
	all := &l.store.Timers
	return retries{
		generation: 1,
		retry:      all.New().WakeOnlyIf(l.anyParked),
		recheck:    all.NewFunc(l.RoomGrew),
		refresh:    all.New().WakeOnlyIf(l.anyParked),
		replan:     all.New(),
	}
}

// RetryBy has the parked gangs looked at by that time. It ignores zero.
func (l *Line) RetryBy(at time.Time) { l.retries.retry.SetBy(at) }

// RoomGrew is for any change that may let a parked gang start.
func (l *Line) RoomGrew() { l.roomChanged(0) }

// RoomShrank is for a change that is unlikely to. It still may, as where a gang must be near a new pod.
func (l *Line) RoomShrank() { l.roomChanged(state.RefreshAfter) }

// VictimsChanged is for a change to what parked gangs may evict.
func (l *Line) VictimsChanged() { l.roomChanged(state.RefreshAfter) }

func (l *Line) roomChanged(delay time.Duration) {
	l.classes.forgetRefusals()
	l.RetryBy(l.store.Now.Add(delay))
	l.retries.refresh.SetBy(l.store.Now.Add(l.store.Options.Lag))
}

// RoomVacated is RoomGrew for room that a pod or a claim has given up, which also bears on reservations.
func (l *Line) RoomVacated() {
	l.RoomGrew()
	l.ReplanInDueCourse()
}

// ReplanInDueCourse is ReplanWithin for a change that is not urgent.
// Without run times there is no estimate to keep fresh, and one node is seldom known to be better than another.
func (l *Line) ReplanInDueCourse() {
	interval := 10 * time.Minute
	if l.store.RuntimesDeclared {
		interval = 30 * time.Second
	}
	// Each takes a forecast, so many are planned less often, at about the same cost in all.
	const reservationsPerInterval = 16
	l.ReplanWithin(interval * time.Duration(1+max(0, l.retries.reservations-1)/reservationsPerInterval))
}

// RulesChanged is for a change after which nothing that was learnt about any gang can be relied on.
func (l *Line) RulesChanged() {
	l.store.Versions.Rules++
	l.RetryAllInFull()
	for g := range l.classes.groups {
		for _, e := range slices.Clone(g.members) {
			l.RetryInFull(e.gang)
		}
	}
	l.RoomGrew()
	l.ReplanWithin(state.RefreshAfter)
	l.store.ReportQueuesSoon()
}

// RecheckSoon has the parked gangs looked at once more, shortly.
func (l *Line) RecheckSoon() { l.retries.recheck.SetBy(l.store.Now.Add(state.RefreshAfter)) }

// ReplanWithin has all the reservations and estimates worked out afresh, within that time.
func (l *Line) ReplanWithin(delay time.Duration) {
	if l.anyParked() || l.active > 0 {
		l.retries.replan.SetBy(l.store.Now.Add(delay))
	}
}

// ReplanTimer expires when that is due. Package reservation stops it.
func (l *Line) ReplanTimer() *timers.Timer { return l.retries.replan }

// Generation changes whenever every parked gang becomes due a full turn.
func (l *Line) Generation() int { return l.retries.generation }

// RetryAllInFull keeps every parked gang's next turn from being skipped.
func (l *Line) RetryAllInFull() { l.retries.generation++ }

// RetryInFull has a gang get a turn of its own when parked gangs are next looked at, and keeps that from being skipped.
func (l *Line) RetryInFull(g *state.Gang) {
	e := entries.Of(g)
	e.lackedRoomIn = 0
	if e.parkedIn != nil {
		l.classes.leave(e)
		l.parked.Insert(e)
	}
}

// NoteLackOfRoom records that only more room would change the gang's refusal.
func (l *Line) NoteLackOfRoom(g *state.Gang) { entries.Of(g).lackedRoomIn = l.retries.generation }

// LacksOnlyRoom reports whether that still holds.
func (l *Line) LacksOnlyRoom(g *state.Gang) bool {
	return entries.Of(g).lackedRoomIn == l.retries.generation
}

// RefreshMessages gives a turn to each gang whose message has figures in it, if that is due. It reports whether it was.
func (l *Line) RefreshMessages() bool {
	if !l.retries.refresh.Expired(l.store.Now) {
		return false
	}
	l.retries.refresh.Stop()
	l.RetryAllInFull()
	for _, lane := range l.lanes {
		for _, g := range lane.front { // Those that have been passed must no longer give their old place.
			l.RetryInFull(g)
		}
		lane.front = append(lane.front[:0], lane.waiting[:min(len(lane.waiting), ExactPositions)]...)
		for _, g := range lane.front {
			l.RetryInFull(g)
		}
	}
	l.RetryBy(l.store.Now)
	return true
}

// Retry makes the parked gangs active, if that is due, but for those whose refusal surely stands.
func (l *Line) Retry(refusalStands func(*state.Gang) bool) {
	if !l.retries.retry.Expired(l.store.Now) {
		return
	}
	l.retries.retry.Stop()
	l.current = nil
	l.updateSetbacks()
	if l.budgeted() {
		l.activateParked(l.keepsUp) // Whether a refusal stands is left to the gang's turn, where that effort is charged.
	} else {
		l.activateParked(func(e *entry) bool { return !refusalStands(e.gang) })
	}
	l.classes.forgetRefusals()
}

func (l *Line) activateParked(picked func(*entry) bool) {
	for e := range l.parked {
		if picked(e) {
			l.parked.Delete(e)
			e.deferred = e.mustDefer()
			l.activate(e)
		}
	}
	for g := range l.classes.groups {
		g.passed = g.passed[:0]
		if g.trying {
			continue
		}
		at := l.nextOpen(g, len(g.members)-1)
		for at >= 0 && !picked(g.members[at]) {
			g.pass(g.members[at].footprint)
			at = l.nextOpen(g, at-1)
		}
		l.tryMember(g, at, true)
	}
}

package queueing

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Gangs that must get the same answer form an equivalence class, and the class keeps that answer.
// A gang that joins takes it over with no search. When room falls free, only the first of the class has a turn,
// and the next only if that one fares differently. So a backlog costs about as much as one gang.
//
// Gangs that differ only in CPU and memory are parked together too. A refusal then speaks only for those that ask for no less.

// ClassKey is equal for the gangs of one class.
type ClassKey struct {
	// Pods is a digest of what they ask for.
	Pods  string
	Queue quota.Name
	// User is set only if a limit on that user keeps them off some products.
	User quota.User
	// Priority is theirs in line, and Preempting the one with which they may evict.
	Priority, Preempting int32
	Preemptible          workload.Preemptible
	// Horizon is their run time, if any node has maintenance or a booking to come.
	Horizon time.Duration
	// Notice and Grace are the time that they take to leave, if any room is booked.
	Notice, Grace time.Duration
	// Volumes is zero where no volume was in the way.
	Volumes workload.Volumes
}

// Circumstances are what a refusal depends on, and time changes for each gang of a class.
type Circumstances struct {
	// Backfills counts the reservations that the gang may use.
	Backfills              int
	QuotaOverdue, HoldsOut bool
}

// Rank sets apart the gangs of a class for which the first cannot speak.
// Of the same rank, the first has the first right to any room, and equal run times backfill alike.
type Rank struct {
	Runtime time.Duration
	// WithinQuota is set only near the head of the line, so that a long one is not regrouped whenever its queue touches its quota.
	WithinQuota bool
}

type class struct {
	key ClassKey
	// refusals are those since room, rules or shares last changed.
	refusals map[Circumstances]*state.Refusal
	groups   map[Rank]*group
}

// group is the parked gangs of one class and rank.
type group struct {
	class *class
	rank  Rank
	// members are in reverse turn, so that the first is the cheapest to take out.
	members []*entry
	// trying is set while one that has been taken out has its turn.
	trying bool
	// passed has the smallest footprints of the members that have been refused, or had no turn, since the group was last looked at.
	passed []workload.Footprint
	// least is no larger than any member's.
	least workload.Footprint
}

type classes struct {
	byKey map[ClassKey]*class
	// groups has those of every class, and refused the classes that have refusals.
	groups  sets.Set[*group]
	refused []*class
}

func newClasses() classes { return classes{byKey: map[ClassKey]*class{}, groups: sets.New[*group]()} }

func (cs *classes) ensure(key ClassKey) *class {
	if cs.byKey[key] == nil {
		cs.byKey[key] = &class{key: key, refusals: map[Circumstances]*state.Refusal{}, groups: map[Rank]*group{}}
	}
	return cs.byKey[key]
}

func (cs *classes) removeIfUnused(c *class) {
	if len(c.groups)+len(c.refusals) == 0 {
		delete(cs.byKey, c.key)
	}
}

func (cs *classes) removeIfEmpty(g *group) {
	if len(g.members) == 0 && !g.trying {
		cs.groups.Delete(g)
		delete(g.class.groups, g.rank)
		cs.removeIfUnused(g.class)
	}
}

func (cs *classes) forgetRefusals() {
	for _, c := range cs.refused {
		clear(c.refusals)
		cs.removeIfUnused(c)
	}
	cs.refused = cs.refused[:0]
}

func (cs *classes) leave(e *entry) {
	if g := e.parkedIn; g != nil {
		at := g.find(e)
		g.members, e.parkedIn = slices.Delete(g.members, at, at+1), nil
		cs.removeIfEmpty(g)
	}
}

// mostPassed bounds the cost of a walk through a group. To forget a footprint only costs some gang a turn, which is charged.
const mostPassed = 8

// pass notes that a member with that footprint stays parked.
func (g *group) pass(footprint workload.Footprint) {
	g.passed = slices.DeleteFunc(g.passed, footprint.AtMost)
	if len(g.passed) < mostPassed {
		g.passed = append(g.passed, footprint)
	}
}

// refusedNoLarger reports whether a member that asked for no more has stayed parked.
func (g *group) refusedNoLarger(footprint workload.Footprint) bool {
	return slices.ContainsFunc(g.passed, func(passed workload.Footprint) bool { return passed.AtMost(footprint) })
}

func (g *group) find(e *entry) int {
	at, _ := slices.BinarySearchFunc(g.members, e, func(a, b *entry) int { return state.CompareTurns(b.gang, a.gang) })
	return at
}

// ClassRefusal returns the refusal that a class has for those circumstances, or nil.
func (l *Line) ClassRefusal(key ClassKey, circumstances Circumstances) *state.Refusal {
	if c := l.classes.byKey[key]; c != nil {
		return c.refusals[circumstances]
	}
	return nil
}

// SetClassRefusal keeps a refusal until room, rules or shares change. It must not be changed afterwards.
func (l *Line) SetClassRefusal(key ClassKey, circumstances Circumstances, refusal *state.Refusal) {
	c := l.classes.ensure(key)
	if len(c.refusals) == 0 {
		l.classes.refused = append(l.classes.refused, c)
	}
	c.refusals[circumstances] = refusal
}

// ParkInClass ends a turn whose refusal holds for the gang's whole class.
func (l *Line) ParkInClass(g *state.Gang, key ClassKey, footprint workload.Footprint, rank Rank) {
	c, e := l.classes.ensure(key), entries.Of(g)
	if c.groups[rank] == nil {
		c.groups[rank] = &group{class: c, rank: rank, least: footprint}
		l.classes.groups.Insert(c.groups[rank])
	}
	e.footprint = footprint
	l.parkIn(e, c.groups[rank])
}

func (l *Line) parkIn(e *entry, g *group) {
	at := g.find(e)
	g.least = workload.Footprint{CPU: min(g.least.CPU, e.footprint.CPU), Memory: min(g.least.Memory, e.footprint.Memory)}
	g.members, e.parkedIn = slices.Insert(g.members, at, e), g
	if e.triedFor != g || l.overUserLimit(e.gang) {
		l.tryNextAfter(e)
		return
	}
	// It has fared as before, and so would the others that ask for no less. Those ahead of it have been passed, unless room has grown since.
	from := at - 1
	if len(g.passed) == 0 {
		from = len(g.members) - 1
	}
	g.pass(e.footprint)
	g.trying, e.triedFor = false, nil
	l.tryMember(g, l.nextOpen(g, from), false)
}

// ParkAgain ends a turn that has changed nothing.
func (l *Line) ParkAgain(g *state.Gang) {
	if e := entries.Of(g); e.triedFor != nil && !e.reserved {
		l.parkIn(e, e.triedFor)
	} else {
		l.Park(g)
	}
}

// tryNextAfter gives the next of a group its turn, if this gang was tried for it and has fared differently.
func (l *Line) tryNextAfter(e *entry) {
	if g := e.triedFor; g != nil {
		g.trying, e.triedFor = false, nil
		l.UpdateStandings()
		l.tryMember(g, l.nextOpen(g, len(g.members)-1), false)
	}
}

// nextOpen returns the index of the group's first gang, from that one on, that might start, or -1.
func (l *Line) nextOpen(g *group, from int) int {
	if g.refusedNoLarger(g.least) {
		return -1
	}
	for at := from; at >= 0; at-- {
		if g.refusedNoLarger(g.members[at].footprint) {
			continue
		}
		at = l.nextWithinLimit(g, at)
		if at >= 0 && !g.refusedNoLarger(g.members[at].footprint) {
			return at
		}
	}
	return -1
}

// tryMember gives the gang at that index a turn for its group. It ignores -1.
func (l *Line) tryMember(g *group, at int, mayDefer bool) {
	if at < 0 {
		l.classes.removeIfEmpty(g)
		return
	}
	e := g.members[at]
	g.members, g.trying = slices.Delete(g.members, at, at+1), true
	e.parkedIn, e.triedFor, e.deferred = nil, g, mayDefer && e.mustDefer()
	l.activate(e)
}

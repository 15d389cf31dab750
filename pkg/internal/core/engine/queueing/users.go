package queueing

import (
	"container/heap"
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Within a queue and a priority, users take turns. A user's standing changes with each of their pods that starts or ends,
// so to reorder the line must cost little however many gangs they have. No two users have the same standing, so in any sorted
// list a user's gangs of one priority are adjacent, and move as one block.

// user is one who has gangs in a lane.
type user struct {
	standing state.Standing
	// gangs counts those.
	gangs  int
	active byTurn
	// index is the user's place in the lane's heap, while they have active gangs.
	index int
}

// join counts a gang among its user's. It must not be in any list yet.
func (l *Line) join(e *entry) {
	g := e.gang
	u := e.lane.users[g.User]
	switch {
	case u == nil:
		u = &user{standing: state.Standing{Usage: l.store.Queues.Usage(g.Account()), Since: g.Since, User: g.User}}
		e.lane.users[g.User] = u
	case g.Since.Before(u.standing.Since):
		earlier := u.standing
		earlier.Since = g.Since
		l.setStanding(e.lane, u, earlier)
	}
	u.gangs++
	e.user, g.Turn.Standing = u, &u.standing
}

func (e *entry) leaveUser() {
	if e.user == nil {
		return
	}
	e.user.gangs--
	if e.user.gangs == 0 {
		delete(e.lane.users, e.user.standing.User)
	}
	e.user = nil
}

// SetUserLimits gives the test for a parked gang that would take its user past a limit.
func (l *Line) SetUserLimits(over func(*state.Gang) bool) { l.overUserLimit = over }

// nextWithinLimit returns the index of the group's first gang, from that one on, that its user's limit allows, or -1. The others stay in
// the group, or a user who keeps touching the limit would have a long backlog regrouped, and told so, each time.
func (l *Line) nextWithinLimit(g *group, at int) int {
	for at >= 0 && l.overUserLimit(g.members[at].gang) {
		passed := g.members[at].user
		at = sort.Search(at, func(i int) bool { return g.members[i].user.standing.Compare(&passed.standing) <= 0 }) - 1
	}
	return at
}

// UpdateStandings reorders the lines for the users whose use has changed.
func (l *Line) UpdateStandings() { l.store.Queues.TakeChangedUsers(l.updateStanding) }

func (l *Line) updateStanding(account quota.Account) {
	lane := l.lanes[account.Queue]
	if lane == nil || lane.users[account.User] == nil {
		return
	}
	u := lane.users[account.User]
	latest := u.standing
	latest.Usage = l.store.Queues.Usage(account)
	l.setStanding(lane, u, latest)
}

// refreshStandings is for what time alone changes, as past use fades. That concerns every user, so it sorts each list once.
func (l *Line) refreshStandings() {
	l.store.Queues.ForgetIdleUsers()
	shared := sets.New[*lane]()
	for name, lane := range l.lanes {
		for user, u := range lane.users {
			u.standing.Usage = l.store.Queues.Usage(quota.Account{Queue: name, User: user})
		}
		if len(lane.users) > 1 {
			shared.Insert(lane)
		}
	}
	l.sortAgain(shared)
}

func (l *Line) setStanding(lane *lane, u *user, latest state.Standing) {
	if len(lane.users) > 1 {
		moveBlocks(lane.waiting, func(g *state.Gang) *state.Gang { return g }, inTurn, &u.standing, &latest)
		for g := range l.classes.groups {
			if len(g.members) > 1 && g.members[0].lane == lane {
				moveBlocks(g.members, func(e *entry) *state.Gang { return e.gang }, inReverse, &u.standing, &latest)
			}
		}
	}
	u.standing = latest
	if len(u.active) > 0 {
		heap.Fix(&lane.active, u.index)
	}
}

// direction is that in which a list is sorted.
type direction int

const (
	inTurn    direction = 1
	inReverse direction = -1
)

// moveBlocks puts the gangs that have one standing where they will belong once that has changed.
func moveBlocks[T any](list []T, gangOf func(T) *state.Gang, sorted direction, old, latest *state.Standing) {
	for len(list) > 0 {
		first := &gangOf(list[0]).Turn
		tier := list[:sort.Search(len(list), func(i int) bool { return !gangOf(list[i]).Turn.SameTier(first) })]
		list = list[len(tier):]
		if first.Repair {
			continue
		}
		// search returns the first place whose standing compares to that one as at least the given result.
		search := func(standing *state.Standing, least int) int {
			return sort.Search(len(tier), func(i int) bool { return int(sorted)*gangOf(tier[i]).Turn.Standing.Compare(standing) >= least })
		}
		switch from, to, place := search(old, 0), search(old, 1), search(latest, 0); {
		case from == to:
		case place < from:
			swapParts(tier[place:to], from-place)
		case place > to:
			swapParts(tier[from:place], to-from)
		}
	}
}

// swapParts puts what comes before the cut behind the rest. It sets the shorter part aside.
func swapParts[T any](list []T, cut int) {
	if cut <= len(list)/2 {
		front := slices.Clone(list[:cut])
		copy(list[copy(list, list[cut:]):], front)
		return
	}
	back := slices.Clone(list[cut:])
	copy(list[len(back):], list[:cut])
	copy(list, back)
}

// byFirstTurn implements heap.Interface for the users who have active gangs.
type byFirstTurn []*user

func (h byFirstTurn) Len() int           { return len(h) }
func (h byFirstTurn) Less(i, j int) bool { return h[i].active[0].before(h[j].active[0]) }

func (h byFirstTurn) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byFirstTurn) Push(item any) {
	u := item.(*user)
	u.index, *h = len(*h), append(*h, u)
}

func (h *byFirstTurn) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}

// first is the active gang whose turn it is. There must be one.
func (h byFirstTurn) first() *entry { return h[0].active[0] }

func (h *byFirstTurn) add(e *entry) {
	heap.Push(&e.user.active, e)
	if len(e.user.active) == 1 {
		heap.Push(h, e.user)
	} else {
		heap.Fix(h, e.user.index)
	}
}

func (h *byFirstTurn) remove(e *entry) {
	if len(e.user.active) == 1 {
		heap.Remove(h, e.user.index)
	}
	heap.Remove(&e.user.active, e.index)
	if len(e.user.active) > 0 {
		heap.Fix(h, e.user.index)
	}
}

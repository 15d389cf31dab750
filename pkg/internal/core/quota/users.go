package quota

import (
	"maps"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Account is one user in one queue.
type Account struct {
	Queue Name
	User  User
}

// userAccount is a user's part of a queue's account.
type userAccount struct {
	// held is the user's part of Used and Promised, and leaving that of Leaving.
	held, leaving Amounts
	// gpus is the part of Used, and recent its decayed mean as of at.
	gpus   int64
	recent float64
	at     time.Time
	// servedAt is when a pod was last charged to the user.
	servedAt time.Time
	changed  bool
}

// Usage is what users take turns by.
type Usage struct {
	// GPUs adds what the user holds now to the mean of what they have lately held.
	// The mean alone would give all the room that falls free at one moment to one user.
	GPUs float64
	// Pods counts those that the user has on nodes.
	Pods int64
	// ServedAt is zero for a user who has had nothing.
	ServedAt time.Time
}

// PostFor is Post for an entry that is one user's.
func (t *Tree) PostFor(owner Account, category Category, amounts Amounts, times int) {
	t.Post(owner.Queue, category, amounts, times)
	if len(amounts) == 0 || category != Used && category != Promised && category != Leaving {
		return
	}
	u := t.userAccount(owner)
	if category == Used {
		u.recent, u.at = t.decayed(u.recent, u.gpus, u.at), t.now
		u.gpus += int64(times) * amounts[GPU]
	}
	if category == Used && times > 0 {
		u.servedAt = t.now
	}
	if category == Leaving {
		u.leaving.Add(amounts, times)
	} else {
		u.held.Add(amounts, times)
	}
	t.userChanged(owner, u)
}

func (t *Tree) userAccount(owner Account) *userAccount {
	u := t.users[owner]
	if u == nil {
		u = &userAccount{held: Amounts{}, leaving: Amounts{}, at: t.now}
		t.users[owner] = u
	}
	return u
}

func (t *Tree) userChanged(owner Account, u *userAccount) {
	if !u.changed {
		u.changed, t.changedUsers = true, append(t.changedUsers, owner)
	}
}

// AddPastUse enters GPUs that a user held before this leader took over.
func (t *Tree) AddPastUse(owner Account, gpus float64, from, until time.Time) {
	u := t.userAccount(owner)
	u.recent, u.at = t.decayed(u.recent, u.gpus, u.at)+gpus*(t.keptSince(until)-t.keptSince(from)), t.now
	t.userChanged(owner, u)
}

// keptSince is the weight that use from before that time still has.
func (t *Tree) keptSince(then time.Time) float64 {
	return math.Exp2(-max(0, t.now.Sub(then).Seconds()) / t.halfLife.Seconds())
}

// decayed brings a mean up to now. That many thousandths of a GPU have been held since it was taken.
func (t *Tree) decayed(mean float64, held int64, takenAt time.Time) float64 {
	kept := t.keptSince(takenAt)
	return mean*kept + float64(held)/wholeGPU*(1-kept)
}

// Usage returns a user's as of now.
func (t *Tree) Usage(owner Account) Usage {
	u := t.users[owner]
	if u == nil {
		return Usage{}
	}
	staying := func(r Resource) int64 { return u.held[r] - u.leaving[r] }
	return Usage{GPUs: float64(staying(GPU))/wholeGPU + t.decayed(u.recent, u.gpus, u.at), Pods: staying(Resource(corev1.ResourcePods)), ServedAt: u.servedAt}
}

// TakeChangedUsers calls the function for each user whose entries have changed since the last time. It must post nothing.
func (t *Tree) TakeChangedUsers(visit func(Account)) {
	for _, owner := range t.changedUsers {
		t.users[owner].changed = false
		visit(owner)
	}
	t.changedUsers = t.changedUsers[:0]
}

// ForgetIdleUsers drops the users who have held nothing for a half-life, and whose past use has faded.
func (t *Tree) ForgetIdleUsers() {
	const faded = 1e-3
	maps.DeleteFunc(t.users, func(_ Account, u *userAccount) bool {
		return !u.changed && len(u.held) == 0 && t.now.Sub(u.at) > t.halfLife && t.decayed(u.recent, 0, u.at) < faded
	})
}

// heldBy is what a user has of one resource, in a queue and those below it.
func (t *Tree) heldBy(user User, q *Queue, r Resource, horizon Horizon) (held int64) {
	for _, child := range q.Children {
		held += t.heldBy(user, child, r, horizon)
	}
	u := t.users[Account{q.Name, user}]
	if len(q.Children) > 0 || u == nil {
		return held
	}
	if horizon == Later {
		return u.held[r] - u.leaving[r]
	}
	return u.held[r]
}

// overUserLimits lists the limits that the ask would take its user past, in one resource.
func (t *Tree) overUserLimits(ask Ask, resource int, cost int64, horizon Horizon) (excesses []Excess) {
	for q := ask.Queue; q != nil; q = q.Up {
		limit, r := q.standings[resource].userLimit, t.resources[resource]
		if limit == nil || cost == 0 {
			continue
		}
		if held := t.heldBy(ask.User, q, r, horizon); held+cost > *limit {
			excesses = append(excesses, Excess{Resource: r, Amount: held + cost - *limit, Bound: UserLimit, Of: q, User: ask.User, Needed: cost, Limit: *limit, Used: held})
		}
	}
	return excesses
}

// LimitsUsers reports whether any queue has a perUserLimit.
func (t *Tree) LimitsUsers() bool { return t.limitsUsers }

// OverUserLimit reports whether the ask would take its user past a limit, wherever it went.
func (t *Tree) OverUserLimit(ask Ask) bool {
	for i, r := range t.resources {
		if t.limitsUsers && len(t.overUserLimits(ask, i, ask.Cost[r], Now)) > 0 {
			return true
		}
	}
	return false
}

// UserMatters is also true where a limit on its user would only keep it off some products.
func (t *Tree) UserMatters(ask Ask) bool {
	if !t.limitsUsers {
		return false
	}
	for i, r := range t.resources {
		cost := ask.Cost[r]
		if r.IsGPU() {
			cost = ask.Cost[GPU] // They could all be of that product.
		}
		if len(t.overUserLimits(ask, i, cost, Now)) > 0 {
			return true
		}
	}
	return false
}

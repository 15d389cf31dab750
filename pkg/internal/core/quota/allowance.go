package quota

// Allowance is how much of each bound is spoken for by work that waits for nodes.
type Allowance map[boundOn]int64

type boundOn struct {
	queue    Name
	resource Resource
	// pinned is the quota, as the bound on work that cannot be evicted.
	pinned bool
	// own tells a queue's own pods from the queue with its children, which has the same name.
	own bool
	// user is set for a limit on one.
	user User
}

// Grant is what one Ask has of an Allowance.
type Grant []grantOn

type grantOn struct {
	boundOn
	amount int64
}

// Allow adds the ask to the grant, if it is within bounds on top of all that has been allowed. If not, it names the bound.
func (t *Tree) Allow(a Allowance, grant *Grant, ask Ask) (bound string) {
	t.Root()
	if !t.bounded && !ask.Pinned {
		return ""
	}
	more := *grant
	for i, r := range t.resources {
		cost := ask.Cost[r]
		if cost == 0 {
			continue
		}
		for q := range ask.pinnedIn(i) {
			s, on := &q.standings[i], boundOn{queue: q.Name, resource: r, pinned: true, own: q == q.Up.Own}
			more = append(more, grantOn{on, cost})
			if s.totals[Pinned]+a[on]+cost > s.pinnable {
				return "the quota of " + q.Title()
			}
		}
		for q := ask.Queue; q != nil; q = q.Up {
			if limit, on := q.standings[i].userLimit, (boundOn{queue: q.Name, resource: r, user: ask.User}); limit != nil {
				more = append(more, grantOn{on, cost})
				if t.heldBy(ask.User, q, r, Now)+a[on]+cost > *limit {
					return "its user's limit in " + q.Title()
				}
			}
			if s, on := &q.standings[i], (boundOn{queue: q.Name, resource: r}); s.limit != unlimited {
				more = append(more, grantOn{on, cost})
				if s.totals[Used]+s.totals[Promised]+a[on]+cost > s.limit {
					return "the limit of " + q.Title()
				}
			}
		}
	}
	for _, part := range more[len(*grant):] {
		a[part.boundOn] += part.amount
	}
	*grant = more
	return ""
}

// Return takes a grant back.
func (a Allowance) Return(grant *Grant) {
	for _, part := range *grant {
		a[part.boundOn] -= part.amount
		if a[part.boundOn] == 0 {
			delete(a, part.boundOn)
		}
	}
	*grant = nil
}

package quota

// This file keeps each queue's use and demand. An entry changes those of its leaf and the queues above, and no other is looked at.

// sumUsage works them out for a tree that has just been built.
func (t *Tree) sumUsage(q *Queue) {
	q.tree = t
	if len(q.Children) == 0 {
		q.account = t.accounts[q.Name]
	}
	for _, child := range q.Children {
		t.sumUsage(child)
	}
	for i, r := range t.resources {
		s := &q.standings[i]
		if q.account != nil {
			for category := range s.totals {
				s.totals[category] = q.account.totals[category][r]
			}
		}
		for _, child := range q.Children {
			below := &child.standings[i]
			for category := range s.totals {
				s.totals[category] += below.totals[category]
			}
			s.demandBelow, s.kept = s.demandBelow+below.demand, s.kept+below.keptWithOwn()
		}
		s.demand = q.demand(s)
	}
}

// addToTotals is for an entry that has been made in a leaf's account.
func (t *Tree) addToTotals(leaf *Queue, category Category, amounts Amounts, times int) {
	for i, r := range t.resources {
		amount := int64(times) * amounts[r]
		var moreDemand, moreKept int64
		for q := leaf; q != nil && amount != 0; q = q.Up {
			s := &q.standings[i]
			demand, kept := s.demand, s.keptWithOwn()
			s.totals[category] += amount
			s.demandBelow, s.kept = s.demandBelow+moreDemand, s.kept+moreKept
			s.demand = q.demand(s)
			moreDemand, moreKept = s.demand-demand, s.keptWithOwn()-kept
			t.upToDate = t.upToDate && moreDemand == 0 // Entitlements follow from demands alone.
		}
	}
}

// demand is what the queue wants of one resource, as far as it may have that.
func (q *Queue) demand(s *standing) int64 {
	if q.OverBudget() {
		return 0 // So it is entitled to nothing, and adds nothing to its parent's share.
	}
	wanted := s.demandBelow
	if len(q.Children) == 0 {
		// Room may be kept for a pod that does not exist yet.
		// Were that use and not demand, a queue within its quota would be above its entitlement.
		wanted = max(s.totals[Used]-s.totals[Booked]+s.totals[Waiting], s.fair())
	}
	return min(max(wanted, s.withheld), s.limit)
}

// keptWithOwn is the quota that is withheld and unused, in the queue or below it.
func (s *standing) keptWithOwn() int64 {
	return max(s.kept, s.withheld-s.totals[Used]-s.totals[Promised])
}

// recentUse is the decayed mean of the GPUs that the queue has used, with those below it.
func (q *Queue) recentUse() (gpus float64) {
	if q.account != nil {
		return q.tree.recent(q.account)
	}
	for _, child := range q.Children {
		gpus += child.recentUse()
	}
	return gpus
}

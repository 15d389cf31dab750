package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// adoptWithin is how long a new scheduler process leaves an old notice for its claimant to take up again.
const adoptWithin = 2 * time.Second

// repairMargin is the time allowed for a repair to bind once its victims are gone.
const repairMargin = 10 * time.Second

// eviction is the part of one gang that goes for one claim.
type eviction struct {
	gang *gang
	// claimant is nil where no other gang is to have the room.
	claimant *gang
	pods     []*pod
	whole    bool
	reason   reasons.Reason
	message  string
	// move has the new place of a gang that is consolidated.
	move *move
	// by is the deadline of the notice, or zero if there is none.
	by time.Time
	// byQuota is set if the claimant takes its own quota back. Disruption budgets then hold only until its reclaimWithin has passed.
	// pastBudgets is set if they no longer held when the pods were chosen.
	byQuota, pastBudgets bool
	// latest, if set, cuts the notice short.
	latest time.Time
	// startBackOff is set if the pods go because they failed to start.
	startBackOff startBackOff
	// force deletes the pods without waiting for their kubelet. leavingToo takes in those that are being deleted already.
	force, leavingToo bool
	done              bool
}

func (ev *eviction) String() string {
	if ev.whole {
		return ev.gang.id.Qualified()
	}
	return fmt.Sprintf("%d of the pods of %s", len(ev.pods), ev.gang.id.Qualified())
}

// doom gives notice. A deadline from before stands, unless the claimant's quota is due back sooner.
func (e *Engine) doom(ev *eviction, claimant *gang) {
	ev.claimant = claimant
	if timeout := ev.gang.spec.CheckpointTimeout.Duration; timeout > 0 {
		ev.by = e.now.Add(timeout + time.Second - 1).Truncate(time.Second) // A pod's status keeps whole seconds.
		ev.by = earliest(ev.by, ev.latest.Truncate(time.Second))
		// A gang that is moved may be within its own quota, and is moved because it can save its work.
		if claimant != nil && ev.gang.queue != claimant.queue && ev.move == nil {
			due := earliest(e.dueAt(claimant), e.now.Add(e.tree.Leaf(claimant.queue).ReclaimWithin))
			ev.by = earliest(ev.by, due.Truncate(time.Second))
		}
		for _, p := range ev.pods {
			if ev.by = earliest(ev.by, p.notice); claimant != nil && !claimant.releaseAt.IsZero() {
				// A repair that came later than this would find its gang released.
				ev.by = earliest(ev.by, claimant.releaseAt.Add(-p.Grace-repairMargin).Truncate(time.Second))
			}
		}
	}
	var told []*workload.Pod
	for _, p := range ev.pods {
		if ev.by.After(e.now) && !p.notice.Equal(ev.by) {
			p.notice, told = ev.by, append(told, actualPods([]*pod{p})...)
		}
		if p.doom == nil {
			p.readyWhenChosen = !p.ready.IsZero()
		}
		p.doom = ev
		delete(e.orphans, p)
		e.rebill(p)
	}
	if len(told) > 0 {
		e.actions = append(e.actions, Notify{Eviction{Gang: ev.gang.id, Pods: told, Reason: ev.reason, Message: ev.message}, ev.by})
	}
	if ev.move != nil {
		e.addMove(ev)
	}
	e.line.remove(ev.gang) // It must not grow before its next review.
	e.touch(ev.gang)
}

func (e *Engine) reprieve(ev *eviction) {
	for _, p := range ev.pods {
		if p.doom = nil; !p.notice.IsZero() && p.state == bound {
			e.orphans[p] = struct{}{}
		}
		e.rebill(p)
	}
	e.dropMove(ev.move)
	e.touch(ev.gang)
}

// guardMinimum drops the claims on a gang's surplus once that is no longer surplus.
func (e *Engine) guardMinimum(g *gang) {
	if !g.noticed() {
		return
	}
	var partial []*eviction
	for _, p := range g.holders {
		if p.doom != nil {
			if p.doom.whole {
				return
			}
			if p.doom.claimant != nil { // A drain widens to the whole gang by itself.
				partial = append(partial, p.doom)
			}
		}
	}
	if g.without(func(p *pod) bool { return p.doom != nil }).shortfall() > 0 {
		for _, ev := range partial {
			e.dropClaim(ev.claimant)
		}
	}
}

// evictDue evicts each gang that has answered or run out of time. Those that take no notice wait
// for the others: they lose nothing by it, and the claim may yet be withdrawn. It returns the next deadline.
func (e *Engine) evictDue() (next time.Time) {
	for _, g := range slices.Clone(e.claimants) {
		var saving bool
		var due []*eviction
		for _, ev := range g.claim.evictions {
			switch {
			case ev.done:
			case ev.saving(e.now):
				saving, next = true, earliest(next, ev.by)
			default:
				due = append(due, ev)
			}
		}
		if saving {
			due = slices.DeleteFunc(due, func(ev *eviction) bool { return ev.by.IsZero() })
		}
		due, postponedUntil := e.postponeMoves(g.claim, due)
		next = earliest(next, postponedUntil)
		if shielded := e.shieldedByBudget(due); shielded != nil {
			e.dropClaim(g)
			e.withdrawNotice(shielded.pods)
			continue
		}
		e.evict(due...)
	}
	for _, ev := range slices.Clone(e.releases) {
		switch {
		case ev.saving(e.now):
			next = earliest(next, ev.by)
		case e.shieldedByBudget([]*eviction{ev}) != nil:
			e.dropRelease(ev)
			e.withdrawNotice(ev.pods)
		default:
			e.releases = slices.DeleteFunc(e.releases, func(other *eviction) bool { return other == ev })
			if ev.reason == reasons.Drained {
				e.relocate(ev)
			}
			e.evict(ev)
		}
	}
	return next
}

// withdrawNotice is for pods that are part of no eviction any more.
func (e *Engine) withdrawNotice(pods []*pod) {
	told := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return p.state != bound || p.notice.IsZero() })
	for _, p := range told {
		p.notice, p.answered = time.Time{}, false
		delete(e.orphans, p)
		e.touch(p.gang)
	}
	if len(told) > 0 {
		e.actions = append(e.actions, Withdraw{actualPods(told)})
	}
}

// releaseOf returns the gang's eviction that has no claimant, or nil.
func (e *Engine) releaseOf(g *gang) *eviction {
	if at := slices.IndexFunc(e.releases, func(ev *eviction) bool { return ev.gang == g }); at >= 0 {
		return e.releases[at]
	}
	return nil
}

func (e *Engine) dropRelease(ev *eviction) {
	if at := slices.Index(e.releases, ev); at >= 0 {
		e.releases = slices.Delete(e.releases, at, at+1)
		e.reprieve(ev)
	}
}

func (ev *eviction) saving(now time.Time) bool {
	return ev.by.After(now) && slices.ContainsFunc(ev.pods, func(p *pod) bool { return p.state == bound && !p.answered && !p.isPlaceholder() })
}

func (e *Engine) evict(evictions ...*eviction) {
	var action Evict
	for _, ev := range evictions {
		ev.done = true
		if ev.move != nil {
			first := ev.pods[0]
			ev.move.until = latest(ev.move.until, e.now.Add(first.Grace+e.profiles[first.Profile].KeepRoomFor))
		}
		e.beginProbation(ev)
		pods := slices.DeleteFunc(slices.Clone(ev.pods), func(p *pod) bool { return !p.holdsNode() || ev.claimant != nil && p.doom != ev })
		for _, p := range pods {
			p.state, p.evicted, p.overdueAt = leaving, true, e.now.Add(p.Grace+overdueAfter)
			e.spendBudgets(p)
			e.rebill(p)
		}
		e.leaveCarryOver(ev.gang, pods, ev.startBackOff)
		if ev.leavingToo {
			pods = ev.pods
		}
		if actual := actualPods(pods); len(actual) > 0 {
			action.Evictions = append(action.Evictions, Eviction{ev.gang.id, actual, ev.reason, ev.message, ev.force})
		}
		e.dismiss(pods, false)
		e.touch(ev.gang)
	}
	if len(action.Evictions) > 0 {
		e.actions = append(e.actions, action)
	}
}

// settleOrphans deals with notices that no claim has taken up. They are withdrawn, unless the gang's
// eviction had begun when the last scheduler process stopped.
func (e *Engine) settleOrphans() {
	if len(e.orphans) == 0 || e.adoptUntil.After(e.now) {
		return
	}
	byGang := map[*gang][]*pod{}
	var gangs []*gang
	for p := range e.orphans {
		if p.state == bound {
			if byGang[p.gang] == nil {
				gangs = append(gangs, p.gang)
			}
			byGang[p.gang] = append(byGang[p.gang], p)
		}
	}
	clear(e.orphans)
	slices.SortFunc(gangs, compareIDs)
	for _, g := range gangs {
		pods := byGang[g]
		slices.SortFunc(pods, func(a, b *pod) int { return workload.CompareRanks(a.Pod, b.Pod) })
		if g.shortfall() > 0 && len(pods) == len(g.holders) && !pods[0].notice.After(e.now) && !e.paused {
			e.evict(&eviction{gang: g, pods: pods, reason: reasons.GangIncomplete, message: g.id.String() + " is released: the rest of it has been evicted"})
			continue
		}
		e.withdrawNotice(pods)
	}
}

func (e *Engine) setPaused(paused bool) {
	if e.paused != paused {
		e.paused = paused
		e.touchAll()
	}
}

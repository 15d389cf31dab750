package disruption

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// AdoptWithin is how long a new leader leaves an old notice for its preemptor to take up again.
const AdoptWithin = 2 * time.Second

// repairMargin is the time allowed for a repair to bind once its victims are gone.
const repairMargin = 10 * time.Second

// deadlineOf is zero for a gang that takes no notice. A deadline from before stands, unless the preemptor needs the room sooner.
// A pod's status keeps whole seconds.
func (c *Controller) deadlineOf(e *Eviction) time.Time {
	now, timeout, preemptor := c.store.Now, e.Gang.Spec.CheckpointTimeout.Duration, e.preemptor
	if timeout <= 0 {
		return time.Time{}
	}
	deadline := moment.Earliest(now.Add(timeout+time.Second-1), e.Latest).Truncate(time.Second)
	// No notice outlasts a time limit. A gang that is past that already, as after a pause, still gets time to save its work.
	if limit := c.store.Future(e.Gang.TimeLimit.Ends); !limit.IsZero() {
		deadline = moment.Earliest(deadline, limit.Add(time.Second-1).Truncate(time.Second))
	}
	// A gang that is moved may be within its own quota, and is moved because it can save its work.
	if preemptor != nil && e.Gang.Queue != preemptor.Queue && e.Move == nil {
		due := moment.Earliest(c.store.QuotaDueAt(preemptor), now.Add(c.store.Queues.Leaf(preemptor.Queue).ReclaimWithin))
		deadline = moment.Earliest(deadline, due.Truncate(time.Second))
	}
	for _, p := range e.Pods {
		deadline = moment.Earliest(deadline, p.Notice)
		deadline = moment.Earliest(deadline, lastDeadlineForRepair(preemptor, p))
	}
	return deadline
}

// lastDeadlineForRepair is when the victim's notice must end, or the preemptor would be evicted before it was whole again.
// It is zero unless the preemptor is being repaired.
func lastDeadlineForRepair(preemptor *state.Gang, victim *state.Pod) time.Time {
	if preemptor == nil || preemptor.RepairBy.IsZero() {
		return time.Time{}
	}
	return preemptor.RepairBy.Add(-victim.Info.Grace - repairMargin).Truncate(time.Second)
}

// RepairCutsNotice reports whether the preemptor is being repaired, and cannot wait for the whole of the gang's notice.
func (c *Controller) RepairCutsNotice(preemptor, g *state.Gang) bool {
	timeout := g.Spec.CheckpointTimeout.Duration
	if timeout <= 0 {
		return false
	}
	return slices.ContainsFunc(g.Placed, func(p *state.Pod) bool {
		last := lastDeadlineForRepair(preemptor, p)
		return !last.IsZero() && last.Before(moment.Earliest(c.store.Now.Add(timeout), p.Notice))
	})
}

func (c *Controller) giveNotice(e *Eviction) {
	e.deadline = c.deadlineOf(e)
	var told []*state.Pod
	for _, p := range e.Pods {
		if e.deadline.After(c.store.Now) && !p.Notice.Equal(e.deadline) {
			p.Notice, told = e.deadline, append(told, p)
		}
		if !p.Victim {
			victims.Of(p).wasReady = !p.Ready.IsZero()
		}
		setEviction(p, e)
		c.orphans.Delete(p)
		c.books.Rebill(p)
	}
	if infos := state.RealInfos(told); len(infos) > 0 {
		c.store.Emit(action.GiveNotice{Eviction: e.action(infos), By: e.deadline})
	}
	if e.Move != nil {
		c.SetMove(e, e.Move)
	}
	c.line.Remove(e.Gang) // It must not grow before it is reconciled.
	c.store.ReconcileSoon(e.Gang)
}

// saving reports whether any of the pods still has time, and has yet to answer.
func (e *Eviction) saving(now time.Time) bool {
	return e.deadline.After(now) && slices.ContainsFunc(e.Pods, func(p *state.Pod) bool {
		return p.State == state.Bound && !victims.Of(p).answered && !p.IsPlaceholder()
	})
}

// Answered reports whether a pod under notice has said that it has saved its work.
func (c *Controller) Answered(p *state.Pod) bool { return victims.Of(p).answered }

// withdrawNotice is for pods that are part of no eviction any more.
func (c *Controller) withdrawNotice(pods []*state.Pod) {
	told := state.Select(pods, func(p *state.Pod) bool { return p.State == state.Bound && !p.Notice.IsZero() })
	for _, p := range told {
		p.Notice, victims.Of(p).answered = time.Time{}, false
		c.orphans.Delete(p)
		c.store.ReconcileSoon(p.Gang)
	}
	if len(told) > 0 {
		c.store.Emit(action.WithdrawNotice{Pods: state.RealInfos(told)})
	}
}

// PodChanged takes in a pod's labels and its answer. That counts only beside a notice: writing one clears any answer to the last.
func (c *Controller) PodChanged(p *state.Pod, latest *workload.Pod) {
	v := victims.Of(p)
	v.labels, v.answered = latest.Labels, latest.Answered && !latest.Notice.IsZero() && !p.Notice.IsZero()
}

// Adopt takes up the notice of a pod that an earlier leader bound, if it has one.
func (c *Controller) Adopt(p *state.Pod, latest *workload.Pod) {
	p.Notice, victims.Of(p).answered = latest.Notice, latest.Answered && !latest.Notice.IsZero()
	if !p.Notice.IsZero() {
		c.orphans.Insert(p)
		c.adoption.Set(c.store.Now.Add(AdoptWithin))
	}
}

// PodUnbound is for a pod whose bind has failed. It is no victim any more.
func (c *Controller) PodUnbound(p *state.Pod) {
	setEviction(p, nil)
	p.Notice = time.Time{}
}

// PodGone forgets a pod.
func (c *Controller) PodGone(p *state.Pod) { c.orphans.Delete(p) }

// Orphans have a notice, and are part of no eviction. The caller must not change it.
func (c *Controller) Orphans() state.PodSet { return c.orphans }

// Inherited reports whether the pod has a notice from an earlier leader that no eviction has taken up so far.
func (c *Controller) Inherited(p *state.Pod) bool {
	return c.orphans.Has(p) && !c.adoption.At().IsZero()
}

// SettleOrphans deals with the notices that no eviction has taken up. They are withdrawn, unless the gang's eviction had
// begun when the last leader stopped. A gang that has yet to have its turn may want those victims, so it does nothing unless caughtUp.
func (c *Controller) SettleOrphans(caughtUp bool) {
	if c.adoption.Expired(c.store.Now) {
		c.adoption.Stop()
	}
	if !caughtUp || len(c.orphans) == 0 || !c.adoption.At().IsZero() {
		return
	}
	byGang := map[*state.Gang][]*state.Pod{}
	for p := range c.orphans {
		if p.State == state.Bound {
			byGang[p.Gang] = append(byGang[p.Gang], p)
		}
	}
	clear(c.orphans)
	for _, g := range slices.SortedFunc(maps.Keys(byGang), state.CompareIDs) {
		pods := byGang[g]
		slices.SortFunc(pods, state.CompareRanks)
		if g.Shortfall() > 0 && len(pods) == len(g.Placed) && !pods[0].Notice.After(c.store.Now) && !c.paused {
			c.evict(&Eviction{Gang: g, Pods: pods, Cause: explain.RestEvicted{}})
		} else {
			c.withdrawNotice(pods)
		}
	}
}

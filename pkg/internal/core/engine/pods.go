package engine

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file takes a pod through its states, and tells each part what concerns it.

func (e *Engine) setPod(latest *workload.Pod) {
	p := e.store.Pod(latest.UID)
	if p == nil || p.State != state.Terminating {
		latest = e.members.Route(p, latest)
	}
	claimsMayDiffer := p == nil || p.State == state.Pending || !e.claims.Names(p, latest.Claims)
	switch {
	case p == nil:
		p = e.addPod(latest)
	case p.State == state.Pending && latest.Node == "":
		e.members.Replace(p, latest)
	case p.Node != "" && !maps.Equal(p.Info.Requests, latest.Requests):
		e.resize(p, latest)
	}
	if p.Gang != nil {
		e.members.FollowOwners(p, latest)
		e.nodes.SetTolerations(p, latest.Tolerates)
	}
	if claimsMayDiffer {
		e.claims.Attach(p, latest.Claims)
	}
	if latest.Node != "" && p.Node != latest.Node {
		e.books.Unbook(p)
		e.books.Book(p, latest.Node)
	}
	if !p.Ready.Equal(latest.Ready) && e.nodes.AnyActivities() {
		e.idle.AssessSoon(p.Gang)
	}
	p.Ready, p.Saved = latest.Ready, latest.Saved
	e.disruption.PodChanged(p, latest)
	switch {
	case latest.Leaving && p.State != state.Terminating:
		e.terminate(p, latest)
	case latest.Node != "" && p.State < state.Bound:
		e.confirm(p, latest)
	}
	if p.Gang == nil {
		e.others.SetPod(latest, "")
		return
	}
	e.backOffs.SetStartup(p, latest.Startup)
	if p.Gang.Phase() == v1alpha1.GangStarting {
		e.store.StatusChanged(p.Gang)
	}
	preempted := e.recovery.PodChanged(p, latest)
	if preempted {
		e.reportPreemption(p, latest.Preemption)
	}
}

func (e *Engine) addPod(info *workload.Pod) *state.Pod {
	p := e.store.AddPod(info)
	if info.Profile == "" {
		return p
	}
	e.members.Add(p)
	e.idle.PodAdded(p)
	if !p.IsPlaceholder() {
		e.backOffs.Inherit(p)
	}
	return p
}

// resize is the only edit to a pod with a node that is heeded.
func (e *Engine) resize(p *state.Pod, latest *workload.Pod) {
	node, resized := p.Node, *p.Info.Equipped(nil)
	resized.Requests, resized.Shape = latest.Requests, latest.Shape
	e.books.Unbook(p)
	p.Info = &resized
	e.books.Book(p, node)
}

// confirm records that a pod is bound, whoever bound it.
func (e *Engine) confirm(p *state.Pod, latest *workload.Pod) {
	g, ours := p.Gang, p.State == state.Binding
	p.State = state.Bound
	e.claims.PodBound(p)
	if g == nil {
		return
	}
	e.members.Bound(p)
	if ours {
		g.Binding--
		// To reconcile a gang costs in proportion to its size, so that is left to the last bind.
		awaitsOthers := e.recovery.BindSeen(g)
		if awaitsOthers {
			return
		}
	} else {
		p.Rank, p.Started, p.Backfilled = latest.Marks.Rank, latest.Started, latest.Backfilled
		e.recovery.Adopt(p, latest.Marks)
		e.disruption.Adopt(p, latest)
		e.members.Adopt(g, latest.Marks)
		e.idle.Adopt(p, latest.Underused)
	}
	e.store.ReconcileSoon(g)
}

func (e *Engine) bindFailed(uid types.UID, cause string) {
	p := e.store.Pod(uid)
	if p == nil || p.State != state.Binding {
		e.claims.BindEnded(uid)
		return
	}
	e.backOffs.BindFailed(p, cause)
	e.recovery.KeepRoomOf(p)
	p.State = state.Pending
	e.disruption.PodUnbound(p)
	e.claims.Unequip(p)
	e.members.BindFailed(p)
	e.books.Unbook(p)
	e.store.ReconcileSoon(p.Gang)
}

// terminate is for a pod that someone else has deleted.
func (e *Engine) terminate(p *state.Pod, latest *workload.Pod) {
	if latest.Node == "" { // The API server binds no pod that is being deleted.
		e.recovery.KeepRoomOf(p)
		e.claims.AbandonBind(p)
		e.books.Unbook(p)
	}
	if p.Gang != nil {
		e.recovery.NoteFailure(p)
		e.reportLeaving(p, latest.Preemption != "")
	}
	p.State, p.OverdueAt = state.Terminating, latest.GoneBy.Add(state.OverdueAfter)
	e.others.RenewNominations(p.Node)
	e.books.Rebill(p)
	e.line.VictimsChanged() // Its room can be nominated.
	e.store.ReconcileSoon(p.Gang)
}

func (e *Engine) removePod(uid types.UID) {
	p := e.store.Pod(uid)
	if p == nil {
		return
	}
	e.store.RemovePod(p)
	if p.Gang != nil {
		if p.State != state.Terminating {
			e.reportLeaving(p, e.recovery.Preempted(p))
		}
		e.store.ReconcileSoon(p.Gang)
		e.idle.PodGone(p)
		e.nodes.SetTolerations(p, nil)
		e.recovery.PodGone(p)
		e.placer.NoteEnd(p)
		e.disruption.PodGone(p)
	}
	e.claims.AbandonBind(p)
	e.books.Unbook(p)
	p.State = state.Gone
	e.claims.Attach(p, nil)
	if p.Gang != nil {
		e.members.Remove(p)
	}
}

func (e *Engine) podSucceeded(pod *workload.Pod, at time.Time) {
	e.status.PodSucceeded(pod, at)
	e.controls.PodSucceeded(pod)
	g := e.members.AddSuccess(pod)
	if g != nil {
		e.recovery.PodSucceeded(g, pod)
	}
}

// reportLeaving is for a member that goes without Muster having deleted it. One that is under notice has answered that by going.
func (e *Engine) reportLeaving(p *state.Pod, preempted bool) {
	eviction := e.disruption.EvictionOf(p)
	var reason reasons.Reason
	switch {
	case eviction != nil:
		reason = eviction.Cause.Reason()
		e.status.Evicted(p.Gang, eviction.Explain(), []*state.Pod{p})
	case preempted:
		reason = reasons.PreemptedByScheduler
	}
	e.controls.PodLeaving(p, reason)
	e.status.PodLeft(p, preempted || p.UnderNotice())
}

// reportPreemption is for a member whose room another scheduler is taking.
func (e *Engine) reportPreemption(p *state.Pod, message string) {
	why := explain.Eviction{Gang: p.Gang.ID, Cause: explain.PreemptedByScheduler{Node: p.Node, For: e.others.Nominee(p.Node), Message: message}}
	e.store.Emit(action.ReportPreemption{Pod: p.Info, Message: why.Render().Message})
	e.status.Evicted(p.Gang, why, []*state.Pod{p})
}

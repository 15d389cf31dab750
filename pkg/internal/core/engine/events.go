package engine

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

func (e *Engine) applyAll(events []event.Event) {
	var found []*v1alpha1.Gang
	for _, ev := range events {
		if earlier, is := ev.(event.GangFound); is {
			found = append(found, earlier.Gang)
		}
	}
	e.status.Restore(found)

	var termsChanged bool
	for _, ev := range events {
		termsChanged = e.changesTerms(ev) || termsChanged
		e.apply(ev)
	}
	e.books.FollowNamespaces()
	e.nodes.UpdateInventories()
	if termsChanged {
		e.reconsiderAll()
	}
}

// changesTerms reports whether an event that is about to be applied bears on every gang.
func (e *Engine) changesTerms(ev event.Event) bool {
	switch ev := ev.(type) {
	case event.QueueSet, event.QueueGone:
		return true
	case event.NodeSet: // Only a label that no node had yet can be a new level.
		return e.members.AnyTiered() && e.store.Cluster.Lacks(ev.Labels)
	}
	return false
}

// apply hands an event to the parts that it concerns.
func (e *Engine) apply(ev event.Event) {
	switch ev := ev.(type) {
	case event.NodeSet:
		e.nodes.Set(ev)
		e.bookings.NodeChanged(ev.Name)
		e.admission.NodeRequests().SetNode(ev.Name, ev.Created)
	case event.NodeGone:
		e.nodes.Remove(ev.Name)
		e.admission.NodeRequests().SetNode(ev.Name, time.Time{})
	case event.GPUNodeSet:
		e.setGPUNode(ev)
		e.bookings.NodeChanged(ev.Name)
	case event.ClassSet:
		e.store.Catalog.SetClass(ev.Name, ev.Class)
	case event.SliceSet:
		e.store.Catalog.SetSlice(ev.Name, ev.Slice)
	case event.ClaimSet:
		e.claims.Set(ev.Name, ev.Claim)

	case event.PodSet:
		e.setPod(ev.Pod)
	case event.PodGone:
		e.removePod(ev.UID)
		e.others.RemovePod(ev.UID)
	case event.PodSucceeded:
		e.podSucceeded(ev.Pod, ev.At)
	case event.SuccessUncounted:
		e.members.AwaitRecount(ev.Job)
	case event.SuccessDeleted:
		e.members.DeleteSuccess(ev.UID)
	case event.PodRejected:
		e.backOffs.PodRejected(ev.Pod, ev.Rejection)
		e.nodes.PodRejected(ev.Pod, ev.Rejection)
		e.status.PodFailed(ev.Pod, ev.At, explain.Rejected(ev.Pod, ev.Rejection))
	case event.PodCrashed:
		e.backOffs.PodCrashed(ev.Pod, ev.Crash)
		e.status.PodFailed(ev.Pod, ev.At, explain.Crashed(ev.Pod, ev.Crash))
	case event.OtherPodPending:
		e.others.SetPod(ev.Pod, ev.Nominated)
	case event.JobSeen:
		e.members.SetJob(ev)
	case event.JobGone:
		e.members.RemoveJob(ev)

	case event.BindFailed:
		e.bindFailed(ev.UID, ev.Cause)
	case event.DryRunEnded:
		e.preemption.DryRunEnded(ev)
	case event.OwnerGone:
		e.ledger.OwnerGone(ev.Gang)
	case event.WorkloadEnded:
		e.status.WorkloadEnded(ev)
	case event.GangEdited:
		e.status.GangEdited(ev)
	case event.StartEstimated:
		e.status.StartEstimated(ev)
	case event.WorkloadEdited:
		e.status.WorkloadEdited(ev.UID)

	case event.RulesChanged:
		e.line.RulesChanged()
		e.line.RecheckSoon()
	case event.VolumesChanged:
		e.admission.VolumesChanged(ev.Namespace)
	case event.NeighboursChanged:
		e.line.RoomGrew()

	case event.QueueSet:
		if !e.store.Options.Quotaless {
			e.store.Queues.Set(ev.Spec)
		}
	case event.QueueGone:
		e.store.Queues.Remove(ev.Name)
	case event.BookingSet:
		e.bookings.Set(ev)
	case event.BookingGone:
		e.bookings.Remove(ev.Name)
	case event.NamespaceSet:
		e.books.SetNamespace(ev.Name, ev.Labels)
	case event.DisruptionBudgetSet:
		e.disruption.SetBudget(ev)
	case event.Paused:
		if e.disruption.Paused() != bool(ev) {
			e.disruption.SetPaused(bool(ev))
			e.reconsiderAll()
		}
	}
}

func (e *Engine) setGPUNode(report event.GPUNodeSet) {
	activitiesChanged := e.nodes.SetReport(report)
	if activitiesChanged {
		for p := range e.store.PodsOn(report.Name) {
			e.idle.AssessSoon(p.Gang)
		}
	}
}

// reconsiderAll has every gang reconciled, and every preemption that has evicted nothing yet made again, under new terms.
func (e *Engine) reconsiderAll() {
	e.books.RebillOthers()
	e.disruption.CancelUnderOldTerms()
	for _, g := range slices.SortedFunc(e.store.Gangs(), state.CompareIDs) {
		e.store.ReconcileSoon(g)
	}
	e.line.RulesChanged()
}

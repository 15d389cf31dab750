package status

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file writes status.handover, and takes up the objects that an earlier leader has left.

// lineage is that of the record's pods, or for independent pods, of those of one controller.
func (r *record) lineage(controller types.UID) state.Lineage {
	gang := r.key.gang()
	gang.Lone = r.key.workload
	return state.LineageOf(&workload.Pod{Namespace: gang.Namespace, Name: gang.Name, Gang: gang, Owner: workload.Owner{UID: controller}})
}

func (t *Tracker) handover(r *record) (h v1alpha1.Handover) {
	parts := &t.parts
	if t.current[r.key] != r {
		return h // What is known under its name is now another job's.
	}
	var keptOut int
	for _, entry := range r.gangs {
		g := entry.gang
		if carried, needed := parts.BackOffs.Carried(g); needed && len(h.CarryOvers) < mostCarryOvers {
			h.CarryOvers = append(h.CarryOvers, carried)
		}
		if clock, needed := parts.Controls.Clock(g); needed {
			h.Clocks = append(h.Clocks, clock)
		}
		keptOut += parts.Idle.KeptOut(g)
		if !r.key.independent() {
			h.Finished, h.ReservedSince = parts.Members.Finished(g), metav1.NewTime(parts.Admission.Reservations().Since(g))
			h.LacksNodesSince = metav1.NewTime(g.Wait.LacksNodesSince)
		}
	}
	controllers := r.status.Subject.Controllers
	if !r.key.independent() || len(controllers) == 0 {
		controllers = []types.UID{""}
	}
	for _, controller := range controllers {
		lineage := r.lineage(controller)
		if r.key.independent() || len(h.CarryOvers) == 0 {
			for _, awaited := range parts.BackOffs.Awaited(lineage, mostCarryOvers-len(h.CarryOvers)) {
				awaited.Controller = controller
				h.CarryOvers = append(h.CarryOvers, awaited)
			}
		}
		for _, clock := range parts.Controls.Awaited(lineage) {
			clock.Controller = controller
			h.Clocks = append(h.Clocks, clock)
		}
		h.Probation = cmp.Or(parts.Idle.Probation(lineage), h.Probation)
	}
	h.Clocks = h.Clocks[:min(len(h.Clocks), mostClocks)]
	if h.Probation != nil {
		h.Probation.KeptOut += keptOut
	}
	if !r.key.independent() {
		h.CrashLoop = parts.BackOffs.CrashLoop(r.key.gang())
	}
	return h
}

// Restore takes up the objects of an earlier leader. It must come before any pod is heard of.
func (t *Tracker) Restore(objects []*v1alpha1.Gang) {
	// Of two with one key, the later is the current one.
	slices.SortFunc(objects, func(a, b *v1alpha1.Gang) int {
		return cmp.Or(a.Status.Created.Compare(b.Status.Created.Time), a.Status.PhaseSince.Compare(b.Status.PhaseSince.Time), cmp.Compare(b.Name, a.Name))
	})
	var restored []*record
	for _, object := range objects {
		name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
		subject := &object.Status.Subject
		if subject.Name == "" || subject.Independent && len(subject.Workloads) == 0 { // That leader stopped before it wrote the status.
			t.store.Emit(action.DeleteGang{Name: name})
			continue
		}
		r := t.restore(object)
		t.byName[name], t.current[r.key] = r, r
		restored = append(restored, r)
	}
	for _, r := range restored {
		if t.current[r.key] == r {
			t.restoreHandover(r)
		} else {
			r.ending.workloadEnded = true
		}
		t.retain(r)
		if !r.status.Phase.Ended() {
			t.unconfirmed = append(t.unconfirmed, r)
		}
		if r.status.Phase == v1alpha1.GangSuspended { // Its workload may have been deleted while nobody led.
			t.listen(r)
			t.store.Emit(action.CheckOutcome{Namespace: r.key.namespace, Workload: r.lastWorkload()})
		}
	}
}

// Restoring reports whether Update has yet to compare restored objects with the pods.
func (t *Tracker) Restoring() bool { return t.store.Options.PublishGangs && len(t.unconfirmed) > 0 }

func (t *Tracker) restore(object *v1alpha1.Gang) *record {
	subject := &object.Status.Subject
	k := key{namespace: object.Namespace, name: subject.Name, scope: workload.Scope(subject.Scope)}
	if subject.Independent {
		k.workload = subject.Workloads[0].UID
	}
	r := t.newRecord(k)
	r.name, r.status, r.published = object.Name, *object.Status.DeepCopy(), object.Status.DeepCopy()
	r.spec, r.generation = object.Spec, object.Generation
	t.restoreAccount(r)
	s := &r.status
	r.ending = ending{hadPods: true, workloadEnded: s.Phase.Ended()}
	if s.Phase == v1alpha1.GangSuspended {
		r.ending.outcome, r.ending.described = s.Phase, true
	}
	r.presumedLive = s.Pods.Pending+s.Pods.Placed > 0
	if s.Phase.Ended() || s.Waiting != nil && s.Waiting.Code == (explain.AwaitingNewPods{}).Code() {
		r.ending.emptySince = s.PhaseSince.Time
	}
	switch attempt := r.lastAttempt(); {
	case attempt == nil || attempt.Ended == v1alpha1.AttemptDeleted || attempt.Ended == v1alpha1.AttemptSuspended:
	case attempt.End.IsZero():
		r.restoredNotice = s.Notice
	case attempt.Ended == v1alpha1.AttemptSucceeded || attempt.Ended == v1alpha1.AttemptFailed:
		r.ending.result, r.ending.failure = attempt.Ended, attempt.Message
	default:
		r.ending.eviction = &v1alpha1.Eviction{Reason: attempt.Ended, Message: attempt.Message, For: attempt.For}
	}
	return r
}

func (t *Tracker) restoreHandover(r *record) {
	s, parts := &r.status, &t.parts
	workloads := sets.New(s.Subject.Controllers...)
	for _, w := range s.Subject.Workloads {
		workloads.Insert(w.UID)
	}
	if len(s.Subject.Controllers) == 0 {
		workloads.Insert("") // That is the workload of bare pods.
	}
	// What running pods have is only for those. What waiting or evicted ones have is for their replacements too.
	lasts := backoff.ReplacementWait
	if s.Phase == v1alpha1.GangRunning || s.Phase == v1alpha1.GangStarting {
		lasts = disruption.AdoptWithin
	}
	for _, carryOver := range s.Handover.CarryOvers {
		parts.BackOffs.Restore(r.lineage(carryOver.Controller), workloads, carryOver, lasts)
	}
	for _, clock := range s.Handover.Clocks {
		parts.Controls.Restore(r.lineage(clock.Controller), workloads, clock, r.spec)
	}
	if probation := s.Handover.Probation; probation != nil {
		parts.Idle.RestoreProbation(r.lineage(probation.Controller), probation)
	}
	if loop := s.Handover.CrashLoop; loop != nil {
		parts.BackOffs.RestoreCrashLoop(r.key.gang(), loop)
	}
	if finished := s.Handover.Finished; finished != nil {
		parts.Members.RestoreFinished(r.key.gang(), s.Subject.Controllers, finished)
	}
}

// restoreTo gives a gang that has joined a record what could not be restored until it existed.
func (t *Tracker) restoreTo(g *state.Gang, r *record) {
	if since := r.status.Handover.ReservedSince; r.presumedLive && !since.IsZero() && len(g.Placed) == 0 {
		t.parts.Admission.Reservations().RestoreSince(g, since.Time)
	}
	if since := r.status.Handover.LacksNodesSince; r.presumedLive && !since.IsZero() && len(g.Placed) == 0 {
		g.Wait.LacksNodesSince = since.Time
	}
}

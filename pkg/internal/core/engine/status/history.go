package status

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

const (
	// resultsWithin is how long after a pod has gone its result may still be heard of. The two come by different watches.
	resultsWithin = time.Minute
	// nextPodWithin is how long a workload whose last pods have succeeded gets to create more, before it counts as done.
	nextPodWithin = 3 * time.Second
	// giveUpAfter is how long any other gets. It outlasts the longest back-off of a Job.
	giveUpAfter = backoff.ReplacementWait + time.Minute
)

// ending is what is known of why a record's pods have gone.
type ending struct {
	// hadPods is set once any pod has been deleted or has ended, as against having moved to another gang.
	hadPods bool
	// deletedWaiting is set if the last pod to go had no node. How an earlier attempt ended is then not why the gang has no pods.
	deletedWaiting bool
	// eviction is the last, unless the gang has gone on without those pods.
	eviction *v1alpha1.Eviction
	// deadline is that of its notice.
	deadline time.Time
	// result is AttemptSucceeded or AttemptFailed, for the last pod that ended by itself in this attempt. failure describes the latter.
	result  reasons.Reason
	failure string
	// withoutResult counts the pods that have gone in this attempt, and have neither been evicted nor ended by themselves.
	withoutResult int
	// described is set once nothing more can be learned of how the last attempt has ended.
	described bool

	// emptySince is when the last live pod went. It is zero while there is one.
	emptySince time.Time
	// workloadEnded is set once no more pods will come. outcome is then what the workload says of itself, if anything.
	workloadEnded bool
	outcome       state.Phase
	// askAt is when the workload is next looked up.
	askAt time.Time
}

func (e *ending) reason() reasons.Reason {
	switch {
	case e.eviction != nil:
		return e.eviction.Reason
	case e.outcome == v1alpha1.GangSucceeded:
		return v1alpha1.AttemptSucceeded
	case e.outcome == v1alpha1.GangFailed:
		return v1alpha1.AttemptFailed
	case e.outcome == v1alpha1.GangSuspended && e.withoutResult > 0:
		return v1alpha1.AttemptSuspended
	}
	return cmp.Or(e.result, v1alpha1.AttemptDeleted)
}

func (r *record) lastAttempt() *v1alpha1.Attempt {
	if len(r.status.Attempts) == 0 {
		return nil
	}
	return &r.status.Attempts[len(r.status.Attempts)-1]
}

// followAttempt begins or ends one, as the record's counts say.
func (t *Tracker) followAttempt(r *record) {
	now, attempt := t.store.Now, r.lastAttempt()
	open := attempt != nil && attempt.End.IsZero()
	changedAt := now
	if open {
		changedAt = t.takeTimeOfChange(r, attempt)
	}
	switch {
	case r.sum.placed > 0 && !open:
		describeEnd(r) // The end of the last may not have been published yet.
		t.reportAttempt(r)
		r.status.Attempts = appendLatest(r.status.Attempts, v1alpha1.Attempt{Start: metav1.NewTime(r.firstStart())}, v1alpha1.MostHistory)
		r.status.Totals.Attempts++
		r.ending = ending{hadPods: r.ending.hadPods}
		attempt = r.lastAttempt()
	case r.sum.placed == 0 && open:
		attempt.End = metav1.NewTime(changedAt)
		countGPUHours(r, attempt, changedAt)
	}
	if r.sum.placed > 0 {
		attempt.GPUs = max(attempt.GPUs, inGPUs(r.sum.gpus))
		countGPUHours(r, attempt, changedAt)
	}
	switch e := &r.ending; {
	case r.sum.live > 0:
		e.emptySince, e.askAt, e.workloadEnded, e.outcome = time.Time{}, time.Time{}, false, ""
	case e.emptySince.IsZero():
		e.emptySince = now
	}
}

// firstStart may lie before this leader.
func (r *record) firstStart() (start time.Time) {
	for _, entry := range r.gangs {
		if entry.record == r && entry.counts.placed > 0 {
			start = moment.Earliest(start, entry.gang.Placed[0].Started)
		}
	}
	return start
}

// describeEnd says why the last attempt has ended. Once the gang has pods again, that stands.
func describeEnd(r *record) {
	attempt, e := r.lastAttempt(), &r.ending
	if attempt == nil || attempt.End.IsZero() || e.described {
		return
	}
	// Deleted only means that no better reason is known yet. Any other stands, unless the workload says how it has ended.
	explained := attempt.Ended != "" && attempt.Ended != v1alpha1.AttemptDeleted
	if explained && e.outcome == "" {
		return
	}
	attempt.Ended, attempt.Message, attempt.For = e.reason(), "", ""
	switch {
	case e.eviction != nil:
		attempt.Message, attempt.For = e.eviction.Message, e.eviction.For
	case attempt.Ended == v1alpha1.AttemptFailed:
		attempt.Message = e.failure
	}
}

// phaseWithoutPods decides whether a record with no pods has ended. Until it has, it sets when to look again.
func (t *Tracker) phaseWithoutPods(r *record) state.Phase {
	e, now := &r.ending, t.store.Now
	succeeded, controlled := e.reason() == v1alpha1.AttemptSucceeded, len(r.status.Subject.Controllers) > 0
	// A gang that still lacks members is not done, though its last pods have succeeded.
	done := succeeded && r.status.Pods.Failed == 0 && !slices.ContainsFunc(r.gangs, func(entry *tracked) bool { return t.parts.Members.InRun(entry.gang) })
	if e.outcome == v1alpha1.GangSuspended {
		return state.NextPhase(r.status.Phase, state.Facts{Outcome: e.outcome})
	}
	waited := now.Sub(e.emptySince)
	// If some pods were deleted, the others' success may not be the end: the workload may be suspended. It gets time to say so.
	doneAfter := nextPodWithin
	if e.withoutResult > 0 {
		doneAfter = resultsWithin
	}
	if e.workloadEnded || !controlled || waited >= giveUpAfter || done && waited >= doneAfter {
		t.stopListening(r)
		outcome := v1alpha1.GangFailed
		if succeeded {
			outcome = v1alpha1.GangSucceeded
		}
		return state.NextPhase(r.status.Phase, state.Facts{Outcome: cmp.Or(e.outcome, outcome)})
	}
	// Even if all its pods have succeeded: a Job that runs them one after another may have been suspended between two.
	t.ask(r)
	if waited < nextPodWithin && e.eviction == nil && r.status.Phase != "" {
		r.timer.SetBy(e.emptySince.Add(nextPodWithin))
		return r.status.Phase // A workload that has ended takes a moment to say so.
	}
	r.timer.SetBy(e.emptySince.Add(giveUpAfter))
	id := r.key.gang()
	r.status.Waiting = new(explain.Refusal{Gang: id, Obstacle: explain.AwaitingNewPods{}}.Render())
	return state.NextPhase(r.status.Phase, state.Facts{})
}

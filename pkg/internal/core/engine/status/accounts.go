package status

import (
	"cmp"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// This file counts the GPU-hours of attempts, and reports each attempt that has ended.

const (
	// reportAfter lets the cause of an attempt's end come in first. It follows the pods' going by another watch.
	reportAfter = 5 * time.Second
	// reportAgainWithin is how lately an attempt must have ended for a new leader to report it. The last one may not have.
	reportAgainWithin = time.Minute
)

// account is what is needed to go on counting a record's last attempt.
type account struct {
	// gpus is what the attempt has had since its CountedAt.
	gpus float64
	// unreported is set from its end until its ReportAttempt.
	unreported bool
	// ranFor is whom its pods were last charged to.
	ranFor quota.Account
	// endedUnseen is when the last of the pods stopped that ended while nobody led. It is zero once that has been counted.
	endedUnseen time.Time
}

// takeTimeOfChange returns when the GPUs of an open attempt became what they are. That is now, unless pods ended while nobody led.
// The budgets have counted those up to now, and get the rest back.
func (t *Tracker) takeTimeOfChange(r *record, attempt *v1alpha1.Attempt) time.Time {
	now, ended, freed := t.store.Now, r.account.endedUnseen, r.account.gpus-inGPUs(r.sum.gpus)
	r.account.endedUnseen = time.Time{}
	if freed < 0 || ended.Before(attempt.CountedAt.Time) || ended.IsZero() || ended.After(now) {
		return now
	}
	t.store.Queues.Refund(r.account.ranFor.Queue, freed*now.Sub(ended).Hours())
	return ended
}

// countGPUHours is for an attempt whose GPUs may have changed, or that has ended, at that time.
func countGPUHours(r *record, attempt *v1alpha1.Attempt, at time.Time) {
	gpus := inGPUs(r.sum.gpus)
	switch {
	case attempt.CountedAt.IsZero():
		attempt.CountedAt = attempt.Start
	case gpus != r.account.gpus || !attempt.End.IsZero():
		hours := r.account.gpus * max(0, at.Sub(attempt.CountedAt.Time).Hours())
		attempt.GPUHours, r.status.Totals.GPUHours = rounded(attempt.GPUHours+hours), rounded(r.status.Totals.GPUHours+hours)
		attempt.CountedAt = metav1.NewTime(at)
	}
	r.account.gpus, r.account.unreported = gpus, !attempt.End.IsZero()
	if r.account.unreported {
		attempt.CountedAt = metav1.Time{}
	}
}

func rounded(hours float64) float64 { return math.Round(hours*1e6) / 1e6 }

// reportAttemptIfDue is for a record that has just been published.
func (t *Tracker) reportAttemptIfDue(r *record) {
	if !r.account.unreported {
		return
	}
	attempt := r.lastAttempt()
	if due := t.store.Future(attempt.End.Add(reportAfter)); !due.IsZero() && !attempt.Evicted() {
		r.timer.SetBy(due)
		return
	}
	t.reportAttempt(r)
}

// reportAttempt does nothing unless the last attempt has ended, and has yet to be reported.
func (t *Tracker) reportAttempt(r *record) {
	if !r.account.unreported {
		return
	}
	r.account.unreported = false
	s := &r.status
	t.store.Emit(action.ReportAttempt{
		Namespace: r.key.namespace, Gang: r.key.name, Workload: r.lastWorkload(),
		Account: r.account.ranFor,
		Created: s.Created.Time, Number: s.Totals.Attempts, Attempt: *r.lastAttempt(),
	})
}

// restoreAccount also tells the queues what the record's user has lately held, which is stored nowhere else.
func (t *Tracker) restoreAccount(r *record) {
	s, now := &r.status, t.store.Now
	owner := quota.Account{Queue: quota.Name(s.Queue), User: quota.User(cmp.Or(s.User, r.key.namespace))}
	for _, attempt := range s.Attempts {
		end, hours := attempt.End.Time, attempt.GPUHours
		if end.IsZero() {
			end, hours = now, hours+s.UncountedGPUHours(now)
		}
		// Times are stored in whole seconds.
		length := max(end.Sub(attempt.Start.Time), time.Second)
		t.store.Queues.AddPastUse(owner, hours/length.Hours(), end.Add(-length), end)
	}
	last := r.lastAttempt()
	r.account = account{gpus: s.GPUs.Allocated, unreported: last != nil && !last.End.IsZero() && now.Sub(last.End.Time) < reportAgainWithin}
	if last != nil {
		r.account.ranFor = owner
	}
	if r.account.unreported {
		t.changed(r)
	}
}

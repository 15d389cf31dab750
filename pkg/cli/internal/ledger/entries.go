// Package ledger works out from Gang objects who had GPUs in a period, for muster history and muster usage.
package ledger

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// Entry is one gang that existed in the period. Its GPUHours and Attempts are those within the period.
type Entry struct {
	Namespace string `json:"namespace"`
	// Name is what users call it, and Object is the name of its Gang object.
	Name   string             `json:"name"`
	Object string             `json:"object"`
	User   string             `json:"user"`
	Queue  string             `json:"queue"`
	Phase  v1alpha1.GangPhase `json:"phase"`
	Reason reasons.Reason     `json:"reason,omitempty"`
	// GPUs is the most that one of its attempts had, or else what it asks for.
	GPUs      float64   `json:"gpus"`
	Submitted time.Time `json:"submitted"`
	// Start is that of its first attempt, if that is still listed. End is set once the gang has ended.
	Start    time.Time `json:"start,omitzero"`
	End      time.Time `json:"end,omitzero"`
	GPUHours float64   `json:"gpuHours"`
	Attempts []Attempt `json:"attempts"`
	// Workloads names the objects that its pods were submitted with.
	Workloads []string `json:"workloads,omitempty"`
}

// Attempt is one time that a gang had nodes. Those that its object no longer lists share one, which has only their GPU-hours.
type Attempt struct {
	// First and Last number them from 1, and are the same for a single attempt.
	First int       `json:"first"`
	Last  int       `json:"last"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	GPUs  float64   `json:"gpus,omitempty"`
	// GPUHours is the part within the period.
	GPUHours float64        `json:"gpuHours"`
	Ended    reasons.Reason `json:"ended,omitempty"`
	For      string         `json:"for,omitempty"`
}

// CountAttempts also counts those that are no longer listed.
func (e Entry) CountAttempts() (count int) {
	for _, attempt := range e.Attempts {
		count += attempt.Last - attempt.First + 1
	}
	return count
}

// Entries lists the gangs that existed in the period, oldest first.
func Entries(gangs []*v1alpha1.Gang, period times.Period, now time.Time) []Entry {
	w := window{period, now}
	entries := []Entry{}
	for _, gang := range gangs {
		e := w.entry(gang)
		if e.Phase != "" && w.overlaps(e.Submitted, cmp.Or(e.End, now)) { // A new object gets its status in a moment.
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(a.Submitted.Compare(b.Submitted), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Object, b.Object))
	})
	return entries
}

// window is a period as it is seen now.
type window struct {
	times.Period
	now time.Time
}

// endless reports whether the period runs up to now. It then has all that is newer too, since this machine's clock may be behind the cluster's.
func (w window) endless() bool { return !w.Until.Before(w.now.Truncate(time.Second)) }

func (w window) overlaps(from, to time.Time) bool {
	return !to.Before(w.Since) && (w.endless() || from.Before(w.Until))
}

// share takes GPU-hours to be spread evenly over their time, which is exact unless the gang's size changed in it.
func (w window) share(hours float64, from, to time.Time) float64 {
	if !w.overlaps(from, to) {
		return 0
	}
	if !to.After(from) {
		return hours
	}
	end := to
	if !w.endless() {
		end = moment.Earliest(to, w.Until)
	}
	return hours * float64(end.Sub(moment.Latest(from, w.Since))) / float64(to.Sub(from))
}

func (w window) entry(gang *v1alpha1.Gang) Entry {
	status := &gang.Status
	e := Entry{
		Namespace: gang.Namespace, Name: status.Subject.Name, Object: gang.Name, User: cmp.Or(status.User, gang.Namespace), Queue: status.Queue,
		Phase: status.Phase, Reason: status.Reason, Submitted: status.Created.Time, Attempts: w.attempts(status),
	}
	for _, workload := range status.Subject.Workloads {
		e.Workloads = append(e.Workloads, workload.Name)
	}
	if status.Phase.Ended() {
		e.End = status.PhaseSince.Time
	}
	if len(status.Attempts) > 0 && status.Totals.Attempts <= len(status.Attempts) {
		e.Start = status.Attempts[0].Start.Time
	}
	for _, attempt := range e.Attempts {
		e.GPUs, e.GPUHours = max(e.GPUs, attempt.GPUs), e.GPUHours+attempt.GPUHours
	}
	e.GPUs, e.GPUHours = cmp.Or(e.GPUs, status.GPUs.Total), Round(e.GPUHours)
	return e
}

func (w window) attempts(status *v1alpha1.GangStatus) []Attempt {
	attempts := []Attempt{}
	unlisted, unlistedHours := max(0, status.Totals.Attempts-len(status.Attempts)), status.Totals.GPUHours
	for i, a := range status.Attempts {
		unlistedHours -= a.GPUHours
		counted := cmp.Or(a.End.Time, a.CountedAt.Time, w.now)
		hours := w.share(a.GPUHours, a.Start.Time, counted)
		if a.End.IsZero() {
			hours += w.share(status.UncountedGPUHours(w.now), counted, w.now)
		}
		if number := unlisted + i + 1; w.overlaps(a.Start.Time, cmp.Or(a.End.Time, w.now)) {
			attempts = append(attempts, Attempt{number, number, a.Start.Time, a.End.Time, a.GPUs, Round(hours), a.Ended, a.For})
		}
	}
	if unlisted > 0 && len(status.Attempts) > 0 {
		if from, to := status.Created.Time, status.Attempts[0].Start.Time; w.overlaps(from, to) {
			attempts = slices.Insert(attempts, 0, Attempt{First: 1, Last: unlisted, GPUHours: Round(w.share(max(0, unlistedHours), from, to))})
		}
	}
	return attempts
}

// Round drops the noise of floating point. It keeps well under a GPU-second.
func Round(hours float64) float64 { return math.Round(hours*1e6) / 1e6 }

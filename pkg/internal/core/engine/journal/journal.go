// Package journal follows how long gangs wait and run, and takes the snapshots from which their starts are estimated.
// No decision depends on it.
package journal

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/status"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// resumeWithin is how long an evicted job's new pods may take to appear. After that it counts as ended.
const resumeWithin = time.Hour

// Journal has what has happened since the last snapshot. A nil one follows nothing.
type Journal struct {
	store *state.Store
	parts Parts

	ended   []Record
	started map[workload.GangID]time.Time
	evicted map[successor][]evictedJob
}

// Parts are those that a Journal reads.
type Parts struct {
	Line         *queueing.Line
	Nodes        *nodehealth.Nodes
	Bookings     *booking.Bookings
	Disruption   *disruption.Controller
	Placer       *placement.Placer
	Reservations *reservation.Manager
	Status       *status.Tracker
}

// Kind is what jobs have in common when they ask for the same, and for the same user.
type Kind struct {
	quota.Account
	Namespace string
	Profile   workload.Profile
	Priority  int32
	// Pods counts those that have GPUs, and GPUs is their sum. Class and Product are those of the last of them.
	Pods    int
	GPUs    currency.Milli
	Class   workload.Class
	Product currency.Product
}

// Record is what is remembered of a job: a gang, through all its attempts. It is small, since thousands are kept.
type Record struct {
	Kind unique.Handle[Kind]
	// Started is zero until its first attempt.
	Submitted, Started time.Time
	// Ran is the length of the attempts that have ended. Declared is muster.dev/runtime, or 0.
	Ran, Declared time.Duration
}

// successor is what the pods that replace evicted ones have in common with them.
type successor struct {
	lineage state.Lineage
	since   int64
}

type evictedJob struct {
	Record
	at time.Time
}

// gangRecord is what this package knows of a gang.
type gangRecord struct {
	Record
	// witness is a placed member, from which to tell how the attempt has ended. It is nil between attempts.
	witness      *state.Pod
	runningSince time.Time
	successor    successor
	// job is nil while it is out of date.
	job *Job
}

var gangRecords = state.NewGangKey[gangRecord]()

// New returns an empty journal.
func New(store *state.Store, parts Parts) *Journal {
	return &Journal{store: store, parts: parts, started: map[workload.GangID]time.Time{}, evicted: map[successor][]evictedJob{}}
}

// Follow is for a gang that has been reconciled.
func (j *Journal) Follow(g *state.Gang) {
	if j == nil {
		return
	}
	r := gangRecords.Of(g)
	r.job = nil
	if r.witness != nil && len(g.Placed) == 0 {
		j.endAttempt(r)
	}
	if r.Submitted.IsZero() && len(g.Placed)+len(g.Pending) > 0 {
		j.begin(g, r)
	}
	if len(g.Placed) == 0 {
		return
	}
	if r.witness == nil {
		r.runningSince = g.Placed[0].Started
		r.Started, j.started[g.ID] = cmp.Or(r.Started, r.runningSince), r.runningSince
		r.Kind, r.Declared = kindOf(g, placedMembers(g)), g.Spec.Runtime.Duration
	}
	r.witness = g.Placed[0]
}

// begin takes up the record of the evicted job that the gang goes on with, if there is one.
func (j *Journal) begin(g *state.Gang, r *gangRecord) {
	r.Submitted, r.successor = g.Since, successor{state.LineageOf(g.Members[0].Info), g.Since.UnixNano()}
	left := j.evicted[r.successor]
	if len(left) > 0 {
		r.Record, j.evicted[r.successor] = left[0].Record, left[1:]
	}
}

func (j *Journal) endAttempt(r *gangRecord) {
	r.Ran += max(0, j.store.Now.Sub(r.runningSince))
	switch p := r.witness; {
	case p.State == state.Pending: // Its bind has failed.
	case p.Info.Owner.Serves() && r.Declared == 0: // How long a replica stayed says nothing of a job.
	case p.Evicted || p.UnderNotice():
		j.evicted[r.successor] = append(j.evicted[r.successor], evictedJob{r.Record, j.store.Now})
	default:
		j.ended = append(j.ended, r.Record)
	}
	*r = gangRecord{}
}

// takeEnded returns the jobs that have ended since the last time, oldest first.
func (j *Journal) takeEnded() []Record {
	ended := j.ended
	j.ended = nil
	for key, left := range j.evicted {
		for len(left) > 0 && j.store.Now.Sub(left[0].at) > resumeWithin {
			ended, left = append(ended, left[0].Record), left[1:]
		}
		j.evicted[key] = left
		if len(left) == 0 {
			delete(j.evicted, key)
		}
	}
	slices.SortFunc(ended, CompareRecords)
	return ended
}

// CompareRecords puts the job first that started first.
func CompareRecords(a, b Record) int {
	if order := cmp.Or(a.Started.Compare(b.Started), a.Submitted.Compare(b.Submitted), cmp.Compare(a.Ran, b.Ran)); order != 0 || a.Kind == b.Kind {
		return order
	}
	x, y := a.Kind.Value(), b.Kind.Value()
	return cmp.Or(cmp.Compare(x.Queue, y.Queue), cmp.Compare(x.User, y.User), cmp.Compare(x.GPUs, y.GPUs), cmp.Compare(x.Class, y.Class))
}

func kindOf(g *state.Gang, members []Member) unique.Handle[Kind] {
	kind := Kind{Account: g.Account(), Namespace: g.ID.Namespace, Profile: g.Spec.Profile, Priority: g.PriorityOf(members[0].Pod)}
	for _, m := range members {
		kind.Priority = max(kind.Priority, g.PriorityOf(m.Pod))
		if m.GPUs > 0 {
			kind.Pods, kind.GPUs, kind.Class, kind.Product = kind.Pods+1, kind.GPUs+m.GPUs, m.Pod.Traits.Class, m.Product
		}
	}
	return unique.Make(kind)
}

package status

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// summary is what a gang adds to its object.
type summary struct {
	status v1alpha1.GangStatus
	// The GPUs are kept exact until they have been added up.
	allocated, pending, demand currency.Milli
}

func (t *Tracker) summarize(r *record, g *state.Gang) *summary {
	parts := &t.parts
	parts.Transition(g)
	s := &summary{pending: parts.Placer.PendingGPUs(g), demand: currency.Milli(parts.Books.Demand(g)[quota.GPU])}
	status := &s.status
	status.Phase, status.Priority = g.Phase(), math.MinInt32
	for _, p := range g.Members {
		if p.Placed() {
			s.allocated += p.GPUs
		}
		switch {
		case p.IsPlaceholder() || p.State == state.Gone || p.State == state.Terminating && p.Node == "":
			continue
		case p.State == state.Terminating:
			status.Pods.Terminating++
		case p.Placed():
			status.Pods.Placed++
		default:
			status.Pods.Pending++
		}
		if isLive(p) {
			r.notePod(p.Info)
			status.Priority = max(status.Priority, g.PriorityOf(p.Info))
		}
		if p.Placed() {
			status.Priority = max(status.Priority, g.RunningPriorityOf(p.Info))
		}
	}
	if parts.Line.Contains(g) {
		status.Demand.Gangs = 1
	}
	status.Queue, status.Pods.Minimum, status.Pods.Missing = string(g.Queue), g.Stated.Size, g.Shortfall()
	status.User, status.TimeLimit = string(g.User), timeLimitOf(g)
	status.Waiting, status.Notice = t.waiting(g), t.notice(g)
	status.Underused, status.DrainBlocked = parts.Idle.Finding(g), parts.Recovery.DrainBlocked(g)
	return s
}

func timeLimitOf(g *state.Gang) *v1alpha1.TimeLimit {
	limit := g.TimeLimit
	if limit.Total == 0 {
		return nil
	}
	published := &v1alpha1.TimeLimit{
		Limit: metav1.Duration{Duration: limit.Total}, Extension: metav1.Duration{Duration: limit.Extension},
		Used: metav1.Duration{Duration: limit.Used.Round(time.Second)}, Ends: metav1.NewTime(limit.Ends),
	}
	if limit.Stopped {
		published.Stopped = 1
	}
	return published
}

// combine returns the time limit that will be reached first, and counts the stops of both. It takes nil for no limit.
func combine(a, b *v1alpha1.TimeLimit) *v1alpha1.TimeLimit {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	first := *a
	if !moment.Earliest(a.Ends.Time, b.Ends.Time).Equal(a.Ends.Time) {
		first = *b
	}
	first.Stopped = a.Stopped + b.Stopped
	return &first
}

// waiting also covers a gang that lacks pods and has none pending, and so has told nobody.
func (t *Tracker) waiting(g *state.Gang) *v1alpha1.Waiting {
	if told := t.parts.Admission.Waiting(g); told != nil {
		return told
	}
	if missing := t.parts.Members.Missing(g); missing != nil && firstLive(g) != nil && g.Phase() != v1alpha1.GangEvicting {
		return new(explain.Refusal{Gang: g.ID, Obstacle: missing}.Render())
	}
	return nil
}

func (t *Tracker) notice(g *state.Gang) *v1alpha1.Eviction {
	for _, p := range g.Placed {
		if e := t.parts.Disruption.EvictionOf(p); e != nil && !e.Done() {
			notice := e.Explain().Render()
			notice.Time = metav1.NewTime(e.Deadline())
			addPods(&notice, state.Select(e.Pods, (*state.Pod).Placed))
			return &notice
		}
	}
	return nil
}

// furthest orders the phases of independent pods. The last that any of them has is that of their object.
var furthest = []state.Phase{
	v1alpha1.GangIncomplete, v1alpha1.GangHeld, v1alpha1.GangQueued, v1alpha1.GangPreempting, v1alpha1.GangEvicting,
	v1alpha1.GangRepairing, v1alpha1.GangStarting, v1alpha1.GangRunning,
}

// sumUp fills in the present from the record's gangs, and returns their phase. It is empty if they have no members.
// What describes the work itself, such as its queue, stays as it was once its pods have gone.
func (t *Tracker) sumUp(r *record) (phase state.Phase) {
	r.gangs = slices.DeleteFunc(r.gangs, func(entry *tracked) bool { return entry.record != r })
	s := &r.status
	s.Pods = v1alpha1.GangPods{Minimum: s.Pods.Minimum, Succeeded: s.Pods.Succeeded, Failed: s.Pods.Failed}
	s.Demand, s.Waiting, s.Notice, s.Underused, s.DrainBlocked = v1alpha1.GangDemand{}, nil, nil, nil, nil
	s.TimeLimit = nil
	var allocated, pending, demand currency.Milli
	var oldestWaiting *state.Gang
	var described bool
	for _, entry := range r.gangs {
		if entry.summary == nil {
			entry.summary = t.summarize(r, entry.gang)
		}
		own := &entry.summary.status
		s.Pods.Terminating += own.Pods.Terminating
		if entry.counts.live > 0 || own.Phase == v1alpha1.GangEvicting {
			phase = furthest[max(slices.Index(furthest, phase), slices.Index(furthest, own.Phase))]
		}
		if entry.counts.live == 0 {
			continue
		}
		if !described || own.Priority > s.Priority {
			s.Queue, s.User, s.Priority, described = own.Queue, own.User, own.Priority, true
		}
		s.TimeLimit = combine(s.TimeLimit, own.TimeLimit)
		if !r.key.independent() {
			s.Pods.Minimum, s.Pods.Missing = own.Pods.Minimum, own.Pods.Missing
		}
		s.Pods.Pending += own.Pods.Pending
		s.Pods.Placed += own.Pods.Placed
		s.Demand.Gangs += own.Demand.Gangs
		allocated, pending, demand = allocated+entry.summary.allocated, pending+entry.summary.pending, demand+entry.summary.demand
		if own.Waiting != nil && (s.Waiting == nil || state.CompareAges(entry.gang, oldestWaiting) < 0) {
			s.Waiting, oldestWaiting = own.Waiting, entry.gang
		}
		s.Notice, s.Underused, s.DrainBlocked = cmp.Or(s.Notice, own.Notice), cmp.Or(s.Underused, own.Underused), cmp.Or(s.DrainBlocked, own.DrainBlocked)
	}
	s.GPUs = v1alpha1.GangGPUs{Total: inGPUs(allocated + pending), Allocated: inGPUs(allocated), Pending: inGPUs(pending)}
	s.Demand.GPUs = inGPUs(demand)
	// Pending pods lose the keys of an owner that is being deleted, and the hours must stay with who ran them.
	if ranFor := r.account.ranFor; ranFor.Queue != "" && (r.sum.live == 0 || r.sum.placed > 0) {
		s.Queue, s.User = string(ranFor.Queue), string(ranFor.User)
	}
	if r.sum.live > 0 {
		s.Subject.Members = r.memberNames()
	}
	return phase
}

func inGPUs(amount currency.Milli) float64 { return float64(amount) / float64(currency.Whole) }

func (r *record) memberNames() (names []string) {
	for _, entry := range r.gangs {
		for _, p := range entry.gang.Members {
			if len(names) == mostMembers {
				return names
			}
			if p.State != state.Gone && !p.IsPlaceholder() {
				names = append(names, p.Info.Name)
			}
		}
	}
	return names
}

// publish emits the record's status, if that has changed.
func (t *Tracker) publish(r *record) {
	s := &r.status
	if r.sum.live == 0 && !r.ending.hadPods && s.Totals.Attempts == 0 {
		t.remove(r) // Its pods have turned out to belong to another gang.
		return
	}
	phase := t.sumUp(r)
	t.dropEstimateUnlessWaiting(r)
	describeEnd(r)
	if phase == "" {
		phase = t.phaseWithoutPods(r)
	}
	if phase != s.Phase {
		s.Phase, s.PhaseSince = phase, metav1.NewTime(t.store.Now)
	}
	if attempts := s.Attempts; r.sum.live == 0 && len(attempts) > 0 {
		s.GPUs.Total = attempts[len(attempts)-1].GPUs
	}
	s.Reason, s.Handover = reasonOf(r), t.handover(r)
	if r.name == "" {
		t.name(r)
	}
	t.emit(r)
	t.reportAttemptIfDue(r)
	t.retain(r)
}

// lagsPerFigures slows the writes that change only the figures of a wait. Each start or end changes those of a whole line of gangs.
const lagsPerFigures = 5

func onlyFiguresDiffer(before, after *v1alpha1.GangStatus) bool {
	if before == nil || before.Waiting == nil || after.Waiting == nil {
		return false
	}
	was, is := before.Waiting, after.Waiting
	rest := *after
	rest.Waiting = was
	return was.Code == is.Code && was.Reason == is.Reason && slices.Equal(was.Notes, is.Notes) && reflect.DeepEqual(before, &rest)
}

func (t *Tracker) emit(r *record) {
	if r.published != nil && reflect.DeepEqual(r.published, &r.status) {
		return
	}
	if due := r.publishedAt.Add(lagsPerFigures * t.store.Options.Lag); due.After(t.store.Now) && onlyFiguresDiffer(r.published, &r.status) {
		r.timer.SetBy(due)
		return
	}
	r.published, r.publishedAt = r.status.DeepCopy(), t.store.Now
	t.store.Emit(action.PublishGang{Name: r.objectName(), Status: *r.published})
}

func reasonOf(r *record) reasons.Reason {
	switch s := &r.status; {
	case s.Notice != nil:
		return s.Notice.Reason
	case s.Phase == v1alpha1.GangSucceeded || s.Phase == v1alpha1.GangSuspended:
		return ""
	case s.Phase == v1alpha1.GangFailed && r.ending.deletedWaiting && r.ending.outcome == "":
		return v1alpha1.AttemptDeleted
	case s.Phase == v1alpha1.GangFailed || s.Phase == v1alpha1.GangEvicting && r.sum.placed == 0:
		return r.ending.reason()
	case s.Waiting != nil:
		return reasons.Reason(s.Waiting.Code)
	case s.Underused != nil:
		return s.Underused.Reason
	}
	return ""
}

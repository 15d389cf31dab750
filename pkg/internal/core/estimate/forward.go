package estimate

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// horizon is how far a run looks ahead.
	horizon = 14 * 24 * time.Hour
	// mostSteps ends a run that the bounds on its jobs have not.
	mostSteps = 200_000
)

// scenario is one guess at the future.
type scenario struct {
	// recent has waiting jobs run as long as the latest of their group have. Without it, they go by all its history.
	recent bool
	// arrivals has more jobs submitted.
	arrivals bool
}

// forward is a harness.Cluster in which a snapshot's jobs end when they are expected to. Binds and evictions take no time.
type forward struct {
	*harness.Harness
	*round
	scenario  scenario
	quantiles quantiles

	// byPod has the pods that exist, and made counts all that ever did.
	byPod    map[types.UID]member
	made     int
	ends     harness.Schedule[ending]
	arrivals harness.Schedule[*arrivals]
	// awaited are the gangs whose start has yet to be seen, and waits has those of the others.
	awaited sets.Set[workload.GangID]
	waits   runWaits
}

// runner is a job in a forward run.
type runner struct {
	// id is the one that it has in the snapshot.
	id   workload.GangID
	pods []*workload.Pod
	// left is as of the start of its attempt. endsAt is zero between attempts.
	left   time.Duration
	endsAt time.Time
}

type member struct {
	job  *runner
	rank int
}

type ending struct {
	job *runner
	at  time.Time
}

func (e ending) cancelled() bool { return !e.job.endsAt.Equal(e.at) }

// runWaits has how long gangs wait in one run.
type runWaits map[workload.GangID]time.Duration

// of is the horizon for a gang that has not started by then.
func (w runWaits) of(gang workload.GangID) time.Duration {
	if wait, started := w[gang]; started {
		return wait
	}
	return horizon
}

// runForward goes on until those gangs have started.
func (r *round) runForward(ctx context.Context, guess scenario, awaited sets.Set[workload.GangID]) runWaits {
	s := r.snapshot
	f := &forward{
		round: r, scenario: guess, quantiles: quantiles{}, byPod: map[types.UID]member{},
		awaited: awaited.Clone(), waits: runWaits{},
	}
	f.ends.Cancelled = ending.cancelled
	e := engine.New(s.Profiles, forwardOptions(s.Options), r.fleet)
	f.Harness = harness.New(e, f, s.Now, harness.Limit{Steps: mostSteps})
	if guess.arrivals {
		f.expectArrivals()
	}
	f.Send(r.fleet.events()...)
	f.Send(event.Paused(s.Paused))
	for _, spec := range s.Queues {
		// Each job brings its own limit, which is longer than the queue allows if it stands for several.
		f.Send(event.QueueSet{Spec: spec.WithoutTimeLimits()})
	}
	for _, booking := range s.Bookings {
		f.Send(event.BookingSet{Booking: booking})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Namespaces)) {
		f.Send(event.NamespaceSet{Name: name, Labels: s.Namespaces[name]})
	}
	for _, job := range s.Running {
		f.load(job, 1)
	}
	var waiters []journal.Waiter
	for _, p := range slices.Concat(r.lines...) {
		if p.standsFor > 0 {
			f.load(p.Job, p.standsFor)
			waiters = append(waiters, p.Waiter)
		}
	}
	e.Continue(s, waiters)
	// A run that is cut short has still shown the starts up to then.
	_ = f.RunWhile(ctx, func(next time.Time) bool { return len(f.awaited) > 0 && next.Sub(s.Now) <= horizon })
	return f.waits
}

// forwardOptions keeps those that bear on decisions, and turns off all that a driver would have to answer.
func forwardOptions(o policy.Options) policy.Options {
	return policy.Options{
		HalfLife: o.HalfLife, Setback: o.Setback, EvictionsPerMinute: o.EvictionsPerMinute, DryRun: o.DryRun, Consolidate: o.Consolidate, Quotaless: o.Quotaless,
		SearchBudget: policy.DefaultSearchBudget, Lag: horizon,
		Rates: currency.Rates{Resources: map[corev1.ResourceName]currency.Milli{milliGPUs: 1}},
	}
}

// load adds a job of the snapshot, which runs for that many jobs.
func (f *forward) load(job *journal.Job, standsFor int) {
	now, spec := f.Now(), &job.Spec
	j := &runner{id: job.ID, left: forever}
	age := ageOf(job, now)
	if !endless(job) {
		j.left = f.durations.left(&job.Record, age, f.quantiles.next(groupOf(&job.Record)), f.scenario.recent || age > 0)
	}
	// A job that has overrun a run time that was only a hint is bound by nothing but its time limit.
	for _, bound := range []time.Duration{job.Bound, spec.TimeLimit.Duration} {
		if left := bound - (age - job.Ran); bound > 0 && left > 0 {
			j.left = min(j.left, left)
		}
	}
	j.left = stretch(j.left, standsFor)
	model := f.model(job.ID, job.Kind.Value(), job.Submitted)
	model.Size, model.Topology, model.Preemptible = spec.Size, spec.Topology, spec.Preemptible
	model.Topology.Segment, model.CheckpointTimeout, model.Priority = "", spec.CheckpointTimeout, job.PreemptingPriority
	model.Runtime.Duration, model.TimeLimit.Duration = stretch(job.Bound, standsFor), stretch(spec.TimeLimit.Duration, standsFor)
	if first := job.Members[0].Pod; first.Owner.Serves() {
		model.Owner.Kind = first.Owner.Kind
	}
	for _, m := range job.Members {
		pod := model
		pod.Node, pod.Started, pod.Backfilled = m.Node, job.RunningSince, m.Backfilled
		pod.Tolerates, pod.NeverPreempts = m.Pod.Tolerates, m.Pod.NeverPreempts
		f.add(j, pod, f.fleet.needOf(needKey{class: m.Pod.Traits.Class, gpus: m.GPUs}, m.Product))
	}
	if !job.RunningSince.IsZero() {
		f.begin(j)
	}
}

// model has what all the pods of a job have in common.
func (f *forward) model(id workload.GangID, kind journal.Kind, created time.Time) workload.Pod {
	f.made++
	owner := workload.Owner{UID: types.UID("owner-" + strconv.Itoa(f.made))}
	pod := workload.Pod{Namespace: id.Namespace, Gang: id, Owner: owner, Workload: owner, Priority: kind.Priority, Created: created}
	pod.Profile, pod.Queue, pod.User, pod.Scope = kind.Profile, kind.Queue, kind.User, id.Scope
	if id.Lone == "" {
		pod.GangName = id.Name
	}
	return pod
}

func (f *forward) add(j *runner, pod workload.Pod, n *need) {
	pod.Requests, pod.Shape, pod.Traits.Class, pod.Product = n.requests, n.shape, n.class, n.product
	pod.Rank, pod.Name = workload.Rank(len(j.pods)), pod.Gang.Name
	pod.Marks.Rank, j.pods = pod.Rank, append(j.pods, nil)
	f.create(j, &pod)
}

func (f *forward) create(j *runner, pod *workload.Pod) {
	f.made++
	pod.UID = pod.Gang.Lone
	if pod.UID == "" {
		pod.UID = types.UID("pod-" + strconv.Itoa(f.made))
	}
	j.pods[pod.Rank], f.byPod[pod.UID] = pod, member{j, int(pod.Rank)}
	f.Send(event.PodSet{Pod: pod})
}

func (f *forward) begin(j *runner) {
	j.endsAt = f.Now().Add(j.left)
	f.ends.Add(j.endsAt, ending{j, j.endsAt})
}

func (f *forward) remove(pods ...*workload.Pod) {
	for _, pod := range pods {
		delete(f.byPod, pod.UID)
		f.Send(event.PodGone{UID: pod.UID})
	}
}

// BeforeStep ends and submits the jobs that are due.
func (f *forward) BeforeStep() error {
	for end := range f.ends.TakeDue(f.Now()) {
		for _, pod := range end.job.pods {
			f.Send(event.PodSucceeded{Pod: pod})
			f.remove(pod)
			f.Send(event.SuccessDeleted{UID: pod.UID})
		}
	}
	for a := range f.arrivals.TakeDue(f.Now()) {
		f.arrive(a)
	}
	return nil
}

// NextChange is when a job next ends or is submitted.
func (f *forward) NextChange() time.Time {
	return moment.Earliest(f.ends.Next(), f.arrivals.Next())
}

// CarryOut has every pod that is given notice use all of it.
func (f *forward) CarryOut(actions []action.Action) {
	for _, a := range actions {
		switch a := a.(type) {
		case action.Place:
			f.bind(a.Bindings)
		case action.Evict:
			for _, e := range a.Evictions {
				f.evict(e)
			}
		}
	}
}

func (f *forward) bind(bindings []action.Binding) {
	var j *runner
	for _, b := range bindings {
		m := f.byPod[b.Pod.UID]
		bound := *m.job.pods[m.rank]
		bound.Node, bound.Marks, bound.Started = b.Node, b.Marks, f.Now()
		j, m.job.pods[m.rank] = m.job, &bound
		f.Send(event.PodSet{Pod: &bound})
	}
	if j.endsAt.IsZero() {
		f.begin(j)
	}
	if f.awaited.Has(j.id) {
		f.awaited.Delete(j.id)
		f.waits[j.id] = f.Now().Sub(f.snapshot.Now)
	}
}

// evict replaces the pods at once, and the job keeps its progress.
func (f *forward) evict(e action.Eviction) {
	var j *runner
	for _, victim := range e.Pods {
		m, exists := f.byPod[victim.UID]
		if !exists {
			continue
		}
		j = m.job
		next := *j.pods[m.rank]
		f.remove(&next)
		next.Node, next.Marks, next.Backfilled, next.Created = "", workload.Marks{}, false, f.Now()
		if next.Gang.Lone != "" {
			next.Gang.Lone = types.UID("again-" + strconv.Itoa(f.made))
		}
		if e.Reason != reasons.TimeLimitReached {
			f.create(j, &next)
		}
	}
	placed := func(pod *workload.Pod) bool { return pod.Node != "" && f.byPod[pod.UID].job != nil }
	if j != nil && !j.endsAt.IsZero() && !slices.ContainsFunc(j.pods, placed) {
		j.left, j.endsAt = j.endsAt.Sub(f.Now()), time.Time{}
	}
}

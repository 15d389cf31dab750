// Package estimate says when waiting gangs are likely to start. docs/concepts/estimates.md has the method.
//
// It works on snapshots, with an engine of its own, so a driver can run it beside the one that decides.
// Like that one it has no clock and no random numbers: equal snapshots give equal estimates.
package estimate

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// MostPlacedPods bounds the memory of a forward run. A cluster with more of Muster's pods gets no estimates.
const MostPlacedPods = 50_000

// Estimator has what it has learned from the snapshots so far. It is not safe for concurrent use.
type Estimator struct {
	selector    Selector
	history     history
	calibration calibration
}

// Starts has the gangs for whose estimate there is ground.
type Starts map[workload.GangID]v1alpha1.ExpectedStart

// New returns an estimator that knows of no jobs. The selector may be nil.
func New(selector Selector) *Estimator {
	return &Estimator{selector: selector, history: history{}, calibration: calibration{lastOf: map[quota.Name]time.Time{}}}
}

// round is what the forward runs from one snapshot share.
type round struct {
	snapshot  *journal.Snapshot
	fleet     *fleet
	lines     [][]*place
	exact     func(quota.Name) int
	observed  []observation
	durations durations
	paces     map[quota.Account]pace
}

// Estimate must be given every snapshot of one engine, in order. It estimates the waiting gangs that are wanted.
// To want fewer only ends the runs sooner.
func (e *Estimator) Estimate(ctx context.Context, s *journal.Snapshot, wanted func(*journal.Job) bool) Starts {
	e.history.add(s.Ended)
	e.calibration.follow(s)
	if !slices.ContainsFunc(s.Waiting, func(w journal.Waiter) bool { return wanted(w.Job) }) || countPlaced(s) > MostPlacedPods {
		return nil
	}
	r := e.newRound(s)
	places := slices.DeleteFunc(slices.Concat(r.lines...), func(p *place) bool { return !wanted(p.Job) })
	awaited := sets.New[workload.GangID]()
	for _, p := range places {
		awaited.Insert(p.proxy)
	}
	busy := r.runForward(ctx, scenario{recent: true, arrivals: true}, awaited)
	quiet := r.runForward(ctx, scenario{}, awaited)

	starts, ninetieth := Starts{}, e.calibration.ninetieths()
	// The newest go first, since each queue's first is its trial.
	slices.SortFunc(places, func(a, b *place) int { return compareJobs(b.Job, a.Job) })
	for _, p := range places {
		median, known := r.medianOf(p, busy, quiet)
		if !known {
			continue
		}
		e.calibration.add(p.Job, median, s.Now)
		start := v1alpha1.ExpectedStart{Median: after(s.Now, median)}
		if late := ninetieth(median); late <= 2*horizon {
			start.P90 = after(s.Now, late)
		}
		starts[p.ID] = start
	}
	return starts
}

func countPlaced(s *journal.Snapshot) (pods int) {
	for _, job := range s.Running {
		pods += len(job.Members)
	}
	return pods
}

func (e *Estimator) newRound(s *journal.Snapshot) *round {
	slices.SortFunc(s.Running, compareJobs)
	r := &round{snapshot: s, lines: lineUp(s.Waiting), paces: map[quota.Account]pace{}}
	r.exact = exactJobs(s, max(len(r.lines), len(e.history)))
	live, oldest := slices.Clone(s.Running), map[quota.Account]time.Time{}
	for _, line := range r.lines {
		thin(line, r.exact(line[0].Kind.Value().Queue))
		for _, p := range line {
			live = append(live, p.Job)
			if account := p.Kind.Value().Account; p.Started.IsZero() {
				oldest[account] = moment.Earliest(oldest[account], p.Submitted)
			}
		}
	}
	byAccount, all := observe(e.history, live, s.Now)
	r.fleet, r.observed, r.durations = newFleet(s, live, e.selector), all, learnDurations(byAccount, all)
	for account, since := range oldest {
		r.paces[account] = paceOf(byAccount[account], since, s.Now)
	}
	return r
}

// medianOf is the geometric mean of what the two runs and the pace of its line say of a job. It stays between the runs,
// so that the pace cannot overrule what both show, such as a time limit or a booking.
func (r *round) medianOf(p *place, busy, quiet runWaits) (median time.Duration, known bool) {
	a, b := busy.of(p.proxy), quiet.of(p.proxy)
	least, most := min(a, b), max(a, b)
	// If the runs find room for a gang that the scheduler goes on refusing, it waits for something that they leave out.
	unexplained := most == 0 && !p.Preempting && r.snapshot.Now.Sub(p.Submitted) > grain
	if least >= horizon || unexplained {
		return 0, false
	}
	sum, count := logOf(a)+logOf(b), 2.0
	if wait, paced := r.paces[p.Kind.Value().Account].wait(p.ahead); paced {
		sum, count = sum+logOf(wait), count+1
	}
	return min(max(waitOf(sum/count), least), most), true
}

// after rounds up to the whole seconds in which times are stored.
func after(now time.Time, wait time.Duration) metav1.Time {
	return metav1.NewTime(now.Add(wait + time.Second - 1).Truncate(time.Second))
}

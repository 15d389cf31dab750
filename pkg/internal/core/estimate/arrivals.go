package estimate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const day = 24 * time.Hour

// arrivals are the jobs that one queue has yet to submit: those of one past day, again every day.
type arrivals struct {
	// jobs are in order of submission. next counts on through the days.
	jobs []observation
	next int
	// shift takes them from their own day to the first that is to come.
	shift    time.Duration
	thinning thinning
}

func (a *arrivals) nextAt() time.Time {
	return a.jobs[a.next%len(a.jobs)].Submitted.Add(a.shift).Add(stretch(day, a.next/len(a.jobs)))
}

// expectArrivals takes the day before the last. The last one has the burst that made today's backlog, which seldom comes twice in a row.
func (f *forward) expectArrivals() {
	now, shift := f.Now(), 2*day
	if !slices.ContainsFunc(f.observed, func(o observation) bool { return now.Sub(o.Submitted) >= day }) {
		shift = day // Nothing is known of any other day.
	}
	byQueue := map[quota.Name][]observation{}
	consider := func(o observation) {
		if in := o.Submitted.Add(shift).Sub(now); in > 0 && in <= day && o.Kind.Value().GPUs > 0 {
			byQueue[o.Kind.Value().Queue] = append(byQueue[o.Kind.Value().Queue], o)
		}
	}
	for _, o := range slices.Backward(f.observed) {
		consider(o)
	}
	for _, p := range slices.Concat(f.lines...) {
		if p.Started.IsZero() && !endless(p.Job) {
			consider(observation{Record: p.Record})
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		a := &arrivals{jobs: byQueue[queue], shift: shift, thinning: thinning{exact: f.exact(queue)}}
		slices.SortStableFunc(a.jobs, func(a, b observation) int { return a.Submitted.Compare(b.Submitted) })
		f.arrivals.Add(a.nextAt(), a)
	}
}

// arrive submits a job like a past one, and skips those that it stands for.
func (f *forward) arrive(a *arrivals) {
	o := a.jobs[a.next%len(a.jobs)]
	kind := o.Kind.Value()
	standsFor := a.thinning.take(kind.Pods)
	a.next += standsFor
	f.arrivals.Add(a.nextAt(), a)

	j := &runner{left: o.Ran}
	if !o.ended {
		j.left += f.durations.left(&o.Record, o.Ran, f.quantiles.next(groupOf(&o.Record)), true)
	}
	j.left = stretch(j.left, standsFor)
	id := workload.GangID{Namespace: kind.Namespace, Name: "to come " + strconv.Itoa(f.made)}
	if kind.Pods == 1 {
		id.Lone = types.UID(id.Name)
	}
	// A Gang object does not say which profile its pods had.
	kind.Profile = cmp.Or(kind.Profile, slices.Min(slices.Collect(maps.Keys(f.snapshot.Profiles))))
	model := f.model(id, kind, f.Now())
	model.Size, model.Runtime.Duration = kind.Pods, stretch(o.Declared, standsFor)
	n := f.fleet.needOf(needKey{kind.Class, kind.GPUs / currency.Milli(kind.Pods), true}, kind.Product)
	for range kind.Pods {
		f.add(j, model, n)
	}
}

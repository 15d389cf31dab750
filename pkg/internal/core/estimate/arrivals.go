package estimate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const day = 24 * time.Hour

// arrivals are the jobs that have yet to be submitted: those of one past day, again every day.
type arrivals struct {
	due      harness.Schedule[observation]
	thinning map[quota.Name]*thinning
}

// expectArrivals takes the day before the last. The last one has the burst that made today's backlog, which seldom comes twice in a row.
func (r *round) expectArrivals() *arrivals {
	now := r.snapshot.Now
	var past []observation
	for _, o := range r.observed {
		if now.Sub(o.Submitted) < 2*day {
			past = append(past, o)
		}
	}
	for _, p := range slices.Concat(r.lines...) {
		if p.Started.IsZero() && !endless(p.Job) && now.Sub(p.Submitted) < 2*day {
			past = append(past, observation{Record: p.Record})
		}
	}
	daysBack := time.Duration(2)
	if !slices.ContainsFunc(r.observed, func(o observation) bool { return now.Sub(o.Submitted) >= day }) {
		daysBack = 1 // Nothing is known of any other day.
	}
	a := &arrivals{thinning: map[quota.Name]*thinning{}}
	for _, o := range past {
		if at := o.Submitted.Add(daysBack * day); at.After(now) && at.Sub(now) <= day && o.Kind.Value().GPUs > 0 {
			a.due.Add(at, o)
		}
	}
	return a
}

// arrive submits a job like a past one, unless it is thinned out.
func (f *forward) arrive(o observation) {
	kind, a := o.Kind.Value(), f.arrivals
	if a.thinning[kind.Queue] == nil {
		a.thinning[kind.Queue] = &thinning{exact: f.exact(kind.Queue)}
	}
	a.due.Add(f.Now().Add(day), o)
	standsFor := a.thinning[kind.Queue].take(kind.Pods)
	if standsFor == 0 {
		return
	}
	j := &running{left: o.Ran}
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

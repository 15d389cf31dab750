package replay

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// run is pods that worked together over one stretch of time. Its end is zero while it lasts.
type run struct {
	pods       []*podRecord
	start, end time.Time
}

// wholeRuns gives a job's runs in order of start. Ranks work only while all are present, so a run lasts from the last
// pod's start to the first one's end. A pod that never met the rest, as in an elastic job, makes a run of its own.
func (j *jobRecord) wholeRuns() []run {
	var runs []run
	present, joined := map[int]*podRecord{}, map[*podRecord]bool{}
	byStart := slices.SortedFunc(slices.Values(j.runs), func(a, b *podRecord) int { return a.start.Compare(b.start) })
	for _, p := range byStart {
		present[p.rank] = p
		if len(present) < j.Pods || j.gang.Size < j.gang.Pods {
			continue
		}
		maps.DeleteFunc(present, func(_ int, other *podRecord) bool { return !other.end.IsZero() && other.end.Before(p.start) })
		if len(present) < j.Pods {
			continue
		}
		whole := run{start: p.start}
		for rank := range j.Pods {
			member := present[rank]
			whole.pods, joined[member] = append(whole.pods, member), true
			if whole.end.IsZero() || !member.end.IsZero() && member.end.Before(whole.end) {
				whole.end = member.end
			}
		}
		runs = append(runs, whole)
	}
	for _, p := range byStart {
		if !joined[p] {
			runs = append(runs, run{[]*podRecord{p}, p.start, p.end})
		}
	}
	slices.SortStableFunc(runs, func(a, b run) int { return a.start.Compare(b.start) })
	return runs
}

// Placements gives every run of every pod, on the trace's clock, in order of start.
func (r *Result) Placements() []trace.Placement {
	var placements []trace.Placement
	for _, job := range r.jobs {
		for _, run := range job.wholeRuns() {
			for _, p := range run.pods {
				placements = append(placements, trace.Placement{
					Job: job.Name, Pod: p.rank, Node: p.node.Name, GPUs: p.gpus, Start: r.traceTime(run.start), End: r.traceTime(run.end),
				})
			}
		}
	}
	slices.SortStableFunc(placements, func(a, b trace.Placement) int { return cmp.Compare(a.Start, b.Start) })
	return placements
}

// traceTime rounds up to a millisecond, which keeps the order of events and puts no start before its submission.
func (r *Result) traceTime(at time.Time) trace.Seconds {
	if at.IsZero() {
		return trace.Forever
	}
	exact := r.plan.origin() + r.plan.Speed.Trace(at.Sub(r.began))
	return trace.Seconds(math.Ceil(float64(exact)*1000) / 1000)
}

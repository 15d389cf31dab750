package simulation

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/estimate"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// recentWaits is how many of a queue's last waits the plain guess is the median of.
const recentWaits = 50

// Accuracy is how well the starts of the jobs that waited were estimated, from what was known when each was submitted.
type Accuracy struct {
	// Waited counts the jobs that did not start on arrival, and did later. One in Every of them was Sampled.
	Waited  int `json:"waited"`
	Every   int `json:"every"`
	Sampled int `json:"sampled"`
	// Unknown counts those of the sample that got no estimate. The figures below are of the rest.
	Unknown int `json:"unknown"`
	// ByMedian and ByP90 are the percentages that had started by then. A job that was given no 90th percentile counts as late.
	ByMedian *float64 `json:"byMedian"`
	ByP90    *float64 `json:"byP90"`
	// MeanErrorH is that of the median, and GuessErrorH that of the median of the queue's last waits. ErrorRatio is the one over the other.
	MeanErrorH  *float64 `json:"meanErrorH"`
	GuessErrorH *float64 `json:"guessErrorH"`
	ErrorRatio  *float64 `json:"errorRatio"`
}

// estimated is what was said of a job when it was submitted.
type estimated struct {
	job   int
	known bool
	// median and p90 are on the trace's clock. guess is a wait.
	median, p90, guess trace.Seconds
}

// sampler has the scheduler's estimator say when some of the jobs will start.
type sampler struct {
	*driver
	estimator *estimate.Estimator
	// seen counts the jobs that have been looked at, and waited those that had no room then.
	seen, waited int
	// waiting has those jobs of each queue, less the ones that started long ago.
	waiting map[string][]int
}

func newSampler(d *driver) *sampler {
	d.engine.KeepJournal()
	selector := func(pod *workload.Pod) func(*event.NodeSet) bool {
		return func(node *event.NodeSet) bool { return rules{driver: d}.Check(pod, node.Name) == nil }
	}
	return &sampler{driver: d, estimator: estimate.New(selector), waiting: map[string][]int{}}
}

// sample is for when all that happens at one moment has. It takes every so many of the jobs that wait, in order of submission.
func (s *sampler) sample(ctx context.Context) {
	chosen := sets.New[int]()
	for ; s.seen < s.arrived; s.seen++ {
		if result := &s.Results[s.seen]; result.Start != trace.Forever || result.Dropped {
			continue
		}
		queue := teamOf(&s.Jobs[s.seen])
		s.waiting[queue] = append(s.waiting[queue], s.seen)
		if s.waited%s.EstimateEvery == s.EstimateEvery/2 {
			chosen.Insert(s.seen)
		}
		s.waited++
	}
	if len(chosen) == 0 {
		return
	}
	gangs := map[int]workload.GangID{}
	starts := s.estimator.Estimate(ctx, s.engine.Snapshot(), func(job *journal.Job) (wanted bool) {
		for _, m := range job.Members {
			// A job whose pods start one by one has the start of its first.
			if index := jobOf(m.Pod); chosen.Has(index) && (job.ID.Lone == "" || m.Pod.Rank == 0) {
				gangs[index], wanted = job.ID, true
			}
		}
		return wanted
	})
	for _, job := range sets.List(chosen) {
		start, known := starts[gangs[job]]
		s.note(job, start, known)
	}
}

func (s *sampler) note(job int, start v1alpha1.ExpectedStart, known bool) {
	e := estimated{job: job, known: known, guess: s.guess(teamOf(&s.Jobs[job])), p90: -trace.Forever}
	onTrace := func(t time.Time) trace.Seconds { return s.origin + trace.Seconds(t.Sub(epoch).Seconds()) }
	e.median = onTrace(start.Median.Time)
	if !start.P90.IsZero() {
		e.p90 = onTrace(start.P90.Time)
	}
	s.estimates = append(s.estimates, e)
}

// guess is the median wait of the last jobs to start in a queue, of those that had to wait.
func (s *sampler) guess(queue string) trace.Seconds {
	jobs := s.waiting[queue]
	slices.SortStableFunc(jobs, func(a, b int) int { return cmp.Compare(s.Results[a].Start, s.Results[b].Start) })
	started := slices.IndexFunc(jobs, func(job int) bool { return s.Results[job].Start == trace.Forever })
	from := max(0, started-recentWaits)
	s.waiting[queue] = jobs[from:]
	var waits []trace.Seconds
	for _, job := range jobs[from:started] {
		waits = append(waits, s.Results[job].Start-s.Jobs[job].Submit)
	}
	if len(waits) == 0 {
		return 0
	}
	slices.Sort(waits)
	return waits[len(waits)/2]
}

func measureAccuracy(s Scenario, o *Outcome) *Accuracy {
	if s.EstimateEvery == 0 || cmp.Or(s.Policy, Muster) != Muster {
		return nil
	}
	a := &Accuracy{Every: s.EstimateEvery}
	for i, result := range o.Results {
		if result.Start != trace.Forever && result.Start > s.Jobs[i].Submit {
			a.Waited++
		}
	}
	var byMedian, byP90, own, guessed ratio
	within := func(r *ratio, start, by trace.Seconds) {
		r.add(0, 1)
		if start <= by {
			r.add(1, 0)
		}
	}
	for _, e := range o.estimates {
		start := o.Results[e.job].Start
		if start == trace.Forever {
			continue
		}
		a.Sampled++
		if !e.known {
			a.Unknown++
			continue
		}
		within(&byMedian, start, e.median)
		within(&byP90, start, e.p90)
		own.add(math.Abs(float64(start-e.median))/hour, 1)
		guessed.add(math.Abs(float64(start-s.Jobs[e.job].Submit-e.guess))/hour, 1)
	}
	a.ByMedian, a.ByP90, a.MeanErrorH, a.GuessErrorH = byMedian.times(100), byP90.times(100), own.times(1), guessed.times(1)
	a.ErrorRatio = ratio{own.part, guessed.part}.times(1)
	return a
}

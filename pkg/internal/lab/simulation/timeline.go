package simulation

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Series has the mean of a level in each of equal steps of time.
type Series []float64

// Timeline is how an outcome went, from the first submission on.
type Timeline struct {
	// Allocated counts GPUs, and Waiting the jobs that have no pod running.
	Allocated, Waiting Series
	// Teams has the GPUs allocated to each queue that a job names.
	Teams map[string]Series
}

// NewTimeline cuts a length of time, which must not be zero, into steps.
func NewTimeline(s Scenario, o *Outcome, length trace.Seconds, steps int) Timeline {
	t := Timeline{Allocated: make(Series, steps), Waiting: make(Series, steps), Teams: map[string]Series{}}
	add := func(series Series, from, to trace.Seconds, level float64) {
		position := func(at trace.Seconds) float64 { return float64(min((at-s.Jobs[0].Submit)/length, 1)) * float64(steps) }
		start, end := position(from), position(to)
		for step := int(start); float64(step) < end; step++ {
			series[step] += level * (min(end, float64(step+1)) - max(start, float64(step)))
		}
	}
	for _, team := range teams(s.Jobs) {
		t.Teams[team] = make(Series, steps)
	}
	for i, p := range o.Placements {
		job := &s.Jobs[o.placed[i]]
		add(t.Allocated, p.Start, p.End, float64(job.GPUs)/float64(trace.GPU))
		add(t.Teams[teamOf(job)], p.Start, p.End, float64(job.GPUs)/float64(trace.GPU))
	}
	for _, w := range o.waits {
		add(t.Waiting, w.from, w.to, 1)
	}
	return t
}

// Quotas has the GPUs that each queue which a job names is guaranteed.
func Quotas(s Scenario) (map[string]float64, error) {
	specs, err := declare(s)
	all, byTeam := quotas(s.Fleet, specs), map[string]float64{}
	for _, team := range teams(s.Jobs) {
		byTeam[team] = float64(all[queueOf(team)][quota.GPU]) / float64(trace.GPU)
	}
	return byTeam, err
}

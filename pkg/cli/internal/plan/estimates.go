package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/estimate"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
)

// expectedStart is how long a gang is likely to wait if work ends and arrives as it has before.
type expectedStart struct {
	MedianSeconds seconds `json:"medianSeconds"`
	// P90Seconds is nil if that is too far off to tell.
	P90Seconds *seconds `json:"p90Seconds,omitempty"`
}

// estimateStarts does for the files' gangs what a new leader would, once they have had their first turns.
func (s *simulation) estimateStarts() error {
	settled := s.Now().Add(settle)
	if err := s.RunWhile(s.ctx, func(next time.Time) bool { return !next.After(settled) }); err != nil {
		return err
	}
	estimator := estimate.New(rules.NodeSelector(func(pod *workload.Pod) *corev1.Pod { return s.pods[pod.UID] }))
	estimator.Relearn(s.cluster.gangs, s.Now())
	s.starts = estimator.Estimate(s.ctx, s.engine.Snapshot(), func(job *journal.Job) bool {
		return slices.ContainsFunc(job.Members, func(m journal.Member) bool {
			result := s.results[m.Pod.UID]
			return result != nil && result.fromFiles
		})
	})
	return nil
}

// addEstimates is for the gangs that would wait as long as nothing ends.
func (o *outcome) addEstimates(gangs []*gangReport) {
	for _, g := range gangs {
		start, known := o.starts[g.id]
		if !known || g.AfterSeconds != nil {
			continue
		}
		g.ExpectedStart = &expectedStart{MedianSeconds: seconds(start.Median.Sub(o.applied) / time.Second)}
		if !start.P90.IsZero() {
			g.ExpectedStart.P90Seconds = new(seconds(start.P90.Sub(o.applied) / time.Second))
		}
	}
}

// String is a sentence. An estimate is not good to the second, so it is in whole minutes.
func (e *expectedStart) String() string {
	minutes := func(s seconds) string { return (max(s+30, 60) / 60 * 60).String() }
	switch {
	case e == nil:
		return "Expected start: unknown"
	case e.P90Seconds == nil:
		return "Expected start, as other work ends: in about " + minutes(e.MedianSeconds) + ", but perhaps far later"
	}
	return "Expected start, as other work ends: in about " + minutes(e.MedianSeconds) + ", and 9 times in 10 within " + minutes(*e.P90Seconds)
}

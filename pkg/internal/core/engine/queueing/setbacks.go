package queueing

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Jobs that are submitted together tend to run about equally long, so those that have started tell how long the rest will take.
// Where that is long, the rest are set back: they stand in line as if they were younger, and their user's quicker work passes them.
// This is shortest job first, learnt as the jobs run. Users' and queues' turns come before it, so nothing is gained by gaming it.

const (
	// quick is the run time below which nothing is set back. A job of which nothing is known may well take longer,
	// and should not pass a sweep that is soon done.
	quick = time.Hour
	// mostSteps bounds a setback, in units of Options.Setback, so that no job is passed for ever.
	mostSteps = 14
)

// secondsRun sums the runs of its gangs, with those that are under way.
func (s *submission) secondsRun(now time.Time) float64 {
	return s.Ran + float64(int64(s.running)*now.Unix()-s.startedAt)
}

// stepsAfter is the setback, in units of Options.Setback, once its gangs have run for that many seconds in all. A gang is expected to
// take the time that has been run for each that has ended, with one more taken to end now. That grows fast while many run and none ends.
func (s *submission) stepsAfter(seconds float64) int {
	ran := seconds / quick.Seconds()
	if ran < float64(max(1, s.Ended+s.running)) {
		return 0
	}
	return stepsFor(ran/float64(s.Ended+1), s.GPUs)
}

// stepsFor takes a run time as a multiple of quick. It gives one step for that, and one more for each doubling of the GPU time.
func stepsFor(length float64, gpus currency.Milli) int {
	return min(bits.Len64(uint64(length*max(1, float64(gpus)/float64(currency.Whole)))), mostSteps)
}

// declaredSetback is for a gang that says how long it runs. It is 0 unless its user has had work in line for a while,
// so that jobs which are submitted together, or to an idle queue, stay in order of age.
func (l *Line) declaredSetback(e *entry) time.Duration {
	g, runtime := e.gang, e.trial.key.runtime
	if runtime < quick || g.Since.Sub(e.user.standing.Since) < submissionWindow {
		return 0
	}
	pod := g.Pending[0].Info
	gpus := l.store.Cluster.Face().Worth(pod.Requests) + pod.Devices.FaceValue()
	return time.Duration(stepsFor(runtime.Seconds()/quick.Seconds(), gpus)) * l.store.Options.Setback
}

// setbackOf lowers the submission's last only once the estimate is well below it, or one that wavers would keep moving its gangs.
func (l *Line) setbackOf(s *submission) time.Duration {
	const wellBelow = 1.25
	ran, step := s.secondsRun(l.store.Now), l.store.Options.Setback
	least, most := time.Duration(s.stepsAfter(ran))*step, time.Duration(s.stepsAfter(ran*wellBelow))*step
	learnt := min(max(s.setback, least), most)
	if s.Ended == 0 {
		return max(learnt, s.Declared)
	}
	return learnt
}

// startWaiting gives a gang that is about to join the line its setback. One that has been evicted gets no more than it had started with.
func (l *Line) startWaiting(e *entry) {
	g, own := e.gang, &e.trial
	s := own.of
	if s == nil || g.Turn.Repair {
		return
	}
	own.mostSetback = math.MaxInt64
	if pod := g.Pending[0]; g.Since.Before(pod.Info.Created) {
		own.mostSetback = pod.Setback
	}
	if len(s.waiting) == 0 { // It has not been kept up to date.
		s.Declared = l.declaredSetback(e)
		if own.inherited != nil {
			s.Declared = own.inherited.Declared
		}
		s.setback = l.setbackOf(s)
	}
	g.Turn.Setback, own.waits, own.index = min(s.setback, own.mostSetback), true, len(s.waiting)
	s.waiting = append(s.waiting, e)
	l.submissions.review(s)
}

func (l *Line) stopWaiting(e *entry) {
	own := &e.trial
	if !own.waits {
		return
	}
	s := own.of
	last := len(s.waiting) - 1
	s.waiting[own.index], s.waiting[last].trial.index = s.waiting[last], own.index
	s.waiting, own.waits = slices.Delete(s.waiting, last, last+1), false
	l.submissions.review(s)
}

// updateSetbacks moves the gangs of each submission whose setback has changed. Since that goes by doublings, it seldom does.
func (l *Line) updateSetbacks() {
	l.submissions.updatedAt = l.store.Now
	var changed sets.Set[*lane]
	for s := range l.submissions.learning {
		setback := l.setbackOf(s)
		if setback == s.setback {
			continue
		}
		if changed == nil {
			changed = sets.New[*lane]()
		}
		s.setback = setback
		for _, e := range s.waiting {
			e.gang.Turn.Setback = min(setback, e.trial.mostSetback)
			changed.Insert(e.lane)
		}
	}
	l.sortAgain(changed)
}

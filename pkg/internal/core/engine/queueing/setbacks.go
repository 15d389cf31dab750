package queueing

import (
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
	// quick is the run time below which nothing is set back.
	quick = 10 * time.Minute
	// mostSteps bounds a setback, in units of Options.Setback, so that no job is passed for ever.
	mostSteps = 14
)

// expected is the time that has been run for each gang that has ended, with one more taken to end now.
// It thus grows quickly while many run and none ends.
func (s *submission) expected(now time.Time) (seconds float64) {
	underWay := int64(s.running)*now.Unix() - s.startedAt
	return (s.Ran + float64(underWay)) / float64(s.Ended+1)
}

// setbackOf has one step for a submission that is not quick, and one more for each doubling of its gangs' GPU time.
// Evicted gangs stand just ahead of those that have yet to start. With none of those left, they are not set back.
func (l *Line) setbackOf(s *submission) time.Duration {
	length := s.expected(l.store.Now) / quick.Seconds()
	if length < 1 || s.unstarted == 0 {
		return 0
	}
	gpus := max(1, float64(s.GPUs)/float64(currency.Whole))
	return time.Duration(min(bits.Len64(uint64(length*gpus)), mostSteps)) * l.store.Options.Setback
}

// startWaiting gives a gang that is about to join the line its setback.
func (l *Line) startWaiting(e *entry) {
	g, s := e.gang, e.part.of
	if s == nil {
		return
	}
	e.part.unstarted = !g.Since.Before(g.Pending[0].Info.Created)
	if e.part.unstarted {
		s.unstarted++
	}
	if len(s.waiting) == 0 { // It has not been kept up to date.
		s.setback = l.setbackOf(s)
	}
	g.Turn.Setback = s.setback
	e.part.index, s.waiting = len(s.waiting), append(s.waiting, e)
	l.submissions.review(s)
}

func (l *Line) stopWaiting(e *entry) {
	s := e.part.of
	if s == nil {
		return
	}
	if e.part.unstarted {
		s.unstarted--
	}
	last := len(s.waiting) - 1
	s.waiting[e.part.index], s.waiting[last].part.index = s.waiting[last], e.part.index
	s.waiting = slices.Delete(s.waiting, last, last+1)
	l.submissions.review(s)
}

// updateSetbacks moves the gangs of each submission whose setback has changed. Since that goes by doublings, it seldom does.
func (l *Line) updateSetbacks() {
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
			e.gang.Turn.Setback = setback
			changed.Insert(e.lane)
		}
	}
	l.sortAgain(changed)
}

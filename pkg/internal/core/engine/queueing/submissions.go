package queueing

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// This file groups the pods that a user has submitted together, and counts how long they run. setbacks.go acts on that.

const (
	// submissionWindow is the span of the clock in which alike pods count as submitted together.
	submissionWindow = 10 * time.Minute
	// submissionPause is the longest pause across which a submission goes on into the next window.
	submissionPause = 2 * time.Minute
)

// submissionKey is equal for the alike pods of one window.
type submissionKey struct {
	account  quota.Account
	shape    capacity.Shape
	priority int32
	runtime  time.Duration
	window   time.Time
}

// Runs is what the gangs of a submission have shown, apart from the runs that are under way.
type Runs struct {
	// Ran is in seconds, since a sum of durations could overflow.
	Ran   float64
	Ended int
	GPUs  currency.Milli
	// Declared is the least setback until one has ended. It comes from the run time that they declare.
	Declared time.Duration
}

// submission is the alike gangs of one pod that a user has submitted together. A larger gang is in none: it needs its place
// in line to gather room.
type submission struct {
	Runs
	keys []submissionKey
	// newest is the age of its youngest gang.
	newest time.Time
	// gangs counts those that wait or run.
	gangs int
	// waiting are those in line.
	waiting []*entry
	// running counts the runs under way, and startedAt sums their starts, in Unix seconds.
	running   int
	startedAt int64
	// setback is that of the waiting.
	setback time.Duration
}

// trial is a gang's part in its submission.
type trial struct {
	of  *submission
	key submissionKey
	// pod is set while it has a node, which it has had since startedAt.
	pod       *state.Pod
	startedAt int64
	// waits is set while it is among the waiting, at index.
	waits bool
	index int
	// mostSetback keeps an evicted pod its place in line.
	mostSetback time.Duration
	// inherited is from another engine, or nil.
	inherited *Runs
}

type submissions struct {
	byKey map[submissionKey]*submission
	// learning has those with gangs in line whose setback may change.
	learning sets.Set[*submission]
	// updatedAt is when their setbacks were last worked out.
	updatedAt time.Time
}

func newSubmissions() submissions {
	return submissions{byKey: map[submissionKey]*submission{}, learning: sets.New[*submission]()}
}

// Follow counts a gang that has been reconciled in its submission. The gang must not be in line.
func (l *Line) Follow(g *state.Gang) {
	if l.store.Options.Setback == 0 {
		return
	}
	own, pod := &entries.Of(g).trial, onlyPod(g)
	var key submissionKey
	if pod != nil {
		runtime := cmp.Or(g.Spec.Runtime.Duration, g.Spec.TimeLimit.Duration)
		key = submissionKey{g.Account(), pod.Info.Shape, pod.Info.Priority, runtime, g.Since.Truncate(submissionWindow).UTC()}
	}
	leaves := own.of != nil && (pod == nil || own.key != key)
	if own.pod != nil && (leaves || own.pod != pod || !pod.Placed()) {
		own.endRun(l.store.Now)
	}
	if leaves {
		l.submissions.leave(own)
	}
	if pod == nil {
		return
	}
	if own.of == nil {
		l.submissions.join(own, key, g.Since)
	}
	if own.pod == nil && pod.Placed() {
		own.beginRun(pod)
	}
	l.submissions.review(own.of)
}

// onlyPod is nil unless the gang is one pod, which waits or runs and is meant to end.
func onlyPod(g *state.Gang) *state.Pod {
	pods := g.Placed
	if len(pods) == 0 {
		pods = g.Pending
	}
	if len(g.Placed)+len(g.Pending) != 1 || g.Spec.Size > 1 || pods[0].Info.Owner.Serves() {
		return nil
	}
	return pods[0]
}

// join goes on with the submission of the window before, if there has been no pause and some of that still waits.
// A sweep that takes a while to submit thus stays in order.
func (all *submissions) join(own *trial, key submissionKey, since time.Time) {
	s := all.byKey[key]
	if s == nil {
		before := key
		before.window = key.window.Add(-submissionWindow)
		s = all.byKey[before]
		if s == nil || len(s.waiting) == 0 || since.Sub(s.newest) > submissionPause {
			s = &submission{}
		}
		all.byKey[key], s.keys = s, append(s.keys, key)
	}
	if s.Ran == 0 && own.inherited != nil && own.inherited.Ran > 0 {
		s.Runs = *own.inherited
	}
	s.gangs, s.newest = s.gangs+1, moment.Latest(s.newest, since)
	own.of, own.key = s, key
}

func (all *submissions) leave(own *trial) {
	s := own.of
	own.of = nil
	s.gangs--
	if s.gangs > 0 {
		return
	}
	for _, key := range s.keys {
		delete(all.byKey, key)
	}
}

func (own *trial) beginRun(pod *state.Pod) {
	s := own.of
	own.pod, own.startedAt = pod, pod.Started.Unix()
	s.running, s.startedAt, s.GPUs = s.running+1, s.startedAt+own.startedAt, pod.GPUs
}

func (own *trial) endRun(now time.Time) {
	s, pod := own.of, own.pod
	s.running, s.startedAt = s.running-1, s.startedAt-own.startedAt
	s.Ran += float64(max(0, now.Unix()-own.startedAt))
	bindFailed := pod.State == state.Pending
	if !bindFailed && !pod.Evicted && !pod.UnderNotice() {
		s.Ended++
	}
	own.pod = nil
}

func (all *submissions) review(s *submission) {
	if len(s.waiting) > 0 && (s.running > 0 || s.Ran > 0) {
		all.learning.Insert(s)
	} else {
		all.learning.Delete(s)
	}
}

// RunsOf is that of the gang's submission, or zero if it is in none.
func (l *Line) RunsOf(g *state.Gang) Runs {
	if s := entries.Of(g).trial.of; s != nil {
		return s.Runs
	}
	return Runs{}
}

// RestoreRuns takes that up from another engine, before the gang has pods.
func (l *Line) RestoreRuns(g *state.Gang, r Runs) { entries.Of(g).trial.inherited = &r }

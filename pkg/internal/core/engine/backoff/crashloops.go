package backoff

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// loopAttempts is how many pods in a row must fail for that to be a loop, however short the ready timeout.
	loopAttempts = 3
	// loopGap is the longest time between two failures of one loop: a Job's back-off, and a short run.
	loopGap = LongestJobBackOff + workload.StableAfter
)

// crashLoop follows a gang whose pods fail soon after they are bound, and are replaced by their controller.
// The kubelet restarts nothing there, so no pod's status shows the loop. It outlasts a gang whose pods all fail together.
type crashLoop struct {
	since, last time.Time
	attempts    int
	// programs are those of the pods that failed. The back-off does not hold back any other.
	programs sets.Set[workload.Program]
	backOff  BackOff
	// timedOut is set from the failure that reaches the timeout, until the gang's other pods are evicted.
	timedOut *explain.StartFailed
}

func (l *crashLoop) forgotten(now time.Time) bool {
	return now.Sub(moment.Latest(l.last, l.backOff.mayEvictAt)) > loopGap
}

func (l *crashLoop) covers(pods []*state.Pod) bool {
	return slices.ContainsFunc(pods, func(p *state.Pod) bool { return l.programs.Has(p.Info.Program) })
}

// PodCrashed is for a pod that has failed by itself.
func (t *Tracker) PodCrashed(pod *workload.Pod, crash workload.Crash) {
	t.podFailed(pod, crash.Ran, true, explain.Crashed(pod, crash))
}

// PodRejected is for a pod that a kubelet would not run.
func (t *Tracker) PodRejected(pod *workload.Pod, rejection workload.Rejection) {
	t.podFailed(pod, 0, false, explain.Rejected(pod, rejection))
}

// podFailed passes over a pod that is scheduled by itself: it holds nothing once it has failed, and its siblings may be sound.
func (t *Tracker) podFailed(pod *workload.Pod, ran time.Duration, crashed bool, cause string) {
	timeout := cmp.Or(pod.ReadyTimeout.Duration, t.store.Profiles[pod.Profile].ReadyTimeout)
	if pod.Gang.Lone != "" || timeout <= 0 {
		return
	}
	now, loop := t.store.Now, t.crashLoops[pod.Gang]
	if loop == nil || ran >= workload.StableAfter || loop.forgotten(now) {
		loop = &crashLoop{programs: sets.New[workload.Program]()}
		t.crashLoops[pod.Gang] = loop
	}
	// The ranks that crash because one has are part of the same attempt. A pod's time counts whole seconds.
	if !pod.Created.Before(loop.last.Truncate(time.Second)) {
		if loop.attempts == 0 {
			loop.since = now
		}
		loop.attempts, loop.timedOut = loop.attempts+1, nil
	}
	loop.last = now
	loop.programs.Insert(pod.Program)
	if loop.attempts >= loopAttempts && now.Sub(loop.since) >= timeout {
		loop.backOff = loop.backOff.after(now, timeout, explain.KeptFailing(timeout, cause))
		loop.attempts, loop.timedOut = 0, &explain.StartFailed{Crashed: crashed, Failure: loop.backOff.cause}
	}
	t.store.ReconcileSoon(t.store.Gang(pod.Gang))
}

// TakeTimedOutLoop returns, once, why the gang is to give its GPUs up. It is nil unless its crash loop has just reached the timeout.
func (t *Tracker) TakeTimedOutLoop(g *state.Gang) *explain.StartFailed {
	loop := t.crashLoops[g.ID]
	if loop == nil || t.store.Now.Sub(loop.last) >= FirstJobBackOff {
		return nil
	}
	timedOut := loop.timedOut
	loop.timedOut = nil
	return timedOut
}

// Package backoff remembers the attempts that have failed, so that a gang which cannot start does not keep costing others
// their work. It also passes an evicted pod's age and back-off on to the pod that replaces it.
package backoff

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// After a failed start, a gang soon tries again on free room, in case the fault has passed. It waits far longer before it
// evicts again, since each such attempt costs others their work. Both times double with each failure in a row.
const (
	shortestRetry, usualRetry, longestRetry = 10 * time.Second, time.Minute, time.Hour
	shortestBan, longestBan                 = 10 * time.Minute, 24 * time.Hour
)

// The Job controller waits this long before it replaces a failed pod, doubled for each further failure since the Job's last success.
const (
	FirstJobBackOff   = 10 * time.Second
	LongestJobBackOff = 10 * time.Minute
	// ReplacementWait is how long a controller is given to make a new pod.
	ReplacementWait = LongestJobBackOff
)

// Tracker has the back-offs of all gangs.
type Tracker struct {
	store      *state.Store
	line       *queueing.Line
	nodes      *nodehealth.Nodes
	carryOvers map[state.Lineage][]carryOver
	crashLoops map[workload.GangID]*crashLoop
	// refusedDryRuns is by lineage, so that a controller's many pods cost one request.
	refusedDryRuns map[state.Lineage]explain.BindWouldFail
}

// podRecord is what this package knows of a pod.
type podRecord struct {
	// inherited comes from a pod that it replaces.
	inherited BackOff
	startup   startup
}

var podRecords = state.NewPodKey[podRecord]()

// New returns a tracker that remembers nothing.
func New(store *state.Store, line *queueing.Line, nodes *nodehealth.Nodes) *Tracker {
	t := &Tracker{
		store: store, line: line, nodes: nodes, carryOvers: map[state.Lineage][]carryOver{},
		crashLoops: map[workload.GangID]*crashLoop{}, refusedDryRuns: map[state.Lineage]explain.BindWouldFail{},
	}
	store.Timers.Every(time.Minute, t.sweep)
	return t
}

// sweep forgets what is old.
func (t *Tracker) sweep() {
	now := t.store.Now
	maps.DeleteFunc(t.carryOvers, func(_ state.Lineage, left []carryOver) bool {
		return !slices.ContainsFunc(left, func(c carryOver) bool { return c.until.After(now) })
	})
	maps.DeleteFunc(t.crashLoops, func(_ workload.GangID, loop *crashLoop) bool { return loop.forgotten(now) })
	maps.DeleteFunc(t.refusedDryRuns, func(_ state.Lineage, refused explain.BindWouldFail) bool { return !refused.Until.After(now) })
}

// BackOff follows a gang's failure to start. Its zero value holds nothing back.
type BackOff struct {
	failures            int
	retryAt, mayEvictAt time.Time
	// cause is what was wrong the last time.
	cause string
}

// after returns the back-off that follows one more failure.
func (b BackOff) after(now time.Time, timeout time.Duration, cause string) BackOff {
	return BackOff{
		failures: b.failures + 1, cause: cause,
		retryAt:    now.Add(moment.Doubled(min(max(timeout, shortestRetry), usualRetry), b.failures, longestRetry)),
		mayEvictAt: now.Add(moment.Doubled(max(timeout, shortestBan), b.failures, longestBan)),
	}
}

func longestInherited(pods []*state.Pod) (longest BackOff) {
	for _, p := range pods {
		if b := podRecords.Of(p).inherited; b.failures > longest.failures {
			longest = b
		}
	}
	return longest
}

// standing is the back-off that the pods came with, unless they have all run well since.
func (t *Tracker) standing(pods []*state.Pod) BackOff {
	if slices.ContainsFunc(pods, func(p *state.Pod) bool { return !p.IsPlaceholder() && !podRecords.Of(p).startup.stable(t.store.Now) }) {
		return longestInherited(pods)
	}
	return BackOff{}
}

// Next returns the back-off for the replacements of pods that have failed to start.
func (t *Tracker) Next(g *state.Gang, pods []*state.Pod, cause string) BackOff {
	return t.standing(pods).after(t.store.Now, t.ReadyTimeout(g), cause)
}

// current is the back-off that holds the gang's pending pods back.
func (t *Tracker) current(g *state.Gang) BackOff {
	inherited := longestInherited(g.Pending)
	loop := t.crashLoops[g.ID]
	if loop != nil && loop.backOff.retryAt.After(inherited.retryAt) && loop.covers(g.Pending) {
		return loop.backOff
	}
	return inherited
}

// BackingOff says why a gang that failed to start may not be placed yet. Its Until is zero if it may be, as a repair always may.
func (t *Tracker) BackingOff(g *state.Gang) explain.BackingOff {
	if g.PartlyPlaced() {
		return explain.BackingOff{}
	}
	b := t.current(g)
	return explain.BackingOff{Failures: b.failures, Until: t.store.Future(b.retryAt), Last: b.cause}
}

// EvictionBan says why a gang with pending pods may take only free room, and until when. It is nil if the gang may evict.
func (t *Tracker) EvictionBan(g *state.Gang) (ban explain.Fact, until time.Time) {
	first := g.Pending[0].Info
	for _, ban := range [...]explain.MayNotEvict{
		{Ban: explain.FailedToStart, Until: t.current(g).mayEvictAt},
		{Ban: explain.RejectedByKubelets, Until: t.rejectedUntil(first)},
		{Ban: explain.BindsFailing, Until: binds.Of(g).mayEvictAt},
	} {
		if ban.Until.After(t.store.Now) {
			return ban, ban.Until
		}
	}
	if refused := t.refusedDryRuns[state.LineageOf(first)]; refused.Until.After(t.store.Now) {
		return refused, refused.Until
	}
	return nil, time.Time{}
}

// rejectedUntil is when a workload that kubelets keep rejecting may evict again. Otherwise it would clear one node after another.
func (t *Tracker) rejectedUntil(p *workload.Pod) time.Time {
	const tolerated = 2
	count, last := t.nodes.Rejections(p)
	if count <= tolerated {
		return time.Time{}
	}
	return last.Add(moment.Doubled(shortestBan, count-tolerated-1, 3*shortestBan))
}

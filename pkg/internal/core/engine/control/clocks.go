package control

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// keepFor is how long a clock waits for new pods, as those of a workload that is suspended meanwhile. Its Gang object stays as long.
const keepFor = 7 * 24 * time.Hour

// clock counts the time for which a gang has had nodes. It passes to the pods that replace the gang's: for a gang to all the
// new pods of its workloads, and for a pod that is scheduled by itself to one new pod of its controller.
//
// It runs while the gang has nodes, and is paused while it has none. Once the limit is reached it is stopped, until a resume.
// Whichever of those it is, it belongs to a gang that has live members, or else is left for new pods.
type clock struct {
	// limit is the one that the gang first started with. It is 0 until then.
	limit time.Duration
	// extension is as much of spec.extension as the queue's maximum allows.
	extension time.Duration
	// used is the time of the attempts that have ended, and runningSince the start of one that has not.
	used         time.Duration
	runningSince time.Time
	stopped      bool
	// stoppedAtResumes is what spec.resumes was at the stop. It is nil until that is known.
	stoppedAtResumes *int64
	heirs
}

// heirs says which pods may take a clock over.
type heirs struct {
	// workloads tell a replacement from a new job of the same name.
	workloads sets.Set[types.UID]
	// pod is the independent one that had it last, and rank that pod's.
	pod  types.UID
	rank workload.Rank
	// leftAt is when the last pod that had it went. It is zero for a restored clock whose pods should still exist.
	leftAt time.Time
	// until is when no heir is expected any more.
	until    time.Time
	restored bool
}

// gangRecord is kept only for a gang that has a time limit.
type gangRecord struct {
	clock *clock
	// succeeded is set if the last member to end has.
	succeeded bool
	// resumes is nil until the gang has heard of its object.
	resumes *int64
}

var gangRecords = state.NewGangKey[gangRecord]()

// recordOf is nil for a gang that has no time limit.
func recordOf(g *state.Gang) *gangRecord {
	if g == nil || g.TimeLimit.Total == 0 {
		return nil
	}
	return gangRecords.Of(g)
}

// workloadOf is empty for a bare pod, which nobody replaces.
func workloadOf(p *workload.Pod) types.UID { return p.OutermostOwner().UID }

func (c *Controls) applyTimeLimit(g *state.Gang, live []*state.Pod, limit time.Duration) {
	r := recordOf(g)
	if r != nil && r.clock != nil && len(live) > 0 && !r.clock.countsFor(live) {
		r.clock = nil // Another job has the name by now.
	}
	if len(live) == 0 || limit == 0 && c.firstLimit(g, live) == 0 {
		c.release(g)
		g.TimeLimit = state.TimeLimit{}
		return
	}
	c.store.RuntimesDeclared = true
	r = gangRecords.Of(g)
	if r.clock == nil {
		r.clock = c.inherit(g, live)
	}
	k := r.clock
	for _, p := range live {
		k.workloads.Insert(workloadOf(p.Info))
	}
	for _, p := range g.Placed {
		k.limit, k.runningSince = cmp.Or(limit, k.limit), moment.Earliest(k.runningSince, p.Started)
	}
	limit = cmp.Or(g.Spec.TimeLimit.Duration, k.limit, limit)
	if k.stopped { // Whatever its new pods state counts only after a resume.
		limit = cmp.Or(k.limit, limit)
	}
	limit += k.extension
	if len(g.Placed) == 0 {
		k.pause(c.store.Now)
		k.stopped = k.stopped || k.used >= limit
	}
	g.TimeLimit = state.TimeLimit{Total: limit, Extension: k.extension, Used: k.used, Stopped: k.stopped}
	if len(g.Placed) > 0 {
		g.TimeLimit.Ends = k.runningSince.Add(limit - k.used)
	}
}

func (k *clock) countsFor(live []*state.Pod) bool {
	return slices.ContainsFunc(live, func(p *state.Pod) bool { return k.workloads.Has(workloadOf(p.Info)) })
}

// firstLimit is the limit with which the gang, or the pods that it replaces, first started. It is 0 if there is none.
func (c *Controls) firstLimit(g *state.Gang, live []*state.Pod) time.Duration {
	if r := recordOf(g); r != nil && r.clock != nil {
		return r.clock.limit
	}
	if len(c.left) == 0 {
		return 0
	}
	left := c.left[state.LineageOf(live[0].Info)]
	if at := c.indexOfInherited(left, g, live); at >= 0 {
		return left[at].limit
	}
	return 0
}

func (k *clock) pause(now time.Time) {
	if !k.runningSince.IsZero() {
		k.used, k.runningSince = k.used+max(0, now.Sub(k.runningSince)), time.Time{}
	}
}

// inherit returns the clock that is left for the gang, or else a new one.
func (c *Controls) inherit(g *state.Gang, live []*state.Pod) *clock {
	lineage := state.LineageOf(live[0].Info)
	left := c.left[lineage]
	k := &clock{}
	if at := c.indexOfInherited(left, g, live); at >= 0 {
		k = left[at]
		c.setLeft(lineage, slices.Delete(left, at, at+1))
	}
	k.heirs = heirs{workloads: sets.New[types.UID](), pod: g.ID.Lone, rank: live[0].Info.Rank}
	return k
}

// indexOfInherited returns -1 if none of the clocks is left for this gang.
func (c *Controls) indexOfInherited(left []*clock, g *state.Gang, live []*state.Pod) int {
	if at := slices.IndexFunc(left, func(k *clock) bool { return k.restored && k.pod != "" && k.pod == g.ID.Lone }); at >= 0 {
		return at
	}
	return slices.IndexFunc(left, func(k *clock) bool {
		return k.until.After(c.store.Now) && slices.ContainsFunc(live, func(p *state.Pod) bool { return k.include(p.Info) })
	})
}

func (h *heirs) include(p *workload.Pod) bool {
	switch {
	case p.Gang.Lone == "":
		return workloadOf(p) != "" && h.workloads.Has(workloadOf(p))
	case p.Owner.UID == "" || h.rank != p.Rank:
		return false
	case h.restored: // A new leader hears of the older siblings as new pods too.
		return h.pod == "" && !p.Created.Before(h.leftAt)
	}
	return p.Node == "" && (h.rank != workload.NoRank || p.Created.After(h.leftAt.Add(-time.Minute)))
}

func (c *Controls) setLeft(lineage state.Lineage, left []*clock) {
	c.left[lineage] = left
	if len(left) == 0 {
		delete(c.left, lineage)
	}
}

// release is for a gang that has no live member, or no limit any more. Independent pods pass their clocks on in PodLeaving.
func (c *Controls) release(g *state.Gang) {
	r := recordOf(g)
	if r == nil {
		return
	}
	if r.clock != nil && g.ID.Lone == "" {
		lineage := state.LineageOf(&workload.Pod{Gang: g.ID})
		delete(c.left, lineage)
		c.leave(lineage, r)
	}
	*r = gangRecord{}
}

func (c *Controls) leave(lineage state.Lineage, r *gangRecord) {
	k, now := r.clock, c.store.Now
	k.pause(now)
	k.leftAt, k.until = now, now.Add(keepFor)
	if r.succeeded && !k.stopped { // Most likely the job is done, but a Job may run its pods in waves.
		k.until = now.Add(backoff.ReplacementWait)
	}
	c.left[lineage] = append(c.left[lineage], k)
}

// PodLeaving is for a member that was live until now. The reason is that of its eviction, and empty if there is none.
// An independent pod that has ended by itself, or that its owner has deleted while it ran, passes nothing on.
func (c *Controls) PodLeaving(p *state.Pod, reason reasons.Reason) {
	r := recordOf(p.Gang)
	if r == nil || r.clock == nil || p.IsPlaceholder() {
		return
	}
	k := r.clock
	if reason == reasons.TimeLimitReached && !k.stopped {
		k.stopped, k.stoppedAtResumes = true, r.resumes
	}
	if p.Gang.ID.Lone == "" {
		r.succeeded = r.succeeded && reason == ""
		return
	}
	if !r.succeeded && p.Info.Owner.UID != "" && (reason != "" || k.stopped) {
		c.leave(state.LineageOf(p.Info), r)
	}
	r.clock = nil
}

// PodSucceeded keeps the next pod of a sweep from being taken for the replacement of one that finished under its notice.
func (c *Controls) PodSucceeded(pod *workload.Pod) {
	if r := recordOf(c.store.Gang(pod.Gang)); r != nil {
		r.succeeded = true
	}
	if pod.Gang.Lone == "" {
		return
	}
	lineage := state.LineageOf(pod)
	c.setLeft(lineage, slices.DeleteFunc(c.left[lineage], func(k *clock) bool { return k.pod == pod.UID }))
}

// resumeIfAsked gives a stopped gang its whole limit again, if spec.resumes has changed since the stop.
func (c *Controls) resumeIfAsked(g *state.Gang, resumes int64) (resumed bool) {
	r := recordOf(g)
	if r == nil {
		return false
	}
	r.resumes = &resumes
	k := r.clock
	if k == nil || !k.stopped {
		return false
	}
	if k.stoppedAtResumes == nil {
		k.stoppedAtResumes = &resumes
	}
	if *k.stoppedAtResumes == resumes {
		return false
	}
	*k = clock{heirs: k.heirs}
	return true
}

// extend grants what it can of spec.extension. A gang that has started keeps what it was granted, even if the maximum is lowered.
func (c *Controls) extend(g *state.Gang, asked time.Duration) (changed bool) {
	r := recordOf(g)
	if r == nil || r.clock == nil || r.clock.stopped {
		return false
	}
	k, granted := r.clock, max(0, asked)
	if most := c.store.Queues.Controls(g.Queue).MaxTimeLimit; most > 0 {
		room := max(0, most-g.TimeLimit.Unextended())
		if k.limit > 0 {
			room = max(room, k.extension)
		}
		granted = min(granted, room)
	}
	changed, k.extension = granted != k.extension, granted
	return changed
}

func (c *Controls) forgetOldClocks() {
	for lineage, left := range c.left {
		c.setLeft(lineage, slices.DeleteFunc(left, func(k *clock) bool { return !k.until.After(c.store.Now) }))
	}
}

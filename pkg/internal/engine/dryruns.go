package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

const (
	// dryRunAgainAfter does not grow, since a dry run evicts nobody.
	dryRunAgainAfter = 30 * time.Second
	// maxDryRuns bounds the requests for one gang.
	maxDryRuns = 4
	// awaitDryRunFor is a backstop. The driver answers sooner.
	awaitDryRunFor = 5 * time.Second
)

// DryRun asks whether the API server would bind the pods to those nodes. The driver answers with DryRunEnded.
// The queue's gangs wait for that, so that none passes the gang. Other queues do not.
type DryRun struct {
	Queue share.Name
	Gang  workload.GangID
	Binds []planner.Assignment
}

// DryRunEnded answers a DryRun.
type DryRunEnded struct {
	Queue share.Name
	Gang  workload.GangID
	// Refused is the first bind that the API server clearly refused, if any, and Cause is its answer.
	Refused *planner.Assignment
	Cause   string
}

func (DryRun) action()     {}
func (DryRunEnded) event() {}

// dryRuns keeps anyone from being evicted for a gang that an admission policy would not let start.
type dryRuns struct {
	// refused is by lineage, so that a controller's many pods cost one request.
	refused map[lineage]evictionBan
}

// awaitDryRun reports whether the gang must wait for a dry run before it evicts, and if so orders one.
// No room is held meanwhile, so there is none for a claim that is made again, or whose victims all have notice already.
func (e *Engine) awaitDryRun(g *gang, assignments []planner.Assignment, evictions []*eviction) (waits bool) {
	unwarned := func(ev *eviction) bool { return ev.pods[0].notice.IsZero() }
	if !e.options.DryRunBinds || g.passedDryRun || !slices.ContainsFunc(evictions, unwarned) {
		return false
	}
	if g.lane.dryRunUntil.After(e.now) {
		return true // This turn has ordered one already.
	}
	sample := g.sampleBinds(assignments)
	if len(sample) == 0 {
		return false
	}
	g.cutIn = false // The claims that it has gone ahead of are made again meanwhile.
	g.lane.dryRunUntil = e.now.Add(awaitDryRunFor)
	e.actions = append(e.actions, DryRun{g.queue, g.id, sample})
	return true
}

// sampleBinds picks the pod that was last refused, and one pod of each role and class.
func (g *gang) sampleBinds(assignments []planner.Assignment) (sample []planner.Assignment) {
	type kind struct {
		role  workload.Role
		class workload.Class
	}
	sampled := sets.New[kind]()
	for _, a := range assignments {
		switch k := (kind{a.Pod.Role, a.Pod.Traits.Class}); {
		case a.Pod.Like != nil:
		case a.Pod.UID == g.binds.refused:
			sample = slices.Insert(sample, 0, a)
		case !sampled.Has(k):
			sample = append(sample, a)
			sampled.Insert(k)
		}
	}
	return sample[:min(len(sample), maxDryRuns)]
}

func (e *Engine) dryRunEnded(news DryRunEnded) {
	e.line.laneOf(news.Queue).dryRunUntil = time.Time{}
	g, a := e.gangs[news.Gang], news.Refused
	if g == nil {
		return
	}
	g.passedDryRun = a == nil
	if a == nil {
		return
	}
	g.binds.refused = a.Pod.UID
	g.avoid.Insert(a.Node)
	maps.DeleteFunc(e.dryRuns.refused, func(_ lineage, ban evictionBan) bool { return !ban.until.After(e.now) })
	cause := fmt.Sprintf("it would be refused the bind of pod %s to node %s (%s)", a.Pod.Name, a.Node, news.Cause)
	e.dryRuns.refused[lineageOf(a.Pod)] = evictionBan{cause, e.now.Add(dryRunAgainAfter)}
}

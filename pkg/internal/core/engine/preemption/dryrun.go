package preemption

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// A dry run of the binds keeps anyone from being evicted for a gang that an admission policy would not let start.
const (
	// maxDryRuns bounds the requests for one gang.
	maxDryRuns = 4
	// awaitDryRunFor is a backstop. The driver answers sooner.
	awaitDryRunFor = 5 * time.Second
)

// awaitDryRun reports whether the gang must wait for a dry run before it evicts, and if so orders one.
// No room is held meanwhile, so there is none for a nomination that is made again, or whose victims all have notice already.
func (ev *Evaluator) awaitDryRun(g *state.Gang, found *candidate) (waits bool) {
	unwarned := func(e *disruption.Eviction) bool { return e.Pods[0].Notice.IsZero() }
	if !ev.store.Options.DryRunBinds || preemptors.Of(g).passedDryRun || !slices.ContainsFunc(found.evictions, unwarned) {
		return false
	}
	if ev.parts.Line.Paused(g) {
		return true // This turn has ordered one already.
	}
	sample := sampleBinds(found.assignments, ev.parts.BackOffs.LastRefusedPod(g))
	if len(sample) == 0 {
		return false
	}
	ev.MakeWayAgain(g)
	ev.parts.Line.Pause(g.Queue, ev.store.Now.Add(awaitDryRunFor))
	ev.store.Emit(action.DryRun{Queue: g.Queue, Gang: g.ID, Binds: sample})
	return true
}

// sampleBinds picks the pod that was last refused, and one pod of each role and class.
func sampleBinds(assignments []planner.Assignment, lastRefused types.UID) (sample []planner.Assignment) {
	type kind struct {
		role  workload.Role
		class workload.Class
	}
	sampled := sets.New[kind]()
	for _, a := range assignments {
		switch k := (kind{a.Pod.Role, a.Pod.Traits.Class}); {
		case a.Pod.Like != nil:
		case a.Pod.UID == lastRefused:
			sample = slices.Insert(sample, 0, a)
		case !sampled.Has(k):
			sample = append(sample, a)
			sampled.Insert(k)
		}
	}
	return sample[:min(len(sample), maxDryRuns)]
}

// DryRunEnded takes in the driver's answer.
func (ev *Evaluator) DryRunEnded(ended event.DryRunEnded) {
	ev.parts.Line.Pause(ended.Queue, time.Time{})
	g := ev.store.Gang(ended.Gang)
	if g == nil {
		return
	}
	preemptors.Of(g).passedDryRun = ended.Refused == nil
	if ended.Refused != nil {
		ev.parts.BackOffs.DryRunRefused(g, *ended.Refused, ended.Cause)
	}
}

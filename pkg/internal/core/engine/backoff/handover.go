package backoff

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file turns back-offs into a Gang's status.handover, and back.

// Carried returns what a gang's pods have taken over. It reports false if the next leader could work that out from the pods.
func (t *Tracker) Carried(g *state.Gang) (carried v1alpha1.CarryOver, needed bool) {
	live := slices.Concat(g.Placed, g.Pending)
	if len(live) == 0 {
		return carried, false
	}
	programs := sets.New[workload.Program]()
	for _, p := range live {
		if podRecords.Of(p).inherited.failures > 0 {
			programs.Insert(p.Info.Program)
		}
	}
	carried = v1alpha1.CarryOver{Pod: g.ID.Lone, Since: metav1.NewTime(g.Since), BackOff: longestInherited(live).publish(programs)}
	if g.ID.Lone == "" {
		return carried, true // Its pods may all be gone by the time that the next leader looks.
	}
	carried.Controller = live[0].Info.Owner.UID
	return carried, g.Since.Before(live[0].Info.Created) || carried.BackOff.Failures > 0
}

// Awaited returns the first so many of the carry-overs that wait for new pods of a lineage.
func (t *Tracker) Awaited(lineage state.Lineage, most int) (awaited []v1alpha1.CarryOver) {
	for _, c := range t.carryOvers[lineage] {
		if len(awaited) < most && c.until.After(t.store.Now) && c.takenBy == "" {
			awaited = append(awaited, v1alpha1.CarryOver{Since: metav1.NewTime(c.since), BackOff: c.backOff.publish(c.programs), Until: metav1.NewTime(c.until)})
		}
	}
	return awaited
}

// Restore takes up a carry-over that an earlier leader has published for those workloads.
// One that has no Until lasts as long as the fallback says.
func (t *Tracker) Restore(lineage state.Lineage, workloads sets.Set[types.UID], published v1alpha1.CarryOver, fallback time.Duration) {
	c := carryOver{since: published.Since.Time, workloads: workloads, until: published.Until.Time, restored: true, takenBy: published.Pod}
	c.backOff, c.programs = restoreBackOff(published.BackOff)
	if c.until.IsZero() {
		c.until = t.store.Now.Add(fallback)
	}
	t.carryOvers[lineage] = append(t.carryOvers[lineage], c)
}

// CrashLoop is nil unless the gang's pods have lately failed.
func (t *Tracker) CrashLoop(id workload.GangID) *v1alpha1.CrashLoop {
	loop := t.crashLoops[id]
	if loop == nil || loop.forgotten(t.store.Now) {
		return nil
	}
	return &v1alpha1.CrashLoop{
		Since: metav1.NewTime(loop.since), Last: metav1.NewTime(loop.last), Attempts: loop.attempts, BackOff: loop.backOff.publish(loop.programs),
	}
}

// RestoreCrashLoop undoes CrashLoop.
func (t *Tracker) RestoreCrashLoop(id workload.GangID, published *v1alpha1.CrashLoop) {
	// The pods that are counted already may be heard of again, and were created in that second at the latest.
	loop := &crashLoop{since: published.Since.Time, last: published.Last.Add(time.Second), attempts: published.Attempts}
	loop.backOff, loop.programs = restoreBackOff(published.BackOff)
	t.crashLoops[id] = loop
}

const programBase = 16

func (b BackOff) publish(programs sets.Set[workload.Program]) v1alpha1.BackOff {
	const mostPrograms = 32
	if b.failures == 0 {
		return v1alpha1.BackOff{}
	}
	published := v1alpha1.BackOff{Failures: b.failures, RetryAt: metav1.NewTime(b.retryAt), MayEvictAt: metav1.NewTime(b.mayEvictAt), Cause: b.cause}
	for _, program := range sets.List(programs)[:min(len(programs), mostPrograms)] {
		published.Programs = append(published.Programs, strconv.FormatUint(uint64(program), programBase))
	}
	return published
}

func restoreBackOff(published v1alpha1.BackOff) (BackOff, sets.Set[workload.Program]) {
	programs := sets.New[workload.Program]()
	for _, text := range published.Programs {
		if program, err := strconv.ParseUint(text, programBase, 64); err == nil {
			programs.Insert(workload.Program(program))
		}
	}
	return BackOff{published.Failures, published.RetryAt.Time, published.MayEvictAt.Time, published.Cause}, programs
}

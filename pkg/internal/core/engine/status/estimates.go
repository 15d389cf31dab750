package status

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

// This file keeps status.expectedStart. The figures come from outside the engine, some time after the snapshot that they are for.

// ExpectedStart is that of the gang's object, or nil. It is replaced, and never changed.
func (t *Tracker) ExpectedStart(g *state.Gang) *v1alpha1.ExpectedStart {
	if r := recordOf(g); r != nil {
		return r.status.ExpectedStart
	}
	return nil
}

// StartEstimated sets that of the gang's object.
func (t *Tracker) StartEstimated(estimate event.StartEstimated) {
	g := t.store.Gang(estimate.Gang)
	if g == nil || recordOf(g) == nil {
		return
	}
	r := recordOf(g)
	r.status.ExpectedStart = estimate.Start
	t.changed(r)
}

// dropEstimateUnlessWaiting does not wait for the next estimates, so that a gang which has started or is held never shows one.
func (t *Tracker) dropEstimateUnlessWaiting(r *record) {
	waits := func(entry *tracked) bool {
		// A gang has no demand until its first turn, which under a new leader may be after its first status.
		return t.parts.Line.Contains(entry.gang) && (entry.gang.Wait.Possible || t.parts.Placer.Demand(entry.gang) == nil)
	}
	if r.status.ExpectedStart != nil && !slices.ContainsFunc(r.gangs, waits) {
		r.status.ExpectedStart = nil
	}
}

package replay

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// stormLosses is how often one rank may be lost while no job arrives or ends. With fixed demand, evictions must stop.
const stormLosses = 10

type jobRank struct {
	job   *jobRecord
	index int
}

// evictions is the part of a record that follows the pods that were taken away.
type evictions struct {
	evictedPods int
	// evictedGangs counts, by reason, the evictions that took a gang below its minimum.
	evictedGangs map[string]int
	// losses counts each rank's lost pods since demand last changed.
	losses       map[jobRank]int
	torn, storms []string
}

func (e *evictions) demandChanged() { clear(e.losses) }

// lose notes a pod that ended without succeeding. Its gang no longer counts it.
func (e *evictions) lose(p *podRecord, gang *gangRecord) {
	id := jobRank{p.job, p.rank}
	e.losses[id]++
	if e.losses[id] == stormLosses {
		e.storms = append(e.storms, fmt.Sprintf("%s was lost %d times while no job arrived or ended, so the replay was stopped", p.name, stormLosses))
	}
	if !p.evicted || p.node == nil {
		return
	}
	e.evictedPods++
	if gang.placed < p.job.gang.Size && gang.fallen == nil {
		e.evictedGangs[p.evictedFor]++
		gang.fallen, gang.survivors = p, slices.Collect(maps.Keys(gang.bound))
	}
}

// regroup closes a gang's eviction when a new member is bound: by then the old ones must have been evicted too.
func (e *evictions) regroup(gang *gangRecord) {
	e.torn = append(e.torn, gang.spared()...)
	gang.fallen, gang.survivors = nil, nil
}

// spared describes the members that the gang's latest eviction has left in place.
func (g *gangRecord) spared() (faults []string) {
	for _, p := range g.survivors {
		if !p.evicted {
			faults = append(faults, fmt.Sprintf("%s was evicted, and %s was not", g.fallen.name, p.name))
		}
	}
	return faults
}

func (r *record) partlyEvicted() []string {
	faults := slices.Clone(r.torn)
	for _, gang := range r.gangs {
		faults = append(faults, gang.spared()...)
	}
	slices.Sort(faults)
	return faults
}

func (e *evictions) printEvictions(out io.Writer) {
	if e.evictedPods == 0 {
		fmt.Fprintln(out, "Nothing was evicted.")
		return
	}
	total, byReason := 0, []string{}
	for _, reason := range slices.Sorted(maps.Keys(e.evictedGangs)) {
		total += e.evictedGangs[reason]
		byReason = append(byReason, fmt.Sprintf("%d %s", e.evictedGangs[reason], reason))
	}
	if total == 0 {
		fmt.Fprintf(out, "Evicted: %s.\n", explain.Count(e.evictedPods, "elastic pod"))
		return
	}
	fmt.Fprintf(out, "Evicted: %s (%s), %s in all.\n", explain.Count(total, "gang"), strings.Join(byReason, ", "), explain.Count(e.evictedPods, "pod"))
}

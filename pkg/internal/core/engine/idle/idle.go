// Package idle finds the gangs that do nothing with their GPUs and the pods that make poor use of them, from what the agents report.
package idle

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// warnAfter is when idle work is reported in a queue that takes none back.
const warnAfter = 15 * time.Minute

// Detector has the findings that stand.
type Detector struct {
	store      *state.Store
	line       *queueing.Line
	nodes      *nodehealth.Nodes
	disruption *disruption.Controller

	// evictable gangs are idle, in a queue that takes such GPUs back.
	evictable sets.Set[*state.Gang]
	// underused pods have a finding. changed is set if their counts have yet to be reported.
	underused  state.PodSet
	changed    bool
	toAssess   sets.Set[*state.Gang]
	probations map[state.Lineage]probation
}

// podRecord is what this package knows of a pod.
type podRecord struct {
	finding finding
	// slowSince is the first heartbeat at which the pod seemed to lag.
	slowSince time.Time
	// keptOut is set on a pod that waits out a probation.
	keptOut bool
}

var podRecords = state.NewPodKey[podRecord]()

// New returns a detector with no findings.
func New(store *state.Store, line *queueing.Line, nodes *nodehealth.Nodes, controller *disruption.Controller) *Detector {
	return &Detector{
		store: store, line: line, nodes: nodes, disruption: controller, evictable: sets.New[*state.Gang](),
		underused: state.PodSet{}, toAssess: sets.New[*state.Gang](), probations: map[state.Lineage]probation{},
	}
}

// Evictable has the gangs that may be evicted for being idle. The caller must not change it.
func (d *Detector) Evictable() sets.Set[*state.Gang] { return d.evictable }

// After is how long the gang must do nothing to count as idle. evictable says whether it may then be evicted.
func (d *Detector) After(g *state.Gang) (after time.Duration, evictable bool) {
	if leaf := d.store.Queues.Leaf(g.Queue); leaf != nil && leaf.IdleAfter != nil {
		return *leaf.IdleAfter, g.Spec.Preemptible != workload.Never
	}
	return warnAfter, false
}

// AssessSoon has a gang assessed again, which costs less than to reconcile it and leaves its place in line alone. It ignores nil.
func (d *Detector) AssessSoon(g *state.Gang) {
	if g != nil {
		d.toAssess.Insert(g)
	}
}

// AssessDue does so, for the gangs that are not about to be reconciled anyway.
func (d *Detector) AssessDue() {
	if len(d.toAssess) == 0 {
		return
	}
	gangs := slices.SortedFunc(maps.Keys(d.toAssess), state.CompareIDs)
	clear(d.toAssess)
	for _, g := range gangs {
		if !g.AwaitsReconcile() && d.store.Gang(g.ID) == g {
			g.ReconcileBy(d.Assess(g))
		}
	}
}

// Assess decides whether the gang is idle, and reports the members that underuse their GPUs. It returns when time alone may change that.
func (d *Detector) Assess(g *state.Gang) (again time.Time) {
	if !d.nodes.AnyActivities() && len(d.underused)+len(d.evictable) == 0 {
		return again
	}
	idle, again := d.idleness(g)
	d.setIdle(g, idle)
	return moment.Earliest(again, d.reportUnderuse(g, idle))
}

func forIdleness(e *disruption.Eviction) bool {
	return e != nil && (e.Cause.Reason() == reasons.IdleReclaimed || e.Cause.Reason() == reasons.IdleReleased)
}

// idleness goes by what the agents have seen, up to their last heartbeats, and never by the time since.
// Members without GPUs, such as a launcher, need only have started.
func (d *Detector) idleness(g *state.Gang) (idle bool, again time.Time) {
	// Saving its work makes a gang look busy. So one under notice is taken to have woken only if none of it has answered by the deadline.
	victim := state.Find(g.Placed, func(p *state.Pod) bool { return forIdleness(d.disruption.EvictionOf(p)) })
	if victim != nil && d.evictable.Has(g) {
		e := d.disruption.EvictionOf(victim)
		deadline := d.store.Future(e.Deadline())
		if !deadline.IsZero() || slices.ContainsFunc(e.Pods, func(p *state.Pod) bool { return d.disruption.Answered(p) || p.State != state.Bound }) {
			return true, deadline
		}
	}
	if g.Shortfall() > 0 {
		return false, time.Time{}
	}
	var started time.Time
	for _, p := range g.Placed {
		if p.State != state.Bound || p.Ready.IsZero() && p.Notice.IsZero() {
			return false, time.Time{}
		}
		started = moment.Latest(started, p.Ready)
	}
	after, _ := d.After(g)
	for _, p := range g.Placed {
		switch a := d.nodes.ActivityOf(p); {
		case a.Activity == v1alpha1.Idle && !a.Since.IsZero() && a.Heartbeat.Sub(a.Since.Time) >= after && !a.Heartbeat.Before(started):
			idle, again = true, moment.Earliest(again, a.BelievedUntil)
		case a.Name != "" || d.usesGPUs(p):
			return false, time.Time{}
		}
	}
	if due := started.Add(after); idle && due.After(d.store.Now) {
		return false, due
	}
	return idle, again
}

func (d *Detector) usesGPUs(p *state.Pod) bool {
	return d.store.Cluster.PriceList(p.Node).Worth(p.Info.Requests) > 0 ||
		slices.ContainsFunc(p.Devices.All(), func(a *dra.Allocation) bool { return len(d.store.Catalog.Cost(a)) > 0 })
}

// setIdle offers an idle gang to those that wait. One that wakes keeps its room, unless its eviction has begun.
func (d *Detector) setIdle(g *state.Gang, idle bool) {
	after, evictable := d.After(g)
	switch {
	case !idle || !evictable:
		d.evictable.Delete(g)
		for _, p := range g.Placed {
			if e := d.disruption.EvictionOf(p); e != nil && !e.Done() && e.Cause.Reason() == reasons.IdleReclaimed {
				d.disruption.Cancel(e)
			}
		}
	case !d.evictable.Has(g):
		d.evictable.Insert(g)
		d.line.VictimsChanged()
	}
	leaf := d.store.Queues.Leaf(g.Queue)
	wanted := d.evictable.Has(g) && leaf.ReleaseIdle && !d.disruption.Paused()
	switch requested := d.disruption.RequestFor(g); {
	case forIdleness(requested) && !wanted:
		d.disruption.Cancel(requested)
	case requested != nil || !wanted:
	case slices.ContainsFunc(g.Placed, func(p *state.Pod) bool { return p.State != state.Bound }):
	case !g.Occupancy.Started.Add(leaf.MinRuntime).After(d.store.Now):
		// If something stops that, the next heartbeat brings it up again.
		d.disruption.Request(&disruption.Eviction{Gang: g, Pods: slices.Clone(g.Placed), Whole: true, Cause: explain.IdleReleased{After: after, Queue: g.Queue}})
	}
}

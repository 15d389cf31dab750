package idle

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// A rank lags at under half the utilisation of its role's median, if that is at least workingAt percent.
const workingAt = 50

// finding is why a pod underuses its GPUs. The zero finding is that nothing of the kind is known.
type finding struct {
	reason reasons.Reason
	input  v1alpha1.Input
}

// lastReports has what the gang's first underused pod was last told, for its status.
var lastReports = state.NewGangKey[v1alpha1.Finding]()

// Finding is nil unless a placed member of the gang underuses its GPUs.
func (d *Detector) Finding(g *state.Gang) *v1alpha1.Finding {
	if len(d.underused) == 0 || !slices.ContainsFunc(g.Placed, d.underused.Has) || lastReports.Of(g).Reason == "" {
		return nil
	}
	return new(*lastReports.Of(g))
}

// reportUnderuse tells the members whose finding has changed. It returns when an agent's word for one is no longer believed.
func (d *Detector) reportUnderuse(g *state.Gang, idle bool) (again time.Time) {
	var first v1alpha1.Finding
	var newlyIdle []*state.Pod
	medians := d.medians(g)
	for _, p := range g.Placed {
		a, median := d.nodes.ActivityOf(p), medians[p.Info.Role]
		lags := lags(p, a, median)
		var f finding
		var report v1alpha1.Finding
		switch {
		case p.State != state.Bound:
			continue
		case idle:
			f.reason = reasons.Idle
		case lags:
			f = finding{reasons.Lagging, a.StarvedOf}
			report = explain.Lagging{Gang: g.ID, Pod: p.Info.Name, Node: p.Node, Utilization: *a.Utilization, Median: median, ShortOf: a.StarvedOf}.Render()
		case a.Activity == v1alpha1.Starved && !p.Ready.IsZero():
			f, report = finding{reasons.Starved, a.StarvedOf}, explain.Starved(p.Info.Name, p.Node, a.StarvedOf)
		}
		if f.reason != "" && a.Name != "" {
			again = moment.Earliest(again, a.BelievedUntil)
		}
		first = cmp.Or(first, report)
		untold := d.setFinding(p, f)
		switch {
		case !untold:
		case idle:
			newlyIdle = append(newlyIdle, p)
		default:
			d.store.Emit(action.ReportUnderuse{Pods: []*workload.Pod{p.Info}, Reason: f.reason, Message: report.Message})
		}
	}
	if idle {
		first = d.explainIdle(g).Render()
	}
	if newlyIdle != nil {
		d.store.Emit(action.ReportUnderuse{Pods: state.Infos(newlyIdle), Reason: reasons.Idle, Message: first.Message})
	}
	// The figures of a pod that lags change with each heartbeat, and are not worth a write each time.
	if last := lastReports.Of(g); last.Reason != first.Reason || last.Node != first.Node || idle {
		*last = first
		d.store.StatusChanged(g)
	}
	return again
}

func (d *Detector) explainIdle(g *state.Gang) explain.Idle {
	idle := explain.Idle{Gang: g.ID}
	idle.After, idle.Evictable = d.After(g)
	if idle.Evictable && d.store.Queues.Leaf(g.Queue).ReleaseIdle {
		idle.ReleasedBy = g.Queue
	}
	return idle
}

// setFinding reports whether the pod has yet to be told. An earlier leader's finding has only its reason.
func (d *Detector) setFinding(p *state.Pod, f finding) (untold bool) {
	r := podRecords.Of(p)
	if f == r.finding {
		return false
	}
	untold = f.reason != r.finding.reason || r.finding.input != ""
	r.finding, d.changed = f, true
	if f.reason == "" {
		d.underused.Delete(p)
	} else {
		d.underused.Insert(p)
	}
	return untold
}

// Adopt takes up what an earlier leader has told a pod.
func (d *Detector) Adopt(p *state.Pod, reason reasons.Reason) {
	d.setFinding(p, finding{reason: reason})
}

// medians has the upper median of utilisation for each role that has several pods, once all of the gang has started.
func (d *Detector) medians(g *state.Gang) map[workload.Role]int {
	if len(g.Placed) < 2 || slices.ContainsFunc(g.Placed, func(p *state.Pod) bool { return p.Ready.IsZero() }) {
		return nil
	}
	figures, medians := map[workload.Role][]int{}, map[workload.Role]int{}
	for _, p := range g.Placed {
		if a := d.nodes.ActivityOf(p); a.Utilization != nil {
			figures[p.Info.Role] = append(figures[p.Info.Role], *a.Utilization)
		}
	}
	for role, all := range figures {
		slices.Sort(all)
		medians[role] = all[len(all)/2]
	}
	return medians
}

// lags wants two reports that say so. The nodes report at different moments, so one may just be of an earlier phase of the job.
func lags(p *state.Pod, a nodehealth.Activity, median int) bool {
	r := podRecords.Of(p)
	if a.Utilization == nil || median < workingAt || *a.Utilization*2 >= median {
		r.slowSince = time.Time{}
		return false
	}
	if r.slowSince.IsZero() {
		r.slowSince = a.Heartbeat
	}
	return r.finding.reason == reasons.Lagging || a.Heartbeat.Sub(r.slowSince) > a.HeartbeatEvery/2
}

// TakeCountsChanged reports whether CountUnderused may differ from when this was last called.
func (d *Detector) TakeCountsChanged() bool {
	changed := d.changed
	d.changed = false
	return changed
}

// CountUnderused adds up the GPUs of the pods that have a finding.
func (d *Detector) CountUnderused() map[action.Underuse]currency.Milli {
	counts := map[action.Underuse]currency.Milli{}
	for p := range d.underused {
		f := podRecords.Of(p).finding
		counts[action.Underuse{Queue: p.Gang.Queue, Reason: f.reason, Input: f.input}] += p.GPUs
	}
	return counts
}

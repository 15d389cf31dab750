package idle

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

const (
	longestProbation = 24 * time.Hour
	// A pod whose idleness began within unusedWithin of its being ready has never used its GPUs.
	unusedWithin = time.Minute
)

// probation follows an eviction for idleness. Until it ends the work evicts nothing, or it would take its room straight back.
// It doubles each time that the work comes back only to idle, since each such time may cost busy work a restart.
type probation struct {
	began, until time.Time
	least        time.Duration
	// toKeepOut counts the new pods of that controller that are yet to be kept out after releaseIdle, or the node would never empty.
	toKeepOut  int
	controller types.UID
}

// Evicting begins a probation, if the eviction is for idleness.
func (d *Detector) Evicting(e *disruption.Eviction) {
	if !forIdleness(e) {
		return
	}
	now, first := d.store.Now, e.Pods[0].Info
	maps.DeleteFunc(d.probations, func(_ state.Lineage, p probation) bool { return now.Sub(p.until) > longestProbation })
	after, _ := d.After(e.Gang)
	last, length := d.probations[state.LineageOf(first)], after
	next := probation{began: now, least: after, controller: first.Owner.UID}
	switch {
	case last.until.After(now): // That was another pod of the same controller.
		length, next.toKeepOut = max(after, last.until.Sub(now)), last.toKeepOut
	case !slices.ContainsFunc(e.Pods, d.hasWorked):
		length = max(after, min(2*last.until.Sub(last.began), longestProbation))
	}
	next.until = now.Add(length)
	if e.Cause.Reason() == reasons.IdleReleased && next.controller != "" {
		next.toKeepOut += len(e.Pods)
	}
	d.probations[state.LineageOf(first)] = next
}

func (d *Detector) hasWorked(p *state.Pod) bool {
	return d.nodes.ActivityOf(p).Since.After(p.Ready.Add(unusedWithin))
}

// ProbationEnds is zero unless the gang has pending pods, and is on probation.
func (d *Detector) ProbationEnds(g *state.Gang) time.Time {
	if len(d.probations) == 0 || len(g.Pending) == 0 {
		return time.Time{}
	}
	return d.store.Future(d.probations[state.LineageOf(g.Pending[0].Info)].until)
}

// PodAdded keeps a new pod out, if it takes the place of one that releaseIdle has evicted.
func (d *Detector) PodAdded(p *state.Pod) {
	lineage := state.LineageOf(p.Info)
	if current := d.probations[lineage]; current.toKeepOut > 0 && current.controller == p.Info.Owner.UID && current.until.After(d.store.Now) && p.Info.Node == "" {
		current.toKeepOut--
		podRecords.Of(p).keptOut, d.probations[lineage] = true, current
	}
}

// KeptOut counts the gang's pending pods that may not start until its probation is over.
func (d *Detector) KeptOut(g *state.Gang) int {
	if d.ProbationEnds(g).IsZero() {
		return 0
	}
	return len(state.Select(g.Pending, func(p *state.Pod) bool { return podRecords.Of(p).keptOut }))
}

// PodGone is for a member that still has its node, if it had one.
// The deletion of a pod that never started is taken for a sign that somebody wants the work back.
func (d *Detector) PodGone(p *state.Pod) {
	if d.underused.Has(p) {
		d.setFinding(p, finding{})
	}
	lineage := state.LineageOf(p.Info)
	current, found := d.probations[lineage]
	if !found || p.IsPlaceholder() || p.Node != "" || p.Evicted {
		return
	}
	current.until = moment.Earliest(current.until, current.began.Add(current.least))
	d.probations[lineage] = current
	for _, member := range p.Gang.Members {
		podRecords.Of(member).keptOut = false
	}
}

// Probation is what the next leader must be told of a lineage's, or nil. It leaves out the pods that KeptOut counts.
func (d *Detector) Probation(lineage state.Lineage) *v1alpha1.Probation {
	p, found := d.probations[lineage]
	if !found {
		return nil
	}
	return &v1alpha1.Probation{
		From: metav1.NewTime(p.began), Until: metav1.NewTime(p.until), Least: metav1.Duration{Duration: p.least}, Controller: p.controller, KeptOut: p.toKeepOut,
	}
}

// RestoreProbation undoes Probation.
func (d *Detector) RestoreProbation(lineage state.Lineage, p *v1alpha1.Probation) {
	d.probations[lineage] = probation{began: p.From.Time, until: p.Until.Time, least: p.Least.Duration, toKeepOut: p.KeptOut, controller: p.Controller}
}

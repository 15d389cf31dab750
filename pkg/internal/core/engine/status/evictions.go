package status

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// oneEvictionWithin is how close together pods must go for one reason to count as one eviction, as those of a lost node or a sweep do.
const oneEvictionWithin = 10 * time.Second

// Evicted records that a gang loses those pods.
func (t *Tracker) Evicted(g *state.Gang, why explain.Eviction, pods []*state.Pod) {
	if !t.store.Options.PublishGangs {
		return
	}
	pods = slices.DeleteFunc(slices.Clone(pods), (*state.Pod).IsPlaceholder)
	if len(pods) == 0 {
		return
	}
	r := recordOf(g)
	if r == nil { // A new leader may evict a gang as soon as it sees it.
		r = t.recordFor(g, pods[0].Info)
	}
	eviction, deadline := why.Render(), pods[0].Notice
	eviction.Time = metav1.NewTime(t.store.Now)
	if !r.continuesLast(&eviction, deadline) {
		r.addEviction(eviction)
	}
	last := &r.status.Evictions[len(r.status.Evictions)-1]
	addPods(last, pods)
	r.ending.eviction, r.ending.deadline, r.ending.hadPods = last.DeepCopy(), deadline, true
	t.changed(r)
}

// continuesLast reports whether an eviction is more of the record's last. Pods that answer one notice by exiting go one by one.
func (r *record) continuesLast(eviction *v1alpha1.Eviction, deadline time.Time) bool {
	last := r.ending.eviction
	if last == nil || len(r.status.Evictions) == 0 || last.Reason != eviction.Reason || last.For != eviction.For && !r.key.independent() {
		return false
	}
	sameNotice := !deadline.IsZero() && deadline.Equal(r.ending.deadline)
	return sameNotice || eviction.Time.Sub(last.Time.Time) <= oneEvictionWithin
}

func (r *record) addEviction(eviction v1alpha1.Eviction) {
	r.status.Evictions = appendLatest(r.status.Evictions, eviction, v1alpha1.MostHistory)
	r.status.Totals.Evictions++
}

func addPods(eviction *v1alpha1.Eviction, pods []*state.Pod) {
	for _, p := range pods {
		if p.IsPlaceholder() {
			continue
		}
		eviction.Count++
		if len(eviction.Pods) < mostExamples {
			eviction.Pods = append(eviction.Pods, p.Info.Name)
		}
		if len(eviction.Nodes) < mostExamples && !slices.Contains(eviction.Nodes, string(p.Node)) {
			eviction.Nodes = append(eviction.Nodes, string(p.Node))
		}
	}
}

// settleRestoredNotice is for a record whose pods this leader has just counted. If they have gone under the last one's notice, that is why.
func (t *Tracker) settleRestoredNotice(r *record) {
	notice := r.restoredNotice
	r.restoredNotice = nil
	if notice == nil || r.sum.placed > 0 || r.ending.eviction != nil || r.ending.result == v1alpha1.AttemptSucceeded {
		return
	}
	if notice.Time.After(t.store.Now) {
		notice.Time = metav1.NewTime(t.store.Now)
	}
	r.addEviction(*notice)
	r.ending.eviction = notice
}

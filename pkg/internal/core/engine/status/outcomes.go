package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Pods alone do not tell whether a job has ended, is suspended, or will get new pods. So a record with none asks its workload.

// ask has the record's workload looked up, ever less often.
func (t *Tracker) ask(r *record) {
	e, now, w := &r.ending, t.store.Now, r.lastWorkload()
	if !e.askAt.After(now) {
		e.askAt = now.Add(min(max(now.Sub(e.emptySince), time.Second), time.Minute))
		t.listen(r)
		t.store.Emit(action.CheckOutcome{Namespace: r.key.namespace, Workload: w})
	}
	r.timer.SetBy(e.askAt)
}

// listen has the record told of any news of its workload.
func (t *Tracker) listen(r *record) {
	uid := r.lastWorkload().UID
	if t.listeners[uid] == nil {
		t.listeners[uid] = sets.New[*record]()
	}
	t.listeners[uid].Insert(r)
}

func (r *record) lastWorkload() (w workload.Owner) {
	if workloads := r.status.Subject.Workloads; len(workloads) > 0 {
		return workload.Owner(workloads[len(workloads)-1])
	}
	return w
}

func (t *Tracker) stopListening(r *record) {
	uid := r.lastWorkload().UID
	delete(t.listeners[uid], r)
	if len(t.listeners[uid]) == 0 {
		delete(t.listeners, uid)
	}
}

func (t *Tracker) listenersOf(workload types.UID) []*record {
	return slices.SortedFunc(maps.Keys(t.listeners[workload]), func(a, b *record) int { return cmp.Compare(a.name, b.name) })
}

// WorkloadEnded takes in the answer to a CheckOutcome.
func (t *Tracker) WorkloadEnded(ended event.WorkloadEnded) {
	for _, r := range t.listenersOf(ended.UID) {
		if r.sum.live > 0 {
			continue
		}
		t.forgetSuspension(r)
		r.ending.workloadEnded, r.ending.outcome = true, ended.Outcome
		if ended.Outcome == v1alpha1.GangFailed {
			r.ending.failure = cmp.Or(r.ending.failure, ended.Message)
		}
		t.changed(r)
	}
	if ended.Outcome != v1alpha1.GangSuspended {
		delete(t.listeners, ended.UID)
	}
}

// WorkloadEdited has a suspended workload looked up again, since it may have been resumed or deleted.
func (t *Tracker) WorkloadEdited(workload types.UID) {
	for _, r := range t.listenersOf(workload) {
		t.forgetSuspension(r)
	}
}

// forgetSuspension treats a suspended record as one whose pods have just been deleted, before any had a node.
func (t *Tracker) forgetSuspension(r *record) {
	if r.ending.outcome != v1alpha1.GangSuspended {
		return
	}
	describeEnd(r)
	r.ending = ending{hadPods: true, deletedWaiting: true, described: true, emptySince: t.store.Now}
	t.changed(r)
}

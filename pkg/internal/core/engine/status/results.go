package status

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// PodLeft is for a member that is terminating or gone, and was live until now. evicted is set if Evicted has been told of it.
func (t *Tracker) PodLeft(p *state.Pod, evicted bool) {
	r := recordOf(p.Gang)
	if r == nil || p.IsPlaceholder() {
		return
	}
	r.ending.hadPods = true
	r.ending.deletedWaiting = !evicted && p.Node == ""
	if !evicted {
		r.ending.withoutResult++
	}
	if !evicted && p.Node != "" {
		r.ending.eviction = nil // The gang has outlived that.
		t.gone.add(p.Info.UID, r)
	}
}

// PodSucceeded is for a pod that has done its part.
func (t *Tracker) PodSucceeded(pod *workload.Pod, at time.Time) {
	t.podEnded(pod, at, v1alpha1.AttemptSucceeded, "")
}

// PodFailed is for one that has crashed, or that a kubelet has rejected.
func (t *Tracker) PodFailed(pod *workload.Pod, at time.Time, failure string) {
	t.podEnded(pod, at, v1alpha1.AttemptFailed, failure)
}

func (t *Tracker) podEnded(pod *workload.Pod, at time.Time, result reasons.Reason, failure string) {
	if !t.store.Options.PublishGangs {
		return
	}
	r, counted := t.gone.take(pod.UID)
	if p := t.store.Pod(pod.UID); p != nil && p.Placed() && p.Gang != nil && !counted {
		r = recordOf(p.Gang)
	}
	switch {
	case r == nil && counted:
		return
	case r == nil:
		// A new leader hears of every pod that has ended, and cannot tell which the last has counted.
		r = t.current[keyOf(pod)]
		if r == nil || !r.presumedLive || !slices.Contains(r.status.Subject.Members, pod.Name) {
			return
		}
		r.account.endedUnseen = moment.Latest(r.account.endedUnseen, at)
	case result == v1alpha1.AttemptSucceeded:
		r.status.Pods.Succeeded++
		r.ending.withoutResult--
	default:
		r.status.Pods.Failed++
		r.ending.withoutResult--
	}
	r.ending.result, r.ending.failure = result, failure
	t.changed(r)
}

// recentPods remembers each pod until age has been called twice. A pod whose result has been counted has a nil record.
type recentPods struct {
	newer, older map[types.UID]*record
}

func (rp *recentPods) age() {
	rp.older = nil
	if len(rp.newer) > 0 {
		rp.newer, rp.older = map[types.UID]*record{}, rp.newer
	}
}

func (rp *recentPods) find(pod types.UID) (r *record, known bool) {
	r, known = rp.newer[pod]
	if known {
		return r, true
	}
	r, known = rp.older[pod]
	return r, known
}

func (rp *recentPods) add(pod types.UID, r *record) {
	if _, known := rp.find(pod); !known {
		rp.newer[pod] = r
	}
}

// take returns a pod's record once. After that it reports the pod as counted.
func (rp *recentPods) take(pod types.UID) (r *record, counted bool) {
	r, known := rp.find(pod)
	rp.newer[pod] = nil
	return r, known && r == nil
}

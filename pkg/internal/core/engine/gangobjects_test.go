package engine

import (
	"cmp"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// gangObjects is the part of a world that keeps the Gang objects.
type gangObjects struct {
	published map[types.NamespacedName]v1alpha1.GangStatus
	specs     map[types.NamespacedName]v1alpha1.GangSpec
	// outcomes has the workloads that have ended. An empty one has been deleted.
	outcomes map[types.UID]v1alpha1.GangPhase
}

func (w *world) checkOutcome(check action.CheckOutcome) {
	if outcome, ended := w.outcomes[check.Workload.UID]; ended {
		w.events = append(w.events, event.WorkloadEnded{UID: check.Workload.UID, Outcome: outcome})
	}
}

// storedGangs goes through JSON, as the API server does, which keeps only whole seconds.
func (w *world) storedGangs() (found []event.Event) {
	for name, published := range w.published {
		text, err := json.Marshal(v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Spec: w.specs[name], Status: published})
		var stored v1alpha1.Gang
		err = cmp.Or(err, json.Unmarshal(text, &stored))
		if err != nil {
			w.t.Fatalf("%s cannot be stored: %v", name, err)
		}
		found = append(found, event.GangFound{Gang: &stored})
	}
	return found
}

// publishAndCrash lets the leader write what it knows first.
func (w *world) publishAndCrash() {
	w.run(publishedWithin)
	w.crash()
}

// editGang changes the spec of a Gang object, once that has been published.
func (w *world) editGang(gang string, change func(*v1alpha1.GangSpec)) {
	w.t.Helper()
	name := types.NamespacedName{Namespace: "team", Name: gang}
	if _, exists := w.published[name]; !exists {
		w.run(publishedWithin)
	}
	if _, exists := w.published[name]; !exists {
		w.t.Fatalf("there is no Gang %s", gang)
	}
	spec := w.specs[name]
	change(&spec)
	w.specs[name], w.uids = spec, w.uids+1
	w.events = append(w.events, event.GangEdited{Name: name, Generation: int64(w.uids), Spec: spec})
	w.run(0)
}

func (w *world) hold(gang string) { w.editGang(gang, func(s *v1alpha1.GangSpec) { s.Hold = true }) }

func (w *world) resume(gang string) {
	w.editGang(gang, func(s *v1alpha1.GangSpec) { s.Hold, s.Resumes = false, s.Resumes+1 })
}

func (w *world) extend(gang string, by time.Duration) {
	w.editGang(gang, func(s *v1alpha1.GangSpec) { s.Extension.Duration += by })
}

func (w *world) prioritize(gang string, priority int32) {
	w.editGang(gang, func(s *v1alpha1.GangSpec) { s.Priority = &priority })
}

package engine

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// gangObjects is the part of a world that keeps the Gang objects.
type gangObjects struct {
	published map[types.NamespacedName]v1alpha1.GangStatus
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
		text, err := json.Marshal(v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Status: published})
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

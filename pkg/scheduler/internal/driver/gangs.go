package driver

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// gangObject is all that the watch keeps of a Gang, whose status this scheduler has written itself.
type gangObject struct {
	metav1.ObjectMeta
	spec v1alpha1.GangSpec
}

func (g *gangObject) name() types.NamespacedName {
	return types.NamespacedName{Namespace: g.Namespace, Name: g.Name}
}

var gangSpecs = reading[*gangObject]{
	set: func(g *gangObject) []event.Event {
		if g.Generation <= 1 && g.spec == (v1alpha1.GangSpec{}) {
			return nil // Nobody has edited it.
		}
		return []event.Event{event.GangEdited{Name: g.name(), Generation: g.Generation, Spec: g.spec}}
	},
	gone:    func(g *gangObject) []event.Event { return []event.Event{event.GangEdited{Name: g.name()}} },
	changed: func(old, g *gangObject) bool { return old.Generation != g.Generation },
}

func toGangObject(object any) (any, error) {
	raw, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	g := &gangObject{ObjectMeta: metav1.ObjectMeta{
		Namespace: raw.GetNamespace(), Name: raw.GetName(), UID: raw.GetUID(), ResourceVersion: raw.GetResourceVersion(), Generation: raw.GetGeneration(),
	}}
	var err error
	g.spec, err = translation.GangSpec(raw)
	if err != nil {
		klog.InfoS("Ignoring the spec of a Gang, which cannot be read", "gang", klog.KObj(g), "cause", err)
	}
	return g, nil
}

// logAttempt writes the record that docs/reference/api.md describes. Sites keep these, so its message and keys do not change.
func logAttempt(logger klog.Logger, a action.ReportAttempt) {
	logger.Info("Attempt ended",
		"namespace", a.Namespace, "gang", a.Gang, "attempt", a.Number, "user", a.User, "queue", a.Queue,
		"workloadKind", a.Workload.Kind, "workloadName", a.Workload.Name, "workloadUID", a.Workload.UID,
		"created", timestamp(a.Created), "start", timestamp(a.Start.Time), "end", timestamp(a.End.Time),
		"gpus", a.GPUs, "gpuHours", a.GPUHours, "ended", a.Ended, "for", a.For)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

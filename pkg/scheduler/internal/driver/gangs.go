package driver

import (
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/publisher"
)

// gangWatch has the Gang objects.
type gangWatch struct {
	store cache.Store
	// specsOnly is set once this process has taken over. From then on it writes every status itself.
	specsOnly atomic.Bool
}

// gangObject is all that the watch keeps of a Gang.
type gangObject struct {
	metav1.ObjectMeta
	spec v1alpha1.GangSpec
	// whole is kept until the takeover, if it can be decoded.
	whole *v1alpha1.Gang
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

func (w *gangWatch) transform(object any) (any, error) {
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
	if !w.specsOnly.Load() {
		g.whole = publisher.Decode(raw)
	}
	return g, nil
}

// loadGangs returns what the last leader has stored, or as much as could be read. The other gangs only lose what status.handover has.
func (d *driver) loadGangs() []*v1alpha1.Gang {
	caughtUp := d.gangWatchCaughtUp()
	names, gangs := d.gangs.takeStatuses()
	if caughtUp {
		d.publisher.AddStored(names)
		return gangs
	}
	gangs, err := d.publisher.Load(d.ctx)
	if err != nil && d.ctx.Err() == nil {
		klog.FromContext(d.ctx).Error(err, "Could not read all the Gang objects of the last leader", "read", len(gangs))
	}
	return gangs
}

// gangWatchCaughtUp does not try to find out if there are few enough to list.
func (d *driver) gangWatchCaughtUp() bool {
	objects := d.gangs.list()
	return len(objects) > listedAtMost && patchMarker(d.metadata.Resource(v1alpha1.Gangs), objects[0]).provesCaughtUp(d.ctx, d.gangs.lookUp)
}

// takeStatuses ends the keeping of statuses. It returns the names of all the objects, and those that could be decoded.
func (w *gangWatch) takeStatuses() (names []types.NamespacedName, gangs []*v1alpha1.Gang) {
	objects := w.list()
	w.specsOnly.Store(true)
	for _, g := range objects {
		names = append(names, g.name())
		if g.whole != nil {
			gangs = append(gangs, g.whole)
		}
		g.whole = nil
	}
	return names, gangs
}

func (w *gangWatch) list() (objects []*gangObject) {
	for _, item := range w.store.List() {
		if g, ok := item.(*gangObject); ok {
			objects = append(objects, g)
		}
	}
	return objects
}

func (w *gangWatch) lookUp(o metav1.Object) (metav1.Object, error) {
	item, _, _ := w.store.Get(o) // Its error is only that of the key.
	if g, ok := item.(*gangObject); ok {
		return g, nil
	}
	return nil, errors.New("no such Gang")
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

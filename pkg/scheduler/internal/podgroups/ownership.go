package podgroups

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// ownership is what is known of whose a group is.
type ownership struct {
	uid  types.UID
	ours bool
	// The owner is not read again before next, which is a pause after it last was.
	pause time.Duration
	next  time.Time
}

type ownerships struct {
	mu      sync.Mutex
	byGroup map[cache.ObjectName]ownership
}

func (o *ownerships) get(g *podGroup) ownership {
	o.mu.Lock()
	defer o.mu.Unlock()
	if known := o.byGroup[cache.MetaObjectToName(g)]; known.uid == g.UID {
		return known
	}
	return ownership{uid: g.UID}
}

func (o *ownerships) set(g *podGroup, known ownership) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.byGroup[cache.MetaObjectToName(g)] = known
}

func (o *ownerships) forget(name cache.ObjectName) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.byGroup, name)
}

// isOurs asks the owner only where no gang will come to tell. It asks again, since the owner may be edited or become readable.
func (t *tracker) isOurs(ctx context.Context, g *podGroup, gangs progress) bool {
	known := t.ownerships.get(g)
	known.ours = known.ours || gangs.known
	if !known.ours && t.holdsPods(g) && len(g.OwnerReferences) > 0 {
		if !time.Now().Before(known.next) {
			known.ours = slices.ContainsFunc(t.ownersSchedulers(ctx, g), func(name string) bool { return slices.Contains(t.profiles, name) })
			known.pause = min(max(2*known.pause, soonest), latest)
			known.next = time.Now().Add(known.pause)
		}
		t.queue.AddAfter(cache.MetaObjectToName(g), time.Until(known.next))
	}
	t.ownerships.set(g, known)
	return known.ours
}

func (t *tracker) ownersSchedulers(ctx context.Context, g *podGroup) []string {
	ref := cmp.Or(metav1.GetControllerOfNoCopy(g), &g.OwnerReferences[0])
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	owner, err := t.dynamic.Resource(resource).Namespace(g.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil || owner.GetUID() != ref.UID {
		klog.FromContext(ctx).V(2).Info("Leaving a PodGroup alone until its owner can be read", "podGroup", klog.KObj(g), "cause", err)
		return nil
	}
	return schedulersIn(owner.Object["spec"], "")
}

// schedulersIn lists the scheduler of every pod template in a JSON value. One that names none has that of the object
// around it, as in a Volcano Job.
func schedulersIn(value any, inherited string) (names []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			names = append(names, schedulersIn(item, inherited)...)
		}
	case map[string]any:
		own, _ := value["schedulerName"].(string)
		inherited = cmp.Or(own, inherited)
		if value["containers"] != nil {
			return []string{inherited}
		}
		for _, field := range value {
			names = append(names, schedulersIn(field, inherited)...)
		}
	}
	return names
}

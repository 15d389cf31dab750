package owners

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

const (
	// patience is how long a pod waits for a watch that is behind, before its owner is asked for again.
	patience = 5 * time.Second
	// retryAfter is how soon a CRD or a right that has been added is noticed.
	retryAfter = 3 * time.Second
)

// watch follows one kind. Its fields are under the store's lock.
type watch struct {
	// trouble is nil while objects is in step.
	trouble    error
	objects    cache.Store
	resource   dynamic.NamespaceableResourceInterface
	namespaced bool
	// founder is the namespace that first asked.
	founder   string
	interests map[types.NamespacedName]*interest
}

func (w *watch) get(name types.NamespacedName) *kinds.Object {
	if !w.namespaced {
		name.Namespace = ""
	}
	item, _, _ := w.objects.GetByKey(cache.NamespacedNameAsObjectName(name).String())
	object, _ := item.(*kinds.Object)
	return object
}

func (w *watch) client(namespace string) dynamic.ResourceInterface {
	if w.namespaced {
		return w.resource.Namespace(namespace)
	}
	return w.resource
}

// final is true of an error that asking again at once would not change.
func final(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsBadRequest(err)
}

// startWatch keeps trying until it can watch the kind, or no pod cares.
func (s *Store) startWatch(key string, ref kinds.Reference) *watch {
	w := &watch{trouble: kinds.ErrPending, interests: map[types.NamespacedName]*interest{}}
	s.watches[key] = w
	go func() {
		for wanted := true; wanted && s.ctx.Err() == nil; {
			s.setTrouble(w, s.follow(w, ref))
			time.Sleep(retryAfter)
			s.mu.Lock()
			wanted = len(w.interests) > 0
			if !wanted {
				delete(s.watches, key)
			}
			s.mu.Unlock()
		}
	}()
	return w
}

func (s *Store) setTrouble(w *watch, trouble error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fmt.Sprint(w.trouble) != fmt.Sprint(trouble) {
		w.trouble = trouble
		for _, in := range w.interests {
			s.tell(in)
		}
	}
}

// follow watches the kind until that is no longer allowed or served, and returns why.
func (s *Store) follow(w *watch, ref kinds.Reference) error {
	resource, namespaced, err := s.discover(ref)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(s.ctx)
	defer stop(nil)
	explain := func(err error) error {
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("cannot be read: the scheduler may not get, list and watch %s", resource.GroupResource())
		}
		return fmt.Errorf("cannot be read: %w", err)
	}
	// This also has the API server build its cache, without which a watch is told to come back in a second.
	if _, err := s.dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return explain(err)
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(s.dynamic, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	paths := s.fields(ref.GroupKind)
	_, err = informer.AddEventHandler(s.handler(w))
	err = errors.Join(err, informer.SetTransform(func(object any) (any, error) {
		if u, whole := object.(*unstructured.Unstructured); whole {
			return kinds.Read(u, paths), nil
		}
		return object, nil
	}), informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		// What was known stands through an outage.
		if final(err) || !informer.HasSynced() {
			stop(explain(err))
		}
	}))
	if err != nil {
		return explain(err)
	}
	go informer.RunWithContext(ctx)
	if cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		s.mu.Lock()
		w.objects, w.resource, w.namespaced = informer.GetStore(), s.dynamic.Resource(resource), namespaced
		s.mu.Unlock()
		s.setTrouble(w, nil)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (s *Store) handler(w *watch) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { s.objectChanged(w, object) },
		UpdateFunc: func(old, object any) {
			before, _ := old.(*kinds.Object)
			after, _ := object.(*kinds.Object)
			if !same(before, after) {
				s.objectChanged(w, after)
			}
			if before.UID != after.UID || before.Generation != after.Generation {
				s.edited(before.UID)
			}
		},
		DeleteFunc: func(object any) {
			s.objectChanged(w, object)
			if missed, is := object.(cache.DeletedFinalStateUnknown); is {
				object = missed.Obj
			}
			if last, known := object.(*kinds.Object); known {
				s.edited(last.UID)
			}
		},
	}
}

func same(a, b *kinds.Object) bool {
	return a.UID == b.UID && reflect.DeepEqual([]any{a.Labels, a.Annotations, a.OwnerReferences, a.Content}, []any{b.Labels, b.Annotations, b.OwnerReferences, b.Content})
}

func (s *Store) objectChanged(w *watch, object any) {
	name, _ := cache.DeletionHandlingObjectToName(object) // Every object has metadata.
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := w.interests[name.AsNamespacedName()]; in != nil {
		s.tell(in)
	} else if name.Namespace == "" {
		for _, in := range w.interests {
			if in.name.Name == name.Name {
				s.tell(in)
			}
		}
	}
}

// discover returns the first of the versions that is served.
func (s *Store) discover(ref kinds.Reference) (resource schema.GroupVersionResource, namespaced bool, err error) {
	for _, version := range ref.Versions {
		gv := schema.GroupVersion{Group: ref.Group, Version: version}
		list, err := s.discovery.ServerResourcesForGroupVersion(gv.String())
		if err != nil {
			if !apierrors.IsNotFound(err) {
				return resource, false, fmt.Errorf("cannot be read: %w", err)
			}
			continue
		}
		if at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == ref.Kind && !strings.Contains(r.Name, "/") }); at >= 0 {
			return gv.WithResource(list.APIResources[at].Name), list.APIResources[at].Namespaced, nil
		}
	}
	return resource, false, translation.Unserved(ref)
}

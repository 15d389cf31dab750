package survey

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// ErrAbsent is how the store of owners says that an object does not exist. Any other error means that it cannot tell.
var ErrAbsent = errors.New("does not exist")

// listAfter is how many objects of a kind are fetched singly before all are listed.
const listAfter = 16

// ownerCache has what has been fetched of one kind.
type ownerCache struct {
	client     dynamic.NamespaceableResourceInterface
	namespaced bool
	fields     [][]string
	// objects has nil for one that does not exist.
	objects map[types.NamespacedName]*kinds.Object
	listed  bool
	// troubles has, by namespace, why the kind cannot be read there.
	troubles map[string]error
}

// Owners returns a store of the objects of that namespace, or of all. It fetches each at most once, and is for one goroutine.
func (r *Reader) Owners(ctx context.Context, namespace string) kinds.Store {
	caches, unmapped := map[schema.GroupKind]*ownerCache{}, map[schema.GroupKind]error{}
	catalog, _ := kinds.New(nil) // Only an operator's own kinds can be at fault.
	return func(ref kinds.Reference) (*kinds.Object, error) {
		if caches[ref.GroupKind] == nil && unmapped[ref.GroupKind] == nil {
			switch mapping, err := r.Mapper.RESTMapping(ref.GroupKind, ref.Versions...); {
			case meta.IsNoMatchError(err):
				unmapped[ref.GroupKind] = ErrAbsent
			case err != nil:
				unmapped[ref.GroupKind] = unreadable(err)
			default:
				caches[ref.GroupKind] = &ownerCache{
					client: r.Dynamic.Resource(mapping.Resource), namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace,
					fields: catalog.Fields(ref.GroupKind), objects: map[types.NamespacedName]*kinds.Object{}, troubles: map[string]error{},
				}
			}
		}
		if err := unmapped[ref.GroupKind]; err != nil {
			return nil, err
		}
		object, err := caches[ref.GroupKind].find(ctx, namespace, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name})
		if err == nil && (object == nil || ref.UID != "" && ref.UID != object.UID) {
			return nil, ErrAbsent
		}
		return object, err
	}
}

func unreadable(err error) error { return fmt.Errorf("cannot be read: %w", err) }

func (s *ownerCache) find(ctx context.Context, scope string, name types.NamespacedName) (*kinds.Object, error) {
	if !s.namespaced {
		scope, name.Namespace = "", ""
	}
	if object, fetched := s.objects[name]; fetched || s.listed {
		return object, nil
	}
	if err := s.troubles[name.Namespace]; err != nil {
		return nil, err
	}
	// A user who may get and not list goes on singly.
	var all []*unstructured.Unstructured
	if len(s.objects) == listAfter && List(ctx, &all, s.client.Namespace(scope).List, "") == nil {
		for _, object := range all {
			s.objects[types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = kinds.Read(object, s.fields)
		}
		s.listed = true
		return s.objects[name], nil
	}
	switch object, err := s.client.Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}); {
	case err == nil:
		s.objects[name] = kinds.Read(object, s.fields)
	case apierrors.IsNotFound(err) || len(rest.IsValidPathSegmentName(name.Name)) > 0:
		s.objects[name] = nil
	default:
		s.troubles[name.Namespace] = unreadable(err)
	}
	return s.objects[name], s.troubles[name.Namespace]
}

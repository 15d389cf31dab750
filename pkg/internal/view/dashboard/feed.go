package dashboard

import (
	"cmp"
	"context"
	"encoding/json"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// feed is the informer of one resource.
type feed struct {
	resource overview.Resource
	run      func(context.Context)
	// fill adds what it has to the objects.
	fill func(*overview.Objects)

	synced bool
	// listErr and watchErr are those of the latest requests.
	listErr, watchErr error
}

// lost is why changes no longer reach a feed that has had its objects. A missing right or kind is not such a reason.
func (f *feed) lost() error {
	err := cmp.Or(f.listErr, f.watchErr)
	if !f.synced || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// api is a typed or a dynamic client, whose lists are L.
type api[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow keeps the objects that match the field selector as Ts, which belong in that place.
func follow[T any, L runtime.Object](m *mirror, resource overview.Resource, client api[L], fields string, place func(*overview.Objects) *[]*T) *feed {
	f := &feed{resource: resource}
	var example runtime.Object = &unstructured.Unstructured{}
	if _, dynamic := any(client).(api[*unstructured.UnstructuredList]); !dynamic {
		example = any(new(T)).(runtime.Object)
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		Transform:  func(object any) (any, error) { return keep[T](object), nil },
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = fields
				list, err := client.List(ctx, options)
				m.note(&f.listErr, err)
				return list, err
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = fields
				events, err := client.Watch(ctx, options)
				// An informer first asks for its list as a stream, which not every API server will give.
				if !apierrors.IsInvalid(err) {
					m.note(&f.watchErr, err)
				}
				if err == nil {
					m.note(&f.listErr, nil)
				}
				return events, err
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { m.changes.Add(1) },
			DeleteFunc: func(any) { m.changes.Add(1) },
			UpdateFunc: func(old, object any) {
				if !onlyRenewed(old, object) {
					m.changes.Add(1)
				}
			},
		},
	})
	f.run = func(ctx context.Context) {
		go informer.RunWithContext(ctx)
		cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
		m.mutex.Lock()
		defer m.mutex.Unlock()
		f.synced = true
		m.changes.Add(1)
	}
	f.fill = func(o *overview.Objects) {
		into := place(o)
		for _, object := range store.List() {
			*into = append(*into, object.(*T))
		}
	}
	return f
}

// onlyRenewed keeps the leader's lease, which is written every two seconds, from making a quiet cluster look busy.
func onlyRenewed(old, object any) bool {
	lease, is := object.(*coordinationv1.Lease)
	return is && ptr.Equal(lease.Spec.HolderIdentity, old.(*coordinationv1.Lease).Spec.HolderIdentity)
}

// keep drops the bulky parts of an object that no overview reads.
func keep[T any](object any) any {
	if custom, is := object.(*unstructured.Unstructured); is {
		text, _ := custom.MarshalJSON() // It was JSON a moment ago.
		object = new(T)
		// An error would keep the informer from taking in the others. The metadata comes first, so the object still has its name.
		_ = json.Unmarshal(text, object)
	}
	if meta, is := object.(metav1.Object); is {
		meta.SetManagedFields(nil)
		delete(meta.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	switch object := object.(type) {
	case *corev1.Node:
		object.Status.Images, object.Status.VolumesAttached, object.Status.VolumesInUse = nil, nil, nil
	case *v1alpha1.GPUNode:
		for i, gpu := range object.Status.GPUs {
			object.Status.GPUs[i] = v1alpha1.GPU{Index: gpu.Index, UUID: gpu.UUID, Product: gpu.Product, Health: gpu.Health, Use: gpu.Use}
		}
	case *v1alpha1.Gang:
		object.Status.Handover = v1alpha1.Handover{}
	case *corev1.Pod:
		object.Spec.Volumes, object.Status.ContainerStatuses, object.Status.InitContainerStatuses = nil, nil, nil
		for _, containers := range [][]corev1.Container{object.Spec.InitContainers, object.Spec.Containers} {
			for i, c := range containers {
				containers[i] = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
			}
		}
	}
	return object
}

package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

type object interface {
	runtime.Object
	metav1.Object
}

// builtin is one of Kubernetes' own kinds that a plan reads.
type builtin struct {
	sample     object
	namespaced bool
	// fromFiles is set if the files may add such objects.
	fromFiles bool
}

var builtins = []builtin{
	{sample: &corev1.Node{}},
	{sample: &corev1.Pod{}, namespaced: true},
	{sample: &corev1.Namespace{}, fromFiles: true},
	{sample: &corev1.LimitRange{}, namespaced: true, fromFiles: true},
	{sample: &corev1.PersistentVolume{}, fromFiles: true},
	{sample: &corev1.PersistentVolumeClaim{}, namespaced: true, fromFiles: true},
	{sample: &policyv1.PodDisruptionBudget{}, namespaced: true},
	{sample: &schedulingv1.PriorityClass{}, fromFiles: true},
	{sample: &nodev1.RuntimeClass{}, fromFiles: true},
	{sample: &storagev1.StorageClass{}, fromFiles: true},
	{sample: &storagev1.CSINode{}},
	{sample: &storagev1.CSIDriver{}},
	{sample: &storagev1.CSIStorageCapacity{}, namespaced: true},
	{sample: &storagev1.VolumeAttachment{}},
	{sample: &resourceapi.DeviceClass{}, fromFiles: true},
	{sample: &resourceapi.ResourceSlice{}},
	{sample: &resourceapi.ResourceClaim{}, namespaced: true, fromFiles: true},
	{sample: &resourceapi.ResourceClaimTemplate{}, namespaced: true, fromFiles: true},
	{sample: &resourceapi.DeviceTaintRule{}},
}

func (b builtin) kind() schema.GroupVersionKind {
	kinds, _, _ := scheme.Scheme.ObjectKinds(b.sample) // The client knows every built-in kind.
	return kinds[0]
}

// objects are of built-in kinds. They are shared between copies, and so never changed.
type objects map[reflect.Type]map[types.NamespacedName]object

func nameOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

func compareNames(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (s objects) put(o object) {
	kind := reflect.TypeOf(o)
	if s[kind] == nil {
		s[kind] = map[types.NamespacedName]object{}
	}
	s[kind][nameOf(o)] = o
}

// like returns the object that has that one's kind and name, or nil.
func (s objects) like(o object) object { return s[reflect.TypeOf(o)][nameOf(o)] }

func (s objects) clone() objects {
	clone := objects{}
	for kind, named := range s {
		clone[kind] = maps.Clone(named)
	}
	return clone
}

// find returns nil if there is none.
func find[T object](s objects, namespace, name string) T {
	found, _ := s[reflect.TypeFor[T]()][types.NamespacedName{Namespace: namespace, Name: name}].(T)
	return found
}

// all is in the order of names, so that two simulations differ only by the files.
func all[T object](s objects) (found []T) {
	for _, name := range slices.SortedFunc(maps.Keys(s[reflect.TypeFor[T]()]), compareNames) {
		found = append(found, find[T](s, name.Namespace, name.Name))
	}
	return found
}

// still is a watch of objects that never change.
type still map[types.NamespacedName]object

func (s still) List(metav1.ListOptions) (runtime.Object, error) {
	list := &metainternal.List{}
	for _, o := range s {
		list.Items = append(list.Items, o)
	}
	return list, nil
}

func (still) Watch(metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil }

func (still) IsWatchListSemanticsUnSupported() bool { return true }

// informers shows the objects to Kubernetes' own plugins, but for pods and nodes, which those get from the scheduler's cache.
// A kind that only an unusual configuration needs comes from the client.
func (s objects) informers(client kubernetes.Interface) informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactory(client, 0)
	for _, b := range builtins {
		var source still
		switch b.sample.(type) {
		case *corev1.Pod, *corev1.Node:
		default:
			source = s[reflect.TypeOf(b.sample)]
		}
		factory.InformerFor(b.sample, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(source, b.sample, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		})
	}
	return factory
}

const syncPatience = time.Minute

// start runs the informers until the context ends.
func start(ctx context.Context, factory informers.SharedInformerFactory) error {
	factory.StartWithContext(ctx)
	ctx, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	if err := factory.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return fmt.Errorf("the scheduler's configuration needs objects that could not be listed and watched: %w", err)
	}
	return nil
}

package tenants

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// Pod is what the API server knows of a pod, and the kubelet does not say.
type Pod struct {
	UID         types.UID
	ByDaemonSet bool
}

// WatchPods follows the pods of one node until the context ends, and returns a function for Node.Lookup.
// It does without metadatainformer, which links every type of Kubernetes into the program.
func WatchPods(ctx context.Context, client metadata.Interface, node string) func(types.NamespacedName) Pod {
	pods := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
	onNode := fields.OneTermEqualSelector("spec.nodeName", node).String()
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	go cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = onNode
			return pods.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = onNode
			return pods.Watch(ctx, options)
		},
	}, &metav1.PartialObjectMetadata{}, store, 0).RunWithContext(ctx)

	return func(name types.NamespacedName) Pod {
		object, _, _ := store.GetByKey(name.String()) // A store in memory cannot fail.
		pod, found := object.(*metav1.PartialObjectMetadata)
		if !found {
			return Pod{}
		}
		owner := metav1.GetControllerOfNoCopy(pod)
		return Pod{UID: pod.UID, ByDaemonSet: owner != nil && owner.Kind == "DaemonSet"}
	}
}

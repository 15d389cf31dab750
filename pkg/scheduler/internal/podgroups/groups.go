// Package podgroups writes the status that is expected of a scheduler on other schedulers' PodGroups. It follows
// the status that the engine publishes for their gangs.
//
// Only Volcano's and Kubernetes' own need it. The status of the PodGroups of scheduler-plugins and KAI comes from their
// own controllers, which work it out from the pods.
package podgroups

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// requestsPerSecond is a limit of our own, so that statuses never hold up binds.
const requestsPerSecond = 100

// dialect is one kind of PodGroup.
type dialect struct {
	group string
	// versions are in order of preference.
	versions []string
	// lookEvery is how soon the kind is noticed once it is served.
	lookEvery time.Duration
	// scope is that of the gangs that such groups declare, which is the name of their entry in package kinds.
	scope workload.Scope
	// namedBy returns the group that a pod joins, or "".
	namedBy func(*corev1.Pod) string
	// holdsPods reports whether the group's controller creates no pods until the status changes.
	holdsPods func(*podGroup) bool
	// status must not change the group.
	status func(*podGroup, progress) status
}

// podGroup is what is kept of a group of either kind.
type podGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            status `json:"status"`
}

// status has only conditions, but for Volcano.
type status struct {
	Phase      phase              `json:"phase,omitempty"`
	Running    int                `json:"running,omitempty"`
	Succeeded  int                `json:"succeeded,omitempty"`
	Failed     int                `json:"failed,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func toPodGroup(object any) (any, error) {
	u, whole := object.(*unstructured.Unstructured)
	if !whole {
		return object, nil
	}
	g := &podGroup{}
	// An error would stop the watch of every group. The pods of one that is malformed say so.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, g)
	g.ObjectMeta = metav1.ObjectMeta{
		Namespace: u.GetNamespace(), Name: u.GetName(), UID: u.GetUID(), ResourceVersion: u.GetResourceVersion(),
		Generation: u.GetGeneration(), CreationTimestamp: u.GetCreationTimestamp(), OwnerReferences: u.GetOwnerReferences(),
	}
	return g, nil
}

// Reporter writes to the groups whose pods, or whose owner's pod templates, name one of its profiles.
type Reporter struct {
	client   kubernetes.Interface
	dynamic  dynamic.Interface
	profiles []string
	// indexes has one for each dialect.
	indexes []*gangIndex
}

// New returns a reporter that does nothing until Start.
func New(connection *rest.Config, profiles []string, pods corelisters.PodLister) (*Reporter, error) {
	connection = rest.CopyConfig(connection)
	connection.QPS = min(connection.QPS, requestsPerSecond)
	connection.Burst = max(1, int(connection.QPS))
	objects, err := dynamic.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(connection)
	return &Reporter{client, objects, profiles, []*gangIndex{newGangIndex(volcano, pods), newGangIndex(native, pods)}}, err
}

// Set takes the status of a Gang object. It does not block.
func (r *Reporter) Set(name types.NamespacedName, status v1alpha1.GangStatus) {
	for _, index := range r.indexes {
		index.set(name, &status)
	}
}

// Delete forgets a Gang object. It does not block.
func (r *Reporter) Delete(name types.NamespacedName) {
	for _, index := range r.indexes {
		index.remove(name)
	}
}

// Start is for the leader. Until a kind is served, all that it costs is the question whether it is.
func (r *Reporter) Start(ctx context.Context) {
	for _, index := range r.indexes {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			if t := r.discover(index); t != nil {
				klog.FromContext(ctx).V(2).Info("Leaving PodGroups alone until they can be read", "group", index.group, "cause", t.follow(ctx))
			}
		}, index.lookEvery)
	}
}

// discover returns nil if the kind is not served.
func (r *Reporter) discover(index *gangIndex) *tracker {
	for _, version := range index.versions {
		resource := schema.GroupVersionResource{Group: index.group, Version: version, Resource: "podgroups"}
		list, err := r.client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
		serves := func(name string) bool {
			return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
		}
		if serves(resource.Resource) {
			t := &tracker{Reporter: r, dialect: index.dialect, gangs: index, resource: resource}
			// Volcano's CRD has no such subresource: its status is written with the rest.
			if serves(resource.Resource + "/status") {
				t.subresources = []string{"status"}
			}
			return t
		}
	}
	return nil
}

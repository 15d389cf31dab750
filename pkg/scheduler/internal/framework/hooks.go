package framework

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
)

// Listener hears, on any goroutine, of what kube-scheduler would have put in its queue.
type Listener interface {
	PodChanged(pod *corev1.Pod)
	NodeChanged(node *corev1.Node)
	// DeviceChanged is for a class, slice or claim. The object is nil after a deletion.
	DeviceChanged(old, object any)
	// VolumesChanged has an empty namespace if the pods of any may be affected.
	VolumesChanged(namespace string)
	// NeighboursChanged says that the labels of a bound pod have changed.
	NeighboursChanged()
	// RulesChanged says that any plugin may now answer differently for any pod.
	RulesChanged()
	// HintArrived says that an out-of-tree plugin may, if it looks at other pods, volumes or claims.
	HintArrived()
	// BindFailed has no cause for a pod that was only rolled back with its gang.
	BindFailed(pod *corev1.Pod, cause string)
}

// reportingCache reports each change after kube-scheduler's cache has it. Watch handlers of our own
// would race with the cache, and plan for room that the filters do not see yet.
type reportingCache struct {
	schedulercache.Cache
	listener Listener
}

func (c reportingCache) AddPod(logger klog.Logger, pod *corev1.Pod) error {
	defer c.listener.PodChanged(pod)
	return c.Cache.AddPod(logger, pod)
}

// UpdatePod is also how a watch that has listed again tells of a pod that was replaced under the same name.
func (c reportingCache) UpdatePod(logger klog.Logger, old, pod *corev1.Pod) error {
	if old.UID != pod.UID {
		return errors.Join(c.RemovePod(logger, old), c.AddPod(logger, pod))
	}
	defer c.listener.PodChanged(pod)
	return c.Cache.UpdatePod(logger, old, pod)
}

func (c reportingCache) RemovePod(logger klog.Logger, pod *corev1.Pod) error {
	defer c.listener.PodChanged(pod)
	return c.Cache.RemovePod(logger, pod)
}

// AddNode and UpdateNode leave out our own taint, so that no filter holds it against our pods.
func (c reportingCache) AddNode(logger klog.Logger, node *corev1.Node) {
	c.Cache.AddNode(logger, heldtaint.Without(node))
	c.listener.NodeChanged(node)
}

func (c reportingCache) UpdateNode(logger klog.Logger, old, node *corev1.Node) {
	c.Cache.UpdateNode(logger, heldtaint.Without(old), heldtaint.Without(node))
	c.listener.NodeChanged(node)
}

func (c reportingCache) RemoveNode(logger klog.Logger, node *corev1.Node) error {
	defer c.listener.NodeChanged(node)
	return c.Cache.RemoveNode(logger, node)
}

// divertedQueue diverts what kube-scheduler would queue. The queue inside stays empty.
type divertedQueue struct {
	queue.SchedulingQueue
	listener Listener
	// outOfTree is set if any profile has such a plugin.
	outOfTree bool
}

func (q divertedQueue) Add(_ context.Context, pod *corev1.Pod) { q.listener.PodChanged(pod) }

func (q divertedQueue) Delete(_ klog.Logger, pod *corev1.Pod) { q.listener.PodChanged(pod) }

// Update passes over the conditions that we write ourselves, or each would have the gang planned again.
func (q divertedQueue) Update(_ context.Context, old, pod *corev1.Pod) {
	if old.UID != pod.UID || !old.DeletionTimestamp.Equal(pod.DeletionTimestamp) ||
		!maps.Equal(old.Labels, pod.Labels) || !maps.Equal(old.Annotations, pod.Annotations) ||
		!equality.Semantic.DeepEqual(old.Status.ResourceClaimStatuses, pod.Status.ResourceClaimStatuses) ||
		!equality.Semantic.DeepEqual(old.OwnerReferences, pod.OwnerReferences) ||
		!equality.Semantic.DeepEqual(&old.Spec, &pod.Spec) {
		q.listener.PodChanged(old)
		q.listener.PodChanged(pod)
	}
}

// MoveAllToActiveOrBackoffQueue is called for every event that an enabled plugin has asked for.
// The engine knows already of pods that come, go or change size.
func (q divertedQueue) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, old, object any, _ queue.PreEnqueueCheck) {
	if event.ActionType == fwk.UpdateNodeTaint && onlyHeldTaintDiffers(old, object) {
		return
	}
	// What a tenant can change must not have every other tenant's gangs worked out afresh.
	switch event.Resource {
	case fwk.AssignedPod:
		if event.ActionType == fwk.UpdatePodLabel {
			q.listener.NeighboursChanged()
		}
	case fwk.PersistentVolumeClaim, fwk.PersistentVolume, fwk.VolumeAttachment, fwk.CSIStorageCapacity, fwk.StorageClass, fwk.CSINode, fwk.CSIDriver:
		q.listener.VolumesChanged(volumeNamespace(object))
	case fwk.ResourceClaim, fwk.ResourceSlice, fwk.DeviceClass:
		q.listener.DeviceChanged(old, object)
	default:
		q.listener.RulesChanged()
		return
	}
	if q.outOfTree {
		q.listener.HintArrived()
	}
}

// Activate is how a plugin says that something has changed of which no event tells.
func (q divertedQueue) Activate(klog.Logger, map[string]*corev1.Pod) { q.listener.RulesChanged() }

// volumeNamespace is empty unless the object can matter to the pods of only one namespace.
func volumeNamespace(object any) string {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return object.Namespace
	case *corev1.PersistentVolume:
		if claim := object.Spec.ClaimRef; claim != nil {
			return claim.Namespace
		}
	}
	return ""
}

func onlyHeldTaintDiffers(old, object any) bool {
	before, _ := old.(*corev1.Node)
	after, _ := object.(*corev1.Node)
	return before != nil && after != nil && before.Spec.Unschedulable == after.Spec.Unschedulable &&
		equality.Semantic.DeepEqual(heldtaint.Without(before).Spec.Taints, heldtaint.Without(after).Spec.Taints)
}

package driver

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"github.com/muster-scheduler/muster/pkg/internal/heldtaint"
)

// tappedCache reports each change after kube-scheduler's cache has it. Watch handlers of our own
// would race with the cache, and plan for room that the filters do not see yet.
type tappedCache struct {
	schedulercache.Cache
	inbox *inbox
}

func (c tappedCache) AddPod(logger klog.Logger, pod *corev1.Pod) error {
	defer c.inbox.podChanged(pod)
	return c.Cache.AddPod(logger, pod)
}

func (c tappedCache) UpdatePod(logger klog.Logger, old, pod *corev1.Pod) error {
	defer c.inbox.podChanged(pod)
	return c.Cache.UpdatePod(logger, old, pod)
}

func (c tappedCache) RemovePod(logger klog.Logger, pod *corev1.Pod) error {
	defer c.inbox.podChanged(pod)
	return c.Cache.RemovePod(logger, pod)
}

// AddNode and UpdateNode leave out our own taint, so that no filter holds it against our pods.
func (c tappedCache) AddNode(logger klog.Logger, node *corev1.Node) {
	c.Cache.AddNode(logger, heldtaint.Without(node))
	c.inbox.nodeChanged(node)
}

func (c tappedCache) UpdateNode(logger klog.Logger, old, node *corev1.Node) {
	c.Cache.UpdateNode(logger, heldtaint.Without(old), heldtaint.Without(node))
	c.inbox.nodeChanged(node)
}

func (c tappedCache) RemoveNode(logger klog.Logger, node *corev1.Node) error {
	defer c.inbox.nodeChanged(node)
	return c.Cache.RemoveNode(logger, node)
}

// tappedQueue diverts what kube-scheduler would queue. The queue inside stays empty.
type tappedQueue struct {
	queue.SchedulingQueue
	inbox *inbox
}

func (q tappedQueue) Add(_ context.Context, pod *corev1.Pod) { q.inbox.podChanged(pod) }

func (q tappedQueue) Delete(_ klog.Logger, pod *corev1.Pod) { q.inbox.podChanged(pod) }

// Update passes over the conditions that we write ourselves, or each would have the gang planned again.
func (q tappedQueue) Update(_ context.Context, old, pod *corev1.Pod) {
	if old.UID != pod.UID || !old.DeletionTimestamp.Equal(pod.DeletionTimestamp) ||
		!maps.Equal(old.Labels, pod.Labels) || !maps.Equal(old.Annotations, pod.Annotations) ||
		!equality.Semantic.DeepEqual(old.Status.ResourceClaimStatuses, pod.Status.ResourceClaimStatuses) ||
		!equality.Semantic.DeepEqual(old.OwnerReferences, pod.OwnerReferences) ||
		!equality.Semantic.DeepEqual(&old.Spec, &pod.Spec) {
		q.inbox.podChanged(old)
		q.inbox.podChanged(pod)
	}
}

// MoveAllToActiveOrBackoffQueue is called for every event that an enabled plugin has asked for.
// The engine knows already of pods that come, go or change size.
func (q tappedQueue) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, old, object any, _ queue.PreEnqueueCheck) {
	if event.ActionType == fwk.UpdateNodeTaint && onlyHeldTaintDiffers(old, object) {
		return
	}
	// What a tenant can change must not have every other tenant's gangs worked out afresh.
	switch event.Resource {
	case fwk.AssignedPod:
		if event.ActionType == fwk.UpdatePodLabel {
			q.inbox.post(func(n *news) { n.neighboursChanged = true })
		}
	case fwk.PersistentVolumeClaim, fwk.PersistentVolume, fwk.VolumeAttachment, fwk.CSIStorageCapacity, fwk.StorageClass, fwk.CSINode, fwk.CSIDriver:
		q.inbox.post(func(n *news) { n.volumes.Insert(volumeNamespace(object)) })
	default:
		q.inbox.post(func(n *news) { n.rulesChanged = !n.deviceChanged(old, object) || n.rulesChanged })
	}
}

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

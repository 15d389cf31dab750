// Package rayjobs keeps an eviction from failing a RayJob.
//
// A Ray job lives in its cluster's head pod. KubeRay replaces a deleted head, or in SidecarMode not even that, but the job is
// gone, and the RayJob fails. So before the head is deleted, the RayJob is put in KubeRay's own state Retrying. KubeRay then
// deletes the cluster and the submitter, makes new ones and submits the job again, and counts no failure.
// The Watcher covers the ways in which an eviction fails a RayJob at some other moment.
//
// Kueue suspends the RayJob instead. That is not done here, because KubeRay fails a suspended RayJob unless it has
// shutdownAfterJobFinishes, and because a suspension must be undone: it would outlast a crash of the scheduler, and
// could not be told from one that a user or Kueue asked for meanwhile.
package rayjobs

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
)

// nodeTypeLabel is on every pod of a RayCluster.
const nodeTypeLabel = "ray.io/node-type"

var (
	version  = schema.GroupVersion{Group: "ray.io", Version: "v1"}
	clusters = version.WithResource("rayclusters")
	jobs     = version.WithResource("rayjobs")
)

// controller returns the object's controller if that is of this one of KubeRay's kinds, or else nil.
func controller(object metav1.Object, kind string) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || owner.APIVersion != version.String() || owner.Kind != kind {
		return nil
	}
	return owner
}

// IsHead reports whether the pod is the head of a RayCluster.
func IsHead(pod *corev1.Pod) bool {
	return pod.Labels[nodeTypeLabel] == "head" && controller(pod, "RayCluster") != nil
}

// Retry has KubeRay start the RayJob again whose cluster has that head. It does nothing if there is no such RayJob, or
// it has moved on to another cluster, so it is safe to repeat. KubeRay deletes all of the cluster's pods in consequence.
func Retry(ctx context.Context, client dynamic.Interface, head *corev1.Pod) error {
	if !IsHead(head) {
		return nil
	}
	cluster, err := get(ctx, client.Resource(clusters).Namespace(head.Namespace), controller(head, "RayCluster"))
	if err != nil || cluster == nil {
		return err
	}
	ofNamespace := client.Resource(jobs).Namespace(head.Namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := get(ctx, ofNamespace, controller(cluster, "RayJob"))
		if err != nil || object == nil {
			return err
		}
		job := readJob(object)
		if !job.repeatable || !job.underWay() || job.cluster != cluster.GetName() {
			return nil
		}
		err = job.moveTo(ctx, client, retrying)
		if err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Had KubeRay retry a RayJob whose head is being evicted", "rayJob", klog.KObj(job), "head", head.Name)
		return nil
	})
}

// get returns nil if there is no such owner, or it is gone.
func get(ctx context.Context, client dynamic.ResourceInterface, owner *metav1.OwnerReference) (found *unstructured.Unstructured, err error) {
	if owner == nil {
		return found, nil
	}
	object, err := client.Get(ctx, owner.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return nil, err
	case object.GetUID() == owner.UID:
		found = object
	}
	return found, nil
}

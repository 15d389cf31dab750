package kubelet

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

// The annotations of a node that say how its pulls go: a Go duration, and the message with which all fail. A pod may
// have the second too.
const (
	annotationPullTakes = AnnotationPrefix + "pull-takes"
	annotationPullFails = AnnotationPrefix + "pull-fails"
)

const (
	imageBytes = 1 << 30
	// pullPeriod is how soon a pod that waits for images heeds an edit to its node.
	pullPeriod = 250 * time.Millisecond
	// exitStartError is containerd's code for a command that could not be executed.
	exitStartError exitCode = 128
)

// toPull leaves the containers of an ordinary pod out unless the node asks for them: listing
// them would cost a write to every node of a replay.
func toPull(node *v1.Node, pod *v1.Pod) []images.Reference {
	spec := &pod.Spec
	if !images.IsPull(pod) && !metav1.HasAnnotation(node.ObjectMeta, annotationPullTakes) && !metav1.HasAnnotation(node.ObjectMeta, annotationPullFails) {
		spec = &v1.PodSpec{Volumes: spec.Volumes}
	}
	return images.Missing(node, images.Needed(spec))
}

// pull takes an admitted pod through its pulls. While it has the pod in hand it returns what that should be, which may be what it is.
func (k *Kubelets) pull(ctx context.Context, node *v1.Node, pod *v1.Pod) (*v1.Pod, error) {
	k.mu.Lock()
	r := k.ledger.admittedPod(pod)
	pulling := r != nil && r.containers.created.IsZero()
	k.mu.Unlock()
	if !pulling || pod.Status.Phase != v1.PodPending || pod.DeletionTimestamp != nil {
		return nil, nil //nolint:nilnil // The pod is not in hand.
	}
	if message, found := pod.Annotations[annotationPullFails]; found {
		return r.waiting(pod, failedPull(pod, message, Now().Sub(r.admitted))), nil
	}
	if missing := toPull(node, pod); len(missing) > 0 {
		if why := obstacle(node, missing, r.admitted); why != nil {
			return r.waiting(pod, why), nil
		}
		if err := k.list(ctx, node.Name, missing); err != nil {
			return nil, err
		}
	}
	if !images.IsPull(pod) {
		return nil, nil //nolint:nilnil // The pod may start.
	}
	var attempt containers
	now := Now()
	attempt.advance(behavior{}, v1.RestartPolicyNever, now)
	pod = finished(r.started(pod, &attempt, behavior{}, now), exitStartError, "")
	for _, status := range pod.Status.ContainerStatuses {
		status.State.Terminated.Reason = "StartError"
	}
	return pod, nil
}

// obstacle says why the images have not arrived, if they have not.
func obstacle(node *v1.Node, missing []images.Reference, began time.Time) *v1.ContainerStateWaiting {
	for _, image := range missing {
		if _, err := image.Canonical(); err != nil {
			return &v1.ContainerStateWaiting{Reason: "InvalidImageName", Message: fmt.Sprintf("%q: %v", image, err)}
		}
	}
	if text, found := node.Annotations[annotationPullTakes]; found {
		takes, err := time.ParseDuration(text)
		if err != nil {
			return &v1.ContainerStateWaiting{Reason: "ErrImagePull", Message: fmt.Sprintf("%s: %q is not a duration such as 90s", annotationPullTakes, text)}
		}
		if Now().Before(began.Add(takes)) {
			return &v1.ContainerStateWaiting{Reason: "ContainerCreating"}
		}
	}
	if message, found := node.Annotations[annotationPullFails]; found {
		return &v1.ContainerStateWaiting{Reason: "ErrImagePull", Message: message}
	}
	return nil
}

// failedPull is the state of a pod whose pulls have failed for that long. Each attempt shows its error, and then the back-off.
func failedPull(pod *v1.Pod, message string, elapsed time.Duration) *v1.ContainerStateWaiting {
	for backOff := initialBackOff; elapsed >= backOff+retryLateness; backOff = nextBackOff(backOff) {
		elapsed -= backOff + retryLateness
	}
	if elapsed < backOffShownAfter {
		return &v1.ContainerStateWaiting{Reason: "ErrImagePull", Message: message}
	}
	image := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)[0].Image
	return &v1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", image, message)}
}

// list adds images to a node's status.
func (k *Kubelets) list(ctx context.Context, name string, pulled []images.Reference) error {
	nodes := k.client.CoreV1().Nodes()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, image := range images.Missing(node, pulled) {
			canonical, _ := image.Canonical() // It has parsed before.
			node.Status.Images = append(node.Status.Images, v1.ContainerImage{Names: []string{canonical}, SizeBytes: imageBytes})
		}
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err != nil { // Not wrapped: after a conflict over the pod it comes back by itself, and after this one it would not.
		return fmt.Errorf("listing the images of node %s: %s", name, err.Error())
	}
	return nil
}

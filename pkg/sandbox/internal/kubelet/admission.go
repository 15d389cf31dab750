package kubelet

import (
	"context"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// admittedPod is a pod that a node has admitted and that has not ended.
type admittedPod struct {
	pod *v1.Pod
	// gpus are from the device plugin.
	gpus     trace.GPUIndexes
	claimed  claimed
	admitted time.Time

	containers containers
	// signaled is when the kubelet saw that the pod is deleted, and sent SIGTERM.
	signaled time.Time
	// sharedClock is nil until its gang is whole.
	sharedClock *sharedClock
	// noticed is when the checkpoint notice came that it has yet to answer.
	noticed time.Time
}

// refusal is why a node turned a pod away.
type refusal struct{ reason, message string }

// admittedPods are the pods that take up room on one node.
type admittedPods map[types.UID]*admittedPod

// admit decides in a real kubelet's order: devices first, then the kubelet's own predicates.
func (rs admittedPods) admit(ctx context.Context, node *v1.Node, pod *v1.Pod, withdrawn sets.Set[int]) (trace.GPUIndexes, *refusal) {
	if reason := node.Annotations[annotationRejects]; reason != "" && asksForGPUs(pod) {
		return nil, &refusal{reason, rejectionMessage(reason)}
	}
	gpus, refused := rs.pickGPUs(node, pod, withdrawn)
	if refused != nil {
		return nil, refused
	}
	attributes := &lifecycle.PodAdmitAttributes{Pod: pod, Operation: lifecycle.AddOperation}
	for _, r := range rs {
		attributes.OtherPods = append(attributes.OtherPods, r.pod)
	}
	predicates := lifecycle.NewPredicateAdmitHandler(
		func(context.Context, bool) (*v1.Node, error) { return node, nil },
		lifecycle.NewAdmissionFailureHandlerStub(),
		func(*framework.NodeInfo, *lifecycle.PodAdmitAttributes) error { return nil },
	)
	if result := predicates.Admit(ctx, attributes); !result.Admit {
		return nil, &refusal{result.Reason, result.Message}
	}
	return gpus, nil
}

// asksForGPUs counts MIG instances, time slices and any claim.
func asksForGPUs(pod *v1.Pod) bool {
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if strings.HasPrefix(string(name), "nvidia.com/") && !amount.IsZero() {
			return true
		}
	}
	return len(pod.Spec.ResourceClaims) > 0
}

// rejectionMessage has the kubelet's words for the commonest reasons.
func rejectionMessage(reason string) string {
	switch reason {
	case lifecycle.UnexpectedAdmissionError:
		return fmt.Sprintf("Allocate failed due to no healthy devices present; cannot allocate unhealthy devices %s, which is unexpected", trace.ResourceGPU)
	case "TopologyAffinityError":
		return "Resources cannot be allocated with Topology locality"
	}
	return "the node has the annotation " + annotationRejects
}

// pickGPUs stands in for the device plugin, and takes the lowest free indexes.
func (rs admittedPods) pickGPUs(node *v1.Node, pod *v1.Pod, withdrawn sets.Set[int]) (trace.GPUIndexes, *refusal) {
	present := node.Status.Allocatable[trace.ResourceGPU]
	if withdrawn != nil {
		present = node.Status.Capacity[trace.ResourceGPU]
	}
	if present.IsZero() {
		// With no device plugin, the request is either backed by a claim or left to the predicates.
		return nil, nil
	}
	taken := withdrawn.Clone()
	for _, r := range rs {
		taken.Insert(r.gpus...)
	}
	wanted := RequestedGPUs(pod)
	var picked trace.GPUIndexes
	for index := 0; index < int(present.Value()) && len(picked) < wanted; index++ {
		if !taken.Has(index) {
			picked = append(picked, index)
		}
	}
	if len(picked) < wanted {
		return nil, &refusal{lifecycle.UnexpectedAdmissionError, fmt.Sprintf(
			"Allocate failed due to requested number of devices unavailable for %s. Requested: %d, Available: %d, which is unexpected",
			trace.ResourceGPU, wanted, len(picked))}
	}
	return picked, nil
}

// RequestedGPUs is the number of GPUs that a pod asks of the device plugin.
func RequestedGPUs(pod *v1.Pod) int {
	request := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[trace.ResourceGPU]
	return int(request.Value())
}

package kubelet

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// claimed are the devices that a pod's claims were allocated.
type claimed []resourceapi.DeviceRequestAllocationResult

// claimedBy reads a pod's claims from the API server, as a real kubelet does: a cache could lag behind the binding.
func claimedBy(ctx context.Context, client resourceclient.ResourceV1Interface, node *v1.Node, pod *v1.Pod) (claimed, error) {
	for i := range pod.Spec.ResourceClaims {
		if _, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err != nil {
			return nil, err
		}
	}
	if err := checkBacking(ctx, client, node, pod); err != nil {
		return nil, err
	}
	var devices claimed
	for name := range resourceclaim.PodClaims(pod) {
		claim, err := insist(ctx, func() (*resourceapi.ResourceClaim, error) {
			return client.ResourceClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		})
		if err != nil {
			return nil, err
		}
		if err := checkClaim(claim, node, pod); err != nil {
			return nil, err
		}
		devices = append(devices, claim.Status.Allocation.Devices.Results...)
	}
	return devices, nil
}

func checkClaim(claim *resourceapi.ResourceClaim, node *v1.Node, pod *v1.Pod) error {
	allocation := claim.Status.Allocation
	if allocation == nil {
		return fmt.Errorf("claim %s is not allocated", claim.Name)
	}
	if !resourceclaim.IsReservedForPod(pod, claim, false) {
		return fmt.Errorf("claim %s is not reserved for this pod", claim.Name)
	}
	if allocation.NodeSelector == nil {
		return nil
	}
	here, err := nodeaffinity.NewLazyErrorNodeSelector(allocation.NodeSelector).Match(node)
	if err == nil && !here {
		return fmt.Errorf("claim %s is allocated on another node", claim.Name)
	}
	return err
}

// checkBacking finds a pod that counts on nvidia.com/gpu from a DRA node and has no claim for it. A real kubelet would
// start it without GPUs, which here nobody would notice.
func checkBacking(ctx context.Context, client resourceclient.ResourceV1Interface, node *v1.Node, pod *v1.Pod) error {
	if _, plugin := node.Status.Allocatable[trace.ResourceGPU]; plugin || pod.Status.ExtendedResourceClaimStatus != nil || RequestedGPUs(pod) == 0 {
		return nil
	}
	published, err := client.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: fields.Set{
		resourceapi.ResourceSliceSelectorNodeName: node.Name, resourceapi.ResourceSliceSelectorDriver: hardware.GPUDriver,
	}.String()})
	if err == nil && len(published.Items) > 0 {
		return fmt.Errorf("no claim backs its %s", trace.ResourceGPU)
	}
	return err
}

func (c claimed) names() []string {
	names := make([]string, len(c))
	for i, result := range c {
		names[i] = result.Device
	}
	return names
}

// gpus are those that the devices are, or are cut from.
func (c claimed) gpus() (indexes trace.GPUIndexes) {
	for _, result := range c {
		if index, found := hardware.GPUOf(result.Device); found && result.Driver == hardware.GPUDriver {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// memory is what the devices consume of shared GPUs.
func (c claimed) memory() (total resource.Quantity) {
	for _, result := range c {
		if result.Driver == hardware.GPUDriver {
			total.Add(result.ConsumedCapacity[hardware.Memory])
		}
	}
	return total
}

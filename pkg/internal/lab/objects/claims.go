package objects

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

const claimName = "gpus"

// exactCount is spelled out, since a simulation has no API server to fill in defaults.
const exactCount = resourceapi.DeviceAllocationModeExactCount

// Claim returns the template of a claim for whole GPUs.
func Claim(gpus int) *resourceapi.ResourceClaimTemplate {
	return template(fmt.Sprintf("gpus-%d", gpus), resourceapi.DeviceRequest{
		Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: hardware.GPUClass, AllocationMode: exactCount, Count: int64(gpus)},
	})
}

// ShareClaim returns the template of a claim for a share of a GPU's memory. A claim cannot name a fraction, so this
// one has an alternative for each size of GPU, smallest first.
func ShareClaim(share trace.MilliGPUs, sizes []resource.Quantity) *resourceapi.ResourceClaimTemplate {
	const mebibyte = 1 << 20
	name := fmt.Sprintf("share-%d", share)
	var request resourceapi.DeviceRequest
	for _, size := range slices.SortedFunc(slices.Values(sizes), func(a, b resource.Quantity) int { return a.Cmp(b) }) {
		// Rounding down lets ten tenths fit.
		memory := resource.NewQuantity(size.Value()/mebibyte*int64(share)/int64(trace.GPU)*mebibyte, resource.BinarySI)
		alternative := resourceapi.DeviceSubRequest{
			Name:            "of-" + strings.ToLower(size.String()),
			DeviceClassName: hardware.GPUClass,
			AllocationMode:  exactCount,
			Count:           1,
			Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf(
				"device.allowMultipleAllocations && device.capacity['%s'].memory.compareTo(quantity('%s')) == 0", hardware.GPUDriver, &size)}}},
			Capacity: &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{hardware.Memory: *memory}},
		}
		name += "-" + alternative.Name
		request.FirstAvailable = append(request.FirstAvailable, alternative)
	}
	return template(name, request)
}

func template(name string, request resourceapi.DeviceRequest) *resourceapi.ResourceClaimTemplate {
	request.Name = claimName
	return &resourceapi.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: resourceapi.ResourceClaimTemplateSpec{Spec: resourceapi.ResourceClaimSpec{
			Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{request}},
		}},
	}
}

// UseClaim has a Job's pod take its GPUs through a claim, in place of nvidia.com/gpu.
func UseClaim(pod *v1.PodSpec, template *resourceapi.ResourceClaimTemplate) {
	pod.ResourceClaims = []v1.PodResourceClaim{{Name: claimName, ResourceClaimTemplateName: &template.Name}}
	resources := &pod.Containers[0].Resources
	resources.Claims = []v1.ResourceClaim{{Name: claimName}}
	delete(resources.Limits, trace.ResourceGPU)
}

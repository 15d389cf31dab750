package tenants

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

const (
	pluginVendor = "nvidia.com/"
	draDriver    = "gpu.nvidia.com"
)

var (
	// replica ends the id of a shared device: GPU-…::3 from NVIDIA's device plugin, and nvidia0/vgpu3 from GKE's.
	replica = regexp.MustCompile(`(::|/vgpu)\d+$`)
	// migPlace finds the profile's id and the placement in the DRA driver's name for a static or dynamic instance:
	// gpu-0-mig-1g5gb-19-0, or in older releases gpu-0-mig-19-0-1, which ends with the size.
	migPlace = regexp.MustCompile(`-mig(?:-\d+[cg][a-z0-9-]*(-\d+-\d+)|(-\d+-\d+)-\d+)$`)
)

// catalog has a node's devices under every name that a kubelet may give them. An index is none of those: NVIDIA's
// device plugin gives the kubelet UUIDs, even where it gives containers indexes.
type catalog map[string]telemetry.Device

func catalogOf(gpus []telemetry.GPU) catalog {
	c := catalog{}
	for _, gpu := range gpus {
		if gpu.UUID == "" {
			continue
		}
		whole := telemetry.Device{GPU: gpu.UUID}
		c[gpu.UUID] = whole
		for _, instance := range gpu.MIG {
			c[instance.UUID] = telemetry.Device{GPU: gpu.UUID, MIG: instance.UUID}
		}
		if gpu.Minor == nil {
			continue
		}
		c[fmt.Sprint("nvidia", *gpu.Minor)], c[fmt.Sprint("gpu-", *gpu.Minor)] = whole, whole
		for i, slice := range gpu.Slices {
			if slice.ProfileID != nil && slice.Placement != nil {
				c[fmt.Sprintf("gpu-%d-mig-%d-%d", *gpu.Minor, *slice.ProfileID, *slice.Placement)] = c[gpu.MIG[i].UUID]
			}
		}
	}
	return c
}

// heldBy returns each of a pod's devices once, and whether it has a GPU besides that is not in the catalog.
func (c catalog) heldBy(pod *podresources.PodResources) (devices []telemetry.Device, stray bool) {
	hold := func(name string, isGPU bool) {
		device, found := c[name]
		if found && !slices.Contains(devices, device) {
			devices = append(devices, device)
		}
		stray = stray || isGPU && !found
	}
	for _, container := range pod.Containers {
		for _, given := range container.Devices {
			// The vendor's prefix also serves its NICs.
			if kind, ours := strings.CutPrefix(given.ResourceName, pluginVendor); ours {
				for _, id := range given.DeviceIds {
					hold(replica.ReplaceAllString(id, ""), hasPrefix(kind, "gpu", "mig-") || hasPrefix(id, "GPU-", "MIG-"))
				}
			}
		}
		for _, claim := range container.DynamicResources {
			for _, given := range claim.ClaimResources {
				if given.DriverName == draDriver {
					hold(migPlace.ReplaceAllString(given.DeviceName, "-mig$1$2"), true)
				}
			}
		}
	}
	return devices, stray
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

package monitor

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

func sameEpisode(a, b v1alpha1.PodActivity) bool {
	return a.UID == b.UID && a.Activity == b.Activity && a.Since.Equal(&b.Since)
}

// woke says whether the old status calls a pod Idle that the new one does not bear out.
func woke(old, status v1alpha1.GPUNodeStatus) bool {
	return slices.ContainsFunc(old.Pods, func(was v1alpha1.PodActivity) bool {
		return was.Activity == v1alpha1.Idle && !slices.ContainsFunc(status.Pods, func(pod v1alpha1.PodActivity) bool { return sameEpisode(was, pod) })
	})
}

// failed says whether the new status has a failure, or a pod on a failed GPU, that the old one lacks.
func failed(old, status v1alpha1.GPUNodeStatus) bool {
	for _, gpu := range status.GPUs {
		told := func(was v1alpha1.GPU) bool {
			return keyOf(was) == keyOf(gpu) && was.Health.State == v1alpha1.Failed && was.Health.Contained == gpu.Health.Contained &&
				!slices.ContainsFunc(gpu.Use.Pods, func(pod string) bool { return !slices.Contains(was.Use.Pods, pod) })
		}
		if gpu.Health.State == v1alpha1.Failed && !slices.ContainsFunc(old.GPUs, told) {
			return true
		}
	}
	for _, nic := range status.NICs {
		told := func(was v1alpha1.NIC) bool { return was.Name == nic.Name && was.Health.State == v1alpha1.Failed }
		if nic.Health.State == v1alpha1.Failed && !slices.ContainsFunc(old.NICs, told) {
			return true
		}
	}
	return false
}

// sameHardware ignores what can ride on the next write.
func sameHardware(a, b v1alpha1.GPUNodeStatus) bool {
	return a.Driver == b.Driver && a.Clique == b.Clique && slices.Equal(a.Unknown, b.Unknown) &&
		slices.EqualFunc(a.GPUs, b.GPUs, sameGPU) && slices.EqualFunc(a.NICs, b.NICs, sameNIC)
}

func sameGPU(a, b v1alpha1.GPU) bool {
	troubled := a.Health.State == v1alpha1.Degraded || a.Health.State == v1alpha1.Failed
	return a.Index == b.Index && a.UUID == b.UUID && a.Product == b.Product && a.BusID == b.BusID &&
		(a.Memory == b.Memory || equality.Semantic.DeepEqual(a.Memory, b.Memory)) && ptr.Equal(a.NUMANode, b.NUMANode) && slices.Equal(a.MIG, b.MIG) &&
		slices.Equal(a.NVLinks, b.NVLinks) && slices.Equal(a.PCIe, b.PCIe) && slices.Equal(a.NICs, b.NICs) &&
		a.Health.State == b.Health.State && (!troubled || slices.Equal(a.Use.Pods, b.Use.Pods))
}

func sameNIC(a, b v1alpha1.NIC) bool {
	return a.Name == b.Name && a.BusID == b.BusID && ptr.Equal(a.NUMANode, b.NUMANode) && a.Health.State == b.Health.State
}

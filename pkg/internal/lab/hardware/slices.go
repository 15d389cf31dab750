package hardware

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NVIDIA's DRA drivers.
const (
	GPUDriver           = "gpu.nvidia.com"
	ComputeDomainDriver = "compute-domain.nvidia.com"
)

// Slices returns what NVIDIA's DRA drivers would publish: for each, a pool named after the node.
func (m Machine) Slices() []*resourceapi.ResourceSlice {
	if !m.Mode.DRA() {
		return nil
	}
	all := m.pool(GPUDriver, m.gpuSpecs())
	if m.Model.wiring.multiNode {
		all = append(all, m.pool(ComputeDomainDriver, []resourceapi.ResourceSliceSpec{{Devices: []resourceapi.Device{channel()}}})...)
	}
	return all
}

func (m Machine) gpuSpecs() []resourceapi.ResourceSliceSpec {
	if m.Mode == DynamicMIG {
		return m.partitionableSpecs()
	}
	var devices []resourceapi.Device
	for gpu := range m.count() {
		switch m.Mode {
		case MIG:
			devices = append(devices, m.precutDevices(gpu)...)
		case Shared:
			devices = append(devices, m.sharedGPU(gpu))
		default:
			devices = append(devices, m.wholeGPU(gpu))
		}
	}
	var specs []resourceapi.ResourceSliceSpec
	for chunk := range slices.Chunk(devices, resourceapi.ResourceSliceMaxDevices) {
		specs = append(specs, resourceapi.ResourceSliceSpec{Devices: chunk})
	}
	return specs
}

// partitionableSpecs has the counters first, apart from the devices, and then a slice for each GPU.
func (m Machine) partitionableSpecs() []resourceapi.ResourceSliceSpec {
	var (
		sets              []resourceapi.CounterSet
		counters, devices []resourceapi.ResourceSliceSpec
	)
	for gpu := range m.count() {
		sets = append(sets, m.counterSet(gpu))
		devices = append(devices, resourceapi.ResourceSliceSpec{Devices: m.partitions(gpu)})
	}
	for chunk := range slices.Chunk(sets, resourceapi.ResourceSliceMaxCounterSets) {
		counters = append(counters, resourceapi.ResourceSliceSpec{SharedCounters: chunk})
	}
	return append(counters, devices...)
}

func (m Machine) pool(driver string, specs []resourceapi.ResourceSliceSpec) []*resourceapi.ResourceSlice {
	pool := make([]*resourceapi.ResourceSlice, len(specs))
	for i, spec := range specs {
		spec.Driver, spec.NodeName = driver, new(m.Node)
		spec.Pool = resourceapi.ResourcePool{Name: m.Node, Generation: 1, ResourceSliceCount: int64(len(specs))}
		pool[i] = &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%s-%d", m.Node, driver, i)}, Spec: spec}
	}
	return pool
}

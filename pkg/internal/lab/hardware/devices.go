package hardware

import (
	"fmt"
	"strconv"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
)

// Memory names the capacity that shares of a GPU consume.
const Memory resourceapi.QualifiedName = "memory"

// DriverVersion is that of every machine's GPU driver.
const DriverVersion = "580.126.20"

const mebibyte = 1 << 20

type (
	attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute
	capacities = map[resourceapi.QualifiedName]resourceapi.DeviceCapacity
)

func gpuName(gpu int) string { return "gpu-" + strconv.Itoa(gpu) }

// GPUOf gives the index of the GPU that a device of GPUDriver is, or is cut from.
func GPUOf(device string) (gpu int, found bool) {
	_, err := fmt.Sscanf(device, "gpu-%d", &gpu)
	return gpu, err == nil
}

// attributes are those that a GPU and its MIG instances have in common.
func (m Machine) attributes(gpu int, kind string) attributes {
	all := attributes{
		"type":              {StringValue: &kind},
		"productName":       {StringValue: new(m.Model.Product)},
		"driverVersion":     {VersionValue: new(DriverVersion)},
		"cudaDriverVersion": {VersionValue: new("13.0.0")},
	}
	if !m.Model.Known() {
		return all
	}
	slot, architecture := m.Model.slot(gpu), m.Model.architecture
	all["brand"] = text(m.Model.brand)
	all["architecture"] = text(architecture.name)
	all["cudaComputeCapability"] = resourceapi.DeviceAttribute{VersionValue: new(fmt.Sprintf("%d.%d.0", architecture.major, architecture.minor))}
	all[deviceattribute.StandardDeviceAttributePCIBusID] = text(slot.busID())
	all[deviceattribute.StandardDeviceAttributePCIeRoot] = text(slot.root())
	all[deviceattribute.StandardDeviceAttributeNUMANode] = resourceapi.DeviceAttribute{IntValue: new(int64(slot.socket))}
	return all
}

func (m Machine) wholeGPU(gpu int) resourceapi.Device {
	device := resourceapi.Device{
		Name: gpuName(gpu), Attributes: m.attributes(gpu, "gpu"), Capacity: capacities{Memory: {Value: m.Model.Memory}},
	}
	device.Attributes["uuid"] = text(m.gpuUUID(gpu))
	return device
}

// sharedGPU is as the driver publishes it with --consumable-shares=memory: a claim that names no amount takes it all.
func (m Machine) sharedGPU(gpu int) resourceapi.Device {
	device := m.wholeGPU(gpu)
	device.AllowMultipleAllocations = new(true)
	device.Capacity[Memory] = resourceapi.DeviceCapacity{
		Value: m.Model.Memory,
		RequestPolicy: &resourceapi.CapacityRequestPolicy{
			Default: new(m.Model.Memory),
			ValidRange: &resourceapi.CapacityRequestPolicyRange{
				Min: new(amount(mebibyte)), Max: new(m.Model.Memory), Step: new(amount(mebibyte)),
			},
		},
	}
	return device
}

func channel() resourceapi.Device {
	return resourceapi.Device{Name: "channel-0", Attributes: attributes{"type": text("channel"), "id": {IntValue: new(int64(0))}}}
}

func text(value string) resourceapi.DeviceAttribute {
	return resourceapi.DeviceAttribute{StringValue: &value}
}

func amount(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

package hardware

import (
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

// part is one dimension of a MIG instance, under its names as a capacity and as a counter.
type part struct {
	capacity resourceapi.QualifiedName
	counter  string
	amount   int64
}

func (p profile) parts() []part {
	return []part{
		{Memory, "memory", p.memoryMiB * mebibyte},
		{"multiprocessors", "multiprocessors", p.multiprocessors},
		{"copyEngines", "copy-engines", p.copyEngines},
		{"decoders", "decoders", p.decoders},
		{"encoders", "encoders", 0},
		{"jpegEngines", "jpeg-engines", p.jpegEngines},
		{"ofaEngines", "ofa-engines", p.ofaEngines},
	}
}

func (p profile) capacities() capacities {
	all := capacities{}
	for _, part := range p.parts() {
		all[part.capacity] = resourceapi.DeviceCapacity{Value: amount(part.amount)}
	}
	return all
}

func (in instance) counters() map[string]resourceapi.Counter {
	all := map[string]resourceapi.Counter{}
	for _, part := range in.parts() {
		all[part.counter] = resourceapi.Counter{Value: amount(part.amount)}
	}
	for i := range in.size {
		all["memory-slice-"+strconv.Itoa(in.start+i)] = resourceapi.Counter{Value: amount(1)}
	}
	return all
}

func (in instance) consumes(gpu int) []resourceapi.DeviceCounterConsumption {
	return []resourceapi.DeviceCounterConsumption{{CounterSet: counterSetName(gpu), Counters: in.counters()}}
}

func (m Model) largestInstance() instance { return instance{profile: m.profiles[len(m.profiles)-1]} }

func counterSetName(gpu int) string { return gpuName(gpu) + "-counter-set" }

func (m Machine) counterSet(gpu int) resourceapi.CounterSet {
	return resourceapi.CounterSet{Name: counterSetName(gpu), Counters: m.Model.largestInstance().counters()}
}

func (m Machine) migDevice(gpu int, in instance) resourceapi.Device {
	device := resourceapi.Device{
		Name:       in.deviceName(gpu),
		Attributes: m.attributes(gpu, "mig"),
		Capacity:   in.capacities(),
	}
	device.Attributes["parentUUID"] = text(m.gpuUUID(gpu))
	device.Attributes["profile"] = text(in.name)
	return device
}

func (m Machine) precutDevices(gpu int) []resourceapi.Device {
	var devices []resourceapi.Device
	for _, in := range m.Model.precut() {
		device := m.migDevice(gpu, in)
		device.Attributes["uuid"] = text(m.part(gpu, in).MIG.UUID)
		for i := range in.size {
			device.Capacity[resourceapi.QualifiedName("memorySlice"+strconv.Itoa(in.start+i))] = resourceapi.DeviceCapacity{Value: amount(1)}
		}
		devices = append(devices, device)
	}
	return devices
}

func (m Machine) partitions(gpu int) []resourceapi.Device {
	var devices []resourceapi.Device
	if m.OffersWholeGPUs() {
		// The driver gives the full GPU the capacities of its largest profile, so less memory than in other modes.
		full, largest := m.wholeGPU(gpu), m.Model.largestInstance()
		full.Capacity, full.ConsumesCounters = largest.capacities(), largest.consumes(gpu)
		devices = append(devices, full)
	}
	for _, in := range m.Model.instances() {
		device := m.migDevice(gpu, in)
		device.ConsumesCounters = in.consumes(gpu)
		devices = append(devices, device)
	}
	slices.SortFunc(devices, func(a, b resourceapi.Device) int { return strings.Compare(a.Name, b.Name) })
	return devices
}

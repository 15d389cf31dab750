package hardware

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// wiring is how a server connects its GPUs.
type wiring struct {
	// nvlinks join every two GPUs, or only the two of a pair if they are bridged.
	nvlinks   int
	bridged   bool
	multiNode bool
	// perSwitch GPUs share a PCIe root, and are underSwitch from each other and from the NICs there.
	perSwitch   int
	underSwitch v1alpha1.Distance
	// perNIC GPUs share a NIC, which sits beside the first of them. With 0 there are no NICs.
	perNIC int
}

func (w wiring) linksBetween(a, b int) int {
	if a == b || w.bridged && a/2 != b/2 {
		return 0
	}
	return w.nvlinks
}

// slot is where a GPU is plugged in.
type slot struct {
	socket, domain, rootBus, bus int
}

// slot fills the first socket first. GPUs beyond the model's number repeat its layout in further PCI domains.
func (m Model) slot(gpu int) slot {
	const firstBus, busesPerGPU = 0x10, 0x18
	position := gpu % m.GPUs
	return slot{
		socket:  2 * position / m.GPUs,
		domain:  gpu / m.GPUs,
		rootBus: firstBus + busesPerGPU*(position-position%m.wiring.perSwitch),
		bus:     firstBus + busesPerGPU*position + 3,
	}
}

func (s slot) root() string     { return fmt.Sprintf("pci%04x:%02x", s.domain, s.rootBus) }
func (s slot) busID() string    { return fmt.Sprintf("%04x:%02x:00.0", s.domain, s.bus) }
func (s slot) nicBusID() string { return fmt.Sprintf("%04x:%02x:00.0", s.domain, s.bus+1) }

func (w wiring) distance(a, b slot) v1alpha1.Distance {
	switch {
	case a.domain == b.domain && a.rootBus == b.rootBus:
		return w.underSwitch
	case a.socket == b.socket:
		return v1alpha1.SameNUMA
	}
	return v1alpha1.OtherNUMA
}

// GPUNode describes the machine's GPUs and NICs, all healthy. It is nil for a model that is not known.
func (m Machine) GPUNode() *v1alpha1.GPUNode {
	if !m.Model.Known() {
		return nil
	}
	wiring, healthy := m.Model.wiring, v1alpha1.Health{State: v1alpha1.Healthy}
	status := v1alpha1.GPUNodeStatus{Clique: m.Clique}
	for i := range m.count() {
		slot := m.Model.slot(i)
		gpu := v1alpha1.GPU{
			Index: i, UUID: m.gpuUUID(i), Product: m.Model.Product, BusID: slot.busID(),
			Memory: new(m.Model.Memory), NUMANode: new(slot.socket), Health: healthy,
		}
		for j := range m.count() {
			distance := wiring.distance(slot, m.Model.slot(j))
			gpu.NVLinks = append(gpu.NVLinks, wiring.linksBetween(i, j))
			gpu.PCIe = append(gpu.PCIe, distance)
			if wiring.hasNIC(j) {
				gpu.NICs = append(gpu.NICs, distance)
			}
		}
		gpu.PCIe[i] = v1alpha1.Self
		status.GPUs = append(status.GPUs, gpu)
		if wiring.hasNIC(i) {
			status.NICs = append(status.NICs, v1alpha1.NIC{
				Name: fmt.Sprintf("mlx5_%d", len(status.NICs)), BusID: slot.nicBusID(), NUMANode: new(slot.socket), Health: healthy,
			})
		}
	}
	return &v1alpha1.GPUNode{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUNode"},
		ObjectMeta: metav1.ObjectMeta{Name: m.Node},
		Status:     status,
	}
}

func (w wiring) hasNIC(gpu int) bool { return w.perNIC > 0 && gpu%w.perNIC == 0 }

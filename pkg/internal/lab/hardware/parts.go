package hardware

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Part is what a pod can be given: a GPU, or a MIG instance of it.
type Part struct {
	GPU int
	// MIG is empty for the GPU itself.
	MIG v1alpha1.MIGInstance
}

var profileInName = strings.NewReplacer(".", "", "+", "-")

func (in instance) deviceName(gpu int) string {
	return fmt.Sprintf("%s-mig-%s-%d-%d", gpuName(gpu), profileInName.Replace(in.name), in.id, in.start)
}

func (m Machine) part(gpu int, in instance) Part {
	return Part{GPU: gpu, MIG: v1alpha1.MIGInstance{UUID: "MIG-" + m.uuid(in.deviceName(gpu)), Profile: in.name}}
}

// PartOf says what a device of GPUDriver is.
func (m Machine) PartOf(device string) (part Part, found bool) {
	gpu, found := GPUOf(device)
	if !found || gpu < 0 || gpu >= m.count() {
		return Part{}, false
	}
	if device == gpuName(gpu) {
		return Part{GPU: gpu}, true
	}
	for _, in := range m.Model.instances() {
		if in.deviceName(gpu) == device {
			return m.part(gpu, in), true
		}
	}
	return Part{}, false
}

// Precut lists the MIG instances that exist whether or not a pod has them.
func (m Machine) Precut() []Part {
	if m.Mode != MIG && m.Mode != PluginMIG {
		return nil
	}
	var parts []Part
	for gpu := range m.count() {
		for _, in := range m.Model.precut() {
			parts = append(parts, m.part(gpu, in))
		}
	}
	return parts
}

// PluginParts has an entry for each unit of the resources that the device plugin offers.
func (m Machine) PluginParts() map[v1.ResourceName][]Part {
	whole := make([]Part, m.count())
	for gpu := range whole {
		whole[gpu].GPU = gpu
	}
	offered := map[v1.ResourceName][]Part{}
	switch {
	case m.Mode == PluginMIG:
		for _, part := range m.Precut() {
			name := v1.ResourceName(vendor + "mig-" + part.MIG.Profile)
			offered[name] = append(offered[name], part)
		}
	case m.Mode == TimeSliced:
		offered[vendor+"gpu.shared"] = slices.Repeat(whole, replicas)
	case !m.Mode.DRA():
		offered[vendor+"gpu"] = whole
	}
	return offered
}

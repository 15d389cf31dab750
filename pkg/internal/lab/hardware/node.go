package hardware

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	vendor = "nvidia.com/"
	// LabelClique holds a machine's Clique.
	LabelClique = vendor + "gpu.clique"
	// replicas is how many times a TimeSliced machine offers each GPU.
	replicas = 4
)

// Resources returns what the device plugin would add to the node's status.
func (m Machine) Resources() v1.ResourceList {
	resources := v1.ResourceList{}
	for name, parts := range m.PluginParts() {
		resources[name] = *resource.NewQuantity(int64(len(parts)), resource.DecimalSI)
	}
	return resources
}

// Labels returns those of NVIDIA's feature discovery that describe the GPUs. A Plain model has only the counts.
func (m Machine) Labels() map[string]string {
	labels := map[string]string{}
	set := func(key, value string) { labels[vendor+key] = value }
	set("gpu.count", strconv.Itoa(m.count()))
	set("gpu.replicas", "1")
	set("gpu.sharing-strategy", "none")
	if m.Clique != "" {
		labels[LabelClique] = m.Clique
	}
	if !m.Model.Known() {
		return labels
	}
	product, architecture := m.Model.Label(), m.Model.architecture
	set("gpu.product", product)
	set("gpu.memory", strconv.FormatInt(m.Model.Memory.Value()/mebibyte, 10))
	set("gpu.family", strings.ToLower(dashed(architecture.name)))
	set("gpu.compute.major", strconv.Itoa(architecture.major))
	set("gpu.compute.minor", strconv.Itoa(architecture.minor))
	set("mig.capable", strconv.FormatBool(m.Model.HasMIG()))
	switch m.Mode {
	case TimeSliced:
		set("gpu.replicas", strconv.Itoa(replicas))
		set("gpu.sharing-strategy", "time-slicing")
	case PluginMIG:
		set("mig.strategy", "mixed")
		offered := m.Resources()
		for _, in := range m.Model.precut() {
			name := "mig-" + in.name
			count := offered[v1.ResourceName(vendor+name)]
			computeSlices, _, _ := strings.Cut(in.name, "g.")
			set(name+".count", count.String())
			set(name+".product", product+"-MIG-"+in.name)
			set(name+".memory", strconv.FormatInt(in.memoryMiB, 10))
			set(name+".multiprocessors", strconv.FormatInt(in.multiprocessors, 10))
			set(name+".replicas", "1")
			set(name+".slices.gi", computeSlices)
			set(name+".slices.ci", computeSlices)
		}
	}
	return labels
}

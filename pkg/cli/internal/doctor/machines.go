package doctor

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

const nvidia = "nvidia.com"

// machine is a node that has GPUs, by any sign.
type machine struct {
	*corev1.Node
	// report is nil without a GPUNode.
	report *v1alpha1.GPUNodeStatus
	// plugins and drivers are the vendors whose device plugin, and whose DRA driver, offers GPUs there.
	plugins, drivers []string
	// nvidia is set where the agent can be of use.
	nvidia bool
}

func (m machine) ready() bool {
	return slices.ContainsFunc(m.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (m machine) outOfService() bool {
	return slices.ContainsFunc(m.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
}

// labelledNVIDIA goes by the labels that the chart's DaemonSet selects. They come from the hardware, so they outlast a broken driver.
func labelledNVIDIA(labels map[string]string) bool {
	count := labels["nvidia.com/gpu.count"]
	onBus := func(device string) bool { return labels["feature.node.kubernetes.io/pci-"+device+".present"] == "true" }
	return labels["nvidia.com/gpu.present"] == "true" || count != "" && count != "0" ||
		onBus("10de") || onBus("0300_10de") || onBus("0302_10de") || labels[gkeLabel] != ""
}

// machines rests on nodes and slices, which the caller has checked.
func (f *facts) machines() (machines []machine) {
	s, _ := f.settings() // The check of the scheduler reports the error.
	reports := map[string]*v1alpha1.GPUNodeStatus{}
	for i, object := range f.gpuNodes.value {
		reports[object.Name] = &f.gpuNodes.value[i].Status
	}
	drivers := groups[string]{}
	for _, slice := range f.gpuSlices() {
		// A driver is named as in gpu.nvidia.com, and its vendor's resource as in nvidia.com/gpu.
		_, vendor, _ := strings.Cut(slice.Spec.Driver, ".")
		drivers.put(ptr.Deref(slice.Spec.NodeName, ""), vendor)
	}
	for i, node := range f.nodes.value {
		m := machine{Node: &f.nodes.value[i], report: reports[node.Name], drivers: drivers[node.Name]}
		offered := capacity.FromList(node.Status.Allocatable)
		priceList := s.Rates.PriceList(node.Labels, offered)
		// A kubelet keeps the resource of a plugin that has gone, at zero.
		var once []string
		for name := range node.Status.Capacity {
			if vendor, _, _ := strings.Cut(string(name), "/"); priceList.Rate(name) > 0 {
				once = append(once, vendor)
				if offered[name] > 0 {
					m.plugins = append(m.plugins, vendor)
				}
			}
		}
		m.nvidia = labelledNVIDIA(node.Labels) || slices.Contains(once, nvidia) || slices.Contains(m.drivers, nvidia) || m.report != nil && len(m.report.GPUs) > 0
		if m.nvidia || len(once)+len(m.drivers) > 0 || node.Labels[currency.ProductLabel] != "" {
			machines = append(machines, m)
		}
	}
	return machines
}

func (f *facts) gpuSlices() []resourceapi.ResourceSlice {
	s, _ := f.settings()
	return slices.DeleteFunc(slices.Clone(f.slices.value), func(slice resourceapi.ResourceSlice) bool {
		return len(slice.Spec.Devices) == 0 || !s.Rates.Counts(slice.Spec.Driver)
	})
}

package doctor

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// The GPU Operator has a label with this prefix for each of its parts. It gives them a value with pausedMark while it needs
// every client of the driver to let go of the GPUs.
const (
	operatorPrefix = "nvidia.com/gpu.deploy."
	pausedMark     = "paused-for-"
	gkeLabel       = "cloud.google.com/gke-accelerator"
)

func (m machine) pausedByOperator() bool {
	for key, value := range m.Labels {
		if strings.HasPrefix(key, operatorPrefix) && strings.Contains(value, pausedMark) {
			return true
		}
	}
	return false
}

func (m machine) driverFromOperator() bool { return m.Labels[operatorPrefix+"driver"] == "true" }

func (m machine) hostsVirtualMachines() bool {
	return strings.HasPrefix(m.Labels["nvidia.com/gpu.workload.config"], "vm-")
}

// agentPod is the template of the agent's DaemonSet, or nil.
func (f *facts) agentPod() *corev1.PodSpec {
	for i, set := range f.daemonSets.value {
		if componentOf(set.ObjectMeta) == agent {
			return &f.daemonSets.value[i].Spec.Template.Spec
		}
	}
	return nil
}

// searchesNode reports whether the pod can look for the driver among the node's files, and open its devices.
func searchesNode(pod *corev1.PodSpec) bool {
	mountsRoot := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil && v.HostPath.Path == "/" })
	return mountsRoot && slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	})
}

const letItSearch = `Let the agent find the driver by itself: set the chart's values agent.privileged to true and agent.runtimeClassName to "".`

// libraryAdvice is for a node whose agent has found no NVML.
func (f *facts) libraryAdvice(m machine) string {
	pod := f.agentPod()
	switch {
	case pod != nil && !searchesNode(pod) && m.driverFromOperator() && pod.RuntimeClassName == nil:
		return letItSearch + " Or set agent.runtimeClassName to nvidia, if kubectl get runtimeclasses lists that."
	case pod != nil && !searchesNode(pod):
		return letItSearch
	case m.driverFromOperator():
		return operatorDriverAdvice + " If you have moved the Operator's hostPaths.driverInstallDir, give that folder in the chart's value agent.driverRoot."
	case m.Labels[gkeLabel] != "":
		return "GKE has not installed a driver. Create the node pool with gpu-driver-version=default, or apply GKE's driver installer."
	case strings.HasPrefix(m.Status.NodeInfo.OSImage, "Bottlerocket") && !strings.Contains(m.Status.NodeInfo.OSImage, "nvidia"):
		return "This variant of Bottlerocket has no NVIDIA driver. Use one whose name ends in -nvidia."
	}
	return "Install NVIDIA's driver on the node. If it has one, give the folder of libnvidia-ml.so.1 in the chart's value agent.driverRoot."
}

const operatorDriverAdvice = "The GPU Operator installs the driver, which takes some minutes. " +
	"See its pod: kubectl get pods -A -l app.kubernetes.io/component=nvidia-driver --field-selector spec.nodeName=NODE."

// driverAdvice is for a node whose agent has NVML, and gets no answer from the kernel's module.
func (f *facts) driverAdvice(m machine) string {
	if m.driverFromOperator() {
		return operatorDriverAdvice
	}
	return "Run nvidia-smi on the node, and load or reinstall the driver until that works."
}

// checkUpgrades finds the nodes on which the agent would keep the GPUs open while the Operator tries to unload the driver.
func (f *facts) checkUpgrades(machines []machine, r *report) {
	spec := f.agentPod()
	if spec == nil {
		return
	}
	selection := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	var blocked []string
	for _, m := range machines {
		paused := &corev1.Node{ObjectMeta: m.ObjectMeta}
		paused.Labels = maps.Clone(m.Labels)
		for key, value := range m.Labels {
			if strings.HasPrefix(key, operatorPrefix) && key != operatorPrefix+"driver" && value == "true" {
				paused.Labels[key] = pausedMark + "driver-upgrade"
			}
		}
		stays, _ := selection.Match(paused) // The API server has validated the terms.
		if stays && m.driverFromOperator() {
			blocked = append(blocked, m.Name)
		}
	}
	r.addFor(blocked, impaired, "AgentBlocksUpgrades", "the agent would stay on these nodes during an upgrade of the driver, and keep the GPU Operator from unloading it",
		"Upgrade the chart. With the Operator from 26.7, you can also add "+operatorPrefix+`client: "true" to the agent's nodeSelector.`)
}

package kubelet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// Load is what a pod's program does with its GPUs.
type Load struct {
	Use telemetry.Percent
	// StarvedOf is empty for a program that waits for nothing.
	StarvedOf v1alpha1.Input
}

func loadOf(pod *v1.Pod) (Load, error) {
	const busy, starved = 100, 5
	load := Load{Use: busy}
	if text, found := pod.Annotations[annotationStarvedOf]; found {
		input, known := map[string]v1alpha1.Input{"cpu": v1alpha1.CPU, "memory": v1alpha1.Memory, "io": v1alpha1.IO}[strings.ToLower(text)]
		if !known {
			return load, fmt.Errorf("%s: %.80q is not cpu, memory or io", annotationStarvedOf, text)
		}
		load = Load{Use: starved, StarvedOf: input}
	}
	if text, found := pod.Annotations[AnnotationGPUUse]; found {
		use, err := strconv.ParseUint(strings.TrimSuffix(text, "%"), 10, 8)
		if err != nil || use > busy {
			return load, fmt.Errorf("%s: %.80q is not a whole percentage from 0 to 100", AnnotationGPUUse, text)
		}
		load.Use = telemetry.Percent(use)
	}
	return load, nil
}

// Running is a pod that runs, with what it was given.
type Running struct {
	*v1.Pod
	Load Load
	// GPUs are from the device plugin, and Devices from the DRA driver for GPUs.
	GPUs    trace.GPUIndexes
	Devices []string
}

// Running lists a node's running pods, in a steady order.
func (k *Kubelets) Running(node string) []Running {
	k.mu.Lock()
	defer k.mu.Unlock()
	var all []Running
	for _, r := range k.ledger.nodes[node] {
		// A pod whose load cannot be read is about to fail for that.
		load, err := loadOf(r.pod)
		if err != nil || r.pod.Status.Phase != v1.PodRunning {
			continue
		}
		if !r.containers.current.crashed.IsZero() {
			load = Load{}
		}
		running := Running{Pod: r.pod, Load: load, GPUs: r.gpus}
		for _, result := range r.claimed {
			if result.Driver == hardware.GPUDriver {
				running.Devices = append(running.Devices, result.Device)
			}
		}
		all = append(all, running)
	}
	slices.SortFunc(all, func(a, b Running) int { return cmp.Compare(a.UID, b.UID) })
	return all
}

// Withdraw names the GPUs that a node's device plugin no longer hands out. Pods that have them keep them.
func (k *Kubelets) Withdraw(node string, gpus sets.Set[int]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ledger.withdrawn[node] = gpus
}

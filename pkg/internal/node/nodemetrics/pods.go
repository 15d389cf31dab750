package nodemetrics

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var (
	gpuShare = catalog.Gauge("muster_gpu_pod_share_ratio", "The part of the GPU's figures that is the pod's. A GPU's shares add up to at most 1.", ofGPU("namespace", "pod")...)
	migShare = catalog.Gauge("muster_gpu_mig_pod_share_ratio", "The part of the MIG instance's figures that is the pod's.", ofGPU("mig", "namespace", "pod")...)

	podActivity    = catalog.Gauge("muster_gpu_pod_activity", "1 for one of `busy`, `idle` and `starved`.", "namespace", "pod", "activity")
	podSince       = catalog.Gauge("muster_gpu_pod_activity_since_timestamp_seconds", "When an idle or starved pod came to be so.", "namespace", "pod")
	podStarved     = catalog.Gauge("muster_gpu_pod_starved", "Present while the pod is starved of `cpu`, `memory` or `io`.", "namespace", "pod", "input")
	podStalled     = catalog.Counter("muster_gpu_pod_stalled_seconds_total", "How long some of the pod's processes have waited for the input.", "namespace", "pod", "input")
	podUtilization = catalog.Gauge("muster_gpu_pod_utilization_ratio", "The mean over the pod's GPUs and over the time between two heartbeats.", "namespace", "pod")

	activities = []v1alpha1.Activity{v1alpha1.Busy, v1alpha1.Idle, v1alpha1.Starved}
)

func collectPod(s scope, pod v1alpha1.PodActivity) {
	oneOf(s, podActivity, pod.Activity, activities)
	ifKnown(s, podUtilization, pod.Utilization, percent)
	if !pod.Since.IsZero() {
		s.put(podSince, float64(pod.Since.Unix()))
	}
	if pod.StarvedOf != "" {
		s.with(lower(pod.StarvedOf)).put(podStarved, 1)
	}
}

// collectShares divides a GPU among its MIG instances by their compute slices, and each device evenly among its pods.
func collectShares(s scope, gpu v1alpha1.GPU, tenants []telemetry.Tenant) {
	shares := map[types.NamespacedName]float64{}
	divide := func(mig string, part float64) (holders []telemetry.Tenant) {
		holders = slices.DeleteFunc(slices.Clone(tenants), func(tenant telemetry.Tenant) bool {
			return !slices.Contains(tenant.Devices, telemetry.Device{GPU: gpu.UUID, MIG: mig})
		})
		for _, holder := range holders {
			shares[holder.NamespacedName] += part / float64(len(holders))
		}
		return holders
	}
	// A pod that has the GPU whole may cut it up itself, and then the instances are all its own.
	if len(divide("", 1)) == 0 {
		var total float64
		for _, instance := range gpu.MIG {
			total += computeSlices(instance)
		}
		for _, instance := range gpu.MIG {
			holders := divide(instance.UUID, computeSlices(instance)/total)
			for _, holder := range holders {
				s.with(instance.UUID, holder.Namespace, holder.Name).put(migShare, 1/float64(len(holders)))
			}
		}
	}
	for pod, share := range shares {
		s.with(pod.Namespace, pod.Name).put(gpuShare, share)
	}
}

// computeSlices is the number with which a profile starts, as in 3g.40gb and 1c.3g.40gb.
func computeSlices(instance v1alpha1.MIGInstance) float64 {
	var count int
	_, _ = fmt.Sscanf(instance.Profile, "%d", &count) // A profile that is unknown counts as the smallest.
	return float64(max(count, 1))
}

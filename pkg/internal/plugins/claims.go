package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Unstick frees a refused pod from a claim that was allocated for a bind that never happened, and
// that ties the pod to a node. Only PostFilter does that, and a refused pod gets no cycle.
func (r *Rules) Unstick(pod *workload.Pod) {
	object, f := r.waiting[pod.UID], r.profiles[string(pod.Profile)]
	allocated := func(entry corev1.PodResourceClaim) bool {
		name, _, err := resourceclaim.Name(object, &entry)
		if err != nil || name == nil {
			return false
		}
		claim, err := f.SharedDRAManager().ResourceClaims().Get(object.Namespace, *name)
		return err == nil && claim.Status.Allocation != nil && len(claim.Status.ReservedFor) <= 1
	}
	if !slices.ContainsFunc(object.Spec.ResourceClaims, allocated) {
		return
	}
	// The plugin gives up only a claim that it has seen stand in the way on some node.
	nodes, _ := r.snapshot.List()
	for _, node := range nodes {
		r.Check(pod, types.NodeName(node.Node().Name))
	}
	f.RunPostFilterPlugins(r.ctx, r.trial(pod).state, object, framework.NewDefaultNodeToStatus())
}

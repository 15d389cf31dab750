package watcher

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const checkpointKey = "muster.dev/checkpoint-timeout"

// objectionToMove applies the manual's rules of consolidation. A run has no Deployments, and does not set consolidate.
// As with a reclaim, it cannot tell whether another queue is above its quota, since quotas shrink while nodes are out of use.
func objectionToMove(victim *pod, claimant *gang) string {
	switch {
	case metav1.GetControllerOf(victim) == nil:
		return "it has no controller to make it again"
	case claimant.queue != victim.gang.queue:
		return ""
	case !slices.ContainsFunc(claimant.members, func(p *pod) bool { return p.priority() >= victim.priority() }):
		return claimant.name + " is of the same queue and a lower priority"
	case victim.Annotations[preemptibleKey] != "true" && victim.Annotations[checkpointKey] == "":
		return claimant.name + " is of the same queue, and it has not said that it tolerates a restart"
	}
	return ""
}

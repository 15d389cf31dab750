// Package reasons names the reasons that Muster writes in pod conditions.
package reasons

import corev1 "k8s.io/api/core/v1"

// Reason is the reason of a pod condition.
type Reason string

// The reasons of a false PodScheduled condition.
const (
	// Unschedulable is given only where more nodes would help: node autoscalers buy on this word.
	Unschedulable Reason = corev1.PodReasonUnschedulable
	// WaitingForMembers means that too few of the gang's pods exist.
	WaitingForMembers Reason = "WaitingForMembers"
	// InvalidGang means that a key is malformed, or that members disagree on one.
	InvalidGang Reason = "InvalidGang"
	// Blocked means that a member lacks something other than a node, such as a volume claim.
	Blocked Reason = "Blocked"
	// SchedulerError means that a bind or a plugin failed. The gang is tried again.
	SchedulerError Reason = corev1.PodReasonSchedulerError
)

// GangIncomplete is the reason of the DisruptionTarget condition on a pod that is deleted because
// its gang could not be made whole.
const GangIncomplete Reason = "GangIncomplete"

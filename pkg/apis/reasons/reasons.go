// Package reasons names the reasons that Muster writes in pod conditions, events and Gang objects.
package reasons

import corev1 "k8s.io/api/core/v1"

// Reason is the reason of a pod condition, of an event, or in the status of a Gang.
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
	// InvalidQueue means that the gang's queue is missing or faulty, or closed to its namespace.
	InvalidQueue Reason = "InvalidQueue"
	// QueueLimit means that starting would break a limit, a lending limit, or the quota for work that cannot be evicted.
	QueueLimit Reason = "QueueLimit"
	// Held means that the gang or its queue is on hold, or that the gang has reached its time limit.
	Held Reason = "Held"
	// NewNodesUnused means that the gang lacks room, and asks for no nodes for a while, since those that came have not helped.
	NewNodesUnused Reason = "NewNodesUnused"
	// WaitingForVictims means that the gang's room is held, and the pods in it have yet to leave.
	WaitingForVictims Reason = "WaitingForVictims"
	// BackingOff means that the gang failed to start, and waits before it tries again.
	BackingOff Reason = "BackingOff"
	// WaitingForTermination means that the gang's evicted pods are still stopping, and may be saving their work.
	WaitingForTermination Reason = "WaitingForTermination"
	// Searching means that the search for the gang's nodes has used up its budget, and goes on with a larger one.
	Searching Reason = "Searching"
	// SchedulerError means that a bind or a plugin failed. The gang is tried again.
	SchedulerError Reason = corev1.PodReasonSchedulerError
)

// MarkerIgnored is the reason of an event on a pod that is scheduled without one of its owners, groups or markers.
const MarkerIgnored Reason = "MarkerIgnored"

// PrefetchFailed is the reason of an event on a waiting pod whose images could not be pulled ahead of time.
const PrefetchFailed Reason = "PrefetchFailed"

// The reasons of the DisruptionTarget and Evicting conditions, and of the event, on a pod that Muster evicts.
const (
	// GangIncomplete means that the pod's gang could not be made whole.
	GangIncomplete Reason = "GangIncomplete"
	// Preempted means that the room goes to a gang of the same queue and a higher priority.
	Preempted Reason = "Preempted"
	// Reclaimed means that the room goes to a queue with a better right to it.
	Reclaimed Reason = "Reclaimed"
	// BackfillEnded means that the pod was on nodes held for another gang, which can now start.
	BackfillEnded Reason = "BackfillEnded"
	// Consolidated means that the pod is moved, to join fragments of free room.
	Consolidated Reason = "Consolidated"
	// IdleReclaimed means that the pod's gang left its GPUs idle, and waiting work can use them.
	IdleReclaimed Reason = "IdleReclaimed"
	// IdleReleased means that the pod's gang left its GPUs idle, in a queue with releaseIdle.
	IdleReleased Reason = "IdleReleased"
	// GPUFailed means that a GPU of the pod has failed.
	GPUFailed Reason = "GPUFailed"
	// GPUFailing means that the pod's gang had a GPU with a contained failure, and so got its notice.
	GPUFailing Reason = "GPUFailing"
	// Drained means that the pod's gang was on a node that is due for maintenance.
	Drained Reason = "Drained"
	// TimeLimitReached means that the pod's gang has had nodes for as long as it may.
	TimeLimitReached Reason = "TimeLimitReached"
	// Booked means that the pod was in room that another queue has booked.
	Booked Reason = "Booked"
	// NodeLost means that the pod's node has stopped answering.
	NodeLost Reason = "NodeLost"
	// NeedsFencing means that a member on a lost node cannot safely be replaced until a person confirms that the node is off.
	// The gang's waiting pods give this reason too.
	NeedsFencing Reason = "NeedsFencing"
	// StartTimeout means that a member's containers did not start within the ready timeout.
	StartTimeout Reason = "StartTimeout"
	// CrashLoop means that a member's container kept crashing for the ready timeout.
	CrashLoop Reason = "CrashLoop"
	// DeviceConflict means that one of the pod's devices was allocated to another pod too.
	DeviceConflict Reason = "DeviceConflict"
)

// PreemptedByScheduler is the reason of an event on a pod of Muster's that another scheduler has preempted.
const PreemptedByScheduler Reason = "PreemptedByScheduler"

// Evicting is the condition of a pod that has been chosen for eviction. Its lastProbeTime is the deadline.
const Evicting corev1.PodConditionType = "muster.dev/Evicting"

// The reasons of the events about a checkpoint notice.
const (
	CheckpointNotice Reason = "CheckpointNotice"
	NoticeWithdrawn  Reason = "NoticeWithdrawn"
)

// Underused is the condition of a pod that makes poor use of its GPUs.
const Underused corev1.PodConditionType = "muster.dev/Underused"

// The reasons of the Underused condition, and of the event that comes with it.
const (
	// Idle means that the pod's whole gang has done nothing with its GPUs, and is short of nothing.
	Idle Reason = "Idle"
	// Starved means that the pod's GPUs wait for its CPU, memory or I/O.
	Starved Reason = "Starved"
	// Lagging means that the pod works its GPUs far less than the other ranks do.
	Lagging Reason = "Lagging"
	// Cleared is the reason once the condition is false.
	Cleared Reason = "Cleared"
)

// The reasons of the events on a node that is to be drained.
const (
	// DrainBlocked means that a disruption budget or a pause keeps a gang on the node.
	DrainBlocked Reason = "DrainBlocked"
	// DrainIgnored means that the node's annotations cannot be read.
	DrainIgnored Reason = "DrainIgnored"
)

// The reasons of the events on a node with a failed GPU.
const (
	Quarantined Reason = "Quarantined"
	// QuarantineFull means that the GPU is only avoided, because too many have failed.
	QuarantineFull   Reason = "QuarantineFull"
	QuarantineLifted Reason = "QuarantineLifted"
)

// The reasons of the events on a node that does not run its pods.
const (
	// ManyNodesSilent means that the node's pods are left alone, because so many nodes stopped answering at once.
	ManyNodesSilent Reason = "ManyNodesSilent"
	// NodeBackOff means that the node has failed several workloads in a row, and gets no pods for a while.
	NodeBackOff Reason = "NodeBackOff"
)

package explain

import (
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Row is what is known of a code, apart from any one gang.
type Row struct {
	Code v1alpha1.WaitCode
	// Reason is that of the pods' condition. It is empty for a code that is only ever a note.
	Reason reasons.Reason
	// Meaning is for the manual.
	Meaning string
	Advice  string
	// Final is set if no other advice would help where this applies.
	Final bool
	// Always is set if its advice is given even beside a final one, since it says why the cluster is smaller than it should be.
	Always bool
}

const (
	startAdvice   = "Correct what the message names. If it only needs longer to start, submit it again with a higher muster.dev/ready-timeout."
	fencingAdvice = "Have an administrator make sure that the node is off, and then run the command in the message. If the node comes back, nothing is needed."
	stopAdvice    = "Nothing. It starts within the grace period of its old pods, if there is room."
	membersAdvice = "Check the Job's parallelism against muster.dev/gang-size, each member's schedulerName, and any ResourceQuota."
	roomAdvice    = "Wait for room, ask for less, or add nodes."
	quotaAdvice   = "Wait for other work of the queue to end, or have its limit or quota raised."
	errorAdvice   = "Muster tries again. If this lasts, look at the admission policy or plugin that the message names."
	blockedAdvice = "Create or correct what the message names. The gang is then tried again by itself."
	resumeAdvice  = "muster extend helps before the stop. After it, muster resume lets its controller's new pods start, with the whole limit."
	labelAdvice   = "Correct the topology key, or label the nodes: muster fabric import writes the labels."
)

// Codes has a row for each code. Advice is given in this order, so the more particular comes first.
var Codes = []Row{
	{Code: "NeverFits", Meaning: "It would not fit even if all of Muster's other work ended.", Final: true,
		Advice: "Waiting will not help, unless another scheduler's pods or a node that is down have the room. Ask for less, loosen its node rules or topology, or add nodes."},
	{Code: "TooLargeForQueue", Meaning: "It would break a bound of its queue even if that queue were empty.", Final: true,
		Advice: "Waiting will not help. Ask for less, or have the limit or quota that the message names raised."},
	{Code: "BindWouldFail", Meaning: "The API server refused a dry run of its bind, so it evicts nothing.", Final: true,
		Advice: "An admission policy or webhook refuses its binds. Correct what the message names, and Muster tries again by itself."},
	{Code: "HoldingOut", Meaning: "It would fit scattered, and waits a short time for room under one switch.", Final: true,
		Advice: "Wait until that time, or give it the key that the message names to start on the first room that there is."},
	{Code: "KeptOffGPUNodes", Meaning: "It uses no GPU and cannot be evicted, so it may not use nodes whose GPUs are guaranteed to others.", Final: true,
		Advice: `Leave muster.dev/preemptible: "false" out, or have its queue given a quota of CPU.`},
	{Code: "BudgetSpent", Meaning: "Its queue has spent its budget, and so has no quota for now.",
		Advice: "Wait for room that nobody else wants or for the next period, or have the budget raised. Until then it must not be marked as not preemptible."},
	{Code: "SetBack", Meaning: "It is expected to run long, by the pods that were submitted with it or by its own word, so its user's newer work may pass it.",
		Advice: "To have it start before that work, raise its priority with muster prioritize."},
	{Code: "RollingUpdate", Meaning: "It is the new revision of a rolling update, and the old pods still have their room.",
		Advice: "If no other work is about to end, raise the Deployment's maxUnavailable, or undo the rollout."},
	{Code: "VictimsProtected", Meaning: "A disruption budget or minRuntime protects work that it could evict.",
		Advice: "Some work that it could evict or move is protected for now. kubectl get pdb -A shows the budgets."},
	{Code: "Fragmented", Meaning: "It is within quota and enough GPUs are free, but they are spread too thinly.",
		Advice: "Muster moves what it may once the queue's reclaimWithin has passed. If that is over, ask the owners of the work on those nodes to end it or to mark it as the message says, or ask for smaller pods."},
	{Code: NodesBackedOff, Meaning: "Nodes are left out because their kubelets have rejected pods.",
		Advice: "A kubelet has rejected pods. The failed pods' status says why, and Muster tries that node again later."},
	{Code: topologyRequired, Meaning: "Its pods or segments must share a topology domain.",
		Advice: "To let it span more, use muster.dev/topology-preferred in place of topology-required."},
	{Code: otherResourcesShort, Meaning: "Nodes with enough GPUs lack CPU, memory or another resource.",
		Advice: "GPUs are free on those nodes, so lower its other requests."},
	{Code: NodesDrained, Meaning: "Nodes are left out because they are drained for maintenance.",
		Advice: "Some nodes with room are drained. muster top nodes shows them."},
	{Code: NodesDueMaintenance, Meaning: "Nodes are left out because it would not end before their maintenance.",
		Advice: "Give it a muster.dev/runtime that ends before the maintenance, and it may use those nodes."},
	{Code: NodesBooked, Meaning: "Nodes are left out because another queue has booked them, and it could not leave in time.",
		Advice: "Give it a muster.dev/time-limit that ends before the booking, or a shorter muster.dev/checkpoint-timeout, and do not mark it as not preemptible."},
	{Code: podsInEachOthersWay, Meaning: "Some of its pods fit, but they keep the others out.",
		Advice: "Its pods are in each other's way. Check their affinity, host ports, volumes and claims."},
	{Code: "RoomHeld", Meaning: "Free room is held for other gangs.",
		Advice: `It may use held room with a muster.dev/runtime that ends in time, or with muster.dev/preemptible: "true".`},
	{Code: NodesUnreachable, Meaning: "Nodes are left out because they have stopped answering.",
		Advice: "Some nodes with room are unreachable. muster top nodes shows them."},
	{Code: "GPUsQuarantined", Meaning: "Failed GPUs keep a part of the cluster out of use.", Always: true,
		Advice: "muster top nodes shows the nodes with failed GPUs."},
	{Code: "LatePodsCounted", Meaning: "Its demand includes pods that it will create later.",
		Advice: "The room for pods that come later counts too, so ask for fewer or smaller ones."},
	{Code: "LatePodsUnseen", Meaning: "Node autoscalers cannot see the pods that it will create later."},
	{Code: "AwaitingFreeRoom", Meaning: "Other work keeps ending, so it waits for that before it evicts any.",
		Advice: "It waits that long for room to fall free, and then takes it from other queues if it may."},
	{Code: "EvictionsBlocked", Meaning: "It would evict, but evictions are paused, limited in rate, or only a dry run.",
		Advice: "It would start if evictions went ahead, which an administrator can allow."},
	{Code: "MayNotEvict", Meaning: "It may take only free room for now, because it failed to start, was evicted as idle, or waits for new nodes."},
	{Code: NodesFiltered, Meaning: "Nodes are left out by a filter, such as that for taints, affinity or volumes.",
		Advice: "Nodes that have room are ruled out. Check its tolerations, node selector, affinity and volumes against them."},
	{Code: "ProductsAtLimit", Meaning: "It is kept off the GPU products of which its queue may have no more."},
	{Code: "OfferedByDRA", Meaning: "No device plugin offers the GPUs that it asks for, but a DRA driver does."},
	{Code: "SomeLinksUnknown", Meaning: "It requires NVLink, and the links of some nodes with free GPUs are unknown."},
	{Code: "NodeRequestCapped", Meaning: "Some or all of its pods do not ask autoscalers for nodes, since its queue could not use them."},
	{Code: "NewNodesUnused", Meaning: "New nodes have stood unused, so it asks autoscalers for none for a while, and they can remove those.", Always: true,
		Advice: "Check whether the node group can grow as far as the gang needs, within any topology that it requires."},
	{Code: "SearchContinues", Meaning: "The search for victims has used up its budget, and goes on later."},
	{Code: "SplitFromNamesake", Meaning: "Other pods with its gang name belong to an earlier workload or revision."},
	{Code: "InLine", Meaning: "It has a place in its queue's line."},

	{Code: "MissingPods", Reason: reasons.WaitingForMembers, Meaning: "Too few of its pods exist.", Advice: membersAdvice},
	{Code: "MissingRole", Reason: reasons.WaitingForMembers, Meaning: "One of its roles has no pod yet.", Advice: membersAdvice},
	{Code: "IncompleteReplica", Reason: reasons.WaitingForMembers, Meaning: "It grows by whole replicas, and one lacks pods.", Advice: membersAdvice},
	{Code: "AwaitingNewPods", Reason: reasons.WaitingForMembers, Meaning: "Its pods have gone, and its controller may still make new ones.",
		Advice: "Nothing, if its controller makes new pods. A Job waits longer after each pod that has failed."},
	{Code: "InvalidGang", Reason: reasons.InvalidGang, Meaning: "A key is malformed, or its members disagree on one.",
		Advice: "Correct what the message names. An edit to the keys of a waiting pod takes effect at once."},
	{Code: "UnknownLevel", Reason: reasons.InvalidGang, Meaning: "It names a topology level that no node has.", Advice: labelAdvice, Final: true},
	{Code: "InvalidQueue", Reason: reasons.InvalidQueue, Meaning: "Its queue is missing or faulty, or closed to its namespace.",
		Advice: "Correct muster.dev/queue on the job or its namespace, or have the Queue put right: muster queues -o wide shows faults."},
	{Code: "TooManyUsers", Reason: reasons.InvalidQueue, Meaning: "Its namespace has work of as many other users as it may.", Final: true,
		Advice: "Wait until all the work of one of them has ended, or use another namespace."},
	{Code: "TimeLimitTooLong", Reason: reasons.InvalidGang, Meaning: "Its time limit is above its queue's maxTimeLimit.", Final: true,
		Advice: "Submit it with a lower muster.dev/time-limit, or with none to get the queue's default."},
	{Code: "Held", Reason: reasons.Held, Meaning: "Someone has put it on hold.", Final: true, Advice: "muster resume puts it back in line."},
	{Code: "TimeLimitReached", Reason: reasons.Held, Meaning: "It was stopped at its time limit, and its new pods stay out.", Final: true, Advice: resumeAdvice},
	{Code: "QueueHeld", Reason: reasons.Held, Meaning: "Its queue, or one above it, is on hold.", Final: true,
		Advice: "Wait until an administrator resumes the queue. It keeps its place in line."},
	{Code: "NeedsFencing", Reason: reasons.NeedsFencing, Meaning: "A member with a volume is on a lost node, and may still be running.", Advice: fencingAdvice},
	{Code: "UnderNotice", Reason: reasons.Blocked, Meaning: "It has notice of eviction, and so takes no more pods.", Final: true,
		Advice: "Wait until the pods that are under notice have gone."},
	{Code: "KeptOutAsIdle", Reason: reasons.Blocked, Meaning: "Its queue's releaseIdle evicted it, and its new pods stay out for a time.", Final: true,
		Advice: "Wait until then, or delete the pod to have its replacement start at once."},
	{Code: "PodBlocked", Reason: reasons.Blocked, Meaning: "A pod lacks something other than a node, such as a volume claim.", Advice: blockedAdvice},
	{Code: "LinksUnknown", Reason: reasons.Blocked, Meaning: "It requires NVLink, and no node reports its links.", Advice: blockedAdvice},
	{Code: "BackingOff", Reason: reasons.BackingOff, Meaning: "It failed to start, and waits before it tries again.",
		Advice: startAdvice + " Pods with a new image or command do not wait."},
	{Code: "EvictedPodsStopping", Reason: reasons.WaitingForTermination, Meaning: "Its evicted pods may still be saving their work.", Advice: stopAdvice},
	{Code: "OldRevisionStopping", Reason: reasons.WaitingForTermination, Meaning: "The pods of its last revision have yet to go.", Advice: stopAdvice},
	{Code: "BindFailed", Reason: reasons.SchedulerError, Meaning: "A bind failed, and it is tried again shortly.", Advice: errorAdvice},
	{Code: "PluginFailed", Reason: reasons.SchedulerError, Meaning: "A plugin or extender returned an error.", Advice: errorAdvice},
	{Code: "Searching", Reason: reasons.Searching, Meaning: "The search for its nodes has used up its budget, and goes on later.",
		Advice: "Nothing. If this lasts, simplify the affinity, spread constraints or device selectors of its pods."},
	{Code: "WaitingForVictims", Reason: reasons.WaitingForVictims, Meaning: "It is nominated to nodes, and the pods on them have yet to leave.",
		Advice: "Nothing. Its room is held, and it starts once their notice and grace period are over."},
	{Code: "OverLimit", Reason: reasons.QueueLimit, Meaning: "It would take its queue past a limit.", Advice: quotaAdvice},
	{Code: OverUserLimit, Reason: reasons.QueueLimit, Meaning: "It would take its user past the queue's perUserLimit.",
		Advice: "Wait for that user's other work to end, or end some of it."},
	{Code: "OverQuota", Reason: reasons.QueueLimit, Meaning: "It cannot be evicted, and would take its queue past its quota.", Advice: quotaAdvice},
	{Code: "KeptForOthers", Reason: reasons.QueueLimit, Meaning: "The free room is what another queue's lendingLimit keeps.", Advice: quotaAdvice},
	{Code: "OverProductLimit", Reason: reasons.QueueLimit, Meaning: "There is room only on GPU products of which its queue may have no more.", Advice: quotaAdvice},
	{Code: "NotEnoughGPUs", Reason: reasons.Unschedulable, Meaning: "Too few GPUs are free.", Advice: roomAdvice},
	{Code: "NotEnoughResources", Reason: reasons.Unschedulable, Meaning: "Too little CPU, memory or another resource is free.", Advice: roomAdvice},
	{Code: "NotEnoughDevices", Reason: reasons.Unschedulable, Meaning: "Too few devices that match its claims are free.", Advice: roomAdvice},
	{Code: "NoSuchDevices", Reason: reasons.Unschedulable, Meaning: "No node has the devices that a claim asks for.",
		Advice: "Correct the claim, or add nodes that have such devices."},
	{Code: "PodTooLarge", Reason: reasons.Unschedulable, Meaning: "A pod asks for more than any node has.", Advice: "Ask for smaller pods, or add larger nodes."},
	{Code: "NoRoomOnNodes", Reason: reasons.Unschedulable, Meaning: "Enough may be free in total, but too few of its pods fit the nodes.", Advice: roomAdvice},
	{Code: "NoRoomInDomain", Reason: reasons.Unschedulable, Meaning: "No domain of the required topology level has room for it.", Advice: roomAdvice},
	{Code: "NoRoomTogether", Reason: reasons.Unschedulable, Meaning: "Each of its pods has room, but no placement suits them all.", Advice: roomAdvice},
	{Code: "NoNodesWithLevel", Reason: reasons.Unschedulable, Meaning: "It needs new nodes, and none of the present ones has its topology level.", Advice: labelAdvice, Final: true},
}

var rowOf = func() map[v1alpha1.WaitCode]Row {
	rows := map[v1alpha1.WaitCode]Row{}
	for _, row := range Codes {
		rows[row.Code] = row
	}
	return rows
}()

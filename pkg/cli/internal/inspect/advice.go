package inspect

import (
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/overview"
)

// clause is advice that goes with a part of the scheduler's message.
type clause struct {
	part, advice string
	// alone is set where no other advice would help.
	alone bool
}

var clauses = []clause{
	{"it would not fit even if", "Waiting will not help, unless another scheduler's pods or a node that is down have the room. Ask for less, loosen its node rules or topology, or add nodes.", true},
	{"too large for its queue even", "Waiting will not help. Ask for less, or have the limit or quota that the message names raised.", true},
	{"it would be refused the bind", "An admission policy or webhook refuses its binds. Correct what the message names, and Muster tries again by itself.", true},
	{"was released as idle", "Wait until then, or delete the pod to have its replacement start at once.", true},
	{"is under notice of eviction", "Wait until the pods that are under notice have gone.", true},
	{"no node has that label", "Correct the topology key, or label the nodes: muster fabric import writes the labels.", true},
	{"rather than start scattered", "Wait until that time, or give it the key that the message names to start on the first room that there is.", true},
	{"so it is kept off the nodes whose GPUs", `Leave muster.dev/preemptible: "false" out, or have its queue given a quota of CPU.`, true},
	{"is part of a rolling update", "If no other work is about to end, raise the Deployment's maxUnavailable, or undo the rollout.", false},
	{"a disruption budget or minRuntime protects", "Some work that it could evict or move is protected for now. kubectl get pdb -A shows the budgets.", false},
	{"are free only in fragments", "Muster moves what it may once the queue's reclaimWithin has passed. If that is over, ask the owners of the work on those nodes to end it or to mark it as the message says, or ask for smaller pods.", false},
	{"were backed off after rejecting", "A kubelet has rejected pods. The failed pods' status says why, and Muster tries that node again later.", false},
	{" under one ", "To let it span more, use muster.dev/topology-preferred in place of topology-required.", false},
	{"there is too little", "GPUs are free on those nodes, so lower its other requests.", false},
	{"were drained for maintenance", "Some nodes with room are drained. muster top nodes shows them.", false},
	{"muster.dev/runtime ends by then", "Give it a muster.dev/runtime that ends before the maintenance, and it may use those nodes.", false},
	{"no way was found to fit", "Its pods are in each other's way. Check their affinity, host ports, volumes and claims.", false},
	{"is held for other gangs", `It may use held room with a muster.dev/runtime that ends in time, or with muster.dev/preemptible: "true".`, false},
	{"were unreachable", "Some nodes with room are unreachable. muster top nodes shows them.", false},
	{"in quarantine", "muster top nodes shows the nodes with failed GPUs.", false},
	{"that it will create", "The room for pods that come later counts too, so ask for fewer or smaller ones.", false},
	{"work keeps ending", "It waits that long for room to fall free, and then takes it from other queues if it may.", false},
	{"it would evict", "It would start but for that brake on evictions, which an administrator can lift.", false},
}

const (
	startAdvice   = "Correct what the message names. If it only needs longer to start, submit it again with a higher muster.dev/ready-timeout."
	fencingAdvice = "Have an administrator make sure that the node is off, and then run the command in the message. If the node comes back, nothing is needed."
)

var waitAdvice = map[reasons.Reason]string{
	reasons.Unschedulable:         "Wait for room, ask for less, or add nodes.",
	reasons.QueueLimit:            "Wait for other work of the queue to end, or have its limit or quota raised.",
	reasons.WaitingForVictims:     "Nothing. Its room is held, and it starts once their notice and grace period are over.",
	reasons.InvalidQueue:          "Correct muster.dev/queue on the job or its namespace, or have the Queue put right: muster queues -o wide shows faults.",
	reasons.WaitingForMembers:     "Check the Job's parallelism against muster.dev/gang-size, each member's schedulerName, and any ResourceQuota.",
	reasons.InvalidGang:           "Correct what the message names. An edit to the keys of a waiting pod takes effect at once.",
	reasons.Blocked:               "Create or correct what the message names. The gang is then tried again by itself.",
	reasons.SchedulerError:        "Muster tries again. If this lasts, look at the admission policy or plugin that the message names.",
	reasons.Searching:             "Nothing. If this lasts, simplify the affinity, spread constraints or device selectors of its pods.",
	reasons.BackingOff:            startAdvice + " Pods with a new image or command do not wait.",
	reasons.WaitingForTermination: "Nothing. It starts within the grace period of its old pods, if there is room.",
	reasons.NeedsFencing:          fencingAdvice,
	reasons.Idle:                  "Put its GPUs to work or end it. A queue with idleAfter gives them to work that waits.",
	reasons.Starved:               "Give the pod more of what it is short of.",
	reasons.Lagging:               "Look at that pod and its node: it holds the other ranks back.",
}

var evictionAdvice = map[reasons.Reason][]string{
	reasons.Preempted:            {"A higher priority would keep it from other work of its queue."},
	reasons.Reclaimed:            {`It ran on borrowed GPUs. Work within its queue's quota is safe from other queues, and muster.dev/preemptible: "false" keeps it there.`},
	reasons.Consolidated:         {"Nothing. Room is held for it to restart in."},
	reasons.BackfillEnded:        {"It was on nodes held for another gang. Declare a muster.dev/runtime that it keeps to, leave muster.dev/preemptible out, or run it within quota."},
	reasons.IdleReclaimed:        {"Keep its GPUs at work, or end it when it is done with them."},
	reasons.IdleReleased:         {"Keep its GPUs at work, or end it when it is done with them."},
	reasons.NodeLost:             {"Nothing. Its controller makes a new pod, which Muster places before all other work."},
	reasons.NeedsFencing:         {fencingAdvice},
	reasons.StartTimeout:         {startAdvice},
	reasons.CrashLoop:            {"See why it crashes, in the logs of its failed pods or of its next attempt."},
	reasons.DeviceConflict:       {"Nothing. Another scheduler gave out the same device at the same moment, and the new pod gets another."},
	reasons.PreemptedByScheduler: {"Muster's queues do not bind other schedulers. A higher priority than their pods' would keep it from them."},
	reasons.GangIncomplete:       {"Find why a member was lost and not replaced in time. Only a controller, such as a Job, replaces pods."},
}

// advise has the most particular advice first.
func advise(g *overview.Gang) (advice []string) {
	if g.State == overview.Evicting || g.State.Ended() {
		return evictionAdvice[g.Reason]
	}
	for _, c := range clauses {
		switch {
		case !strings.Contains(g.Message, c.part):
		case c.alone:
			return []string{c.advice}
		default:
			advice = append(advice, c.advice)
		}
	}
	if _, causes, found := strings.Cut(g.Message, "ruled out:"); found && strings.Count(causes, "node(s)") > strings.Count(causes, " maintenance") {
		advice = append(advice, "Nodes that have room are ruled out. Check its tolerations, node selector, affinity and volumes against them.")
	}
	if general := waitAdvice[g.Reason]; general != "" {
		advice = append(advice, general)
	}
	return advice
}

func adviseCreation(message string) []string {
	if strings.Contains(message, " quota: ") {
		return []string{"A ResourceQuota of the namespace refuses its pods, before Muster sees them. Ask for what that allows, or have it raised."}
	}
	return []string{"The API server refuses its pods, before Muster sees them. Correct what the message names."}
}

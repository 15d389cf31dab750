package explain

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file words what the engine notices about running gangs and about nodes.

func finding(reason reasons.Reason, node types.NodeName, message string) v1alpha1.Finding {
	return v1alpha1.Finding{Reason: reason, Node: string(node), Message: message}
}

// Idle is a gang that does nothing with its GPUs.
type Idle struct {
	Gang  workload.GangID
	After time.Duration
	// Evictable is set if its queue takes idle GPUs back.
	Evictable bool
	// ReleasedBy is that queue, if it has releaseIdle.
	ReleasedBy quota.Name
}

// Render returns the finding as it is published.
func (f Idle) Render() v1alpha1.Finding {
	message := fmt.Sprintf("%s has not used its GPUs for %s", f.Gang, f.After)
	switch {
	case !f.Evictable:
		message += "; it keeps them, but others could use them"
	case f.ReleasedBy != "":
		message += fmt.Sprintf(", and queue %s releases such work", f.ReleasedBy)
	default:
		message += ", and will be evicted if waiting work can use them"
	}
	return finding(reasons.Idle, "", message)
}

// Starved is a pod whose GPUs wait for an input.
func Starved(pod string, node types.NodeName, input v1alpha1.Input) v1alpha1.Finding {
	return finding(reasons.Starved, node, fmt.Sprintf("pod %s leaves its GPUs waiting, because it is short of %s; that does not count as idle", pod, input))
}

// Lagging is a pod that works its GPUs far less than the other ranks do.
type Lagging struct {
	Gang workload.GangID
	Pod  string
	Node types.NodeName
	// Utilization and Median are in percent.
	Utilization, Median int
	// ShortOf is empty if the cause is unknown.
	ShortOf v1alpha1.Input
}

// Render returns the finding as it is published.
func (f Lagging) Render() v1alpha1.Finding {
	message := fmt.Sprintf("pod %s lags the rest of %s: its GPUs are %d%% busy, and the others' %d%%", f.Pod, f.Gang, f.Utilization, f.Median)
	if f.ShortOf != "" {
		message += fmt.Sprintf("; it is short of %s", f.ShortOf)
	}
	return finding(reasons.Lagging, f.Node, message)
}

// DrainBlocked is a gang that stays on a drained node, because its eviction is blocked.
type DrainBlocked struct {
	Gang    workload.GangID
	Node    types.NodeName
	Pods    int
	Blocker Blocker
}

// Render returns the finding for the gang's status, and for the node's event.
func (f DrainBlocked) Render() v1alpha1.Finding {
	return finding(reasons.DrainBlocked, f.Node, fmt.Sprintf("%s stays: %s", f.Gang.Qualified(), f.Blocker.words(f.Pods)))
}

// DrainIgnored is a node whose annotations cannot be read.
func DrainIgnored(node types.NodeName, fault string) v1alpha1.Finding {
	return finding(reasons.DrainIgnored, node, "The node is not drained: "+fault)
}

// NodeBackOff is a node that is closed to all work for a time.
func NodeBackOff(node types.NodeName, last workload.Rejection, until time.Time) v1alpha1.Finding {
	return finding(reasons.NodeBackOff, node, fmt.Sprintf(
		"The kubelet has rejected the pods of several workloads in a row, the last with %s, so Muster places none here until %s", last.Reason, timestamp(until)))
}

// ManyNodesSilent is an unreachable node whose pods are left alone.
func ManyNodesSilent(node types.NodeName) v1alpha1.Finding {
	return finding(reasons.ManyNodesSilent, node,
		"So many nodes became unreachable together that the control plane or its network is suspected, so Muster leaves this node's pods alone")
}

// Quarantine is how a node's failed GPUs stand.
type Quarantine struct {
	Node types.NodeName
	// Failures is empty once the quarantine is lifted.
	Failures []dra.Failure
	Closed   bool
	// OverLimit counts the failed GPUs that are left in use, because quarantine may take only LimitPercent of the cluster.
	OverLimit, LimitPercent int
}

// Render returns the finding as it is published.
func (q Quarantine) Render() v1alpha1.Finding {
	if len(q.Failures) == 0 {
		return finding(reasons.QuarantineLifted, q.Node, "No GPU is known to have failed any more")
	}
	var causes []string
	for _, failure := range q.Failures {
		causes = append(causes, fmt.Sprintf("GPU %d has failed: %s", failure.Index, failure.Reason))
	}
	message := strings.Join(causes, "; ")
	if q.Closed {
		message = "The node takes no GPU work, since its kubelet might pick a failed GPU. " + message
	}
	if q.OverLimit > 0 {
		return finding(reasons.QuarantineFull, q.Node,
			fmt.Sprintf("Quarantine may take no more than %d%% of the GPUs, so it lacks %d of this node's. %s", q.LimitPercent, q.OverLimit, message))
	}
	return finding(reasons.Quarantined, q.Node, message)
}

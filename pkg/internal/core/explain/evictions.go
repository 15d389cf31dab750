package explain

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Cause is why pods are evicted. Each has a row in Causes.
type Cause interface {
	// Reason is that of the pods' DisruptionTarget condition.
	Reason() reasons.Reason
	// why returns the rest of a message that begins with the gang, or with whom it makes room for.
	why(gang workload.GangID) string
}

// Class groups the causes that are treated alike. The disruption controller has the table of what each class may do.
type Class string

// The classes.
const (
	// Failure is for pods that are of no use as they are.
	Failure Class = "Failure"
	// Maintenance is for pods on a node or a GPU that an administrator needs, or has booked for a queue.
	Maintenance Class = "Maintenance"
	// Preemption is for pods whose room goes to another gang.
	Preemption Class = "Preemption"
	// Housekeeping is for pods that a queue's policy removes though nobody waits for their room.
	Housekeeping Class = "Housekeeping"
	// Deadline is for pods whose time is up. No disruption budget keeps them.
	Deadline Class = "Deadline"
)

// CauseRow is what is known of a reason for eviction, apart from any one gang.
type CauseRow struct {
	Reason reasons.Reason
	// Class is empty for an eviction that is not Muster's.
	Class Class
	// Meaning is for the manual.
	Meaning, Advice string
}

const idleAdvice = "Keep its GPUs at work, or end it when it is done with them."

// Causes has a row for each reason for eviction.
var Causes = []CauseRow{
	{reasons.Preempted, Preemption, "The room goes to a gang of the same queue with a higher priority.",
		"A higher priority would keep it from other work of its queue."},
	{reasons.Reclaimed, Preemption, "The room goes to a queue with a better right to it.",
		`It ran on borrowed GPUs. Work within its queue's quota is safe from other queues, and muster.dev/preemptible: "false" keeps it there.`},
	{reasons.BackfillEnded, Preemption, "It was backfilled into a reservation, whose gang can now start.",
		"It was on nodes held for another gang. Declare a muster.dev/runtime that it keeps to, leave muster.dev/preemptible out, or run it within quota."},
	{reasons.Consolidated, Preemption, "It is moved, to join fragments of free room.", "Nothing. Room is held for it to restart in."},
	{reasons.IdleReclaimed, Preemption, "It left its GPUs idle, and waiting work can use them.", idleAdvice},
	{reasons.IdleReleased, Housekeeping, "It left its GPUs idle, in a queue with releaseIdle.", idleAdvice},
	{reasons.TimeLimitReached, Deadline, "It has had nodes for as long as its time limit allows.", resumeAdvice},
	{reasons.Booked, Maintenance, "It is in room that another queue has booked.", "Nothing. It keeps its place in line."},
	{reasons.Drained, Maintenance, "One of its nodes is due for maintenance.", ""},
	{reasons.GPUFailing, Maintenance, "One of its GPUs needs a reset or a repair, though its work is unharmed so far.", ""},
	{reasons.GangIncomplete, Failure, "It lost members, and could not be made whole in time.",
		"Find why a member was lost and not replaced in time. Only a controller, such as a Job, replaces pods."},
	{reasons.GPUFailed, Failure, "One of the pod's GPUs has failed.", ""},
	{reasons.NodeLost, Failure, "The pod's node has stopped answering.", "Nothing. Its controller makes a new pod, which Muster places before all other work."},
	{reasons.NeedsFencing, Failure, "A member with a volume is on a lost node, and cannot safely be replaced yet.", fencingAdvice},
	{reasons.StartTimeout, Failure, "A member's containers did not start within the ready timeout.", startAdvice},
	{reasons.CrashLoop, Failure, "A member kept crashing for the ready timeout.", "See why it crashes, in the logs of its failed pods or of its next attempt."},
	{reasons.DeviceConflict, Failure, "One of the pod's devices was allocated to another pod too.",
		"Nothing. Another scheduler gave out the same device at the same moment, and the new pod gets another."},
	{reasons.PreemptedByScheduler, "", "Another scheduler preempted the pod.",
		"Muster's queues do not bind other schedulers. A higher priority than their pods' would keep it from them."},
}

var causeOf = func() map[reasons.Reason]CauseRow {
	rows := map[reasons.Reason]CauseRow{}
	for _, row := range Causes {
		rows[row.Reason] = row
	}
	return rows
}()

// ClassOf returns the class of a cause.
func ClassOf(cause Cause) Class { return causeOf[cause.Reason()].Class }

// Eviction is why a gang loses pods.
type Eviction struct {
	Gang  workload.GangID
	Cause Cause
	// For is nil unless another gang is to have the room.
	For *Preemptor
}

// Preemptor is the gang that others make room for.
type Preemptor struct {
	Gang  workload.GangID
	Queue quota.Name
}

// Render returns the eviction in the form in which it is published, without its time and pods.
func (e Eviction) Render() v1alpha1.Eviction {
	rendered := v1alpha1.Eviction{Reason: e.Cause.Reason(), Message: e.Gang.String() + " "}
	if e.For != nil {
		rendered.For = namespaced(e.For.Gang)
		rendered.Message += fmt.Sprintf("makes room for %s of queue %s: ", e.For.Gang.Qualified(), e.For.Queue)
	}
	rendered.Message += e.Cause.why(e.Gang)
	return rendered
}

// Preempted is a gang with a lower priority than its preemptor.
type Preempted struct{ Priority, PreemptorPriority int32 }

// Reason implements Cause.
func (Preempted) Reason() reasons.Reason { return reasons.Preempted }

func (c Preempted) why(workload.GangID) string {
	return fmt.Sprintf("its priority of %d is above this one's %d", c.PreemptorPriority, c.Priority)
}

// Reclaimed is a gang in a queue that uses more than its share.
type Reclaimed quota.Comparison

// Reason implements Cause.
func (Reclaimed) Reason() reasons.Reason { return reasons.Reclaimed }

func (c Reclaimed) why(workload.GangID) string {
	bound := "entitlement"
	if c.ByQuota {
		bound = "quota"
	}
	return fmt.Sprintf("%s stays within its %s of %s, and %s uses %s where its %[2]s is %[6]s",
		c.Mine, bound, c.Resource.Describe(c.MyBound), c.Theirs, c.Resource.Quantity(c.TheirUse), c.Resource.Quantity(c.TheirBound))
}

// ReclaimedFromCPUWork is a gang without GPUs that keeps guaranteed ones idle.
type ReclaimedFromCPUWork quota.Comparison

// Reason implements Cause.
func (ReclaimedFromCPUWork) Reason() reasons.Reason { return reasons.Reclaimed }

func (c ReclaimedFromCPUWork) why(workload.GangID) string {
	return fmt.Sprintf("%s stays within its quota of %s, which work without GPUs keeps idle, and no quota of %s covers that work",
		c.Mine, c.Resource.Describe(c.MyBound), c.Theirs)
}

// BackfillEnded is a gang in the reserved room of its preemptor.
type BackfillEnded struct{ Preemptible, DeclaredRuntime bool }

// Reason implements Cause.
func (BackfillEnded) Reason() reasons.Reason { return reasons.BackfillEnded }

func (c BackfillEnded) why(workload.GangID) string {
	const backfilled = "it was let onto nodes that are held for waiting work, and "
	switch {
	case c.Preemptible:
		return backfilled + "it is preemptible"
	case c.DeclaredRuntime:
		return backfilled + "it has run longer than it said it would"
	}
	return backfilled + "that work can now start"
}

// Consolidated is a gang that is moved.
type Consolidated struct{}

// Reason implements Cause.
func (Consolidated) Reason() reasons.Reason { return reasons.Consolidated }

func (Consolidated) why(workload.GangID) string {
	return "the free GPUs are in fragments, and other room is held for this one to restart in"
}

// IdleReclaimed is an idle gang whose GPUs its preemptor can use.
type IdleReclaimed struct{ After time.Duration }

// Reason implements Cause.
func (IdleReclaimed) Reason() reasons.Reason { return reasons.IdleReclaimed }

func (c IdleReclaimed) why(workload.GangID) string {
	return fmt.Sprintf("it has not used its GPUs for %s", c.After)
}

// IdleReleased is an idle gang in a queue with releaseIdle.
type IdleReleased struct {
	After time.Duration
	Queue quota.Name
}

// Reason implements Cause.
func (IdleReleased) Reason() reasons.Reason { return reasons.IdleReleased }

func (c IdleReleased) why(workload.GangID) string {
	return fmt.Sprintf("is released: it has not used its GPUs for %s, and queue %s has releaseIdle", c.After, c.Queue)
}

// Drained is a gang on a node that is due for maintenance.
type Drained struct {
	Node   types.NodeName
	Window maintenance.Window
}

// Reason implements Cause.
func (Drained) Reason() reasons.Reason { return reasons.Drained }

func (c Drained) why(workload.GangID) string {
	text := fmt.Sprintf("leaves node %s, which is drained for maintenance", c.Node)
	if c.Window.From.Equal(maintenance.AtOnce) {
		return text
	}
	return text + " " + c.Window.String()
}

// RepairTimedOut is a gang, or a surplus replica of one, that has stayed below its minimum.
type RepairTimedOut struct {
	Present, Minimum int
	Timeout          time.Duration
	Replica          bool
}

// Reason implements Cause.
func (RepairTimedOut) Reason() reasons.Reason { return reasons.GangIncomplete }

func (c RepairTimedOut) why(workload.GangID) string {
	subject := "is evicted: it"
	if c.Replica {
		subject = "gives up a replica: that"
	}
	return fmt.Sprintf("%s has %d of the %d pods that it needs, and could not be made whole in %s", subject, c.Present, c.Minimum, c.Timeout)
}

// RestEvicted is what is left of a gang whose eviction an earlier leader had begun.
type RestEvicted struct{}

// Reason implements Cause.
func (RestEvicted) Reason() reasons.Reason { return reasons.GangIncomplete }

func (RestEvicted) why(workload.GangID) string {
	return "is evicted: the rest of it has been evicted already"
}

// GPUFailed is a pod that has a GPU in quarantine.
type GPUFailed struct {
	Pod     string
	Node    types.NodeName
	Failure dra.Failure
}

// Reason implements Cause.
func (GPUFailed) Reason() reasons.Reason { return reasons.GPUFailed }

func (c GPUFailed) why(gang workload.GangID) string {
	failed := fmt.Sprintf("from GPU %d of node %s, which has failed: %s", c.Failure.Index, c.Node, c.Failure.Reason)
	if gang.Lone != "" {
		return "is evicted " + failed
	}
	return fmt.Sprintf("loses a member: pod %s is evicted %s", c.Pod, failed)
}

// GPUFailing is a gang that has a GPU with a contained failure.
type GPUFailing struct {
	Node    types.NodeName
	Failure dra.Failure
}

// Reason implements Cause.
func (GPUFailing) Reason() reasons.Reason { return reasons.GPUFailing }

func (c GPUFailing) why(workload.GangID) string {
	return fmt.Sprintf("leaves GPU %d of node %s, which is failing: %s", c.Failure.Index, c.Node, c.Failure.Reason)
}

// NodeLost is a pod on a node that has stopped answering.
type NodeLost struct {
	Pod  string
	Node types.NodeName
}

// Reason implements Cause.
func (NodeLost) Reason() reasons.Reason { return reasons.NodeLost }

func (c NodeLost) why(gang workload.GangID) string {
	return fmt.Sprintf("has lost node %s, which has stopped responding, so %s is replaced", c.Node, member(gang, c.Pod))
}

// Reason implements Cause.
func (NeedsFencing) Reason() reasons.Reason { return reasons.NeedsFencing }

func (c NeedsFencing) why(gang workload.GangID) string {
	return fmt.Sprintf("has lost node %[1]s, which has stopped responding, but %[2]s has a persistent volume and may still be running there; "+
		"once that node is known to be off, run: kubectl taint node %[1]s node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", c.Node, member(gang, c.Pod))
}

// DeviceConflict is a pod with a device that another pod has too.
type DeviceConflict struct {
	Pod    string
	Node   types.NodeName
	Device string
	Other  types.NamespacedName
}

// Reason implements Cause.
func (DeviceConflict) Reason() reasons.Reason { return reasons.DeviceConflict }

func (c DeviceConflict) why(gang workload.GangID) string {
	return fmt.Sprintf("shares a device by mistake, so %s leaves node %s: device %s is allocated to pod %s too", member(gang, c.Pod), c.Node, c.Device, c.Other)
}

// StartFailed is a gang whose containers have not run for the ready timeout.
type StartFailed struct {
	// Crashed is set if they have started, and keep exiting.
	Crashed bool
	// Pods is 0 if the whole gang goes.
	Pods int
	// Failure is what NotStarted or KeptFailing gives.
	Failure string
}

// Reason implements Cause.
func (c StartFailed) Reason() reasons.Reason {
	if c.Crashed {
		return reasons.CrashLoop
	}
	return reasons.StartTimeout
}

func (c StartFailed) why(workload.GangID) string {
	if c.Pods > 0 {
		return fmt.Sprintf("gives up %d of its pods: %s", c.Pods, c.Failure)
	}
	return "gives up its GPUs: " + c.Failure
}

// PreemptedByScheduler is a pod whose room another scheduler is taking.
type PreemptedByScheduler struct {
	Node types.NodeName
	// For is nil unless a pod is known to be nominated to that node.
	For *workload.Pod
	// Message is that scheduler's own.
	Message string
}

// Reason implements Cause.
func (PreemptedByScheduler) Reason() reasons.Reason { return reasons.PreemptedByScheduler }

func (c PreemptedByScheduler) why(workload.GangID) string {
	text := fmt.Sprintf("is preempted on node %s by another scheduler", c.Node)
	if c.For != nil {
		text += fmt.Sprintf(", for pod %s/%s", c.For.Namespace, c.For.Name)
	}
	return fmt.Sprintf("%s: %.300s", text, c.Message)
}

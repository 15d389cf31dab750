// Package event has what a driver tells the engine.
package event

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Event is a change in the cluster. Any but BindFailed, PodRejected and PodCrashed may be repeated without effect.
type Event interface{ event() }

// NodeSet adds or updates a node.
type NodeSet struct {
	Name        types.NodeName
	Labels      fabric.Labels
	Allocatable capacity.Resources
	// Created may be zero, where no autoscaler adds nodes.
	Created   time.Time
	Readiness Readiness
	// Cordoned is set for a node that Kubernetes or an autoscaler keeps new pods off.
	Cordoned bool
	// Taints keep off the pods that do not tolerate them.
	Taints      []workload.TaintKey
	Maintenance maintenance.Window
	// MaintenanceFault says why the window that the node declares cannot be read.
	MaintenanceFault string
}

// Readiness is a node's Ready condition. Its zero value is that of a node that is ready.
type Readiness struct {
	State NodeState
	Since time.Time
}

// NodeState is the status of that condition.
type NodeState int

// The states. NotReady is the kubelet's own word, and Unreachable that of the control plane.
const (
	Ready NodeState = iota
	NotReady
	Unreachable
)

// ReadReadiness takes a node that has no such condition for ready.
func ReadReadiness(node *corev1.Node) Readiness {
	for _, c := range node.Status.Conditions {
		switch {
		case c.Type != corev1.NodeReady:
		case c.Status == corev1.ConditionFalse:
			return Readiness{NotReady, c.LastTransitionTime.Time}
		case c.Status == corev1.ConditionUnknown:
			return Readiness{Unreachable, c.LastTransitionTime.Time}
		}
	}
	return Readiness{}
}

// ReadNode returns the event for an object.
func ReadNode(node *corev1.Node) NodeSet {
	set := NodeSet{
		Name: types.NodeName(node.Name), Labels: node.Labels, Allocatable: capacity.FromList(node.Status.Allocatable),
		Readiness: ReadReadiness(node), Cordoned: maintenance.Cordoned(node), Taints: workload.TaintsOf(node), Created: node.CreationTimestamp.Time,
	}
	window, err := maintenance.Read(node.Annotations)
	set.Maintenance = window
	if err != nil {
		set.MaintenanceFault = err.Error()
	}
	return set
}

// NodeGone removes a node. Its pods count until they are gone too.
type NodeGone struct{ Name types.NodeName }

// GPUNodeSet says how a node's GPUs are linked, and how they fare. Its report is nil once the GPUNode is gone.
type GPUNodeSet struct {
	Name   types.NodeName
	Report *dra.Report
	// Heartbeat is zero for a report that never goes stale, and proves nothing idle. The next is due within Every.
	Heartbeat time.Time
	Every     time.Duration
	Pods      []v1alpha1.PodActivity
}

// ReadGPUNode returns the event for an object.
func ReadGPUNode(object *v1alpha1.GPUNode) GPUNodeSet {
	s := &object.Status
	return GPUNodeSet{types.NodeName(object.Name), dra.ReadReport(s), s.Heartbeat.Time, s.HeartbeatEvery.Duration, s.Pods}
}

// ClassSet gives a device class. It is nil once it is gone.
type ClassSet struct {
	Name  string
	Class *resourceapi.DeviceClass
}

// SliceSet gives a slice, with the taints of any rules. It is nil once it is gone.
type SliceSet struct {
	Name  string
	Slice *resourceapi.ResourceSlice
}

// ClaimSet gives a resource claim. It is nil once it is gone.
type ClaimSet struct {
	Name  types.NamespacedName
	Claim *resourceapi.ResourceClaim
}

// PodSet adds or updates a pod that has not ended: one of ours, or a bound one of another scheduler.
type PodSet struct{ Pod *workload.Pod }

// PodGone says that a pod has ended or been deleted, and so takes up no room.
type PodGone struct{ UID types.UID }

// PodSucceeded says that a member has done its part. It comes before or after the pod's PodGone.
type PodSucceeded struct {
	Pod *workload.Pod
	// At is by its kubelet's clock, and zero if it is not known.
	At time.Time
}

// SuccessUncounted says that a Job's pod has succeeded while it was out of that Job's count. A PodSucceeded follows once it is back in.
type SuccessUncounted struct{ Job types.UID }

// SuccessDeleted says that the pod of a PodSucceeded no longer exists.
type SuccessDeleted struct{ UID types.UID }

// PodRejected says that a kubelet has refused to run one of our pods. It comes before or after the pod's PodGone.
type PodRejected struct {
	Pod *workload.Pod
	workload.Rejection
}

// PodCrashed says that one of our pods has failed by itself. It comes before or after the pod's PodGone.
type PodCrashed struct {
	Pod *workload.Pod
	workload.Crash
	// At is as for PodSucceeded.
	At time.Time
}

// OtherPodPending adds or updates another scheduler's pod that has no node. A PodSet or a PodGone follows.
type OtherPodPending struct {
	Pod *workload.Pod
	// Nominated is the node on which its scheduler has preempted for it, if any.
	Nominated types.NodeName
}

// JobSeen gives a Job that names a gang, which other Jobs may name too.
type JobSeen struct {
	UID  types.UID
	Gang workload.GangID
	Role workload.Role
	// Pods is how many it runs at once.
	Pods, Succeeded int
	// Completed is zero until the Job has succeeded.
	Created, Completed time.Time
	Name               string
	Scheduler          workload.Profile
	// Awaited is set if its gang should wait for its pods: it has not failed, is not being deleted, and no operator decides when it starts.
	Awaited bool
}

// JobGone takes a JobSeen back.
type JobGone struct {
	UID  types.UID
	Gang workload.GangID
}

// BindFailed says that a pod of a Place will not be bound. Each such pod gets one, or is bound, or goes.
type BindFailed struct {
	UID types.UID
	// Cause is empty for a pod that was only called back with the rest of its gang.
	Cause string
}

// RulesChanged says that something which only the rules see has changed, such as a taint.
type RulesChanged struct{}

// VolumesChanged is RulesChanged for what matters only to pods with volumes: those of one namespace, or of any if that is empty.
type VolumesChanged struct{ Namespace string }

// NeighboursChanged is RulesChanged for what matters only to affinity and spread between pods, such as a pod's labels.
type NeighboursChanged struct{}

// QueueSet adds or replaces a queue.
type QueueSet struct{ Spec quota.Spec }

// QueueGone removes a queue. Its running work then counts as borrowed.
type QueueGone struct{ Name quota.Name }

// NamespaceSet gives a namespace's labels. They are nil once it is gone.
type NamespaceSet struct {
	Name   string
	Labels labels.Set
}

// DisruptionBudgetSet gives a disruption budget. Its selector is nil once it is gone.
type DisruptionBudgetSet struct {
	Namespace, Name string
	Selector        labels.Selector
	Allowed         int
}

// Paused stops or resumes all evictions.
type Paused bool

// OwnerGone answers a CheckOwner: the controller will not recreate the gang's pods, or nobody can tell.
type OwnerGone struct{ Gang workload.GangID }

// DryRunEnded answers a DryRun.
type DryRunEnded struct {
	Queue quota.Name
	Gang  workload.GangID
	// Refused is the first bind that the API server clearly refused, if any, and Cause is its answer.
	Refused *planner.Assignment
	Cause   string
}

// WorkloadEnded answers a CheckOutcome: the workload wants no pods, for good or while it is suspended.
type WorkloadEnded struct {
	UID types.UID
	// Outcome is Succeeded, Failed or Suspended if the workload says so itself, and otherwise empty.
	Outcome v1alpha1.GangPhase
	// Message is what the workload gives as the cause.
	Message string
}

// WorkloadEdited says that the spec of an object that owns pods has changed, or that the object has been deleted.
type WorkloadEdited struct{ UID types.UID }

// GangFound gives a Gang object that an earlier leader has published. It belongs in the first Step.
type GangFound struct{ Gang *v1alpha1.Gang }

// GangEdited gives the spec of a Gang object. The generation is 0 once the object is gone.
type GangEdited struct {
	Name       types.NamespacedName
	Generation int64
	Spec       v1alpha1.GangSpec
}

// BookingSet adds or replaces a booking. Fault says why the object could not be read, if it could not.
type BookingSet struct {
	Booking *v1alpha1.Booking
	Fault   error
}

// BookingGone cancels a booking.
type BookingGone struct{ Name string }

func (BookingSet) event()          {}
func (BookingGone) event()         {}
func (GangEdited) event()          {}
func (DryRunEnded) event()         {}
func (WorkloadEdited) event()      {}
func (WorkloadEnded) event()       {}
func (GangFound) event()           {}
func (NodeSet) event()             {}
func (NodeGone) event()            {}
func (GPUNodeSet) event()          {}
func (ClassSet) event()            {}
func (SliceSet) event()            {}
func (ClaimSet) event()            {}
func (PodSet) event()              {}
func (PodGone) event()             {}
func (PodSucceeded) event()        {}
func (SuccessDeleted) event()      {}
func (PodRejected) event()         {}
func (SuccessUncounted) event()    {}
func (PodCrashed) event()          {}
func (OtherPodPending) event()     {}
func (JobSeen) event()             {}
func (JobGone) event()             {}
func (BindFailed) event()          {}
func (RulesChanged) event()        {}
func (VolumesChanged) event()      {}
func (NeighboursChanged) event()   {}
func (QueueSet) event()            {}
func (QueueGone) event()           {}
func (NamespaceSet) event()        {}
func (DisruptionBudgetSet) event() {}
func (Paused) event()              {}
func (OwnerGone) event()           {}

package action

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file has the actions that only inform. No decision waits for one.

// PublishGang creates a Gang object, or replaces its status.
type PublishGang struct {
	Name   types.NamespacedName
	Status v1alpha1.GangStatus
}

// DeleteGang deletes a Gang object. A PublishGang of that name after it makes a new one, with no spec.
type DeleteGang struct{ Name types.NamespacedName }

// ReportAttempt is the record of an attempt that has ended. A new leader may repeat it.
type ReportAttempt struct {
	Namespace, Gang string
	// Workload is zero for bare pods in a gang.
	Workload workload.Owner
	quota.Account
	// Created is when the gang's first pod was, and Number counts its attempts from 1.
	Created time.Time
	Number  int
	v1alpha1.Attempt
}

// CheckOutcome asks how a workload stands whose pods have all gone. The answer is a WorkloadEnded, or none while it may make more.
type CheckOutcome struct {
	Namespace string
	Workload  workload.Owner
}

// ReportQueues gives the status of every declared queue.
type ReportQueues struct {
	Queues map[quota.Name]v1alpha1.QueueStatus
}

// ReportBooking gives the status of a booking.
type ReportBooking struct {
	Name   string
	UID    types.UID
	Status v1alpha1.BookingStatus
}

// ReportUnderuse says why pods make poor use of their GPUs. An empty reason takes that back.
type ReportUnderuse struct {
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
}

// ReportNode is an event about a node's quarantine, its drain, or how Muster treats it since it stopped running pods.
type ReportNode struct {
	Node    types.NodeName
	Reason  reasons.Reason
	Message string
	// Quarantine is nil unless that is what has changed.
	Quarantine *v1alpha1.Quarantine
}

// AboutNode returns the action that reports a finding on its node.
func AboutNode(finding v1alpha1.Finding) ReportNode {
	return ReportNode{Node: types.NodeName(finding.Node), Reason: finding.Reason, Message: finding.Message}
}

// ReportPreemption says that another scheduler has preempted one of our pods.
type ReportPreemption struct {
	Pod     *workload.Pod
	Message string
}

// ReportGPUs counts the GPUs that are not doing their best.
type ReportGPUs struct {
	Underused map[Underuse]currency.Milli
	// OverLimit is a part of Failed. Quarantined includes healthy GPUs that a kubelet would not tell from failed ones.
	Failed, OverLimit, Quarantined int
}

// Underuse is one kind of finding in one queue.
type Underuse struct {
	Queue  quota.Name
	Reason reasons.Reason
	Input  v1alpha1.Input
}

func (PublishGang) action()      {}
func (ReportAttempt) action()    {}
func (ReportBooking) action()    {}
func (DeleteGang) action()       {}
func (CheckOutcome) action()     {}
func (ReportQueues) action()     {}
func (ReportUnderuse) action()   {}
func (ReportNode) action()       {}
func (ReportPreemption) action() {}
func (ReportGPUs) action()       {}

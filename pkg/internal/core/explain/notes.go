package explain

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// This file has the facts that follow an obstacle.

// NeverFits is a gang that an emptied cluster could not hold.
type NeverFits struct{}

// Code implements Fact.
func (NeverFits) Code() v1alpha1.WaitCode { return "NeverFits" }

func (NeverFits) describe(*report) string {
	return "it would not fit even if all of Muster's other work ended"
}

// TooLargeForQueue is a gang that its queue would never let start.
type TooLargeForQueue struct{}

// Code implements Fact.
func (TooLargeForQueue) Code() v1alpha1.WaitCode { return "TooLargeForQueue" }

func (TooLargeForQueue) describe(*report) string {
	return "it is too large for its queue even when that is empty"
}

// InLine is the gang's place in its queue.
type InLine struct {
	Queue quota.Name
	// Position counts from 1. Where it is 0, at least Behind gangs are ahead.
	Position, Behind int
	Reserved         bool
	// StartBy is zero if there is no estimate.
	StartBy time.Time
}

// Code implements Fact.
func (InLine) Code() v1alpha1.WaitCode { return "InLine" }

func (f InLine) describe(r *report) string {
	r.Position, r.Behind, r.StartBy = f.Position, f.Behind, metav1.NewTime(f.StartBy)
	text := fmt.Sprintf("it is number %d in queue %s", f.Position, f.Queue)
	if f.Position == 0 {
		text = fmt.Sprintf("at least %d gangs are ahead of it in queue %s", f.Behind, f.Queue)
	}
	if f.Reserved {
		text += ", with nodes held for it"
	}
	if !f.StartBy.IsZero() {
		text += ", and the work in its way is due to end by " + timestamp(f.StartBy)
	}
	return text
}

// RoomHeld is the room that other gangs hold.
type RoomHeld struct{ GPUs currency.Milli }

// Code implements Fact.
func (RoomHeld) Code() v1alpha1.WaitCode { return "RoomHeld" }

func (f RoomHeld) describe(*report) string {
	return fmt.Sprintf("room for %s is held for other gangs", gpus(f.GPUs))
}

// GPUsQuarantined is what failures keep out of use.
type GPUsQuarantined struct {
	GPUs int
	// ClosedNode is one that has the GPUs which the gang asks for, if any does.
	ClosedNode types.NodeName
}

// Code implements Fact.
func (GPUsQuarantined) Code() v1alpha1.WaitCode { return "GPUsQuarantined" }

func (f GPUsQuarantined) describe(r *report) string {
	text := fmt.Sprintf("failures keep %s of the cluster in quarantine", gpus(currency.Milli(f.GPUs)*currency.Whole))
	if f.ClosedNode != "" {
		r.Node = string(f.ClosedNode)
		text += fmt.Sprintf(", and have closed node %s, which has such GPUs", f.ClosedNode)
	}
	return text
}

// HoldingOut is a gang that takes only one domain of a level for now.
type HoldingOut struct {
	Level fabric.Key
	Until time.Time
}

// Code implements Fact.
func (HoldingOut) Code() v1alpha1.WaitCode { return "HoldingOut" }

func (f HoldingOut) describe(r *report) string {
	// The time is rounded up, so that the wait is over by the time that is shown.
	r.Until = metav1.NewTime(f.Until.Add(time.Second - 1).Truncate(time.Second))
	return fmt.Sprintf("it holds out for that until %s, rather than start scattered, and %s: %s ends the wait", timestamp(r.Until.Time), keys.TopologyPreferred, f.Level)
}

// SetBack is a pod that counts as younger than it is, since it is expected to run long.
type SetBack struct{}

// Code implements Fact.
func (SetBack) Code() v1alpha1.WaitCode { return "SetBack" }

func (SetBack) describe(*report) string {
	return "its user's newer work may pass it, because it is expected to run long"
}

// RollingUpdate is a new revision, for which the old one may be all that is in the way.
type RollingUpdate struct{}

// Code implements Fact.
func (RollingUpdate) Code() v1alpha1.WaitCode { return "RollingUpdate" }

func (RollingUpdate) describe(*report) string {
	return "it is part of a rolling update, whose old pods keep their room until new ones run"
}

// LatePodsCounted explains a need that is larger than the pods that exist.
type LatePodsCounted struct{ Pods int }

// Code implements Fact.
func (LatePodsCounted) Code() v1alpha1.WaitCode { return "LatePodsCounted" }

func (f LatePodsCounted) describe(*report) string {
	return fmt.Sprintf("that includes room for %d pod(s) that it will create", f.Pods)
}

// LatePodsUnseen follows LatePodsCounted, for a gang that must not start without those pods.
type LatePodsUnseen struct{}

// Code implements Fact.
func (LatePodsUnseen) Code() v1alpha1.WaitCode { return "LatePodsUnseen" }

func (LatePodsUnseen) describe(*report) string {
	return "node autoscalers cannot see those, so if no work will end, add their nodes yourself"
}

// SplitFromNamesake explains why a gang lacks members while more pods have its name.
type SplitFromNamesake struct{}

// Code implements Fact.
func (SplitFromNamesake) Code() v1alpha1.WaitCode { return "SplitFromNamesake" }

func (SplitFromNamesake) describe(*report) string {
	return "the pods of an earlier workload or revision with this gang name are a gang of their own"
}

// KeptOffGPUNodes is work without GPUs that could keep guaranteed ones idle for good.
type KeptOffGPUNodes struct{ Queue quota.Name }

// Code implements Fact.
func (KeptOffGPUNodes) Code() v1alpha1.WaitCode { return "KeptOffGPUNodes" }

func (f KeptOffGPUNodes) describe(*report) string {
	return fmt.Sprintf("it is not preemptible and no quota of queue %s covers it, so it is kept off the nodes whose GPUs other queues are guaranteed", f.Queue)
}

// ProductsAtLimit is a gang that may use only some GPU products.
type ProductsAtLimit struct{}

// Code implements Fact.
func (ProductsAtLimit) Code() v1alpha1.WaitCode { return "ProductsAtLimit" }

func (ProductsAtLimit) describe(*report) string {
	return "it is kept off the GPU products of which its queue may have no more"
}

// OfferedByDRA is a pod that asks for GPUs in a way that the cluster does not offer them.
type OfferedByDRA struct {
	// Hint is what dra.Catalog.Hint gives.
	Hint string
}

// Code implements Fact.
func (OfferedByDRA) Code() v1alpha1.WaitCode { return "OfferedByDRA" }

func (f OfferedByDRA) describe(*report) string {
	return f.Hint
}

// SomeLinksUnknown counts the nodes that might do for a gang that requires NVLink.
type SomeLinksUnknown struct {
	Nodes int
	// Example is one of them, and Lack what is wrong with its GPUNode.
	Example types.NodeName
	Lack    string
}

// Code implements Fact.
func (SomeLinksUnknown) Code() v1alpha1.WaitCode { return "SomeLinksUnknown" }

func (f SomeLinksUnknown) describe(r *report) string {
	r.Node = string(f.Example)
	return fmt.Sprintf("links are unknown on %s with free GPUs: the GPUNode of %s %s", Count(f.Nodes, "node"), f.Example, f.Lack)
}

// NodeRequestCapped is a gang of which only some pods, or none, are shown to node autoscalers.
type NodeRequestCapped struct {
	Asking, Pending int
	// Bound describes the limit that the other pods would break.
	Bound string
}

// Code implements Fact.
func (NodeRequestCapped) Code() v1alpha1.WaitCode { return "NodeRequestCapped" }

func (f NodeRequestCapped) describe(r *report) string {
	if f.Asking == 0 {
		r.Reason = reasons.QueueLimit
		return "it asks for no new nodes, since other waiting gangs would use up " + f.Bound
	}
	return fmt.Sprintf("it asks for new nodes for %d of its %d waiting pods, because of %s", f.Asking, f.Pending, f.Bound)
}

// NewNodesUnused is a gang that is hidden from node autoscalers for a while, so that they can remove the nodes that it cannot use.
type NewNodesUnused struct {
	Nodes int
	Until time.Time
}

// Code implements Fact.
func (NewNodesUnused) Code() v1alpha1.WaitCode { return "NewNodesUnused" }

func (f NewNodesUnused) describe(r *report) string {
	r.Reason, r.Until = reasons.NewNodesUnused, metav1.NewTime(f.Until)
	return fmt.Sprintf("it asks for no new nodes until %s, since it cannot start on the %s that came", timestamp(f.Until), Count(f.Nodes, "node"))
}

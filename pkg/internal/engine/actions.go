package engine

import (
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Action is something for the driver to carry out.
type Action interface{ action() }

// Place binds pods of one gang: in this order, and none unless all can be. Their room is already booked.
type Place struct {
	Gang     workload.GangID
	Bindings []Binding
}

// Binding puts a pod on a node, and the marks on the pod.
type Binding struct {
	Pod   *workload.Pod
	Node  types.NodeName
	Marks workload.Marks
	// Devices is nil for a pod that has none.
	Devices *gpu.Grant
}

// Refuse says why a gang's waiting pods wait. It replaces the gang's last Refuse, as a Place does.
type Refuse struct {
	Gang    workload.GangID
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
	// Capped has the surplus that a bound of its queue would keep from new nodes.
	Capped sets.Set[types.UID]
	// CarryOver, unless nil, is to be kept on each of the pods.
	CarryOver *workload.CarryOver
}

// ReasonOf returns the reason that one of the pods is to give.
func (r Refuse) ReasonOf(pod *workload.Pod) reasons.Reason {
	if r.Capped.Has(pod.UID) {
		return reasons.QueueLimit
	}
	return r.Reason
}

// Eviction is the pods of one gang that must go, and why.
type Eviction struct {
	Gang    workload.GangID
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
	// Force deletes the pods without waiting for their kubelet.
	Force bool
}

// Notify tells pods to save their work by a deadline, and records that on them.
type Notify struct {
	Eviction
	By time.Time
}

// Withdraw takes back the notice of pods that are not to be evicted after all.
type Withdraw struct{ Pods []*workload.Pod }

// Evict marks all the pods, and only then deletes them. The driver keeps trying until they are gone.
type Evict struct{ Evictions []Eviction }

// Report gives the status of every declared queue.
type Report struct {
	Queues map[share.Name]v1alpha1.QueueStatus
}

// CheckOwner asks whether a controller is still there to recreate a gang's pods. No answer means that it is.
type CheckOwner struct {
	Gang  workload.GangID
	Owner workload.Owner
}

// Mark adds marks to a bound pod.
type Mark struct {
	Pod   *workload.Pod
	Marks workload.Marks
}

// Release deallocates a claim that no pod on a node uses, unless it has changed since.
type Release struct{ Claim *resourceapi.ResourceClaim }

// Diagnose says why pods underuse their GPUs. An empty reason takes that back.
type Diagnose struct {
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
}

// NodeNews says that a node's GPUs have gone into quarantine, have found it full or have left it; what keeps it from
// being drained; or how Muster treats it since it stopped running pods.
type NodeNews struct {
	Node    types.NodeName
	Reason  reasons.Reason
	Message string
}

// Taint sets or clears the taint that keeps other schedulers off a node with held room.
type Taint struct {
	Node types.NodeName
	Held bool
}

// Preempted records that another scheduler has preempted one of our pods.
type Preempted struct {
	Pod     *workload.Pod
	Message string
}

// Tally counts the GPUs that are not doing their best.
type Tally struct {
	Underused map[Underuse]currency.Milli
	// OverLimit is a part of Failed. Quarantined includes healthy GPUs that a kubelet would not tell from failed ones.
	Failed, OverLimit, Quarantined int
}

// Underuse is one kind of finding in one queue.
type Underuse struct {
	Queue  share.Name
	Reason reasons.Reason
	Input  v1alpha1.Input
}

func (Diagnose) action()   {}
func (NodeNews) action()   {}
func (Taint) action()      {}
func (Preempted) action()  {}
func (Tally) action()      {}
func (Release) action()    {}
func (Place) action()      {}
func (Refuse) action()     {}
func (Evict) action()      {}
func (Mark) action()       {}
func (Notify) action()     {}
func (Withdraw) action()   {}
func (Report) action()     {}
func (CheckOwner) action() {}

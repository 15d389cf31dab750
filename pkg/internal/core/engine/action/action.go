// Package action has what the engine tells its driver to do.
package action

import (
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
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
	Devices *dra.Grant
	// BlocksScaleDown is set if an autoscaler that removed the node would cost more than a restart of this pod.
	BlocksScaleDown bool
}

// Refuse sets the PodScheduled condition of a gang's pending pods. It replaces the gang's last Refuse, as a Place does.
type Refuse struct {
	Gang    workload.GangID
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
	// Capped has the surplus that a bound of its queue would keep from new nodes.
	Capped sets.Set[types.UID]
	// Together has the pods, late ones too, for which new nodes are of use only if they all get one.
	Together []*workload.Pod
}

// ReasonOf returns the reason that one of the pods is to give.
func (r Refuse) ReasonOf(pod *workload.Pod) reasons.Reason {
	if r.Capped.Has(pod.UID) {
		return reasons.QueueLimit
	}
	return r.Reason
}

// DryRun asks whether the API server would bind the pods to those nodes. The driver answers with DryRunEnded.
// The queue's gangs wait for that, so that none passes the gang. Other queues do not.
type DryRun struct {
	Queue quota.Name
	Gang  workload.GangID
	Binds []planner.Assignment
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

// GiveNotice tells pods to save their work by a deadline, and records that on them.
type GiveNotice struct {
	Eviction
	By time.Time
}

// WithdrawNotice is for pods that are not to be evicted after all.
type WithdrawNotice struct{ Pods []*workload.Pod }

// Evict gives all the pods their condition, and only then deletes them. The driver keeps trying until they are gone.
type Evict struct{ Evictions []Eviction }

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

// Deallocate takes the devices from a claim that no pod on a node uses, unless the claim has changed since.
type Deallocate struct{ Claim *resourceapi.ResourceClaim }

// Taint sets or clears the taint that keeps other schedulers off a node with held room.
type Taint struct {
	Node types.NodeName
	Held bool
}

// BlockScaleDown says whether node autoscalers must leave a node alone, since room is held there.
type BlockScaleDown struct {
	Node    types.NodeName
	Blocked bool
}

// Prefetch has the images of a gang's pods pulled on the nodes that are held for them. It replaces the
// gang's last Prefetch, and has no nodes once there is nothing to pull for.
type Prefetch struct {
	Gang  workload.GangID
	Nodes map[types.NodeName][]*workload.Pod
}

func (Place) action()          {}
func (Refuse) action()         {}
func (DryRun) action()         {}
func (GiveNotice) action()     {}
func (WithdrawNotice) action() {}
func (Evict) action()          {}
func (CheckOwner) action()     {}
func (Mark) action()           {}
func (Deallocate) action()     {}
func (Taint) action()          {}
func (BlockScaleDown) action() {}
func (Prefetch) action()       {}

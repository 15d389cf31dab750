package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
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
}

// Refuse says why a gang's waiting pods wait. It replaces the gang's last Refuse, as a Place does.
type Refuse struct {
	Gang    workload.GangID
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
}

// Eviction is the pods of one gang that must go, and why.
type Eviction struct {
	Gang    workload.GangID
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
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

func (Place) action()      {}
func (Refuse) action()     {}
func (Evict) action()      {}
func (Mark) action()       {}
func (Notify) action()     {}
func (Withdraw) action()   {}
func (Report) action()     {}
func (CheckOwner) action() {}

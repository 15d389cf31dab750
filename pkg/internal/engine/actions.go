package engine

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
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

// Evict deletes bound pods. The driver keeps trying until they are gone.
type Evict struct {
	Gang    workload.GangID
	Pods    []*workload.Pod
	Reason  reasons.Reason
	Message string
}

// Mark adds marks to a bound pod.
type Mark struct {
	Pod   *workload.Pod
	Marks workload.Marks
}

func (Place) action()  {}
func (Refuse) action() {}
func (Evict) action()  {}
func (Mark) action()   {}

package v1alpha1

import "encoding/json"

// QuarantineAnnotation is the annotation of a GPUNode in which the scheduler keeps the node's Quarantine, as JSON.
// The status belongs to the node's agent, which replaces it whole.
const QuarantineAnnotation = "muster.dev/quarantine"

// Quarantine is what the scheduler has decided about a node's failed GPUs.
// +kubebuilder:object:generate=false
type Quarantine struct {
	// GPUs are the indexes of those that get no new work.
	GPUs []int `json:"gpus,omitempty"`
	// Closed is set if the node takes no GPU work at all, because its kubelet might hand out a failed GPU.
	Closed bool `json:"closed,omitempty"`
}

// Quarantine reads the annotation. It is zero if the node reports no failed GPU, since the annotation may outlast the failure,
// and if the annotation is absent or malformed.
func (n *GPUNode) Quarantine() Quarantine {
	for _, gpu := range n.Status.GPUs {
		if gpu.Health.State != Failed {
			continue
		}
		var quarantine Quarantine
		if err := json.Unmarshal([]byte(n.Annotations[QuarantineAnnotation]), &quarantine); err != nil {
			break
		}
		return quarantine
	}
	return Quarantine{}
}

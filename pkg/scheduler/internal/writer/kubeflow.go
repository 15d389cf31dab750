package writer

import "github.com/muster-scheduler/muster/pkg/internal/core/workload"

// Kubeflow's training operator counts a running pod that is being deleted as failed, which under the restart policy Never
// fails the whole job. It finds its pods by this label, and replaces one that it cannot find once the name is free.
const kubeflowOperatorLabel = "training.kubeflow.org/operator-name"

// hidingFromKubeflow returns the labels to take off a pod before it is deleted. It is nil for a pod of any other owner.
func hidingFromKubeflow(pod *workload.Pod) edits {
	if pod.Owner.APIVersion != "kubeflow.org/v1" {
		return nil
	}
	return edits{kubeflowOperatorLabel: nil}
}

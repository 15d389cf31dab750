package writer

import (
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Kubeflow's training operator counts a running pod that is being deleted as failed, which under the restart policy Never
// fails the whole job. It finds its pods by this label, and replaces one that it cannot find once the name is free.
const kubeflowOperatorLabel = "training.kubeflow.org/operator-name"

func ownedByKubeflow(pod *workload.Pod) bool { return pod.Owner.APIVersion == "kubeflow.org/v1" }

// hidingFromKubeflow returns the labels to take off a pod before it is deleted. It is nil for a pod of any other owner.
// Unlike a Job's pod, it cannot be hidden afterwards: the operator fails the job as soon as it sees the deletion.
func hidingFromKubeflow(pod *workload.Pod) edits {
	if !ownedByKubeflow(pod) {
		return nil
	}
	return edits{kubeflowOperatorLabel: nil}
}

// showToKubeflow adds the label again, for a pod that an earlier leader hid and did not get to delete.
func showToKubeflow(pod *workload.Pod, present map[string]string, labels edits) {
	if ownedByKubeflow(pod) && present[kubeflowOperatorLabel] == "" {
		labels[kubeflowOperatorLabel] = new(strings.ToLower(pod.Owner.Kind) + "-controller")
	}
}

package writer

import (
	"testing"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func TestOnlyAHiddenPodOfKubeflowGetsItsLabelBack(t *testing.T) {
	pytorch := workload.Owner{APIVersion: "kubeflow.org/v1", Kind: "PyTorchJob"}
	for _, test := range []struct {
		owner         workload.Owner
		present, want string
	}{
		{pytorch, "", "pytorchjob-controller"},
		{pytorch, "another", ""},
		{workload.Owner{APIVersion: "batch/v1", Kind: "Job"}, "", ""},
	} {
		pod, labels := &workload.Pod{}, edits{}
		pod.Owner = test.owner
		showToKubeflow(pod, map[string]string{kubeflowOperatorLabel: test.present}, labels)
		if got := ptr.Deref(labels[kubeflowOperatorLabel], ""); got != test.want {
			t.Errorf("%+v: the label is set to %q", test, got)
		}
	}
}

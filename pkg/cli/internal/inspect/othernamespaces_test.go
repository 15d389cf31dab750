package inspect

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

func TestAResearcherIsToldNoNameOfAnotherNamespace(t *testing.T) {
	for _, c := range []struct {
		caller    onlyNamespace
		preemptor workload.GangID
		named     bool
	}{
		{"team", workload.GangID{Namespace: "team-b", Name: "secret.v2"}, false},
		{"team", workload.GangID{Namespace: "other", Name: "secret-0", Lone: "uid"}, false},
		{"team", workload.GangID{Namespace: "team", Name: "secret"}, true},
		{"", workload.GangID{Namespace: "other", Name: "secret"}, true},
	} {
		eviction := explain.Eviction{
			Gang: workload.GangID{Namespace: "team", Name: "train"}, Cause: explain.Preempted{}, For: &explain.Preemptor{Gang: c.preemptor, Queue: "serving"},
		}.Render()
		gang := &v1alpha1.Gang{Status: v1alpha1.GangStatus{
			Waiting: &v1alpha1.Waiting{Message: "waits for " + c.preemptor.Qualified() + " to leave", Victims: []string{eviction.For}},
			Notice:  new(eviction), Evictions: []v1alpha1.Eviction{eviction}, Attempts: []v1alpha1.Attempt{{Message: eviction.Message, For: eviction.For}},
		}}
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Message: eviction.Message}}}}
		objects := &overview.Objects{Gangs: []*v1alpha1.Gang{gang}, Pods: []*corev1.Pod{pod}}
		c.caller.hideOthers(objects)
		shown, err := json.Marshal(objects)
		if err != nil || strings.Contains(string(shown), "secret") != c.named || !strings.Contains(gang.Status.Notice.Message, "of queue serving") {
			t.Errorf("%q is shown %s, %v", c.caller, shown, err)
		}
	}
}

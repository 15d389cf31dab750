package planner_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// onlyNodeByPodName keeps some pods to one node each.
type onlyNodeByPodName struct {
	planner.NoRules
	only map[string]types.NodeName
}

func (r onlyNodeByPodName) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	if only := r.only[pod.Name]; only != "" && only != node {
		return &planner.Objection{Reason: "node(s) were not the pod's own"}
	}
	return nil
}

func (r onlyNodeByPodName) Assume(pod *workload.Pod, node types.NodeName) (func(), *planner.Objection) {
	return func() {}, r.Check(pod, node)
}

func TestLastPodsOfAClassGetTheOnlyNodesThatSuitThem(t *testing.T) {
	const size = 40
	whole := corev1.ResourceList{"cpu": resource.MustParse("8"), "pods": resource.MustParse("1")}
	c := cluster.New(currency.Rates{}, &effort.Meter{})
	var request planner.Request
	for i := range size {
		name := fmt.Sprintf("%02d", i)
		c.SetNode(types.NodeName(name), nil, capacity.FromList(whole))
		pod := workload.Member(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": whole["cpu"]}}}}},
		})
		pod.Traits = pod.Traits.With(workload.OutOfTree{Coupling: workload.ByFilters})
		request.Pods = append(request.Pods, planner.Member{Pod: pod})
	}
	rules := onlyNodeByPodName{only: map[string]types.NodeName{"37": "02", "38": "00", "39": "11"}}
	assignments, refusal := planner.Place(c, rules, request)
	if len(assignments) != size {
		t.Fatalf("the gang was refused: %+v", refusal)
	}
	for _, a := range assignments {
		if rules.Check(a.Pod, a.Node) != nil {
			t.Errorf("pod %s is on node %s", a.Pod.Name, a.Node)
		}
	}
}

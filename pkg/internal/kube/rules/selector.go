package rules

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// NodeSelector returns the test of a pod's node selector and required node affinity. Unlike Rules, any goroutine may use it.
// The test is nil for a pod that has gone, of which find returns nil.
func NodeSelector(find func(*workload.Pod) *corev1.Pod) func(*workload.Pod) func(*event.NodeSet) bool {
	return func(pod *workload.Pod) func(*event.NodeSet) bool {
		object := pod.Like
		if object == nil {
			object = find(pod)
		}
		if object == nil {
			return nil
		}
		required := nodeaffinity.GetRequiredNodeAffinity(object)
		return func(node *event.NodeSet) bool {
			// An affinity that cannot be parsed matches no node, as in kube-scheduler's filter.
			matches, _ := required.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: string(node.Name), Labels: node.Labels}})
			return matches
		}
	}
}

package podgroups

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var native = dialect{
	group:    schedulingv1beta1.GroupName,
	versions: []string{"v1beta1", "v1alpha3", "v1alpha2"},
	// It comes only with a restart of the API server, and no pod waits for it.
	lookEvery: time.Minute,
	scope:     "PodGroup",
	namedBy: func(pod *corev1.Pod) string {
		return ptr.Deref(ptr.Deref(pod.Spec.SchedulingGroup, corev1.PodSchedulingGroup{}).PodGroupName, "")
	},
	holdsPods: func(*podGroup) bool { return false },
	status:    nativeStatus,
}

// nativeStatus never takes back that the group was scheduled.
func nativeStatus(g *podGroup, gangs progress) status {
	condition := metav1.Condition{Type: schedulingv1beta1.PodGroupInitiallyScheduled, ObservedGeneration: g.Generation}
	if g.GroupVersionKind().Version == "v1alpha2" {
		condition.Type = "PodGroupScheduled"
	}
	switch {
	case meta.IsStatusConditionTrue(g.Status.Conditions, condition.Type):
		return g.Status
	case gangs.scheduled || gangs.finished:
		condition.Status, condition.Reason = metav1.ConditionTrue, "Scheduled"
	case gangs.waiting != nil:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, string(gangs.waiting.Reason), gangs.waiting.Message
	default:
		return g.Status
	}
	s := status{Conditions: slices.Clone(g.Status.Conditions)}
	meta.SetStatusCondition(&s.Conditions, condition)
	return s
}

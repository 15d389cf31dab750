package podgroups

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type phase string

const (
	pending   phase = "Pending"
	inqueue   phase = "Inqueue"
	running   phase = "Running"
	completed phase = "Completed"
	// unknown is Volcano's word for a group that runs below its minimum. A Volcano Job may have a policy for it.
	unknown phase = "Unknown"
)

var volcano = dialect{
	group:     "scheduling.volcano.sh",
	versions:  []string{"v1beta1"},
	lookEvery: 3 * time.Second,
	scope:     "Volcano PodGroup",
	namedBy: func(pod *corev1.Pod) string {
		return cmp.Or(pod.Annotations["scheduling.k8s.io/group-name"], pod.Annotations["scheduling.volcano.sh/group-name"])
	},
	holdsPods: func(g *podGroup) bool { return g.Status.Phase == "" || g.Status.Phase == pending },
	status:    volcanoStatus,
}

// volcanoStatus never says Pending: Muster judges a gang by its pods, so they must exist.
func volcanoStatus(g *podGroup, gangs progress) status {
	if !gangs.known && g.Status.Phase == completed {
		return g.Status
	}
	s := status{Phase: inqueue, Running: gangs.placed, Succeeded: gangs.succeeded, Failed: gangs.failed}
	condition := metav1.Condition{Type: "Scheduled", Status: metav1.ConditionTrue, Reason: "Scheduled"}
	switch {
	case gangs.finished:
		s.Phase = completed
	case gangs.scheduled:
		s.Phase = running
	case gangs.waiting != nil:
		condition.Type, condition.Reason, condition.Message = "Unschedulable", string(gangs.waiting.Reason), gangs.waiting.Message
		if gangs.placed > 0 {
			s.Phase = unknown
		}
	default:
		return s
	}
	s.Conditions = slices.DeleteFunc(slices.Clone(g.Status.Conditions), func(c metav1.Condition) bool { return c.Type != condition.Type })
	meta.SetStatusCondition(&s.Conditions, condition)
	return s
}

package overview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// maxMembers is how many pods a Gang object names.
const maxMembers = 256

// Truncated reports whether a gang may have pods that its object does not name.
func Truncated(status *v1alpha1.GangStatus) bool {
	return len(status.Subject.Members) >= maxMembers && !status.Phase.Ended()
}

// Membership finds the Gang object of a pod.
type Membership struct {
	// byMember has, for each pod's name, the objects that name it. byController goes by the UIDs of the pods' owners.
	byMember     map[types.NamespacedName][]*v1alpha1.Gang
	byController map[types.UID][]*v1alpha1.Gang
	// truncated has, by namespace, the objects that have more pods than they name.
	truncated map[string][]*v1alpha1.Gang
}

// NewMembership indexes the objects.
func NewMembership(gangs []*v1alpha1.Gang) *Membership {
	m := &Membership{map[types.NamespacedName][]*v1alpha1.Gang{}, map[types.UID][]*v1alpha1.Gang{}, map[string][]*v1alpha1.Gang{}}
	for _, gang := range gangs {
		for _, name := range gang.Status.Subject.Members {
			key := types.NamespacedName{Namespace: gang.Namespace, Name: name}
			m.byMember[key] = append(m.byMember[key], gang)
		}
		for _, uid := range gang.Status.Subject.Controllers {
			m.byController[uid] = append(m.byController[uid], gang)
		}
		if Truncated(&gang.Status) {
			m.truncated[gang.Namespace] = append(m.truncated[gang.Namespace], gang)
		}
	}
	return m
}

// Of returns nil if no object stands for the pod, or if it is not clear which does.
func (m *Membership) Of(pod *corev1.Pod) *v1alpha1.Gang {
	var controller types.UID
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		controller = owner.UID
	}
	var named *v1alpha1.Gang
	for _, gang := range m.byMember[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] {
		switch {
		case !gang.Status.Phase.Ended():
			return gang
		case !wasIn(pod, gang):
		case named == nil || gang.Status.PhaseSince.After(named.Status.PhaseSince.Time):
			named = gang
		}
	}
	switch {
	case named != nil:
		return named
	case Ended(pod): // An object names only the pods that it has now, or had last.
		return only(m.byController[controller], func(gang *v1alpha1.Gang) bool { return gang.Namespace == pod.Namespace })
	}
	return m.amongTruncated(pod, controller)
}

// wasIn tells a pod of a gang that has ended from a new pod of the same name.
func wasIn(pod *corev1.Pod, ended *v1alpha1.Gang) bool {
	return (Ended(pod) || pod.DeletionTimestamp != nil) && !pod.CreationTimestamp.After(ended.Status.PhaseSince.Time)
}

func (m *Membership) amongTruncated(pod *corev1.Pod, controller types.UID) *v1alpha1.Gang {
	candidates := m.truncated[pod.Namespace]
	if len(candidates) == 0 {
		return nil
	}
	controls := func(gang *v1alpha1.Gang) bool { return slices.Contains(gang.Status.Subject.Controllers, controller) }
	if gang := only(candidates, controls); gang != nil {
		return gang
	}
	name, controlled := workload.Member(pod).GangName, slices.ContainsFunc(candidates, controls)
	return only(candidates, func(gang *v1alpha1.Gang) bool {
		return gang.Status.Subject.Name == name && (!controlled || controls(gang))
	})
}

// only returns the one gang that matches, or nil if none or several do.
func only(gangs []*v1alpha1.Gang, matches func(*v1alpha1.Gang) bool) (found *v1alpha1.Gang) {
	for _, gang := range gangs {
		switch {
		case !matches(gang):
		case found != nil:
			return nil
		default:
			found = gang
		}
	}
	return found
}

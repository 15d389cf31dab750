package workload

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// Sharing is what bears on a pod as a claimant or a victim.
type Sharing struct {
	Labels labels.Set
	// Product is set if the pod accepts one GPU product only.
	Product share.Product
	// Polite is set by preemptionPolicy Never.
	Polite bool
	// Lifetime is activeDeadlineSeconds, or 0.
	Lifetime time.Duration

	// Started and Notice come from the pod's status, which its owner cannot write.
	Started time.Time
	// Notice is the deadline of a pod that has been chosen for eviction.
	Notice time.Time
	// Answered is set once the pod says that it has saved its work.
	Answered bool
}

func readSharing(pod *corev1.Pod) Sharing {
	s := Sharing{
		Labels:   pod.Labels,
		Product:  tiedProduct(&pod.Spec),
		Polite:   ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever,
		Lifetime: time.Duration(ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0)) * time.Second,
		Started:  pod.CreationTimestamp.Time,
	}
	_, s.Answered = keys.CheckpointDone.Lookup(pod)
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodScheduled && !condition.LastTransitionTime.IsZero():
			s.Started = condition.LastTransitionTime.Time
		case condition.Type == reasons.Evicting:
			s.Notice = condition.LastProbeTime.Time
		}
	}
	return s
}

func tiedProduct(spec *corev1.PodSpec) share.Product {
	if product := spec.NodeSelector[share.ProductLabel]; product != "" {
		return share.Product(product)
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return ""
	}
	// Of several terms any one may hold, so only a lone term ties the pod.
	if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil && len(required.NodeSelectorTerms) == 1 {
		for _, match := range required.NodeSelectorTerms[0].MatchExpressions {
			if match.Key == share.ProductLabel && match.Operator == corev1.NodeSelectorOpIn && len(match.Values) == 1 {
				return share.Product(match.Values[0])
			}
		}
	}
	return ""
}

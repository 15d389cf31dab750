package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Sharing is what bears on a pod as a preemptor or a victim.
type Sharing struct {
	Labels labels.Set
	// Products are the GPU products that the pod accepts, if it names any. Product is set if that is one.
	Products []currency.Product
	Product  currency.Product
	// NeverPreempts is set by preemptionPolicy Never.
	NeverPreempts bool
	// Lifetime is activeDeadlineSeconds, or 0.
	Lifetime time.Duration

	// Started and Notice come from the pod's status, which its owner cannot write.
	Started time.Time
	// Notice is the deadline of a pod that has been chosen for eviction.
	Notice time.Time
	// Ready is when the pod last became ready, or zero while it is not.
	Ready time.Time
	// Underused is the reason of that condition, while it is true.
	Underused reasons.Reason
	// Answered is set once the pod says that it has saved its work.
	Answered bool
	// Saved is when the pod says that it last saved, or zero if it does not say.
	Saved time.Time
	// Preemption is another scheduler's word that it is preempting the pod, if one is.
	Preemption string
}

func readSharing(pod *corev1.Pod) Sharing {
	s := Sharing{
		Labels:        pod.Labels,
		Products:      tiedProducts(&pod.Spec),
		NeverPreempts: ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever,
		Lifetime:      time.Duration(ptr.Deref(pod.Spec.ActiveDeadlineSeconds, 0)) * time.Second,
		Started:       pod.CreationTimestamp.Time,
	}
	if len(s.Products) == 1 {
		s.Product = s.Products[0]
	}
	_, s.Answered = keys.CheckpointDone.Lookup(pod)
	s.Saved, _ = readSaved(pod) // A pod that runs cannot be refused, so its slip counts as silence.
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodScheduled && !condition.LastTransitionTime.IsZero():
			s.Started = condition.LastTransitionTime.Time
		case condition.Type == corev1.PodReady:
			s.Ready = cmp.Or(condition.LastTransitionTime.Time, pod.CreationTimestamp.Time)
		case condition.Type == reasons.Underused:
			s.Underused = reasons.Reason(condition.Reason)
		case condition.Type == corev1.DisruptionTarget && condition.Reason == corev1.PodReasonPreemptionByScheduler:
			s.Preemption = cmp.Or(condition.Message, condition.Reason)
		case condition.Type == reasons.Evicting:
			s.Notice = condition.LastProbeTime.Time
		}
	}
	return s
}

// readSaved takes an empty value for none, so that a template can hold the key's place.
func readSaved(pod *corev1.Pod) (saved time.Time, wellFormed bool) {
	text, _ := keys.CheckpointSaved.Lookup(pod)
	text = strings.TrimSpace(text)
	if text == "" {
		return saved, true
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds < maxUnixSeconds {
		return time.Unix(int64(seconds), 0), true
	}
	saved, err := time.Parse(time.RFC3339, text)
	return saved, err == nil
}

// maxUnixSeconds is low enough that milliseconds are not taken for a time far in the future.
const maxUnixSeconds = 1e11

func tiedProducts(spec *corev1.PodSpec) (products []currency.Product) {
	if product := spec.NodeSelector[currency.ProductLabel]; product != "" {
		return []currency.Product{currency.ProductOf(product)}
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	// Of several terms any one may hold, so only a lone term ties the pod.
	if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil && len(required.NodeSelectorTerms) == 1 {
		for _, match := range required.NodeSelectorTerms[0].MatchExpressions {
			if match.Key == currency.ProductLabel && match.Operator == corev1.NodeSelectorOpIn {
				for _, value := range match.Values {
					products = append(products, currency.ProductOf(value))
				}
				slices.Sort(products)
				return slices.Compact(products)
			}
		}
	}
	return nil
}

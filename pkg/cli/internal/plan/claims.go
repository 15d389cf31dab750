package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// makeClaims gives a new pod a claim from each of its templates that exists. The engine keeps the devices that it then plans, so they are never written.
func (s *simulation) makeClaims(pod *corev1.Pod) {
	for _, entry := range pod.Spec.ResourceClaims {
		if entry.ResourceClaimTemplateName == nil {
			continue
		}
		if template := find[*resourceapi.ResourceClaimTemplate](s.objects, pod.Namespace, *entry.ResourceClaimTemplateName); template != nil {
			uid := expand.UID(pod.UID, entry.Name, s.Now().UnixNano())
			claim := &resourceapi.ResourceClaim{Spec: template.Spec.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: pod.Name + "-" + entry.Name + "-" + string(uid[:5]), UID: uid,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
			}}
			pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
			s.setClaim(claim)
		}
	}
}

func (s *simulation) setClaim(claim *resourceapi.ResourceClaim) {
	s.objects.put(claim)
	s.Send(event.ClaimSet{Name: nameOf(claim), Claim: claim})
}

// removeFromClaims deletes the claims of a pod that has gone, and takes it out of those that it shared.
func (s *simulation) removeFromClaims(pod *corev1.Pod) {
	named := workload.Occupant(pod).Claims
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		named = append(named, workload.Claim{Name: extended.ResourceClaimName})
	}
	for _, entry := range named {
		switch claim := find[*resourceapi.ResourceClaim](s.objects, pod.Namespace, entry.Name); {
		case claim == nil:
		case metav1.IsControlledBy(claim, pod):
			s.Send(event.ClaimSet{Name: nameOf(claim)})
		case slices.Contains(claim.Finalizers, resourceapi.Finalizer): // Devices that no scheduler gave are not taken back.
			s.reserve(claim, slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(user resourceapi.ResourceClaimConsumerReference) bool { return user.UID == pod.UID }))
		}
	}
}

// reserve leaves a claim to those users, and with none takes its devices back.
func (s *simulation) reserve(claim *resourceapi.ResourceClaim, users []resourceapi.ResourceClaimConsumerReference) {
	claim = claim.DeepCopy()
	claim.Status.ReservedFor, claim.ResourceVersion = users, claim.ResourceVersion+"0"
	if len(users) == 0 {
		claim.Status.Allocation = nil
	}
	s.setClaim(claim)
}

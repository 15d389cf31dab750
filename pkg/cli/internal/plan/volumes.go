package plan

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
)

// addVolumeClaim gives a new claim the default class, and a volume unless that is left to the scheduler.
// It reports whether the volume has yet to be provisioned, so that nobody can tell where it will be.
func addVolumeClaim(s objects, claim *corev1.PersistentVolumeClaim) (guessed bool) {
	coredefaults.SetObjectDefaults_PersistentVolumeClaim(claim)
	claim.UID, claim.ResourceVersion = expand.UID("claim", nameOf(claim)), "1"
	s.put(claim)
	class := find[*storagev1.StorageClass](s, "", volume.GetPersistentVolumeClaimClass(claim))
	if !volume.PersistentVolumeClaimHasClass(claim) {
		for _, candidate := range all[*storagev1.StorageClass](s) {
			if storageutil.IsDefaultAnnotation(candidate.ObjectMeta) && (class == nil || candidate.CreationTimestamp.After(class.CreationTimestamp.Time)) {
				class = candidate
			}
		}
	}
	if class != nil {
		claim.Spec.StorageClassName = &class.Name
	}
	bound := find[*corev1.PersistentVolume](s, "", claim.Spec.VolumeName)
	if claim.Spec.VolumeName == "" {
		late := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
		// Its only error is of a selector that does not parse, and such a claim stays unbound.
		bound, _ = volume.FindMatchingVolume(claim, all[*corev1.PersistentVolume](s), nil, nil, late, true)
		guessed = bound == nil && !late && class != nil && class.Provisioner != volume.NotSupportedProvisioner
		if guessed {
			bound = &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), ResourceVersion: "1"}}
		}
	}
	if bound != nil {
		bound = bound.DeepCopy()
		bound.Spec.ClaimRef, bound.Status.Phase = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}, corev1.VolumeBound
		claim.Spec.VolumeName, claim.Status.Phase = bound.Name, corev1.ClaimBound
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
		s.put(bound)
	}
	return guessed
}

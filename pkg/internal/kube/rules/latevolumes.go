package rules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// lateVolumes judges the volume claims that a late pod will get from templates. kube-scheduler's plugins can only judge claims that exist.
// It reads the listers that VolumeBinding has started, and none of them can fail but for an object that is not there.
type lateVolumes struct {
	informers.SharedInformerFactory
}

var noVolume = planner.Objection{Reason: "node(s) had no volume for a pod that comes late", ToVolumes: true}

// mountExisting adds the claims that an earlier pod of the same name has left, for kube-scheduler's plugins to judge.
func (l lateVolumes) mountExisting(like *corev1.Pod, claims []corev1.PersistentVolumeClaim) {
	for i, claim := range claims {
		if l.claim(claim.Namespace, claim.Name) != nil {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			like.Spec.Volumes = append(slices.Clip(like.Spec.Volumes), corev1.Volume{Name: fmt.Sprint("late-claim-", i), VolumeSource: source})
		}
	}
}

func (l lateVolumes) claim(namespace, name string) *corev1.PersistentVolumeClaim {
	claim, _ := l.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(namespace).Get(name)
	return claim
}

// checkLateVolumes objects unless the node has, or could be given, a volume for each claim of the placeholders that would be on it.
// Claims that exist take theirs first, so an actual pod may be refused for the sake of a placeholder that was planned before it.
func (r *Rules) checkLateVolumes(pod *workload.Pod, t *trial, node fwk.NodeInfo) *planner.Objection {
	if len(pod.VolumeClaims)+len(r.lateClaims) == 0 || !slices.Contains(r.filters[pod.Profile], names.VolumeBinding) {
		return nil
	}
	l := lateVolumes{t.framework.SharedInformerFactory()}
	late, unbound := slices.Clone(pod.VolumeClaims), l.unbound(t.pod)
	for _, other := range node.GetPods() {
		late, unbound = append(late, r.lateClaims[other.GetPod().UID]...), append(unbound, l.unbound(other.GetPod())...)
	}
	late = slices.DeleteFunc(late, func(claim corev1.PersistentVolumeClaim) bool { return l.claim(claim.Namespace, claim.Name) != nil })
	if len(late) == 0 {
		return nil
	}
	all, _ := l.Core().V1().PersistentVolumes().Lister().List(labels.Everything())
	taken := map[string]*corev1.PersistentVolume{}
	for i, claim := range unbound {
		if slices.Index(unbound, claim) == i { // Pods may share one.
			l.provide(*claim, node.Node(), all, taken)
		}
	}
	for _, claim := range late {
		provided := l.provide(claim, node.Node(), all, taken)
		if !provided {
			return &noVolume
		}
	}
	return nil
}

// unbound lists a pod's claims that have no volume yet.
func (l lateVolumes) unbound(pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		claim := l.claim(pod.Namespace, v.PersistentVolumeClaim.ClaimName)
		if claim != nil && claim.Spec.VolumeName == "" {
			claims = append(claims, claim)
		}
	}
	return claims
}

// provide reports whether the claim would get a volume that the node can reach. One that exists is added to taken.
func (l lateVolumes) provide(claim corev1.PersistentVolumeClaim, node *corev1.Node, all []*corev1.PersistentVolume, taken map[string]*corev1.PersistentVolume) bool {
	classes := l.Storage().V1().StorageClasses().Lister()
	class, _ := classes.Get(volume.GetPersistentVolumeClaimClass(&claim))
	if !volume.PersistentVolumeClaimHasClass(&claim) {
		class, _ = volumeutil.GetDefaultClass(classes)
	}
	if class != nil {
		claim.Spec.StorageClassName = &class.Name
	}
	// The only error is of a selector that does not parse, and such a claim matches no volume.
	match, _ := volume.FindMatchingVolume(&claim, all, node, taken, true, true)
	if match != nil {
		taken[match.Name] = match
		return true
	}
	return class != nil && class.Provisioner != volume.NotSupportedProvisioner &&
		corehelper.MatchTopologySelectorTerms(class.AllowedTopologies, node.Labels) && l.hasCapacity(class, claim, node)
}

// hasCapacity is true unless the class's driver reports its capacity, and has too little for the node.
func (l lateVolumes) hasCapacity(class *storagev1.StorageClass, claim corev1.PersistentVolumeClaim, node *corev1.Node) bool {
	driver, _ := l.Storage().V1().CSIDrivers().Lister().Get(class.Provisioner)
	waits := ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if !waits || driver == nil || !ptr.Deref(driver.Spec.StorageCapacity, false) {
		return true
	}
	reports, _ := l.Storage().V1().CSIStorageCapacities().Lister().List(labels.Everything())
	return slices.ContainsFunc(reports, func(report *storagev1.CSIStorageCapacity) bool {
		largest := report.MaximumVolumeSize
		if largest == nil {
			largest = report.Capacity
		}
		if report.StorageClassName != class.Name || largest == nil || largest.Cmp(*claim.Spec.Resources.Requests.Storage()) < 0 {
			return false
		}
		selector, err := metav1.LabelSelectorAsSelector(report.NodeTopology)
		return err == nil && selector.Matches(labels.Set(node.Labels))
	})
}

package kinds

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

var claimTemplateKind = schema.GroupKind{Group: resourceapi.GroupName, Kind: "ResourceClaimTemplate"}

// addClaims gives late pods the volumes and resource claims of that spec, and the claims that a StatefulSet makes from templates.
func addClaims(late *workload.Late, from *corev1.PodSpec, templates []corev1.PersistentVolumeClaim) {
	for _, template := range templates {
		late.VolumeTemplates = append(late.VolumeTemplates, workload.VolumeTemplate{Name: template.Name, Claim: template})
	}
	for _, volume := range from.Volumes {
		switch {
		case slices.ContainsFunc(templates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == volume.Name }):
			// The template takes the volume's place.
		case volume.PersistentVolumeClaim != nil:
			late.Like.Spec.Volumes = append(late.Like.Spec.Volumes, volume)
		case volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil:
			template := volume.Ephemeral.VolumeClaimTemplate
			late.VolumeTemplates = append(late.VolumeTemplates, workload.VolumeTemplate{Claim: corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}})
		}
	}
	for _, entry := range from.ResourceClaims {
		switch {
		case entry.ResourceClaimName != nil:
			late.Claims = append(late.Claims, workload.LateClaim{Claim: workload.Claim{Name: *entry.ResourceClaimName}})
		case entry.ResourceClaimTemplateName != nil:
			late.Claims = append(late.Claims, workload.LateClaim{Claim: workload.Claim{Template: *entry.ResourceClaimTemplateName}})
		}
	}
}

// likeItself describes further pods of the pod's own template.
func (d *deriver) likeItself() *workload.Late {
	late := &workload.Late{Resource: corev1.ResourcePods, Like: likeness(d.pod, nil)}
	addClaims(late, &d.pod.Spec, nil)
	return late
}

// readClaimTemplates looks up the devices that late pods will ask for. Its only error is ErrPending.
// A template that is missing holds the gang, as it would hold the pod. One that may not be read is left out.
func (d *deriver) readClaimTemplates(late *workload.Late) error {
	var claims []workload.LateClaim
	for _, claim := range late.Claims {
		var err error
		if claim.Template != "" {
			claim.Spec, err = d.claimTemplate(claim.Template)
		}
		switch {
		case errors.Is(err, ErrPending):
			return ErrPending
		case err == nil || errors.Is(err, ErrMissing):
			claims = append(claims, claim)
		default:
			d.warn("ResourceClaimTemplate %.253s %v, so no devices are held for the pods that come late", claim.Template, err)
		}
	}
	late.Claims = claims
	return nil
}

func (d *deriver) claimTemplate(name string) (*resourceapi.ResourceClaimSpec, error) {
	object, err := d.store(Reference{GroupKind: claimTemplateKind, Versions: []string{resourceapi.SchemeGroupVersion.Version}, Namespace: d.pod.Namespace, Name: name})
	if err != nil {
		return nil, err
	}
	content, _, err := unstructured.NestedMap(object.Content, "spec", "spec")
	spec := &resourceapi.ResourceClaimSpec{}
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, spec)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return spec, nil
}

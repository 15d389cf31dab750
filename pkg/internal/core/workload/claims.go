package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
)

// Claim names one of a pod's resource claims.
type Claim struct {
	// Name is empty until the claim has been made from its template.
	Name, Template string
}

func readClaims(pod *corev1.Pod) (claims []Claim) {
	for _, entry := range pod.Spec.ResourceClaims {
		var claim Claim
		switch name, _, _ := resourceclaim.Name(pod, &entry); {
		case name != nil:
			claim.Name = *name
		case entry.ResourceClaimTemplateName != nil && !slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == entry.Name }):
			claim.Template = *entry.ResourceClaimTemplateName
		default:
			continue // The controller found that no claim is needed.
		}
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// Equipped returns the pod with those needs for devices, which are then part of its shape and class.
func (p *Pod) Equipped(devices *dra.Ask) *Pod {
	if p.bare != nil {
		p = p.bare
	}
	if devices == nil {
		return p
	}
	equipped := *p
	equipped.bare, equipped.Devices = p, devices
	equipped.Shape += capacity.Shape(fmt.Sprint("devices=", devices.Key))
	equipped.Traits.Class ^= Class(devices.Key)
	return &equipped
}

// kind is the pod's class, whatever has become of its claims so far, whatever out-of-tree plugins make of it, and whichever node it is pinned to.
func (p *Pod) kind() Class {
	if p.bare == nil {
		return p.Traits.Class ^ p.Traits.outOfTree.class() ^ p.Traits.pin
	}
	return p.bare.kind() ^ Class(p.Devices.Kind)
}

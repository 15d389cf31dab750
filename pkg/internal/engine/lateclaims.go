package engine

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// giveClaims gives a new placeholder the resource claims that its pod will have, and returns those that it has made for that.
// These exist only in the engine, under names that no object can have.
func (e *Engine) giveClaims(p *workload.Pod, late workload.Late) (made []types.NamespacedName) {
	for i, claim := range late.Claims {
		if claim.Spec != nil {
			name := types.NamespacedName{Namespace: p.Namespace, Name: fmt.Sprintf("(%s to come, %s/%d)", claim.Template, p.UID, i)}
			e.setClaim(ClaimSet{name, &resourceapi.ResourceClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, UID: types.UID(name.Name)},
				Spec:       *claim.Spec,
			}})
			claim.Name, made = name.Name, append(made, name)
		}
		p.Claims = append(slices.Clip(p.Claims), claim.Claim)
	}
	return made
}

// dropClaims forgets the claims that were made for a placeholder which has gone.
func (e *Engine) dropClaims(p *pod) {
	for _, name := range p.madeClaims {
		e.setClaim(ClaimSet{Name: name})
	}
}

// takePlannedAhead lists the placeholders that have the planned devices of a claim which a waiting pod names. No bind is going to
// write that plan, so they must be placed again together with the pod. That is done once for each pod, which may find no room.
func takePlannedAhead(live []*pod) []*pod {
	wanted := map[gpu.ClaimID]bool{}
	for _, p := range live {
		first := !p.isPlaceholder() && p.state == waiting && !p.Gated && !p.replanned
		for _, c := range p.claims {
			if c.planned && first {
				wanted[c.id], p.replanned = true, true
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(live), func(p *pod) bool {
		return !p.isPlaceholder() || !p.holdsNode() || !slices.ContainsFunc(p.claims, func(c *deviceClaim) bool { return wanted[c.id] })
	})
}

package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Late is the pods of a role that are created only once the gang runs.
type Late struct {
	Role Role
	// Amount is how much of Resource the role's pods request in the end, those that are not late included.
	Resource corev1.ResourceName
	Amount   int64
	// Like is what one of them is expected to be. It has the volumes that name a claim, and no resource claims.
	Like            *corev1.Pod
	Claims          []LateClaim
	VolumeTemplates []VolumeTemplate
	// StatefulSet is the one that will create them, if any does. Their ranks are then its ordinals, from FirstRank.
	StatefulSet string
	FirstRank   Rank
	// Series is empty where it is that of the gang's other members.
	Series      Series
	SegmentSize SegmentSize
}

// LateClaim is a resource claim of a pod that does not exist yet.
type LateClaim struct {
	Claim
	// Spec is that of the Template. It is nil if that does not exist.
	Spec *resourceapi.ResourceClaimSpec
}

// VolumeTemplate is a volume claim that each late pod gets for itself.
type VolumeTemplate struct {
	// Name is that of a StatefulSet's template. It is empty for an ephemeral volume, whose claim is always new.
	Name  string
	Claim corev1.PersistentVolumeClaim
}

// Placeholder returns a pod that takes up the room of a late one, in the gang of a member. The caller names it.
func (l Late) Placeholder(member *Pod) *Pod {
	p := Occupant(l.Like)
	p.Like, p.Grace = l.Like, 0
	p.Traits, p.Sharing = readTraits(&l.Like.Spec, p.Requests), readSharing(l.Like)
	if len(l.VolumeTemplates) > 0 {
		// To the planner, a claim that is made from a template is like that of an ephemeral volume.
		spec := l.Like.Spec
		spec.Volumes = append(slices.Clip(spec.Volumes), corev1.Volume{VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}})
		p.Traits = readTraits(&spec, p.Requests)
	}
	p.Traits = p.Traits.With(member.Traits.outOfTree.forPlaceholder())
	p.Namespace, p.Gang, p.Owner, p.Series, p.Created = member.Namespace, member.Gang, member.Owner, cmp.Or(l.Series, member.Series), member.Created
	p.OwnSegmentSize = l.SegmentSize
	p.Priority, p.NeverPreempts, p.Lifetime, p.Profile, p.Role = member.Priority, member.NeverPreempts, member.Lifetime, member.Profile, l.Role
	p.followTopology(member)
	return p
}

// VolumeClaims returns the claims that the late pod of that rank gets from templates. Those of a StatefulSet have
// the names that its controller gives, since they may be left from an earlier pod. The others have no name.
func (l Late) VolumeClaims(rank Rank) []corev1.PersistentVolumeClaim {
	var claims []corev1.PersistentVolumeClaim
	for _, template := range l.VolumeTemplates {
		claim := template.Claim
		claim.Namespace, claim.Name = l.Like.Namespace, ""
		if template.Name != "" && l.StatefulSet != "" {
			claim.Name = fmt.Sprintf("%s-%s-%d", template.Name, l.StatefulSet, rank)
		}
		claims = append(claims, claim)
	}
	return claims
}

// Resembles reports whether the two describe the same pods, in whatever number.
func (l Late) Resembles(other Late) bool {
	return l.Role == other.Role && l.StatefulSet == other.StatefulSet && l.FirstRank == other.FirstRank &&
		l.Series == other.Series && l.SegmentSize == other.SegmentSize &&
		(l.Like == other.Like || equality.Semantic.DeepEqual(&l.Like.Spec, &other.Like.Spec)) &&
		equality.Semantic.DeepEqual(l.Claims, other.Claims) && equality.Semantic.DeepEqual(l.VolumeTemplates, other.VolumeTemplates)
}

// Each is what one late pod adds to Amount. It is 0 if that has none of the resource.
func (l Late) Each() int64 { return requestsOf(l.Like)[l.Resource] }

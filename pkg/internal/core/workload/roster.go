package workload

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
)

// Scope tells apart gangs of one name that different workloads or schedulers declare. It is empty under keys.Gang,
// until a second workload uses the name: see GangID.Split.
type Scope string

// Series is the pods among which a rank counts. Where it is empty, those are the pods of one role and owner.
type Series string

// SegmentSize is the length of a pod's own segment, in a gang whose roles differ in that. It is 0 where the gang's holds,
// and negative for a pod that is in no segment.
type SegmentSize int

// Derivation is what a pod's owners, and other schedulers' markers, come to. Its zero value adds nothing to the pod.
type Derivation struct {
	// Keys stand in for the pod's own. An empty value hides the pod's.
	Keys   map[keys.Key]string
	Scope  Scope
	Roster *Roster
	// Finished is how many pods the pod's own controller counts as succeeded, where no Roster says so.
	Finished int
	// JobFailures is how many failed pods the pod's Job has counted, if a Job is its controller.
	JobFailures int
	// Rank counts only if Ranked is set.
	Rank        Rank
	Ranked      bool
	Series      Series
	SegmentSize SegmentSize
	Subgroups   []Subgroup
	// Priority, if set, is that of the pod's group, and stands in for the pod's own. NeverPreempts is the group's too.
	Priority      *int32
	NeverPreempts bool
	// Workload is the owner that recreates the gang's pods, where that is not the pod's own.
	Workload Owner
	// Origin is zero unless the pod has an owner of a known kind.
	Origin  Origin
	Replica Replica
	Lineup  *Lineup
	// Peer describes the other pods of the pod's revision, where a rolling update may have yet to create them.
	Peer  *Late
	Fault error
}

// Roster is what a workload says of its whole gang, as of now. It is never changed once made.
type Roster struct {
	// Of is equal for the pods of one workload.
	Of        Scope
	Size      int
	RoleSizes map[Role]int
	// Finished counts the members that have succeeded, whether or not their pods still exist.
	Finished Headcount
	// Late pods are not part of Size. Unless Dispensable is set they are of the minimum, once they have all come.
	Late        []Late
	Dispensable bool
	// Revision is set by a workload that replaces the whole gang at an update. Pods that differ in it never run as one gang.
	Revision string
}

// Kin is the gang that a pod which was bound alone, or under another name, would be in, if it came now.
type Kin struct {
	Gang GangID
	Role Role
}

// Same reports whether the two ask for the same pods. Either may be nil.
func (r *Roster) Same(other *Roster) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Size == other.Size && maps.Equal(r.RoleSizes, other.RoleSizes) && maps.Equal(r.Finished, other.Finished) &&
		slices.EqualFunc(r.Late, other.Late, func(a, b Late) bool { return a.Amount == b.Amount && a.Resembles(b) })
}

// Follow takes the sizes from a roster, unless a member has stated one. Sizes that a gang has started with only ever fall:
// a workload that grows adds surplus, and one that shrinks must not look broken.
func (s *Spec) Follow(r *Roster) {
	switch {
	case r == nil:
	case s.Size == 0:
		stated := s.RoleSizes
		s.Size, s.Derived, s.RoleSizes = r.Size, true, maps.Clone(r.RoleSizes)
		if s.RoleSizes == nil {
			s.RoleSizes = stated
		}
		maps.Copy(s.RoleSizes, stated)
	case s.Derived:
		s.lower(r.Size, r.RoleSizes)
	}
}

func (s *Spec) lower(size int, roles map[Role]int) {
	s.Size = min(s.Size, size)
	if len(roles) == 0 {
		return
	}
	lowered := map[Role]int{}
	for role, agreed := range s.RoleSizes {
		if least := min(agreed, roles[role]); least > 0 {
			lowered[role] = least
		}
	}
	s.RoleSizes = lowered
}

func requestsOf(pod *corev1.Pod) capacity.Resources {
	// A resize in progress, of a container or of the whole pod, holds the larger of the old and the new request.
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	requests := capacity.FromList(resourcehelper.PodRequests(pod, options))
	requests[corev1.ResourcePods] = 1
	return requests
}

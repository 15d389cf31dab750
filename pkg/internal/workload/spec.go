package workload

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
)

// MaxClasses bounds the time that one gang can take to plan.
const MaxClasses = 128

// Spec is what the members of a gang agree on.
type Spec struct {
	Profile     Profile
	Size        int
	RoleSizes   map[Role]int
	SegmentSize int
	Topology    fabric.Constraints
}

// Agree merges the members' settings. A member that leaves a key out follows those that set it.
// The error names the key and the value at fault.
func Agree(members []*Pod) (Spec, error) {
	if len(members) > keys.MaxGangSize {
		return Spec{}, fmt.Errorf("more than %d pods carry %s=%q, and a gang may have no more", keys.MaxGangSize, keys.Gang, members[0].Gang.Name)
	}
	var spec Spec
	classes := sets.New[Class]()
	for _, pod := range members {
		if pod.Node == "" && classes.Insert(pod.Traits.Class).Len() > MaxClasses {
			return Spec{}, fmt.Errorf("its pods have more than %d different sets of requests and node rules, and a gang may have no more", MaxClasses)
		}
		set := pod.Settings
		roleSize := spec.RoleSizes[set.Role]
		err := cmp.Or(
			pod.Fault,
			merge(pod, "schedulerName", &spec.Profile, pod.Profile),
			merge(pod, keys.GangSize, &spec.Size, set.Size),
			merge(pod, keys.RoleSize, &roleSize, set.RoleSize),
			merge(pod, keys.SegmentSize, &spec.SegmentSize, set.SegmentSize),
			merge(pod, keys.TopologyRequired, &spec.Topology.Required, set.Topology.Required),
			merge(pod, keys.TopologyPreferred, &spec.Topology.Preferred, set.Topology.Preferred),
			merge(pod, keys.SegmentTopology, &spec.Topology.Segment, set.Topology.Segment),
		)
		if err != nil {
			return Spec{}, err
		}
		if roleSize > 0 {
			if spec.RoleSizes == nil {
				spec.RoleSizes = map[Role]int{}
			}
			spec.RoleSizes[set.Role] = roleSize
		}
	}
	if err := spec.complete(); err != nil {
		return Spec{}, err
	}
	return spec, nil
}

func merge[T int | Profile | fabric.Key](pod *Pod, key keys.Key, agreed *T, value T) error {
	var unset T
	switch {
	case value == unset:
	case *agreed == unset:
		*agreed = value
	case *agreed != value:
		return fmt.Errorf(`members disagree on %s: it is "%v" on pod %s and "%v" on another`, key, value, pod.Name, *agreed)
	}
	return nil
}

func (s Spec) complete() error {
	switch {
	case s.Size == 0:
		return fmt.Errorf("%s is set, but no member has %s", keys.Gang, keys.GangSize)
	case s.SegmentSize > 0 && s.Topology.Segment == "":
		return fmt.Errorf(`%s is "%d", but no member has %s`, keys.SegmentSize, s.SegmentSize, keys.SegmentTopology)
	case s.SegmentSize == 0 && s.Topology.Segment != "":
		return fmt.Errorf("%s is %q, but no member has %s", keys.SegmentTopology, s.Topology.Segment, keys.SegmentSize)
	}
	return nil
}

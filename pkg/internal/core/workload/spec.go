package workload

import (
	"cmp"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// MaxClasses bounds the time that one gang can take to plan.
const MaxClasses = 128

// Preemptible is a gang's word on being evicted. Without one, it may be where the queues' rules allow.
type Preemptible string

const (
	// Never is evicted for no other work, and so never runs above quota.
	Never Preemptible = "false"
	// Freely may also fill nodes that are held for another gang, until they are needed.
	Freely Preemptible = "true"
)

// Links says whether the GPUs of each pod must share NVLink.
type Links string

// The values of keys.GPULinks.
const (
	LinksPreferred Links = "preferred"
	LinksRequired  Links = "required"
)

// Spec is what one pod asks for its gang, or what the members agree on. A zero field is not set.
// Its JSON is stored on pods.
type Spec struct {
	Profile   Profile      `json:"-"`
	Size      int          `json:"size,omitempty"`
	RoleSizes map[Role]int `json:"roleSizes,omitempty"`
	// Derived is set where the sizes are those of a Roster.
	Derived     bool `json:"derived,omitempty"`
	SegmentSize int  `json:"segmentSize,omitempty"`
	// InnerSegments lie within those of SegmentSize, longest first.
	InnerSegments  []Segment       `json:"innerSegments,omitempty"`
	Topology       Topology        `json:"topology,omitzero"`
	RoleTopologies map[Role]Levels `json:"roleTopologies,omitempty"`
	Split          Split           `json:"split,omitempty"`
	Links          Links           `json:"links,omitempty"`

	Queue             quota.Name      `json:"queue,omitempty"`
	Preemptible       Preemptible     `json:"preemptible,omitempty"`
	Runtime           metav1.Duration `json:"runtime,omitzero"`
	CheckpointTimeout metav1.Duration `json:"checkpointTimeout,omitzero"`
	ReadyTimeout      metav1.Duration `json:"readyTimeout,omitzero"`
	// TimeLimit is the one that a bound pod's gang started with, be it the queue's default.
	TimeLimit metav1.Duration `json:"timeLimit,omitzero"`
	User      quota.User      `json:"user,omitempty"`
}

// Agree merges the members' settings into what was agreed before. A member that leaves a key out
// follows those that set it. The error names the key and the value at fault.
func Agree(before Spec, members []*Pod) (Spec, error) {
	if len(members) > keys.MaxGangSize {
		return before, fmt.Errorf("more than %d pods carry %s=%q, and a gang may have no more", keys.MaxGangSize, keys.Gang, members[0].Gang.Name)
	}
	spec, classes := before, sets.New[Class]()
	spec.RoleSizes, spec.RoleTopologies = maps.Clone(before.RoleSizes), maps.Clone(before.RoleTopologies)
	for _, pod := range members {
		if pod.Node == "" && classes.Insert(pod.kind()).Len() > MaxClasses {
			return before, fmt.Errorf("its pods have more than %d different sets of requests, claims and node rules, and a gang may have no more", MaxClasses)
		}
		if err := cmp.Or(pod.Fault, spec.merge(pod)); err != nil {
			return before, err
		}
	}
	return spec, nil
}

func (s *Spec) merge(pod *Pod) error {
	set := pod.Spec
	switch {
	case set.Derived:
		// Members that were bound at different times have the sizes of those times.
		s.Follow(&Roster{Size: set.Size, RoleSizes: set.RoleSizes})
		set.Size, set.RoleSizes = 0, nil
	case s.Derived && set.Size > 0:
		s.Size, s.RoleSizes, s.Derived = 0, nil, false
	}
	for role, size := range set.RoleSizes {
		agreed := s.RoleSizes[role]
		if err := merge(pod, keys.RoleSize, &agreed, size); err != nil {
			return err
		}
		if s.RoleSizes == nil {
			s.RoleSizes = map[Role]int{}
		}
		s.RoleSizes[role] = agreed
	}
	// Members may differ in this, as where a Spark driver's service account creates the executors. The first stands.
	s.User = cmp.Or(s.User, set.User)
	return cmp.Or(
		merge(pod, "schedulerName", &s.Profile, pod.Profile),
		merge(pod, keys.GangSize, &s.Size, set.Size),
		merge(pod, keys.SegmentSize, &s.SegmentSize, set.SegmentSize),
		merge(pod, keys.TopologyRequired, &s.Topology.Required, set.Topology.Required),
		merge(pod, keys.TopologyPreferred, &s.Topology.Preferred, set.Topology.Preferred),
		merge(pod, keys.SegmentTopology, &s.Topology.Segment, set.Topology.Segment),
		merge(pod, keys.TopologySplit, &s.Split, set.Split),
		s.mergeTopology(pod),
		merge(pod, keys.GPULinks, &s.Links, set.Links),
		merge(pod, keys.Queue, &s.Queue, set.Queue),
		merge(pod, keys.Preemptible, &s.Preemptible, set.Preemptible),
		merge(pod, keys.Runtime, &s.Runtime, set.Runtime),
		merge(pod, keys.CheckpointTimeout, &s.CheckpointTimeout, set.CheckpointTimeout),
		merge(pod, keys.TimeLimit, &s.TimeLimit, set.TimeLimit),
		merge(pod, keys.ReadyTimeout, &s.ReadyTimeout, set.ReadyTimeout),
	)
}

func merge[T comparable](pod *Pod, key keys.Key, agreed *T, value T) error {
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

// Check says what the members have left out between them.
func (s *Spec) Check() error {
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

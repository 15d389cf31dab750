package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Topology has the levels that a gang names for itself. Any may be empty, or a tier.
type Topology struct {
	Required fabric.Key `json:"required,omitempty"`
	// Segment is that of its longest segments.
	Segment   fabric.Key `json:"segment,omitempty"`
	Preferred fabric.Key `json:"preferred,omitempty"`
}

// Levels are those of a part of a gang. Either may be empty, or a tier.
type Levels struct {
	Required  fabric.Key `json:"required,omitempty"`
	Preferred fabric.Key `json:"preferred,omitempty"`
}

// Segment says that each run of that many ranks stays within one domain of the level.
type Segment struct {
	Size  int        `json:"size"`
	Level fabric.Key `json:"level"`
}

// Split says how a gang is divided among domains, where several ways take equally few switches.
type Split string

// The values of keys.TopologySplit.
const (
	SplitPacked Split = "packed"
	SplitEven   Split = "even"
)

// Exemption says whether a pod may stay outside the domains that its gang requires. Without one, it may if it alone uses no GPU.
type Exemption string

// The values of keys.TopologyExempt.
const (
	Exempt    Exemption = "true"
	NotExempt Exemption = "false"
)

// MaxSubgroupDepth bounds the subgroups that one pod is in.
const MaxSubgroupDepth = 8

// Subgroup is a part of a gang that a group object or another scheduler's keys declare. Each pod lists those that it is in.
type Subgroup struct {
	// Name is unique among the subgroups of the same parent. Where it is empty, the subgroup is the pod's role.
	Name string `json:"name,omitempty"`
	Levels
	// SegmentSize, if set, makes a subgroup of each run of that many ranks.
	SegmentSize int `json:"segmentSize,omitempty"`
	// Minimum counts the subgroups within it that must start for it to start, or the pods if it is the innermost.
	// If the outermost has one, that stands for the gang, and the gang's size follows from these.
	Minimum int `json:"minimum,omitempty"`
	// Indivisible is set if its pods may be evicted only together.
	Indivisible bool `json:"indivisible,omitempty"`
}

// HasSubgroupMinimums reports whether the size of the pod's gang follows from its subgroups.
func (t *Terms) HasSubgroupMinimums() bool { return len(t.Subgroups) > 0 && t.Subgroups[0].Minimum > 0 }

// RequiresTopology reports whether the pod must share a domain with its gang, its role or a subgroup. Segments do not count.
func (t *Terms) RequiresTopology() bool {
	return t.Topology.Required != "" || t.RoleTopologies[t.Role].Required != "" ||
		slices.ContainsFunc(t.Subgroups, func(s Subgroup) bool { return s.Required != "" && s.SegmentSize == 0 })
}

// Segments lists the gang's kinds of segment, longest first.
func (s *Spec) Segments() []Segment {
	if s.SegmentSize == 0 {
		return nil
	}
	return append([]Segment{{s.SegmentSize, s.Topology.Segment}}, s.InnerSegments...)
}

// KeyNaming returns the key by which the gang names a level for a part of itself. It is empty if only a subgroup does.
func (s *Spec) KeyNaming(level fabric.Key) (key keys.Key) {
	if slices.ContainsFunc(s.Segments(), func(segment Segment) bool { return segment.Level == level }) {
		return keys.SegmentTopology
	}
	for _, levels := range s.RoleTopologies {
		switch level {
		case levels.Required:
			return keys.RoleTopologyRequired
		case levels.Preferred:
			key = keys.RoleTopologyPreferred
		}
	}
	return key
}

// mergeTopology is the part of merge that concerns roles and segments.
func (s *Spec) mergeTopology(pod *Pod) error {
	for role, set := range pod.RoleTopologies {
		agreed := s.RoleTopologies[role]
		err := cmp.Or(merge(pod, keys.RoleTopologyRequired, &agreed.Required, set.Required), merge(pod, keys.RoleTopologyPreferred, &agreed.Preferred, set.Preferred))
		if err != nil {
			return err
		}
		if s.RoleTopologies == nil {
			s.RoleTopologies = map[Role]Levels{}
		}
		s.RoleTopologies[role] = agreed
	}
	switch {
	case pod.InnerSegments == nil:
	case s.InnerSegments == nil:
		s.InnerSegments = pod.InnerSegments
	case !slices.Equal(s.InnerSegments, pod.InnerSegments):
		return fmt.Errorf("members disagree on %s or %s: pod %s has another list than the others", keys.SegmentSize, keys.SegmentTopology, pod.Name)
	}
	return nil
}

// readTopology adds the keys of topology to a pod's terms, which have its role.
func (r *keyReader) readTopology(terms *Terms) {
	terms.Topology = Topology{Required: r.level(keys.TopologyRequired), Preferred: r.level(keys.TopologyPreferred)}
	terms.Split, terms.Exemption = either(r, keys.TopologySplit, SplitEven, SplitPacked), either(r, keys.TopologyExempt, Exempt, NotExempt)
	if segments := r.segments(); len(segments) > 0 {
		terms.SegmentSize, terms.Topology.Segment = segments[0].Size, segments[0].Level
		terms.InnerSegments = append(terms.InnerSegments, segments[1:]...)
	}
	if levels := r.roleLevels(); levels != (Levels{}) {
		terms.RoleTopologies = map[Role]Levels{terms.Role: levels}
		_, terms.OwnRoleTopology = keys.RoleTopologyRequired.Lookup(r.pod)
	}
}

func (r *keyReader) roleLevels() Levels {
	return Levels{Required: r.level(keys.RoleTopologyRequired), Preferred: r.level(keys.RoleTopologyPreferred)}
}

// segments returns the longest first. A single one may lack its size or its level, which another member then gives.
func (r *keyReader) segments() (segments []Segment) {
	sizeList, sized := r.text(keys.SegmentSize)
	levelList, levelled := r.text(keys.SegmentTopology)
	if !sized && !levelled {
		return nil
	}
	sizes, levels := strings.Split(sizeList, ","), strings.Split(levelList, ",")
	switch {
	case len(sizes) == 1 && len(levels) == 1:
		return []Segment{{r.count(keys.SegmentSize), r.level(keys.SegmentTopology)}}
	case len(sizes) > fabric.MaxGangLevels:
		r.reject(keys.SegmentSize, fmt.Sprintf("it may list at most %d sizes", fabric.MaxGangLevels))
		return nil
	case len(sizes) != len(levels) || !sized || !levelled:
		r.reject(keys.SegmentSize, "it must list one size for each label of "+string(keys.SegmentTopology))
		return nil
	}
	for i := range sizes {
		segments = append(segments, Segment{r.parseCount(keys.SegmentSize, sizes[i]), r.parseLevel(keys.SegmentTopology, levels[i])})
	}
	slices.SortStableFunc(segments, func(a, b Segment) int { return b.Size - a.Size })
	for i, inner := range segments[1:] {
		if inner.Size > 0 && segments[i].Size%inner.Size != 0 {
			r.reject(keys.SegmentSize, fmt.Sprintf("a segment of %d cannot be cut into segments of %d", segments[i].Size, inner.Size))
		}
	}
	return segments
}

// followTopology gives a placeholder what is known of the topology of the pod that it stands for.
func (p *Pod) followTopology(member *Pod) {
	template := keyReader{pod: p.Like} // A malformed key is reported once the real pod has it.
	levels := template.roleLevels()
	p.OwnRoleTopology = levels.Required != ""
	if levels == (Levels{}) && !member.OwnRoleTopology {
		levels = member.RoleTopologies[member.Role]
	}
	if levels != (Levels{}) {
		p.RoleTopologies = map[Role]Levels{p.Role: levels}
	}
	p.Exemption = either(&template, keys.TopologyExempt, Exempt, NotExempt)
	if p.Exemption == "" && member.Exemption == NotExempt {
		p.Exemption = NotExempt
	}
	ofRole := slices.ContainsFunc(member.Subgroups, func(s Subgroup) bool { return s.Name == "" && s.SegmentSize == 0 })
	if p.Role == member.Role || !ofRole {
		p.Subgroups = member.Subgroups
	}
}

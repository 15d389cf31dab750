package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Need is what the pods that must start together ask for. The obstacles of room all begin with it.
type Need struct {
	// Resource is the one that matters most. It is not shown if there are Devices.
	Resource corev1.ResourceName
	// Sizes groups the pods by how much of it they ask for.
	Sizes   []PodSize
	Devices []DeviceNeed
	// Several is set if there is more than one pod, and More if others of the gang have nodes already.
	Several, More bool
	// Within and Subgroups are the required topology levels, if they bear on the obstacle.
	Within    fabric.Key
	Subgroups []SubgroupLevel
	NVLink    bool
}

// SubgroupLevel is the level that a part of the gang requires.
type SubgroupLevel struct {
	// Name is a text such as "role decode". It is empty for segments.
	Name        string
	Level       fabric.Key
	SegmentSize int
}

// words gives the size of a segment only where the gang has several kinds.
func (s SubgroupLevel) words(all []SubgroupLevel) string {
	otherSegment := func(other SubgroupLevel) bool { return other.Name == "" && other != s }
	if s.Name == "" && slices.ContainsFunc(all, otherSegment) {
		return fmt.Sprint("each segment of ", s.SegmentSize, within(s.Level))
	}
	return cmp.Or(s.Name, "each segment") + within(s.Level)
}

// PodSize counts the pods that ask for the same amount.
type PodSize struct {
	Pods int
	Each int64
}

// DeviceNeed counts alike claims.
type DeviceNeed struct {
	Noun         string
	Claims, Each int
	// All is set if each claim takes every device of a node that matches.
	All bool
}

func (n Need) need() Need { return n }

// words returns a text such as "needs 32 GPUs (4 × 8) under one leaf".
func (n Need) words(r *report) string {
	text := "needs "
	if len(n.Devices) > 0 {
		text += n.devices()
	} else {
		text += n.amount(r)
	}
	if n.Within != "" {
		text += within(n.Within)
	}
	r.Level = string(n.Within)
	for i, subgroup := range n.Subgroups {
		if i == maxListed {
			text += ", …"
			break
		}
		text += ", " + subgroup.words(n.Subgroups)
		r.Level = cmp.Or(r.Level, string(subgroup.Level))
	}
	if r.Level != "" {
		r.note(topologyRequired)
	}
	if n.NVLink {
		text += ", with each pod's GPUs sharing NVLink"
	}
	return text
}

func (n Need) amount(r *report) string {
	var total int64
	var terms []string
	for _, size := range n.Sizes {
		total += size.Each * int64(size.Pods)
		terms = append(terms, fmt.Sprintf("%d × %s", size.Pods, capacity.Quantity(n.Resource, size.Each)))
	}
	r.Resource, r.Needed = string(n.Resource), n.quantity(total)
	text := capacity.Describe(n.Resource, total)
	if len(terms) > maxListed {
		terms = append(terms[:maxListed], "…")
	}
	if n.Several {
		text += " (" + strings.Join(terms, ", ") + ")"
	}
	if n.More {
		text += " more"
	}
	return text
}

func (n Need) quantity(amount int64) v1alpha1.Amount {
	return v1alpha1.Amount(capacity.Quantity(n.Resource, amount))
}

func (n Need) devices() string {
	var wants []string
	for _, d := range n.Devices {
		want := Count(d.Claims*d.Each, d.Noun)
		switch {
		case d.All:
			want = fmt.Sprintf("every matching %s on %s", d.Noun, Count(d.Claims, "node"))
		case d.Claims > 1:
			want += fmt.Sprintf(" (%d × %d)", d.Claims, d.Each)
		}
		wants = append(wants, want)
	}
	if len(wants) > maxListed {
		wants = append(wants[:maxListed], "more")
	}
	return strings.Join(wants, " and ")
}

func within(level fabric.Key) string {
	if level.Noun() == "node" {
		return " on one node"
	}
	return " under one " + level.Noun()
}

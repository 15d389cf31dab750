package state

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Branch is a gang or a subgroup whose minimum counts subgroups, as in a CompositePodGroup, or else one of the innermost
// subgroups. Each of those is a role.
type Branch struct {
	Name string
	// Minimum counts Children if there are any, and otherwise pods.
	Minimum  int
	Children []*Branch
	// Optional is set on an innermost one that has no minimum. It is always surplus, and does not count toward its parent's.
	Optional bool
	// These are set on an innermost one. Present counts the pods that are placed or have succeeded.
	Role            workload.Role
	Present         int
	Placed, Pending []*Pod
}

// Start is one way for a branch to have its minimum.
type Start struct {
	// Roles are the innermost branches that it takes, and Others the outermost ones that it leaves as surplus.
	Roles, Others []*Branch
	// Pods are the pending ones that it takes.
	Pods []*Pod
	// Present counts the pods of its roles that are placed or have succeeded, and Absent those that have yet to be created.
	Present, Absent int
	// Lacking has the branches that it takes though too few of their children have any pod.
	Lacking []*Branch
}

// Possible reports whether the pods of the start all exist.
func (s *Start) Possible() bool { return s.Absent == 0 && len(s.Lacking) == 0 }

// Start picks the children that have their minimum, then those that have begun, and then the first that could.
// It takes only the pending pods that are available.
func (b *Branch) Start(available func(*Pod) bool) (start Start) {
	if b.Children == nil {
		pods, wanted := Select(b.Pending, available), max(0, b.Minimum-b.Present)
		return Start{Roles: []*Branch{b}, Pods: pods[:min(wanted, len(pods))], Present: b.Present, Absent: max(0, wanted-len(pods))}
	}
	type option struct {
		*Branch
		start Start
	}
	var options []option
	for _, child := range b.Children {
		if child.Optional {
			start.Others = append(start.Others, child)
		} else {
			options = append(options, option{child, child.Start(available)})
		}
	}
	slices.SortStableFunc(options, func(x, y option) int { return cmp.Compare(x.start.standing(), y.start.standing()) })
	for i, o := range options {
		if i >= b.Minimum {
			start.Others = append(start.Others, o.Branch)
			continue
		}
		start.Roles, start.Others = append(start.Roles, o.start.Roles...), append(start.Others, o.start.Others...)
		start.Pods, start.Lacking = append(start.Pods, o.start.Pods...), append(start.Lacking, o.start.Lacking...)
		start.Present, start.Absent = start.Present+o.start.Present, start.Absent+o.start.Absent
	}
	if len(options) < b.Minimum {
		start.Lacking = append(start.Lacking, b)
	}
	return start
}

// Countable is the number of children that can count toward the minimum.
func (b *Branch) Countable() (count int) {
	for _, child := range b.Children {
		if !child.Optional {
			count++
		}
	}
	return count
}

// standing is lower for the start that is nearer to running.
func (s *Start) standing() int {
	switch {
	case s.Possible() && len(s.Pods) == 0:
		return 0
	case s.Possible() && s.Present > 0:
		return 1
	case s.Possible():
		return 2
	case s.Present > 0:
		return 3
	}
	return 4
}

// AllPending lists the pending pods of the branch and of those within it.
func (b *Branch) AllPending() []*Pod {
	pods := slices.Clone(b.Pending)
	for _, child := range b.Children {
		pods = append(pods, child.AllPending()...)
	}
	return pods
}

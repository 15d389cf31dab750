package state

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// PodState is how far a pod has come. The states are in that order.
type PodState int

const (
	// Pending pods have no node.
	Pending PodState = iota
	// Binding is from a Place until the pod is seen bound, or its BindFailed.
	Binding
	// Bound pods have a node, and are not being deleted.
	Bound
	// Terminating pods are no longer members, but take up room if they have a node.
	Terminating
	// Gone pods are no longer in the store.
	Gone
)

// OverdueAfter is how long past its grace period a pod is still expected to go.
const OverdueAfter = 30 * time.Second

// Pod is one of Muster's pods, or a bound pod of another scheduler.
type Pod struct {
	// Info is the pod as it last was while pending, or as it was first seen. Where a field below has the same name, that is the current one.
	Info *workload.Pod
	// Gang is nil for another scheduler's pod.
	Gang  *Gang
	State PodState
	// Rank is Info's, or the one that the engine has given to a pod without.
	Rank workload.Rank
	Grouping
	Seniority

	// Node is where the pod takes up room, from the moment of its Place. Host is nil if that node is unknown.
	Node    types.NodeName
	Host    *cluster.Node
	Devices *dra.Grant
	Times
	// Backfilled is set if the pod was let into room that is reserved for another gang.
	Backfilled bool

	// Package accounting sets these. GPUs is the part of Cost that is read most.
	Bill Bill
	Cost quota.Amounts
	GPUs currency.Milli

	// Package disruption sets these. A Victim is part of an eviction, and an Evicted pod has been deleted for one.
	Victim, Evicted bool
	// Notice is the deadline that the pod has been told. It may outlast its eviction, or come from an earlier leader.
	Notice time.Time
	// OverdueAt is when a terminating pod is no longer expected to go.
	OverdueAt time.Time

	records []any
}

// Seniority is what a pod takes over from an evicted one that it replaces, so that it has the same place in line.
type Seniority struct {
	// Since is its age.
	Since time.Time
	// Setback is the one with which the evicted pod had started.
	Setback time.Duration
}

// Times are those of a pod that has a node.
type Times struct {
	// Started is when the pod was placed, and Ready when it last became ready.
	Started, Ready time.Time
	// Saved is when it says that it last saved its work, or zero.
	Saved time.Time
}

// Bill is how a pod on a node is entered in the queues' accounts. The zero Bill charges nobody.
type Bill struct {
	quota.Account
	// Leaving pods are terminating or are victims. Pinned pods cannot be evicted.
	Leaving, Pinned bool
	// Booked pods are in room that their queue has booked.
	Booked bool
}

// Placed reports whether the pod is a member that has a node.
func (p *Pod) Placed() bool { return p.State == Binding || p.State == Bound }

// IsPlaceholder reports whether the pod exists only in the engine, in place of one that its gang will create.
func (p *Pod) IsPlaceholder() bool { return p.Info.Like != nil }

// Overdue reports whether the pod should have gone by now, as one on a dead node has not.
func (p *Pod) Overdue(now time.Time) bool { return !p.OverdueAt.IsZero() && !p.OverdueAt.After(now) }

// UnderNotice reports whether the pod is a victim, or has been told that it is.
func (p *Pod) UnderNotice() bool { return p.Victim || !p.Notice.IsZero() }

// Assignment is the pod on its node, as the planner sees it.
func (p *Pod) Assignment() planner.Assignment {
	return planner.Assignment{Pod: p.Info, Node: p.Node, Devices: p.Devices}
}

// Assignments returns that of each pod.
func Assignments(pods []*Pod) []planner.Assignment {
	assignments := make([]planner.Assignment, len(pods))
	for i, p := range pods {
		assignments[i] = p.Assignment()
	}
	return assignments
}

// Infos returns the Info of each pod.
func Infos(pods []*Pod) []*workload.Pod {
	infos := make([]*workload.Pod, len(pods))
	for i, p := range pods {
		infos[i] = p.Info
	}
	return infos
}

// RealInfos is Infos without the placeholders.
func RealInfos(pods []*Pod) []*workload.Pod {
	return slices.DeleteFunc(Infos(pods), func(p *workload.Pod) bool { return p.Like != nil })
}

// Select returns, in a new slice, the pods of which the test is true.
func Select(pods []*Pod, test func(*Pod) bool) (selected []*Pod) {
	for _, p := range pods {
		if test(p) {
			selected = append(selected, p)
		}
	}
	return selected
}

// Find returns the first pod of which the test is true, or nil.
func Find(pods []*Pod, test func(*Pod) bool) *Pod {
	if at := slices.IndexFunc(pods, test); at >= 0 {
		return pods[at]
	}
	return nil
}

// CompareRanks is the order of a gang's members.
func CompareRanks(a, b *Pod) int { return workload.CompareRanks(a.Info, b.Info) }

// PodSet is a set of pods.
type PodSet = sets.Set[*Pod]

// PodIndex groups pods by a key. It keeps no empty group.
type PodIndex[K comparable] map[K]PodSet

// Add puts a pod in a group.
func (index PodIndex[K]) Add(key K, p *Pod) {
	if index[key] == nil {
		index[key] = PodSet{}
	}
	index[key].Insert(p)
}

// Remove takes a pod out of a group, if it is there.
func (index PodIndex[K]) Remove(key K, p *Pod) {
	delete(index[key], p)
	if len(index[key]) == 0 {
		delete(index, key)
	}
}

// Lineage is what a gang has in common with the one that replaces it.
type Lineage struct {
	gang  workload.GangID
	owner types.UID
}

// LineageOf goes by the gang, or for a pod that is scheduled by itself, by its controller or else its name.
func LineageOf(p *workload.Pod) Lineage {
	switch {
	case p.Gang.Lone == "":
		return Lineage{gang: p.Gang}
	case p.Owner.UID != "":
		return Lineage{owner: p.Owner.UID}
	}
	return Lineage{gang: workload.GangID{Namespace: p.Namespace, Name: p.Name}}
}

// String is equal for equal lineages of one namespace.
func (l Lineage) String() string {
	return l.gang.Name + "/" + string(l.gang.Scope) + "/" + string(l.owner)
}

package membership

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file judges whether a workload belongs to a gang whose name it states. namesakes.go acts on that.

// submittedWithin is the longest gap between the creation of workloads that count as submitted together. Those times count whole seconds.
const submittedWithin = 2 * time.Second

// part is what one workload has in a gang.
type part struct {
	workload *workloadState
	pods     []*state.Pod
	// size and roleSizes are what its pods say of the gang. derived is set where the size is that of their roster.
	size      int
	roleSizes workload.Headcount
	derived   bool
	// count is how many pods it has, or is about to have.
	count   workload.Headcount
	created time.Time
	// running is set if it has had pods on nodes in the gang's run.
	running bool
}

func (p *part) bare() bool { return originOf(p.pods[0]).UID == "" }

// sizesItself reports whether the workload names the gang and states no size, so that its own counts unless another states one.
func (p *part) sizesItself() bool { return p.derived && p.pods[0].Info.Scope.Declared() == "" }

// whole reports whether the workload is a gang without any other.
func (p *part) whole() bool {
	for role, size := range p.roleSizes {
		if p.count[role] < size {
			return false
		}
	}
	return p.size > 0 && p.count.Total() >= p.size && (len(p.roleSizes) != 1 || p.roleSizes.Total() >= p.size)
}

// partsOf sorts some of the gang's pods by workload: those that run first, and then the oldest.
func partsOf(g *state.Gang, pods []*state.Pod) []*part {
	run, byWorkload := runOf(g), map[*workloadState]*part{}
	var parts []*part
	for _, p := range pods {
		if p.IsPlaceholder() {
			continue
		}
		w, origin := workloadOf(p), originOf(p)
		own := byWorkload[w]
		if own == nil {
			own = &part{workload: w, count: workload.Headcount{}, roleSizes: workload.Headcount{}}
			byWorkload[w], parts = own, append(parts, own)
		}
		own.pods = append(own.pods, p)
		own.created = moment.Earliest(own.created, cmp.Or(origin.Created, p.Info.Created))
		own.running = own.running || p.Placed() || run.started && origin.UID != "" && run.owners.Has(p.Info.Owner)
		own.count[p.Info.Role]++
		own.size = cmp.Or(own.size, p.Info.Size)
		own.derived = own.derived || p.Info.Derived
		maps.Copy(own.roleSizes, p.Info.RoleSizes)
	}
	for _, own := range parts {
		first := own.pods[0]
		own.count[first.Info.Role] += max(0, originOf(first).Pods-len(own.pods))
		if roster := rosterOf(first); own.size == 0 && roster != nil {
			own.size, own.derived = roster.Size, true
			maps.Copy(own.roleSizes, roster.RoleSizes)
		}
	}
	slices.SortStableFunc(parts, func(a, b *part) int {
		if a.running != b.running {
			return state.FirstIf(a.running)
		}
		return a.created.Compare(b.created)
	})
	return parts
}

// assembly is the workloads that have been found to make up one gang.
type assembly struct {
	spec    workload.Spec
	present workload.Headcount
	parts   int
	// created is when the last was created, and started when the first pod was bound, if any has been.
	created, started time.Time
	// sizedBy is set while the gang's size is only that of one workload.
	sizedBy *part
}

func newAssembly() *assembly {
	return &assembly{present: workload.Headcount{}, spec: workload.Spec{RoleSizes: workload.Headcount{}}}
}

// pendingAssembly is that of all the gang's pending workloads. The gang may be nil.
func pendingAssembly(g *state.Gang) *assembly {
	a := newAssembly()
	if g == nil {
		return a
	}
	for _, p := range partsOf(g, state.Select(g.Members, func(p *state.Pod) bool { return p.State == state.Pending && p.Gang == g })) {
		a.add(p)
	}
	return a
}

func (a *assembly) add(p *part) {
	switch {
	case a.spec.Size == 0 && p.sizesItself():
		a.spec.Size, a.sizedBy = p.size, p
	case p.size > 0 && !p.sizesItself() && (a.spec.Size == 0 || a.sizedBy != nil):
		a.spec.Size, a.sizedBy = p.size, nil
	}
	maps.Copy(a.spec.RoleSizes, p.roleSizes)
	for role, count := range p.count {
		a.present[role] += count
	}
	a.parts, a.created = a.parts+1, moment.Latest(a.created, p.created)
	for _, member := range p.pods {
		if member.Placed() {
			a.started = moment.Earliest(a.started, member.Started)
		}
	}
}

func (a *assembly) complete() bool {
	return a.spec.Size > 0 && state.Count{Spec: &a.spec, Present: a.present}.Shortfall() == 0
}

func (a *assembly) submittedWith(p *part) bool { return p.created.Sub(a.created) <= submittedWithin }

// lacksRoleOf reports whether the workload brings a role that the gang does not have yet.
func (a *assembly) lacksRoleOf(p *part) bool {
	for role := range p.count {
		if role != "" && a.present[role] == 0 {
			return true
		}
	}
	return false
}

// belonging is where a workload goes that names a gang in which it has not run.
type belonging int

const (
	thisGang belonging = iota
	ownGang
	// nextGang is a further one of that name, which other workloads may join.
	nextGang
)

// judge decides for a workload. accepted is set if it was let join before.
func (a *assembly) judge(p *part, running, accepted bool) belonging {
	otherSize := p.size != a.spec.Size && p.size > 0 && a.spec.Size > 0 && !p.derived && a.sizedBy == nil
	switch {
	case p.bare():
		// Only their size tells bare pods from surplus.
		if running && otherSize && a.complete() {
			return ownGang
		}
		return thisGang
	case p.sizesItself() && a.sizedBy != nil:
		if running {
			return ownGang
		}
		return thisGang
	case otherSize && p.whole():
		return ownGang
	case !p.sizesItself() && p.size <= 1 && a.spec.Size <= 1, a.lacksRoleOf(p):
		return thisGang
	case !p.sizesItself() && p.whole() && (a.complete() || running && p.count.Total() == p.size):
		return ownGang
	case !a.complete() || accepted || a.sizedBy != nil:
		return thisGang
	case a.submittedWith(p) && (!running || !p.created.Add(time.Second).After(a.started)):
		return thisGang
	}
	return nextGang
}

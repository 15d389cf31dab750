package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Gang is pods that start together. A pod that is scheduled by itself is a gang of one.
//
// Its lists and counts are as they were when it was last reconciled.
type Gang struct {
	ID    workload.GangID
	phase Phase
	Policy
	// Since is the gang's age in line.
	Since time.Time

	// Members may list pods that have left since. Placed have a node, and Pending could be given one. All are in rank order.
	Members, Placed, Pending []*Pod
	// Incomplete pods wait for the rest of their replica to be created, and are not among the Pending until then.
	Incomplete []*Pod
	// Gated counts the members with scheduling gates, and Binding those whose bind is under way.
	Gated, Binding int
	// Present counts the members that make up the minimum: those that are placed, and those that have succeeded.
	Present workload.Headcount
	// Stated is what the members and their workload ask for. Spec adds the late pods.
	Stated, Spec workload.Spec
	Structure

	Turn      Turn
	Wait      Wait
	Occupancy Occupancy
	// RepairBy is when a gang that is below its minimum is evicted, unless it is whole by then.
	RepairBy time.Time

	reconcile reconcileState
	records   []any
}

// Turn is what decides a gang's place in line. While it is there, only the line changes that, and moves the gang with it.
type Turn struct {
	// Repair is set for a gang that has lost members, and Surplus for one that has its minimum.
	Repair, Surplus bool
	// Last puts the gang behind all others of its priority.
	Last     bool
	Priority int32
	// Standing is that of its user, and nil for a repair.
	Standing *Standing
	// Setback is how much younger it counts among its user's gangs.
	Setback time.Duration
}

// SameTier reports whether only the users' standings and the gangs' ages decide between the two.
func (t *Turn) SameTier(other *Turn) bool {
	return t.Repair == other.Repair && t.Priority == other.Priority && t.Last == other.Last
}

// Wait is what a waiting gang's turns have shown.
type Wait struct {
	// WithinQuotaSince is when it was first refused though within its quota. reclaimWithin runs from then.
	WithinQuotaSince time.Time
	// LacksNodesSince is when it first asked for nodes, in a queue with waitForNodes.
	LacksNodesSince time.Time
	// Lacks is Unschedulable or QueueLimit while a reservation could help it, and otherwise empty.
	Lacks reasons.Reason
	// Fits is set if it would fit an emptied cluster, and Possible if its queue would let it start there too.
	Fits, Possible bool
}

// Count is a gang's members against its minimum.
type Count struct {
	Spec    *workload.Spec
	Present workload.Headcount
}

// Shortfall counts the pods that the gang needs to reach its size and that of each role.
func (c Count) Shortfall() int {
	var byRole int
	for role, size := range c.Spec.RoleSizes {
		byRole += max(0, size-c.Present[role])
	}
	return max(byRole, c.Spec.Size-c.Present.Total())
}

// Shortfall is that of the gang as it stands.
func (g *Gang) Shortfall() int { return Count{&g.Spec, g.Present}.Shortfall() }

// Without is the count as it would stand once the placed members that are picked had left.
func (g *Gang) Without(picked func(*Pod) bool) Count {
	rest := Count{&g.Spec, maps.Clone(g.Present)}
	for _, p := range g.Placed {
		if picked(p) {
			rest.Present[p.Info.Role]--
		}
	}
	return rest
}

// With is the count as it would stand once those pods were placed.
func (g *Gang) With(assignments []planner.Assignment) Count {
	more := Count{&g.Spec, maps.Clone(g.Present)}
	for _, a := range assignments {
		more.Present[a.Pod.Role]++
	}
	return more
}

// Succeeded counts the members that are present and not placed.
func (g *Gang) Succeeded() workload.Headcount {
	return g.Without(func(*Pod) bool { return true }).Present
}

// PartlyPlaced reports whether the gang has members on nodes, and too few.
func (g *Gang) PartlyPlaced() bool { return len(g.Placed) > 0 && g.Shortfall() > 0 }

// UnderNotice reports whether some of the gang is to be evicted. It then neither grows nor is repaired.
func (g *Gang) UnderNotice() bool { return slices.ContainsFunc(g.Placed, (*Pod).UnderNotice) }

// EvictedPodsStopping reports whether the gang has no placed member, and an evicted one that may still be saving its work.
// A job that restarted meanwhile would resume from an older checkpoint, and have each rank twice.
func (g *Gang) EvictedPodsStopping(now time.Time) bool {
	return len(g.Placed) == 0 && slices.ContainsFunc(g.Members, func(p *Pod) bool {
		evicted := p.Evicted || !p.Info.Notice.IsZero()
		return p.State == Terminating && p.Node != "" && evicted && !p.Overdue(now) && !p.Info.Owner.Serves()
	})
}

// WaitingSince starts the waits that end by themselves, such as that for a reservation. The replacement of a pod that is
// scheduled by itself takes over only its place in line, or each evicted pod would at once evict another.
func (g *Gang) WaitingSince() time.Time {
	if g.ID.Lone != "" && len(g.Members) > 0 {
		return g.Members[0].Info.Created
	}
	return g.Since
}

// Runtime is the longest that those members will run, by their own word or by the gang's time limit. It is 0 if that is not known.
func (g *Gang) Runtime(pods []*Pod) time.Duration { return g.runtimeWithin(g.TimeLimit.Total, pods) }

func (g *Gang) runtimeWithin(limit time.Duration, pods []*Pod) time.Duration {
	declared := g.declaredRuntime(pods)
	if limit == 0 {
		return declared
	}
	left := max(limit-g.TimeLimit.Used, time.Second)
	return min(left, cmp.Or(declared, left))
}

func (g *Gang) declaredRuntime(pods []*Pod) (longest time.Duration) {
	if g.Spec.Runtime.Duration > 0 {
		return g.Spec.Runtime.Duration
	}
	for _, p := range pods {
		if p.Info.Lifetime == 0 {
			return 0
		}
		longest = max(longest, p.Info.Lifetime)
	}
	return longest
}

// End is when a gang that has nodes will be done, by its own word or by its time limit. It is zero if that is not known.
// It counts from the first member's start, since the gang has overrun from then on. Occupancy.Ends is a forecast,
// and counts from the last.
func (g *Gang) End() time.Time {
	runtime := g.declaredRuntime(g.Placed)
	if runtime == 0 || len(g.Placed) == 0 {
		return g.TimeLimit.Ends
	}
	first := slices.MinFunc(g.Placed, func(a, b *Pod) int { return a.Started.Compare(b.Started) })
	return moment.Earliest(first.Started.Add(runtime), g.TimeLimit.Ends)
}

// Grace is the longest that any of its members may take to stop.
func (g *Gang) Grace() (longest time.Duration) {
	for _, pods := range [...][]*Pod{g.Placed, g.Pending} {
		for _, p := range pods {
			longest = max(longest, p.Info.Grace)
		}
	}
	return longest
}

// StillPending reports whether the pods of an earlier plan are all pending members as they were.
func (s *Store) StillPending(g *Gang, assignments []planner.Assignment) bool {
	return !slices.ContainsFunc(assignments, func(a planner.Assignment) bool {
		p := s.pods[a.Pod.UID]
		return p == nil || p.Gang != g || p.State != Pending || p.Info.Shape != a.Pod.Shape
	})
}

// MarkCarrier returns a member that can carry a mark for the whole gang, or nil.
func (g *Gang) MarkCarrier() *Pod {
	return Find(g.Placed, func(p *Pod) bool { return p.State == Bound && !p.IsPlaceholder() })
}

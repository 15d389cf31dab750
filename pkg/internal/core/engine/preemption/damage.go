package preemption

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// rank orders the queues that lose: those above their entitlement, those above their quota, and the preemptor's own.
func (s *source) rank() int32 {
	const aboveEntitlement, aboveQuota, own = 1, 2, 3
	switch {
	case s.right == nil && s.cpuRight == nil:
		return own
	case s.leaf.Fullness() > 1:
		return aboveEntitlement
	}
	return aboveQuota
}

// priorityRank counts the priorities in the gang's queue that are below its own.
func (s *source) priorityRank(g *state.Gang) int32 {
	if s.priorities == nil {
		for rest := s.running.gangs; len(rest) > 0; {
			priority := rest[0].Occupancy.Priority
			s.priorities = append(s.priorities, priority)
			rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i].Occupancy.Priority > priority }):]
		}
	}
	below, _ := slices.BinarySearch(s.priorities, g.Occupancy.Priority)
	return int32(below)
}

// victim enters a unit in the pool.
func (p *pool) victim(u *unit) *planner.Victim {
	u.cost = u.pods[0].Cost
	if len(u.pods) > 1 {
		u.cost = quota.Amounts{}
		for _, member := range u.pods {
			u.cost.Add(member.Cost, 1)
		}
	}
	u.Serial, u.Pods, u.Damage = len(p.units), state.Assignments(u.pods), p.damage(u)
	p.units = append(p.units, u)
	return &u.Victim
}

func (p *pool) damage(u *unit) (d planner.Damage) {
	g, now := u.gang, p.evaluator.store.Now
	gpus, pods := u.cost[quota.GPU], int64(len(u.pods))
	notice := int64((g.Spec.CheckpointTimeout.Duration + u.pods[0].Info.Grace).Seconds())
	switch {
	case p.purpose == forecast && g.BackfillOver(now):
	case p.purpose == forecast:
		// The longer a job has run, the longer it tends to have left.
		d.Loss = planner.Loss{Staying: int64(math.Sqrt((max(0, now.Sub(g.Occupancy.Started)) + placement.Lasting).Seconds())), Pods: pods}
		d.Tier.EndsAt = NoKnownEnd
		if g.Occupancy.Ends.After(now) {
			d.Tier.EndsAt = g.Occupancy.Ends.Unix()
		}
	case u.underNotice():
	case u.ground == toMove:
		d.Tier.Action, d.AtStake = planner.Move, atStake(g, now)
		d.Loss = planner.Loss{MovedPods: pods, MovedGPUs: gpus, Notice: notice}
	default:
		d.Tier.Action, d.AtStake = planner.Evict, atStake(g, now)
		if u.ground != asBackfilled && u.ground != asBorrowerOfBooking && !p.isIdle(g) {
			d.Tier.Standing, d.Tier.PriorityRank = u.source.standing, u.source.priorityRank(g)
		}
		d.Loss = planner.Loss{GPUs: gpus, Pods: pods, Notice: notice}
		if !u.whole { // The rest of the gang runs on.
			d.Loss = planner.Loss{Surplus: gpus + pods, Notice: notice}
		}
	}
	return d
}

// unsavedWeight is how many seconds of age a gang gains for each second of work that it has not saved.
const unsavedWeight = 8

// atStake is the gang's age in seconds, since it may have saved nothing, and more for the time since any member says that it saved.
//
// To say so only ever adds to it, or a trainer would make itself the first victim by saying that it had saved. It adds a bounded
// multiple of the age, or a silent job that has run for days would go before any that reports a few unsaved minutes.
func atStake(g *state.Gang, now time.Time) int64 {
	var saved time.Time
	for _, p := range g.Placed { // Often only one of them writes the checkpoint.
		saved = moment.Latest(saved, p.Saved)
	}
	age := int64(now.Sub(g.Occupancy.Started).Seconds())
	if saved.IsZero() {
		return age
	}
	return age + unsavedWeight*max(0, min(age, int64(now.Sub(saved).Seconds())))
}

// NoKnownEnd is the EndsAt of a victim in a forecast that has not said when it ends.
const NoKnownEnd = math.MaxInt64

// evictions joins the victims of each gang.
func (p *pool) evictions(taken []*planner.Victim) (evictions []*disruption.Eviction) {
	byGang := map[*state.Gang]*disruption.Eviction{}
	for _, v := range taken {
		u := p.units[v.Serial]
		e := byGang[u.gang]
		if e == nil {
			e = &disruption.Eviction{Gang: u.gang, Cause: p.cause(u), ByQuota: u.byQuota(), IgnoresBudgets: p.overrides(u)}
			byGang[u.gang], evictions = e, append(evictions, e)
		}
		switch {
		case u.whole:
			e.Pods, e.Whole, e.Cause = u.pods, true, p.cause(u)
		case !e.Whole:
			e.Pods = append(e.Pods, u.pods...)
		}
		if u.moved {
			e.Move = p.evaluator.parts.Ledger.Price(holds.Move, u.gang, u.moveTo)
		}
	}
	return evictions
}

func (p *pool) cause(u *unit) explain.Cause {
	g := u.gang
	switch {
	case u.moved || u.ground == toMove:
		return explain.Consolidated{}
	case u.ground == asBackfilled:
		return explain.BackfillEnded{Preemptible: g.Spec.Preemptible == workload.Freely, DeclaredRuntime: !g.Occupancy.Ends.IsZero()}
	case u.ground == asBorrowerOfBooking:
		return *p.lenderOf(u.pods)
	case u.ground == asIdle:
		after, _ := p.evaluator.parts.Idle.After(g)
		return explain.IdleReclaimed{After: after}
	case u.ground == byShare:
		return explain.Reclaimed(p.rights.Compare(u.source.right))
	case u.ground == asCPUWork:
		return explain.ReclaimedFromCPUWork(p.rights.CompareCPUWork(u.source.cpuRight))
	}
	return explain.Preempted{Priority: g.Occupancy.Priority, PreemptorPriority: p.priority}
}

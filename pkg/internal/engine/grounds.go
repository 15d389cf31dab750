package engine

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// ground is why a claimant may evict a gang.
type ground int

const (
	noGround ground = iota
	asGuest
	asIdle
	byShare
	// asCPUWork is for work without GPUs that keeps guaranteed ones idle.
	asCPUWork
	byPriority
	// toMove also covers a forecast, which needs no ground.
	toMove
)

// groundFor returns the claimant's ground to evict the gang, with no other room found for it.
func (p *pool) groundFor(g *gang, s *source) ground {
	switch {
	case p.purpose == forecast && g.tenure.serves && !g.outstayed(p.now):
		return noGround // It will not end, so no reservation may wait for it.
	case p.purpose == forecast:
		return toMove
	case g.spec.Preemptible == workload.Never && !p.forfeits(g, s):
		return noGround
	case s.cpuRight != nil && g.tenure.cpuOnGPUNode:
		return asCPUWork
	case s.right != nil && !g.tenure.elastic && !s.right.ByQuota && g.tenure.gpus > s.limit:
		return noGround // Take would refuse it, at far more cost.
	case s.right != nil:
		return byShare
	case g.queue == p.claimant.queue && g.tenure.priority < p.priority:
		return byPriority
	}
	return noGround
}

// forfeits reports whether a gang that is not preemptible has lost that protection, with the queue whose quota gave it.
// It keeps it until another queue's quota is overdue, since a queue may be deleted only to be created again.
func (p *pool) forfeits(g *gang, s *source) bool {
	return p.overdue && (s.cpuRight != nil || s.right != nil && s.right.ByQuota) && !p.tree.Exists(g.queue)
}

func (p *pool) takesIdle(g *gang) bool { return g.idle && p.wantsGPUs && p.purpose != forecast }

// ousts reports whether the claimant has waited for held room, and may now ask this gang's guests to leave it.
func (p *pool) ousts(g *gang) bool {
	if !g.tenure.guest || p.purpose == forecast || p.claimant.blocked == "" || !p.overdueForNodes(p.claimant) {
		return false
	}
	p.retryAt = earliest(p.retryAt, p.ahead(g.tenure.welcomeEnds))
	return g.outstayed(p.now) && !p.staysByRight(g)
}

// staysByRight reports whether a guest that promised nothing, having come into a stalled reservation, has the better right to its room.
func (p *pool) staysByRight(g *gang) bool {
	switch {
	case g.spec.Preemptible == workload.Freely || !g.tenure.ends.IsZero():
		return false
	case g.tenure.started.Before(p.claimant.waitingSince()):
		return true // It was let into the room of some earlier gang.
	case g.queue == p.claimant.queue:
		return g.tenure.priority > p.priority
	}
	leaf := p.tree.Leaf(g.queue)
	return leaf != nil && g.tenure.gpus > 0 && !leaf.Borrows()
}

// guests reports whether the unit is there only as a guest. A gang that has its minimum by right is not,
// whatever its surplus: it would only take that minimum back.
func (u *unit) guests() bool {
	if !u.whole {
		return !slices.ContainsFunc(u.pods, func(member *pod) bool { return !member.guest })
	}
	return u.gang.without(func(member *pod) bool { return member.guest && member.holdsNode() && member.doom == nil }).shortfall() > 0
}

// offered returns a gang's surplus, piece by piece, and then the whole gang.
func (p *pool) offered(g *gang) []*planner.Victim {
	if g.offer.pool == p.serial {
		return g.offer.victims
	}
	at := slices.IndexFunc(p.sources, func(s *source) bool { return s.lane == g.tenure.listed })
	if at < 0 || g == p.claimant {
		return nil
	}
	var victims []*planner.Victim
	s := p.sources[at]
	ground, ousts, movable := p.groundFor(g, s), p.ousts(g), p.mayMove(g, s)
	if ground != noGround || ousts || movable || p.takesIdle(g) {
		var pieces [][]*pod
		if p.purpose != forecast {
			pieces = g.surplus()
		}
		all, going := g.holders, func(member *pod) bool { return !member.holdsNode() || member.doom != nil }
		if slices.ContainsFunc(all, going) {
			all = slices.DeleteFunc(slices.Clone(all), going)
		}
		for i, pods := range append(pieces, all) {
			u := &unit{gang: g, source: s, pods: pods, whole: i == len(pieces), ground: ground}
			u.movable = movable && u.whole
			switch {
			case ousts && u.guests():
				u.ground = asGuest
			case u.whole && p.takesIdle(g) && !p.overrides(u):
				u.ground = asIdle
			case u.movable && ground == noGround:
				u.ground = toMove
			}
			if len(pods) > 0 && u.ground != noGround && p.oldEnough(u) {
				victims = append(victims, p.victim(u))
			}
		}
	}
	g.offer = offer{p.serial, victims}
	return victims
}

// overrides reports whether the claimant has waited its reclaimWithin for room that is rightly its own.
func (p *pool) overrides(u *unit) bool {
	if u.ground == asGuest {
		due := p.reserveFrom(p.claimant).Add(p.tree.Leaf(p.claimant.queue).ReclaimWithin)
		p.retryAt = earliest(p.retryAt, p.ahead(due))
		return !due.After(p.now)
	}
	return p.overdue && u.byQuota()
}

// byQuota reports whether the unit borrows what is the claimant's by its quota.
func (u *unit) byQuota() bool {
	return u.ground == asCPUWork || u.ground == byShare && u.source.right.ByQuota
}

func (p *pool) oldEnough(u *unit) bool {
	if p.purpose == forecast || u.ground == asGuest {
		return true
	}
	started := u.gang.tenure.started
	if !u.whole {
		started = u.pods[0].started
	}
	until := started.Add(u.source.leaf.MinRuntime)
	if !until.After(p.now) || p.overrides(u) || u.told() {
		return true
	}
	p.shielded, p.retryAt = true, earliest(p.retryAt, until)
	return false
}

// stand orders the queues that lose: those above their entitlement, those above their quota, and the claimant's own.
func (s *source) stand() int64 {
	switch {
	case s.right == nil && s.cpuRight == nil:
		return 3
	case s.leaf.Fullness() > 1:
		return 1
	}
	return 2
}

// seniority counts the priorities in the gang's queue that are below its own.
func (s *source) seniority(g *gang) int64 {
	if s.priorities == nil {
		for rest := s.lane.running; len(rest) > 0; {
			priority := rest[0].tenure.priority
			s.priorities = append(s.priorities, priority)
			rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i].tenure.priority > priority }):]
		}
	}
	below, _ := slices.BinarySearch(s.priorities, g.tenure.priority)
	return int64(below)
}

// told reports whether the unit was chosen before, by a claim that has lapsed or a leader that has gone.
// That leader may have reached only some of a gang's pods.
func (u *unit) told() bool {
	var told int
	for _, member := range u.pods {
		if !member.notice.IsZero() {
			told++
		}
	}
	return told == len(u.pods) || told > 0 && !u.gang.tenure.elastic
}

func (p *pool) victim(u *unit) *planner.Victim {
	v, t := &u.Victim, &u.gang.tenure
	v.Serial, v.Pods, p.units = len(p.units), make([]planner.Assignment, len(u.pods)), append(p.units, u)
	if u.cost = u.pods[0].cost; len(u.pods) > 1 {
		u.cost = share.Amounts{}
		for _, member := range u.pods {
			u.cost.Add(member.cost, 1)
		}
	}
	for i, member := range u.pods {
		v.Pods[i] = member.assignment()
	}
	gpus, pods := u.cost[share.GPU], int64(len(u.pods))
	notice := int64((u.gang.spec.CheckpointTimeout.Duration + u.pods[0].Grace).Seconds())
	switch {
	case p.purpose == forecast && u.gang.outstayed(p.now):
	case p.purpose == forecast:
		v.Damage = planner.Damage{Tier: [3]int64{math.MaxInt64}, Loss: [4]int64{t.staying(p.now), pods}}
		if t.ends.After(p.now) {
			v.Damage.Tier[0] = t.ends.Unix()
		}
	case u.told():
	case u.ground == toMove:
		v.Damage = planner.Damage{Tier: [3]int64{2}, Loss: [4]int64{pods, gpus, notice}}
	default:
		v.Damage = planner.Damage{Tier: [3]int64{1, u.source.standing, u.source.seniority(u.gang)}, Loss: [4]int64{gpus, pods, 0, notice}}
		if u.ground == asGuest || u.gang.idle {
			v.Damage.Tier = [3]int64{1}
		}
		if !u.whole { // The rest of the gang runs on.
			v.Damage.Loss = [4]int64{0, 0, gpus + pods, notice}
		}
		v.Damage.Age = int64(p.now.Sub(t.started).Seconds())
	}
	return v
}

// evictions joins the victims of each gang, and says who won and why.
func (p *pool) evictions(victims []*planner.Victim) (evictions []*eviction) {
	byGang := map[*gang]*eviction{}
	for _, v := range victims {
		u := p.units[v.Serial]
		ev := byGang[u.gang]
		if ev == nil {
			ev = &eviction{gang: u.gang, byQuota: u.byQuota(), pastBudgets: p.overrides(u)}
			ev.reason, ev.message = p.explain(u)
			byGang[u.gang], evictions = ev, append(evictions, ev)
		}
		switch {
		case u.whole:
			ev.pods, ev.whole = u.pods, true
			ev.reason, ev.message = p.explain(u)
		case !ev.whole:
			ev.pods = append(ev.pods, u.pods...)
		}
		if u.moved {
			ev.move = &move{holds: p.holdsFor(u.gang, share.Promised, u.moveTo)}
		}
	}
	return evictions
}

func (p *pool) explain(u *unit) (reasons.Reason, string) {
	winner := fmt.Sprintf("%s makes room for %s of queue %s: ", u.gang.id, p.claimant.id.Qualified(), p.claimant.queue)
	ground := u.ground
	if u.moved {
		ground = toMove
	}
	switch ground {
	case asGuest:
		why := "it has run longer than it said it would"
		switch {
		case u.gang.spec.Preemptible == workload.Freely:
			why = "it is preemptible"
		case u.gang.tenure.ends.IsZero():
			why = "that work can now start"
		}
		return reasons.BackfillEnded, winner + "it was let onto nodes that are held for waiting work, and " + why
	case asIdle:
		after, _ := p.idleAfter(u.gang)
		return reasons.IdleReclaimed, winner + fmt.Sprintf("it has not used its GPUs for %s", after)
	case byShare:
		return reasons.Reclaimed, winner + p.rights.Explain(u.source.right)
	case asCPUWork:
		return reasons.Reclaimed, winner + p.rights.ExplainCPUWork(u.source.cpuRight)
	case byPriority:
		return reasons.Preempted, winner + fmt.Sprintf("its priority of %d is above this one's %d", p.priority, u.gang.tenure.priority)
	}
	return reasons.Consolidated, winner + "the free GPUs are in fragments, and other room is held for this one to restart in"
}

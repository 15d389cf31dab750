package preemption

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// ground is why a preemptor may evict a gang.
type ground int

const (
	noGround ground = iota
	asBackfilled
	// asBorrowerOfBooking is for work in room that the preemptor's queue has booked.
	asBorrowerOfBooking
	asIdle
	byShare
	// asCPUWork is for work without GPUs that keeps guaranteed ones idle.
	asCPUWork
	byPriority
	// toMove also covers a forecast, which needs no ground.
	toMove
)

// groundFor returns the preemptor's ground to evict the gang, with no other room found for it.
func (p *pool) groundFor(g *state.Gang, s *source) ground {
	o := &g.Occupancy
	switch {
	case p.purpose == forecast && o.Serves && !g.BackfillOver(p.evaluator.store.Now):
		return noGround // It will not end, so no reservation may wait for it.
	case p.purpose == forecast:
		return toMove
	case g.Spec.Preemptible == workload.Never && !p.lostProtection(g, s):
		return noGround
	case s.cpuRight != nil && o.CPUOnGPUNode:
		return asCPUWork
	case s.right != nil && !o.Elastic && !s.right.ByQuota && o.GPUs > s.limit:
		return noGround // Take would refuse it, at far more cost.
	case s.right != nil:
		return byShare
	case o.Priority < p.priority && g.Queue == p.preemptor.Queue:
		return byPriority
	}
	return noGround
}

// lostProtection reports whether a gang that is not preemptible has lost that, with the queue whose quota gave it.
// It keeps it until another queue's quota is overdue, since a queue may be deleted only to be created again.
func (p *pool) lostProtection(g *state.Gang, s *source) bool {
	return p.overdue && (s.cpuRight != nil || s.right != nil && s.right.ByQuota) && !p.evaluator.store.Queues.Exists(g.Queue)
}

func (p *pool) isIdle(g *state.Gang) bool { return p.evaluator.parts.Idle.Evictable().Has(g) }

func (p *pool) takesIdle(g *state.Gang) bool {
	return p.wantsGPUs && p.purpose != forecast && p.isIdle(g)
}

// endsBackfill reports whether the preemptor has waited for reserved room, and may now ask this gang's backfilled pods to leave it.
func (p *pool) endsBackfill(g *state.Gang) bool {
	store := p.evaluator.store
	if !g.Occupancy.Backfilled || p.purpose == forecast || p.preemptor.Wait.Lacks == "" || !store.Passed(store.ReservationDueAt(p.preemptor)) {
		return false
	}
	p.retryAt = moment.Earliest(p.retryAt, store.Future(g.Occupancy.BackfillEnds))
	return g.BackfillOver(store.Now) && !p.staysByRight(g)
}

// staysByRight reports whether a gang that promised nothing, having come into a stalled reservation, has the better right to its room.
func (p *pool) staysByRight(g *state.Gang) bool {
	o := &g.Occupancy
	switch {
	case g.Spec.Preemptible == workload.Freely || !o.Ends.IsZero():
		return false
	case o.Started.Before(p.preemptor.WaitingSince()):
		return true // It was let into the room of some earlier gang.
	case g.Queue == p.preemptor.Queue:
		return o.Priority > p.priority
	}
	leaf := p.evaluator.store.Queues.Leaf(g.Queue)
	return leaf != nil && o.GPUs > 0 && !leaf.Borrows()
}

// onlyBackfilled reports whether the unit is there by backfill alone. A gang that has its minimum by right is not,
// whatever its surplus: it would only take that minimum back.
func (u *unit) onlyBackfilled() bool {
	if !u.whole {
		return !slices.ContainsFunc(u.pods, func(member *state.Pod) bool { return !member.Backfilled })
	}
	return u.gang.Without(func(member *state.Pod) bool { return member.Backfilled && !going(member) }).Shortfall() > 0
}

// offered returns a gang's surplus, piece by piece, and then the whole gang, as far as the preemptor may take them.
func (p *pool) offered(g *state.Gang) []*planner.Victim {
	v := victims.Of(g)
	if v.pool == p.serial {
		return v.offered
	}
	if v.listed == nil || v.listed.pool != p.serial || g == p.preemptor {
		return nil
	}
	v.pool, v.offered = p.serial, p.offer(g, v.listed.source)
	return v.offered
}

func (p *pool) offer(g *state.Gang, s *source) (offered []*planner.Victim) {
	ground, endsBackfill, movable := p.groundFor(g, s), p.endsBackfill(g), p.mayMove(g, s)
	if ground == noGround && !endsBackfill && !movable && !p.takesIdle(g) && p.lenderOf(g.Placed) == nil {
		return nil
	}
	var pieces [][]*state.Pod
	if p.purpose != forecast {
		pieces = surplusOf(g)
	}
	all := g.Placed
	if slices.ContainsFunc(all, going) {
		all = slices.DeleteFunc(slices.Clone(all), going)
	}
	for i, pods := range append(pieces, all) {
		u := &unit{gang: g, source: s, pods: pods, whole: i == len(pieces), ground: ground}
		u.movable = movable && u.whole
		switch {
		case p.purpose == forecast && p.keptByBooking(u):
			continue
		case p.purpose != forecast && u.inOwnBooking():
			u.movable = false
			if u.whole && p.takesIdle(g) {
				u.ground = asIdle
			} else if ground != byPriority {
				continue
			}
		case p.lenderOf(pods) != nil:
			u.ground, u.movable = asBorrowerOfBooking, false
		case endsBackfill && u.onlyBackfilled():
			u.ground = asBackfilled
		case u.whole && p.takesIdle(g) && !p.overrides(u):
			u.ground = asIdle
		case u.movable && ground == noGround:
			u.ground = toMove
		}
		if len(pods) > 0 && u.ground != noGround && p.oldEnough(u) {
			offered = append(offered, p.victim(u))
		}
	}
	return offered
}

// surplusOf lists what an elastic gang could lose one piece at a time, highest ranks first: pods, replicas or segments.
func surplusOf(g *state.Gang) (pieces [][]*state.Pod) {
	if !g.Occupancy.Elastic {
		return nil
	}
	indexOf := map[state.Piece]int{}
	for _, p := range slices.Backward(g.Placed) {
		if p.State != state.Bound || p.Victim {
			continue
		}
		piece := g.PieceOf(p)
		if _, begun := indexOf[piece]; !begun {
			indexOf[piece], pieces = len(pieces), append(pieces, nil)
		}
		pieces[indexOf[piece]] = append(pieces[indexOf[piece]], p)
	}
	return pieces
}

// overrides reports whether the preemptor has waited its reclaimWithin for room that is rightly its own.
func (p *pool) overrides(u *unit) bool {
	store := p.evaluator.store
	var owedSince time.Time
	switch u.ground {
	case asBackfilled:
		owedSince = store.ReservationDueAt(p.preemptor)
	case asBorrowerOfBooking:
		owedSince = moment.Latest(p.preemptor.WaitingSince(), p.booked.Since())
	default:
		return p.overdue && u.byQuota()
	}
	due := owedSince.Add(store.Queues.Leaf(p.preemptor.Queue).ReclaimWithin)
	p.retryAt = moment.Earliest(p.retryAt, store.Future(due))
	return !due.After(store.Now)
}

// byQuota reports whether the unit borrows what is the preemptor's by its quota.
func (u *unit) byQuota() bool {
	return u.ground == asCPUWork || u.ground == byShare && u.source.right.ByQuota
}

func (p *pool) oldEnough(u *unit) bool {
	if p.purpose == forecast || u.ground == asBackfilled || u.ground == asBorrowerOfBooking {
		return true
	}
	started := u.gang.Occupancy.Started
	if !u.whole {
		started = u.pods[0].Started
	}
	until := started.Add(u.source.leaf.MinRuntime)
	if !until.After(p.evaluator.store.Now) || p.overrides(u) || u.underNotice() {
		return true
	}
	p.protected, p.retryAt = true, moment.Earliest(p.retryAt, until)
	return false
}

// underNotice reports whether the unit was chosen before, by a preemption that was cancelled or a leader that has gone.
// That leader may have reached only some of a gang's pods.
func (u *unit) underNotice() bool {
	var told int
	for _, member := range u.pods {
		if !member.Notice.IsZero() {
			told++
		}
	}
	return told == len(u.pods) || told > 0 && !u.gang.Occupancy.Elastic
}

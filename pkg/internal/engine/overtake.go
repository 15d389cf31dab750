package engine

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// outrankedClaimants lists the gangs of the same queue, with a lower priority, for which room is being cleared. A repair keeps its room.
func (e *Engine) outrankedClaimants(g *gang) (lower []*gang) {
	for _, other := range e.claimants {
		if other.queue == g.queue && other.turn.priority < g.turn.priority && !other.turn.repair {
			lower = append(lower, other)
		}
	}
	return lower
}

// overtake gives the gang the room that is being cleared for less urgent work of its queue, which would otherwise start
// only to be preempted. It returns a placement if that room is free already. If it is not, the gang may have a claim afterwards.
func (e *Engine) overtake(g *gang, v *verdict) []planner.Assignment {
	lower := e.outrankedClaimants(g)
	if len(lower) == 0 || !g.possible {
		return nil
	}
	// Two gangs whose claims keep lapsing must not take them from each other without time passing.
	if again := e.ahead(g.overtookAt.Add(refreshAfter)); !again.IsZero() {
		v.General, v.retryAt = false, earliest(v.retryAt, again)
		return nil
	}
	slices.SortFunc(lower, compareTurns)
	for _, other := range lower {
		e.lift(other.claim.holds...)
	}
	// Evictions that the gang has no right to itself must not go ahead for its sake.
	rights := e.rights(g, g.demand)
	var kept []hold
	lower = slices.DeleteFunc(lower, func(other *gang) bool {
		unfounded := other.claim.exceeds(rights)
		if unfounded {
			kept = append(kept, other.claim.holds...)
		}
		return unfounded
	})
	e.lay(kept...)
	if len(lower) == 0 {
		return nil
	}
	assignments, refused := e.findRoom(g)
	var taken []hold
	switch {
	case refused == nil:
		taken = e.holdsFor(g, share.Promised, assignments)
	case e.claimOverOthers(g, refused):
		taken = g.claim.holds
	}
	e.lay(taken...)
	for _, other := range lower {
		if taken == nil || e.survivesOvertaking(other) {
			e.lay(other.claim.holds...)
			continue
		}
		g.overtookAt = e.now
		g.inheritEvictions(other)
		e.forgetClaim(other)
	}
	e.lift(taken...)
	return assignments
}

func (e *Engine) claimOverOthers(g *gang, v *verdict) bool {
	g.overtaking = true
	defer func() { g.overtaking = false }()
	v.owed = e.rights(g, g.demand).Owed()
	return e.mayEvict(g, v) && e.makeClaim(g, v)
}

// survivesOvertaking reports whether a claim, with its holds lifted, still has its room and the right to the evictions that are yet to come.
func (e *Engine) survivesOvertaking(g *gang) bool {
	return !g.claim.exceeds(e.rights(g, g.claim.demand)) && e.claimFits(g)
}

// exceeds reports whether the claim has yet to take a share from another queue that those rights would not give it.
func (c *claim) exceeds(rights *share.Claim) bool {
	return slices.ContainsFunc(c.evictions, func(ev *eviction) bool {
		return !ev.done && ev.reason == reasons.Reclaimed && (!rights.Entitled() || ev.byQuota && !rights.Owed())
	})
}

// inheritEvictions takes over another claim's victims that are in this one's room, with the notice that they have.
func (g *gang) inheritEvictions(from *gang) {
	if g.claim == nil {
		return
	}
	nodes := sets.New[types.NodeName]()
	for _, a := range g.claim.assignments {
		nodes.Insert(a.Node)
	}
	var rest []*eviction
	for _, ev := range from.claim.evictions {
		if slices.ContainsFunc(ev.pods, func(p *pod) bool { return nodes.Has(p.node) }) {
			ev.message = strings.Replace(ev.message, "for "+from.id.Qualified()+" ", "for "+g.id.Qualified()+" ", 1)
			ev.claimant, g.claim.evictions = g, append(g.claim.evictions, ev)
		} else {
			rest = append(rest, ev)
		}
	}
	from.claim.evictions = rest
}

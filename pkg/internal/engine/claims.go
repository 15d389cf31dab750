package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// claim is a placement that is held, and charged, while the pods in its way leave.
type claim struct {
	assignments []planner.Assignment
	demand      *demand
	holds       []hold
	evictions   []*eviction
	// owed is set if the claimant is within quota.
	owed bool
	// postponedSince is when a move began to wait for its disruption budget, with none made since.
	postponedSince time.Time
}

// claimant is the state of a gang that may take room from others.
type claimant struct {
	claim *claim
	// owedSince is when the gang was first found waiting within its quota. reclaimWithin runs from then.
	owedSince time.Time
	// cutIn is set once that time has run out and the gang has gone ahead of other claims.
	cutIn bool
	// overtaking is set while the gang looks at the room of lower priorities' claims, and overtookAt is when it last took any.
	overtaking bool
	overtookAt time.Time
}

func (c *claim) begun() bool {
	return slices.ContainsFunc(c.evictions, func(ev *eviction) bool { return ev.done })
}

func (e *Engine) noteOwed(g *gang, v *verdict) {
	if !v.owed {
		g.owedSince, g.cutIn = time.Time{}, false
		return
	}
	if g.owedSince.IsZero() {
		g.owedSince = e.now
	}
	e.line.resumeBy(e.ahead(e.dueAt(g)))
}

// dueAt is when a gang that is within its quota must have it back.
func (e *Engine) dueAt(g *gang) time.Time {
	leaf := e.tree.Leaf(g.queue)
	if leaf == nil || g.owedSince.IsZero() {
		return time.Time{}
	}
	return g.owedSince.Add(leaf.ReclaimWithin)
}

func (e *Engine) urgent(g *gang) bool {
	due := e.dueAt(g)
	return !due.IsZero() && !due.After(e.now)
}

// claimStands reports whether waiting for the claimed room still makes sense.
func (e *Engine) claimStands(g *gang) bool {
	droppedOthers := e.cutIn(g)
	return !droppedOthers && e.claimFits(g)
}

// claimFits reports whether the gang could start in its claimed room once the pods that are leaving have gone. Its own holds must be lifted.
func (e *Engine) claimFits(g *gang) bool {
	d := g.claim.demand
	leaving := e.leavingPods(g)
	later := e.verifyLocally(g.claim, leaving)
	if later == nil {
		later = planner.Verify(e.cluster, e.rules, d.Links, g.claim.assignments, leaving)
	}
	return later != nil && len(e.exceeds(g, e.actual(g, d, later), share.Later)) == 0
}

// verifyLocally vacates only the claimed nodes. That nearly always suffices, and does not cost more on a large cluster.
// It returns nil for pods that may depend on others staying.
func (e *Engine) verifyLocally(c *claim, leaving []planner.Assignment) []planner.Assignment {
	nodes := sets.New[types.NodeName]()
	for _, a := range c.assignments {
		if nodes.Insert(a.Node); a.Pod.Traits.Coupling != workload.Independent {
			return nil
		}
	}
	local := slices.DeleteFunc(slices.Clone(leaving), func(a planner.Assignment) bool { return !nodes.Has(a.Node) })
	return planner.Verify(e.cluster, e.rules, c.demand.Links, c.assignments, local)
}

// cutIn drops, once, the other claims and the releases that are still giving notice: their victims may be the ones
// that a gang whose time is up needs now. It reports whether there were any. They are made again at their turn.
func (e *Engine) cutIn(g *gang) (dropped bool) {
	if g.cutIn || !e.urgent(g) {
		return false
	}
	g.cutIn = true
	for _, other := range slices.Clone(e.claimants) {
		if other != g && slices.ContainsFunc(other.claim.evictions, func(ev *eviction) bool { return !ev.done && ev.by.After(e.now) }) {
			e.dropClaim(other)
			dropped = true
		}
	}
	for _, ev := range slices.Clone(e.releases) {
		if ev.by.After(e.now) {
			e.dropRelease(ev)
			dropped = true
		}
	}
	return dropped
}

// claimRoom looks for victims, and reports whether the gang now has a claim. If not, it may add to the verdict.
func (e *Engine) claimRoom(g *gang, v *verdict) bool {
	if !e.mayEvict(g, v) {
		return false
	}
	if v.owed {
		e.noteOwed(g, v)
		e.cutIn(g)
	}
	claimed := e.makeClaim(g, v)
	if !claimed && v.owed && v.reason == reasons.Unschedulable {
		v.Detail += e.fragmentsNote(g)
	}
	return claimed
}

func (e *Engine) mayEvict(g *gang, v *verdict) bool {
	if !g.possible || e.options.Quotaless || slices.ContainsFunc(g.candidates, func(p *pod) bool { return p.Polite }) {
		return false
	}
	if ban := e.banOn(g); !ban.until.IsZero() {
		v.forbid(ban)
		return false
	}
	return true
}

func (e *Engine) makeClaim(g *gang, v *verdict) bool {
	d, found, p := e.findVictims(g, v)
	if found == nil {
		return false
	}
	evictions := p.evictions(found.Victims)
	if brake, until := e.brakeOn(evictions); brake != "" {
		v.Detail += fmt.Sprintf("; it would evict %s, but %s", listVictims(evictions), brake)
		v.General, v.retryAt = false, earliest(v.retryAt, until)
		return false
	}
	waits := e.awaitDryRun(g, found.Assignments, evictions)
	if waits {
		return false
	}
	e.evictionRate.spend(e.now, newVictims(evictions))
	e.forgetReservation(g)
	g.claim = &claim{assignments: found.Assignments, demand: d, holds: e.holdsFor(g, share.Promised, found.Assignments), evictions: evictions, owed: v.owed}
	e.claimants = append(e.claimants, g)
	for _, ev := range evictions {
		e.doom(ev, g)
	}
	e.roomGrew() // What the victims leave over may be within reach of a gang that has just been spared its turn.
	return true
}

func (e *Engine) awaitVictims(g *gang) *verdict {
	v := &verdict{reason: reasons.WaitingForVictims, owed: g.claim.owed}
	v.Detail = "has its room, and waits for the pods in it to leave"
	evictions := slices.DeleteFunc(slices.Clone(g.claim.evictions), func(ev *eviction) bool {
		return !slices.ContainsFunc(ev.pods, func(p *pod) bool { return p.node != "" })
	})
	if len(evictions) > 0 {
		v.Detail = "has its room, and waits for " + listVictims(evictions) + " to leave it"
	}
	return v
}

func listVictims(evictions []*eviction) string {
	const most = 3
	var names []string
	for _, ev := range evictions[:min(len(evictions), most)] {
		names = append(names, ev.String())
	}
	if len(evictions) > most {
		names = append(names, fmt.Sprint(len(evictions)-most, " more"))
	}
	return strings.Join(names, ", ")
}

func (e *Engine) dropClaim(g *gang) {
	if g.claim != nil {
		e.lift(g.claim.holds...)
		e.forgetClaim(g)
	}
}

// forgetClaim drops a claim whose holds are lifted. Its victims keep their notice for now, in case another claim wants them.
func (e *Engine) forgetClaim(g *gang) {
	for _, ev := range g.claim.evictions {
		if !ev.done {
			e.reprieve(ev)
		}
	}
	g.claim = nil
	e.claimants = slices.DeleteFunc(e.claimants, func(other *gang) bool { return other == g })
	e.roomGrew()
}

// stillWanted reports whether the pods of an earlier plan are all waiting as they were.
func (e *Engine) stillWanted(g *gang, holds []hold, assignments []planner.Assignment) bool {
	return g.lane != nil && holds[0].queue == g.queue && !slices.ContainsFunc(assignments, func(a planner.Assignment) bool {
		p := e.pods[a.Pod.UID]
		return p == nil || p.gang != g || p.state != waiting || p.Shape != a.Pod.Shape
	})
}

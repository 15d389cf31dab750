package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// recheckEvery covers what no event tells of, such as an extender that changes its mind.
const recheckEvery = time.Minute

// verdict is why a gang does not start now.
type verdict struct {
	planner.Refusal
	reason reasons.Reason
	// owed is set if the gang is within quota.
	owed bool
	// shielded is set if there are victims that only a budget or minRuntime keeps.
	shielded bool
	// pinned is set if only the end of other work that cannot be evicted would help.
	pinned bool
	// retryAt is when the verdict may change with no news.
	retryAt time.Time
}

// plea is equal for gangs that must get the same verdict.
type plea struct {
	signature   signature
	queue       share.Name
	priority    int32
	preemptible workload.Preemptible
	backfills   int
	urgent      bool
	holdsOut    bool
	horizon     time.Duration
	// volumes is zero for a verdict that holds whatever they are.
	volumes workload.Volumes
}

// admit gives a gang its turn, and reports whether any of it was placed.
func (e *Engine) admit(g *gang) bool {
	if g.notBefore.After(e.now) {
		e.alarms.set(g, earliest(g.alarm, g.notBefore))
		return false
	}
	if e.outOfReach(g) {
		e.line.stepBack(g)
		return false
	}
	g.deniedIn = 0
	e.updateDemand(g)
	if e.meter.Exhausted() {
		e.leaveUnfinished(g)
		return false
	}
	if fault := e.unknownLevel(g.spec.Topology); fault != "" {
		if e.awaitsLevel(g) {
			e.refuse(g, reasons.Unschedulable, fmt.Sprintf("%s needs more nodes than there are; %s", g.id, fault))
		} else {
			e.refuse(g, reasons.InvalidGang, fmt.Sprintf("%s is invalid: %s", g.id, fault))
		}
		e.line.park(g)
		return false
	}
	// The room that is held for the gang is free to it alone.
	own := e.ownHolds(g)
	level, _ := e.holdOut(g, g.demand)
	key := plea{g.demand.signature, g.queue, g.turn.priority, g.spec.Preemptible, len(e.backfillable(g)), e.urgent(g), level != "", e.horizon(g), workload.Volumes{}}
	shareable := key.signature != "" && len(own)+len(g.avoid)+g.placeholders == 0 && e.banOn(g).until.IsZero()
	if shareable {
		known, filed := e.sharedVerdict(g, key)
		if known != nil {
			e.turnAwayAlike(g, known, filed)
			return false
		}
	}
	e.metered.heard = objections{}
	e.lift(own...)
	assignments, guest, v := e.decide(g)
	heldForOthers := e.heldGPUs
	if e.lay(e.ownHolds(g)...); v == nil {
		e.place(g, assignments, guest)
		return true
	}
	switch unfinished := e.meter.Exhausted() && g.claim == nil; {
	case g.lane.dryRunUntil.After(e.now):
		e.line.push(g)
		return false
	case v.Cause == planner.Unfinished || unfinished && e.verdictStands(g):
		e.leaveUnfinished(g)
		return false
	case unfinished:
		v.General, v.Detail = false, v.Detail+"; the search for other ways to start it is long, and goes on"
	}
	unheld := e.goUnheld(g, v)
	if unheld {
		return false
	}
	if v.reason == reasons.Unschedulable && heldForOthers > 0 {
		v.Detail += fmt.Sprintf("; room for %s is held for other gangs", share.GPU.Describe(heldForOthers))
	}
	if v.reason == reasons.Unschedulable {
		v.Detail += e.quarantineNote(g.demand.Pods[0].Pod)
	}
	if key, holds := e.widestPlea(g, key); holds && shareable && v.General && g.claim == nil {
		e.verdicts[key] = v
		e.turnAwayAlike(g, v, key)
		return false
	}
	e.turnAway(g, v)
	return false
}

func (e *Engine) ownHolds(g *gang) []hold {
	holds := slices.Clone(g.holds)
	if g.claim != nil {
		holds = append(holds, g.claim.holds...)
	}
	if g.reservation != nil {
		holds = append(holds, g.reservation.holds...)
	}
	if m := e.moveOf(g); m != nil {
		holds = append(holds, m.holds...)
	}
	return holds
}

// decide tries, in order: the room that the gang has claimed, free room, room that is reserved for a
// gang that must give way, and evictions. The gang's own holds are lifted meanwhile.
func (e *Engine) decide(g *gang) (assignments []planner.Assignment, guest bool, v *verdict) {
	if c := g.claim; c != nil {
		// A reservation may lie on top of a claim, since it counts on gangs that have yet to end.
		restore := e.liftReservations(slices.Clone(e.reserved))
		ready := planner.Verify(e.cluster, e.rules, c.demand.Links, c.assignments, nil)
		if ready != nil && len(e.exceeds(g, e.actual(g, c.demand, ready), share.Now)) > 0 {
			ready = nil
		}
		stands := ready != nil || e.claimStands(g)
		if restore(); ready != nil {
			return ready, false, nil
		}
		if !stands {
			e.forgetClaim(g)
		} else {
			// Until someone has been evicted, free room elsewhere is the better way.
			if !c.begun() {
				if assignments, refused := e.plan(g, c.demand); refused == nil {
					return assignments, false, nil
				}
			}
			return nil, false, e.awaitVictims(g)
		}
	}
	if assignments, v = e.findRoom(g); v == nil {
		return assignments, false, nil
	}
	if v.reason != reasons.Unschedulable && v.reason != reasons.QueueLimit {
		return nil, false, v
	}
	if e.tree.Leaf(g.queue) == nil {
		return nil, false, v // This is a repair in a queue that has gone.
	}
	v.owed = e.rights(g, g.demand).Owed()
	freed := e.takeBackOffRoom(g, v.owed)
	if freed {
		return e.decide(g)
	}
	yielding := e.yielding(g, v.owed)
	hosts := e.hosts(g, yielding)
	defer e.liftReservations(yielding)()
	if len(yielding) > 0 {
		if assignments, refused := e.findRoom(g); refused == nil {
			e.replanSoon(0)
			return assignments, false, nil
		}
	}
	if len(hosts) > 0 {
		restore := e.liftReservations(hosts)
		assignments, refused := e.findRoom(g)
		if restore(); refused == nil {
			return assignments, true, nil
		}
	}
	assignments = e.overtake(g, v)
	if assignments != nil {
		e.replanSoon(0)
		return assignments, false, nil
	}
	claimed := g.claim != nil || e.claimRoom(g, v)
	if !claimed {
		return nil, false, v
	}
	if len(yielding) > 0 {
		e.replanSoon(0)
	}
	return nil, false, e.awaitVictims(g)
}

// awaitsLevel reports whether a missing label may come with nodes that the gang needs anyway, as when its pool has scaled to zero.
func (e *Engine) awaitsLevel(g *gang) bool {
	loose := *g.demand
	loose.Pods = slices.Clone(loose.Pods)
	for i := range loose.Pods {
		loose.Pods[i].Segment = 0
	}
	return g.spec.Topology.Known(loose.Levels) && !e.fitsEmptied(&loose, fabric.Constraints{}) && e.overLimit(g, &loose, loose.cost) == nil
}

func (e *Engine) unknownLevel(t fabric.Constraints) string {
	named := []struct {
		key   keys.Key
		level fabric.Key
	}{{keys.TopologyRequired, t.Required}, {keys.SegmentTopology, t.Segment}, {keys.TopologyPreferred, t.Preferred}}
	for _, n := range named {
		if (fabric.Constraints{Required: n.level}).Tiered() {
			return fmt.Sprintf("%s is %q, and the nodes' labels show no such level of switches", n.key, n.level)
		}
		if n.level != "" && !e.cluster.HasLabel(n.level) {
			return fmt.Sprintf("%s is %q, and no node has that label", n.key, n.level)
		}
	}
	return ""
}

// turnAwayAlike is for a verdict that holds for any gang with that plea. Such gangs wait as a crowd.
func (e *Engine) turnAwayAlike(g *gang, v *verdict, key plea) {
	if v.reason != reasons.Unschedulable || !g.possible || g.turn.repair || g.turn.surplus {
		e.turnAway(g, v)
		return
	}
	near := g.place() < exactPlaces
	if e.heed(g, v); near {
		e.inform(g, v)
	} else {
		// It is told only what stays true while it is that far down.
		needs, _, _ := strings.Cut(v.Detail, ";")
		e.refuse(g, v.reason, g.id.String()+" "+needs+farDown+string(g.queue))
	}
	key.backfills, key.urgent, key.holdsOut = 0, false, false
	e.line.mingle(g, crowdKey{key, g.runtime(g.candidates), near && v.owed})
}

var farDown = fmt.Sprintf("; there is no room for that, and at least %d gangs are ahead of it in queue ", exactPlaces)

// heed draws the consequences of a verdict.
func (e *Engine) heed(g *gang, v *verdict) {
	if g.setback = ""; v.reason == reasons.Unschedulable && !g.turn.repair && !g.turn.surplus {
		g.deniedIn = e.hearing
	}
	e.noteOwed(g, v)
	e.noteBlocked(g, v)
	if v.reason == reasons.Unschedulable {
		_, holdsOutUntil := e.holdOut(g, g.demand)
		e.line.resumeBy(holdsOutUntil)
	}
	e.line.resumeBy(v.retryAt)
}

func (e *Engine) inform(g *gang, v *verdict) {
	subject := g.id.String()
	if g.turn.surplus {
		subject += " has its minimum, and to grow it"
	}
	e.refuse(g, v.reason, subject+" "+v.Detail+e.holdOutNote(g, v.reason)+g.rolloutNote(v.reason)+g.lateNote()+e.unseenNote(g, v.reason)+e.outlook(g, v.reason))
}

func (e *Engine) turnAway(g *gang, v *verdict) {
	e.heed(g, v)
	e.inform(g, v)
	if v.Cause == planner.Failed {
		e.backOff(g)
		e.alarms.set(g, earliest(g.alarm, g.notBefore))
		return
	}
	e.line.park(g)
	if !v.General {
		e.line.resumeBy(e.now.Add(recheckEvery))
	}
}

func (e *Engine) place(g *gang, assignments []planner.Assignment, guest bool) {
	if !g.running {
		g.running, g.run = true, workload.Run(assignments[0].Pod.UID)
	}
	if g.stride *= 2; g.stride >= len(g.candidates) {
		g.stride = 0
	}
	g.progress, g.blocked, g.owedSince, g.reservedSince = e.now, "", time.Time{}, time.Time{}
	if g.lane.head == g || g.lane.waiting[0] == g && !g.returned() {
		g.lane.movedAt = e.now
	}
	g.spec.Queue, g.stated.Queue = g.queue, g.queue
	g.agreed = g.stated
	g.searches, g.passedDryRun = searches{}, false
	g.binds.begin(g.claim != nil && g.claim.begun())
	e.carryOvers.placed(g.id)
	e.dropClaim(g)
	e.dropReservation(g)
	e.dropMove(e.moveOf(g))
	action := Place{Gang: g.id, Bindings: make([]Binding, 0, len(assignments))}
	for _, a := range assignments {
		p, marks := e.pods[a.Pod.UID], workload.Marks{Rank: workload.NoRank}
		marks.Terms = &workload.Terms{GangName: p.GangName, Scope: p.Scope, Role: p.Role, Guest: guest, Spec: g.stated}
		if g.id.Lone == "" {
			marks.Run = g.run
		}
		if p.Rank == workload.NoRank {
			marks.Rank = p.rank
		}
		if p.state, p.started, p.guest = bound, e.now, guest; !p.isPlaceholder() {
			p.state, action.Bindings = binding, append(action.Bindings, Binding{a.Pod, a.Node, marks, a.Devices})
		}
		e.plant(a.Devices)
		e.book(p, a.Node)
	}
	if len(action.Bindings) > 0 {
		e.actions = append(e.actions, action)
	}
	e.touch(g)
}

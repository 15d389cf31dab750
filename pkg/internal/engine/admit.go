package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

const (
	// pausePerQuestion keeps a gang that is costly to refuse from taking up the scheduler. It is many
	// times what a question to the rules takes. Others may pass a paused gang, so freeQuestions is high.
	pausePerQuestion = 50 * time.Microsecond
	freeQuestions    = 10_000
	// recheckEvery covers what no event tells of, such as an extender that changes its mind.
	recheckEvery = time.Minute
)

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
}

// admit gives a gang its turn, and reports whether any of it was placed.
func (e *Engine) admit(g *gang) bool {
	if g.notBefore.After(e.now) {
		e.alarms.set(g, earliest(g.alarm, g.notBefore))
		return false
	}
	e.countDemand(g)
	if fault := e.unknownLevel(g.spec.Topology); fault != "" {
		e.refuse(g, reasons.InvalidGang, fmt.Sprintf("%s is invalid: %s", g.id, fault))
		e.line.park(g)
		return false
	}
	// The room that is held for the gang is free to it alone.
	own := e.ownHolds(g)
	key := plea{g.demand.signature, g.queue, g.turn.priority, g.spec.Preemptible, len(e.backfillable(g)), e.urgent(g)}
	shareable := key.signature != "" && len(own)+len(g.avoid) == 0
	if known := e.verdicts[key]; shareable && known != nil {
		e.turnAway(g, known, 0)
		return false
	}
	e.lift(own...)
	assignments, guest, v := e.decide(g)
	heldForOthers := e.heldGPUs
	if e.lay(e.ownHolds(g)...); v == nil {
		e.place(g, assignments, guest)
		return true
	}
	if v.reason == reasons.Unschedulable && heldForOthers > 0 {
		v.Detail += fmt.Sprintf("; room for %s is held for other gangs", share.GPU.Describe(1000*int64(heldForOthers)))
	}
	if shareable && v.General && g.claim == nil {
		e.verdicts[key] = v
	}
	e.turnAway(g, v, v.Effort)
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
		ready := len(e.exceeds(g, c.demand.cost, share.Now)) == 0 && planner.Verify(e.cluster, e.rules, c.assignments, nil)
		stands := ready || e.claimStands(g)
		if restore(); ready {
			return c.assignments, false, nil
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
	v.owed = e.tree.Claim(e.asking(g, g.demand.cost)).Owed()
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
	if !e.claimRoom(g, v) {
		return nil, false, v
	}
	if len(yielding) > 0 {
		e.replanSoon(0)
	}
	return nil, false, e.awaitVictims(g)
}

func (e *Engine) unknownLevel(t fabric.Constraints) string {
	named := []struct {
		key   keys.Key
		level fabric.Key
	}{{keys.TopologyRequired, t.Required}, {keys.SegmentTopology, t.Segment}, {keys.TopologyPreferred, t.Preferred}}
	for _, n := range named {
		if n.level != "" && !e.cluster.HasLabel(n.level) {
			return fmt.Sprintf("%s is %q, and no node has that label", n.key, n.level)
		}
	}
	return ""
}

func (e *Engine) turnAway(g *gang, v *verdict, effort int) {
	g.setback = ""
	e.noteOwed(g, v)
	e.noteBlocked(g, v)
	subject := g.id.String()
	if g.turn.surplus {
		subject += " has its minimum, and to grow it"
	}
	e.refuse(g, v.reason, subject+" "+v.Detail+e.outlook(g, v.reason))
	switch {
	case v.Cause == planner.Failed:
		e.backOff(g)
		e.alarms.set(g, earliest(g.alarm, g.notBefore))
		return
	case effort > freeQuestions:
		g.notBefore = e.now.Add(min(time.Duration(effort)*pausePerQuestion, lastRetry))
	}
	e.line.park(g)
	e.line.resumeBy(v.retryAt)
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
	g.progress, g.blocked, g.owedSince = e.now, "", time.Time{}
	g.spec.Queue = g.queue
	g.agreed = g.spec
	e.dropClaim(g)
	e.dropReservation(g)
	e.dropMove(e.moveOf(g))
	action := Place{Gang: g.id, Bindings: make([]Binding, len(assignments))}
	for i, a := range assignments {
		p, marks := e.pods[a.Pod.UID], workload.Marks{Rank: workload.NoRank}
		marks.Terms = &workload.Terms{GangName: p.GangName, Role: p.Role, Guest: guest, Spec: g.spec}
		if g.id.Lone == "" {
			marks.Run = g.run
		}
		if p.Rank == workload.NoRank {
			marks.Rank = p.rank
		}
		p.state, p.started, p.guest = binding, e.now, guest
		e.book(p, a.Node)
		action.Bindings[i] = Binding{a.Pod, a.Node, marks}
	}
	e.actions = append(e.actions, action)
	e.touch(g)
}

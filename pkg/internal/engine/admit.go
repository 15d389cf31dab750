package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

const (
	// maxSubstitutions bounds how often one turn sets aside the pods that found no node, to try others in their place.
	maxSubstitutions = 8
	// pausePerQuestion keeps a gang that is costly to refuse from taking up the scheduler. It is many
	// times what a question to the rules takes. Others may pass a paused gang, so freeQuestions is high.
	pausePerQuestion = 50 * time.Microsecond
	freeQuestions    = 10_000
	// recheckEvery covers what no event tells of, such as an extender that changes its mind.
	recheckEvery = time.Minute
)

// admit gives a gang its turn, and reports whether any of it was placed.
func (e *Engine) admit(g *gang) bool {
	if g.notBefore.After(e.now) {
		e.alarms.set(g, earliest(g.alarm, g.notBefore))
		return false
	}
	if fault := e.unknownLevel(g.spec.Topology); fault != "" {
		e.refuse(g, reasons.InvalidGang, fmt.Sprintf("%s is invalid: %s", g.id, fault))
		e.line.park(g)
		return false
	}
	// The room that is held for the gang is free to it alone.
	for _, h := range g.holds {
		e.cluster.Refund(h.node, h.amount)
	}
	assignments, refusal := e.findRoom(g)
	for _, h := range g.holds {
		e.cluster.Charge(h.node, h.amount)
	}
	if refusal != nil {
		e.turnAway(g, refusal)
		return false
	}
	e.place(g, assignments)
	return true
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

// findRoom tries the gang's first choice of pods, and then others. The refusal is that of the first choice.
func (e *Engine) findRoom(g *gang) ([]planner.Assignment, *planner.Refusal) {
	if g.demand == nil {
		g.demand = e.ask(g, g.candidates)
	}
	assignments, first := e.plan(g, g.demand)
	// Surplus goes in a pod at a time if it must. Halving gets there in few plans for a large gang.
	for first != nil && g.turn.surplus && g.stride != 1 && len(g.demand.Pods) > 1 {
		if g.stride == 0 {
			g.stride = len(g.demand.Pods)
		}
		g.stride = max(1, min(g.stride, len(g.demand.Pods))/2)
		g.demand = e.ask(g, g.candidates)
		assignments, first = e.plan(g, g.demand)
	}
	if first == nil || len(g.demand.Pods) == len(g.candidates) {
		return assignments, first
	}
	total, refusal, candidates := *first, first, slices.Clone(g.candidates)
	for range maxSubstitutions {
		culprit, numbered := e.pods[refusal.Pod.UID], g.segments()
		candidates = slices.DeleteFunc(candidates, func(p *pod) bool {
			if numbered != nil {
				return numbered[p] == numbered[culprit]
			}
			return p == culprit || p.Traits == culprit.Traits && p.Traits.Coupling == workload.Independent
		})
		other := e.ask(g, candidates)
		if other == nil {
			break
		}
		if assignments, refusal = e.plan(g, other); refusal == nil {
			return assignments, nil
		}
		total.Effort += refusal.Effort
	}
	return nil, &total
}

func (e *Engine) plan(g *gang, d *demand) ([]planner.Assignment, *planner.Refusal) {
	shareable := d.signature != "" && len(g.holds) == 0
	if known := e.refusals[d.signature]; shareable && known != nil {
		refusal := *known
		refusal.Pod, refusal.Effort = d.Pods[0].Pod, 0
		return nil, &refusal
	}
	request := d.Request
	if request.Spread {
		for p := range e.replicas[d.Pods[0].Pod.Service] {
			if p.state != leaving {
				request.Replicas = append(request.Replicas, p.node)
			}
		}
	}
	if len(g.avoid) > 0 {
		elsewhere := request
		elsewhere.Avoid = g.avoid
		if assignments, refusal := planner.Place(e.cluster, e.rules, elsewhere); refusal == nil {
			return assignments, nil
		}
	}
	assignments, refusal := planner.Place(e.cluster, e.rules, request)
	if shareable && refusal != nil && refusal.General {
		e.refusals[d.signature] = refusal
	}
	return assignments, refusal
}

var reasonFor = map[planner.Cause]reasons.Reason{
	planner.NoRoom:  reasons.Unschedulable,
	planner.Blocked: reasons.Blocked,
	planner.Failed:  reasons.SchedulerError,
}

func (e *Engine) turnAway(g *gang, refusal *planner.Refusal) {
	subject := g.id.String()
	if g.turn.surplus {
		subject += " has its minimum, and to grow it"
	}
	e.refuse(g, reasonFor[refusal.Cause], subject+" "+refusal.Detail)
	g.setback = ""
	switch {
	case refusal.Cause == planner.Failed:
		e.backOff(g)
		e.alarms.set(g, earliest(g.alarm, g.notBefore))
		return
	case refusal.Effort > freeQuestions:
		g.notBefore = e.now.Add(min(time.Duration(refusal.Effort)*pausePerQuestion, lastRetry))
	}
	if e.line.park(g); !refusal.General {
		e.line.resumeBy(e.now.Add(recheckEvery))
	}
}

func (e *Engine) place(g *gang, assignments []planner.Assignment) {
	if !g.running {
		g.running, g.run = true, workload.Run(assignments[0].Pod.UID)
	}
	if g.stride *= 2; g.stride >= len(g.candidates) {
		g.stride = 0
	}
	g.progress = e.now
	action := Place{Gang: g.id, Bindings: make([]Binding, len(assignments))}
	for i, a := range assignments {
		p, marks := e.pods[a.Pod.UID], workload.Marks{Rank: workload.NoRank}
		marks.Terms = &workload.Terms{GangName: p.GangName, Role: p.Role, Spec: g.spec}
		if g.id.Lone == "" {
			marks.Run = g.run
		}
		if p.Rank == workload.NoRank {
			marks.Rank = p.rank
		}
		p.state = binding
		e.book(p, a.Node)
		action.Bindings[i] = Binding{a.Pod, a.Node, marks}
	}
	e.actions = append(e.actions, action)
	e.touch(g)
}

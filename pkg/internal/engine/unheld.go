package engine

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
)

// Node autoscalers buy nothing for placeholders, so a gang could wait for ever for nodes that its real pods would get.
// One that can run without its late pods therefore starts unheld, with no room for them, once it has waited HoldRoomFor.
// A queue's gangs do so one at a time, or drivers could fill the queue and leave no room for executors.

// lateRoomDueAt is when a gang has waited long enough for its late pods' room. It is zero unless it waits for that.
func (e *Engine) lateRoomDueAt(g *gang) time.Time {
	first := rosterOf(g.candidates)
	if g.placeholders == 0 || len(g.holders) > 0 || first == nil {
		return time.Time{}
	}
	return first.Created.Add(e.profiles[g.spec.Profile].HoldRoomFor)
}

func (e *Engine) lateRoomOverdue(g *gang) bool {
	due := e.lateRoomDueAt(g)
	return !due.IsZero() && !due.After(e.now)
}

// unheld is true from when the gang gives up its hold until its late pods have nodes.
func (g *gang) unheld() bool {
	p := g.unheldFor
	return p != nil && p.gang == g && p.state != gone && p.state != leaving && !g.met
}

// goUnheld is for a gang that has just been refused. It reports whether the gang is to try again without its placeholders.
func (e *Engine) goUnheld(g *gang, v *verdict) bool {
	if v.reason != reasons.Unschedulable || !e.lateRoomOverdue(g) || !rosterOf(g.candidates).roster.Dispensable {
		return false
	}
	if last := g.lane.lastUnheld; last != nil && last.unheld() && (len(last.candidates) > 0 || last.unheldUntil.After(e.now)) {
		e.alarms.set(g, earliest(g.alarm, e.ahead(last.unheldUntil)))
		return false
	}
	// While its own pods lack room, autoscalers see those, and the gang keeps its reservation.
	own := &demand{Request: g.demand.Request, quoteRound: e.quoteRound}
	own.Pods = slices.DeleteFunc(slices.Clone(own.Pods), func(m planner.Member) bool { return m.Pod.Like != nil })
	own.Spare = nil
	if len(own.Pods) == 0 {
		return false
	}
	own.cost = e.quoted(g, own.sign(len(g.candidates)))
	holds := e.ownHolds(g)
	e.lift(holds...)
	_, refusal := e.plan(g, own)
	e.lay(holds...)
	if refusal != nil {
		return false
	}
	g.unheldFor, g.unheldUntil = rosterOf(g.candidates), e.now.Add(e.profiles[g.spec.Profile].HoldRoomFor)
	g.lane.lastUnheld = g
	e.touch(g)
	return true
}

// unseenNote names the step that is left for a gang which must not start without its late pods.
func (e *Engine) unseenNote(g *gang, reason reasons.Reason) string {
	if reason != reasons.Unschedulable || !e.lateRoomOverdue(g) || rosterOf(g.candidates).roster.Dispensable {
		return ""
	}
	return "; node autoscalers cannot see those, so if no work will end, add their nodes yourself"
}

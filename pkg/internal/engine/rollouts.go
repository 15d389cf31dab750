package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// In a rolling update the controller creates only some pods of the new revision, and waits for those to run before it
// goes on. Where each revision is a gang, neither would ever be whole. So the pods of the workload's other revisions
// count toward a gang's minimum for as long as they have nodes, and the full minimum is back once they have gone.

// touchOtherRevisions has the gangs reviewed whose minimum depends on the pod.
func (e *Engine) touchOtherRevisions(p *pod) {
	if p.workload == nil || p.origin.Revision.Name == "" {
		return
	}
	for _, g := range slices.SortedFunc(maps.Keys(p.workload.gangs), compareIDs) {
		if g != p.gang {
			e.touch(g)
		}
	}
}

// otherRevision reports whether q is another revision's pod in another gang. A StatefulSet whose pods name different gangs has those side by side.
func otherRevision(p, q *pod) bool {
	sideBySide := p.Owner == q.Owner && q.Gang.Lone == "" && p.Gang.Declared() != q.Gang.Declared()
	return q.gang != p.gang && q.origin.Revision.Name != p.origin.Revision.Name && !sideBySide
}

// firstOfRevisions returns one member of each workload that updates by rolling.
func firstOfRevisions(live []*pod) (firsts []*pod) {
	for _, p := range live {
		if p.origin.Revision.Name != "" && p.workload != nil && !slices.ContainsFunc(firsts, func(q *pod) bool { return q.workload == p.workload }) {
			firsts = append(firsts, p)
		}
	}
	return firsts
}

// otherRevisions counts the pods of the gang's workloads that have nodes outside it, by the role that their workload has in it.
func (e *Engine) otherRevisions(g *gang, firsts []*pod) workload.Headcount {
	count := workload.Headcount{}
	for _, p := range firsts {
		if p.workload.gangs[g] == len(p.workload.pods) {
			continue
		}
		for q := range p.workload.pods {
			if q.node != "" && !q.overdue(e.now) && otherRevision(p, q) {
				count[p.Role]++
			}
		}
	}
	return count
}

// allowForRollout lowers the gang's minimum while a rolling update is under way. It returns the pods that are still to be
// created, as the roster of a member, or nil.
func (e *Engine) allowForRollout(g *gang, live []*pod) (first *pod, roster *workload.Roster) {
	g.rolling = false
	first = rosterOf(live)
	if first != nil && g.spec.Derived {
		roster = first.roster
	}
	firsts := firstOfRevisions(live)
	if g.id.Lone != "" || len(firsts) == 0 || g.spec.Size <= 1 && (roster == nil || roster.Dispensable) {
		return first, roster
	}
	others, member := e.otherRevisions(g, firsts), firsts[0]
	size, revision := g.spec.Size, member.origin.Revision
	if roster != nil && !roster.Dispensable && others.Total() > 0 {
		for _, late := range roster.Late {
			size = max(size, int(late.Amount)) // A StatefulSet that creates its pods in order has them all by now.
		}
	}
	oneRevision := !slices.ContainsFunc(live, func(p *pod) bool { return !p.isPlaceholder() && p.Owner != member.Owner })
	least := max(1, size-others.Total())
	// The controller wants fewer pods of this revision than the gang has: it is winding it down, or has yet to scale it up.
	windingDown := revision.Superseded && len(g.holders)+others.Total() > 0
	scalingUp := !revision.Superseded && size <= member.origin.Pods
	if oneRevision && (windingDown || scalingUp) {
		least = max(1, min(least, revision.Pods))
	}
	switch {
	case others.Total() > 0:
		g.rolling = !revision.Superseded
		g.lowerMinimum(least, others)
		return first, nil
	case member.peer != nil && oneRevision && scalingUp && (least < size || g.placeholders > 0):
		// No revision runs, so the first pods start only where there is room for the whole gang.
		g.spec.Size, g.spec.RoleSizes = least, workload.Headcount{member.Role: least}
		rest := *member.peer
		rest.Role, rest.Amount = member.Role, int64(size)
		return member, &workload.Roster{Late: []workload.Late{rest}}
	case least < size:
		g.lowerMinimum(least, nil)
	}
	return first, roster
}

func (g *gang) lowerMinimum(size int, elsewhere workload.Headcount) {
	roleSizes := workload.Headcount{}
	for role, least := range g.spec.RoleSizes {
		// A lone role that is smaller than the gang would have the gang wait for another.
		if least > elsewhere[role] && len(g.spec.RoleSizes) > 1 {
			roleSizes[role] = least - elsewhere[role]
		}
	}
	if len(roleSizes) == 1 && roleSizes.Total() < size {
		clear(roleSizes)
	}
	g.spec.Size, g.spec.RoleSizes = size, roleSizes
}

// splitRevisions gives a new revision a gang of its own where it cannot share one with the old: their keys disagree, the
// old has never started and may never fit, or the old one's required domain may have no node to spare. It reports whether the census must be taken again.
func (e *Engine) splitRevisions(g *gang, live []*pod) (changed bool) {
	firsts := firstOfRevisions(live)
	if len(firsts) == 0 {
		return false
	}
	if e.followRevisions(g, live) {
		return true
	}
	var newer, older []*pod
	for _, p := range live {
		switch {
		case p.isPlaceholder():
		case p.state == waiting && p.origin.Revision.Name != "" && !p.origin.Revision.Superseded:
			newer = append(newer, p)
		default:
			older = append(older, p)
		}
	}
	updated := sets.New[*workloadState]()
	for _, p := range newer {
		updated.Insert(p.workload)
	}
	// A workload that keeps its pods would be left without the others.
	stays := func(p *pod) bool { return !p.origin.Revision.Superseded || !updated.Has(p.workload) }
	if len(newer) == 0 || len(older) == 0 || slices.ContainsFunc(older, stays) {
		return false
	}
	spec, fault := workload.Agree(workload.Spec{}, podsOf(newer))
	if fault != nil {
		return false
	}
	_, disagreement := workload.Agree(g.agreed, actualPods(live))
	// Members that leave a key out follow the others, so a key that the update removes would stand for as long as the gang runs.
	removed := len(g.holders) > 0 && (spec.Size == 0 && !g.agreed.Derived || spec.Topology != g.agreed.Topology)
	// A StatefulSet replaces its pods in place, and may keep two revisions for good.
	surges := newer[0].Owner != older[0].Owner
	hindered := surges && (len(g.holders) == 0 || spec.Topology.Required != "")
	wholeGang := len(firsts) == 1 && spec.Size <= newer[0].origin.Pods
	to := g.id.Split(newer[0].origin.Revision.Name)
	apart := disagreement != nil || wholeGang && (removed || hindered)
	if !apart || to == g.id {
		return false
	}
	e.reassign(newer, to)
	return true
}

// followRevisions sends the replacement of a superseded pod to the gang in which the rest of its revision runs.
func (e *Engine) followRevisions(g *gang, live []*pod) (changed bool) {
	for _, p := range live {
		if p.state != waiting || !p.origin.Revision.Superseded || len(p.workload.gangs) < 2 {
			continue
		}
		to := p.revisionGang()
		if to != nil && to != g {
			e.reassign([]*pod{p}, to.id)
			changed = true
		}
	}
	return changed
}

// revisionGang returns the gang of the pod's name in which its revision has nodes, or nil.
func (p *pod) revisionGang() *gang {
	for _, g := range slices.SortedFunc(maps.Keys(p.workload.gangs), compareIDs) {
		runs := func(q *pod) bool { return q.holdsNode() && q.origin.Revision.Name == p.origin.Revision.Name }
		if g.id.Declared() == p.Gang.Declared() && slices.ContainsFunc(g.members, runs) {
			return g
		}
	}
	return nil
}

// handOverRoom gives the room of an old revision's pods to the gang of the latest. On a full cluster other work would take it, and the update would stall.
func (e *Engine) handOverRoom(g *gang) {
	if len(g.candidates) > 0 {
		return
	}
	g.holds = slices.DeleteFunc(g.holds, func(h hold) bool {
		successor := h.of.successor()
		if successor == nil || successor == g {
			return false
		}
		e.lift(h)
		e.keep(successor, h)
		e.touch(successor)
		return true
	})
}

// successor returns the gang of the revision that replaces a pod which has gone, or nil.
func (p *pod) successor() *gang {
	if p.state != gone || p.workload == nil || p.origin.Revision.Name == "" {
		return nil
	}
	replaces := func(q *pod) bool {
		return q.state < leaving && q.workload == p.workload && !q.origin.Revision.Superseded && otherRevision(p, q)
	}
	for _, g := range slices.SortedFunc(maps.Keys(p.workload.gangs), compareIDs) {
		if g != p.gang && slices.ContainsFunc(g.members, replaces) {
			return g
		}
	}
	return nil
}

// replacedBy is when the members that a Deployment or a StatefulSet is replacing will have stopped, or zero. Until then
// their replacements may have no room, or not exist, and the gang has no chance of being repaired.
func (e *Engine) replacedBy(g *gang) (by time.Time) {
	for _, p := range g.members {
		if p.state == leaving && p.node != "" && !p.evicted && p.Owner.Serves() {
			by = latest(by, p.overdueAt)
		}
	}
	return e.ahead(by)
}

// outdated reports whether the gang's waiting pods are of another revision than those that run, which their controller is about to delete.
func (g *gang) outdated() bool {
	old := rosterOf(g.holders)
	if old == nil || old.roster.Revision == "" {
		return false
	}
	return slices.ContainsFunc(g.candidates, func(p *pod) bool {
		return p.roster != nil && p.roster.Revision != "" && p.roster.Revision != old.roster.Revision
	})
}

// rolloutNote explains the wait of a new revision's pods, for which the old revision may be all that is in the way.
func (g *gang) rolloutNote(reason reasons.Reason) string {
	p := g.candidates[0]
	if reason != reasons.Unschedulable && reason != reasons.QueueLimit || p.workload == nil || p.origin.Revision.Name == "" || p.origin.Revision.Superseded {
		return ""
	}
	for other := range p.workload.pods {
		if other.holdsNode() && other.Owner != p.Owner {
			return "; it is part of a rolling update, whose old pods keep their room until new ones run"
		}
	}
	return ""
}

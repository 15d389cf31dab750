package membership

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// In a rolling update the controller creates only some pods of the new revision, and waits for those to run before it
// goes on. Where each revision is a gang, neither would ever be whole. So the pods of the workload's other revisions
// count toward a gang's minimum for as long as they have nodes, and the full minimum is back once they have gone.

// rollout is the state of a gang in such an update.
type rollout struct {
	// rolling is set while the gang is the latest revision of a workload whose older pods still have nodes.
	rolling bool
	// anchors stand for members in the required domain that has been chosen for such a revision.
	anchors       []planner.Anchor
	anchorAgainAt time.Time
}

// Rolling reports whether the gang is the latest revision of a workload whose older pods still have nodes.
func (m *Members) Rolling(g *state.Gang) bool { return gangRecords.Of(g).rollout.rolling }

func revisionOf(p *state.Pod) workload.Revision { return originOf(p).Revision }

// reconcileOtherRevisions is for the gangs whose minimum depends on the pod.
func (m *Members) reconcileOtherRevisions(p *state.Pod) {
	if workloadOf(p) == nil || revisionOf(p).Name == "" {
		return
	}
	for _, g := range workloadOf(p).sortedGangs() {
		if g != p.Gang {
			m.store.ReconcileSoon(g)
		}
	}
}

// otherRevision reports whether q is another revision's pod in another gang. A StatefulSet whose pods name different gangs has those side by side.
func otherRevision(p, q *state.Pod) bool {
	sideBySide := p.Info.Owner == q.Info.Owner && q.Info.Gang.Lone == "" && p.Info.Gang.Declared() != q.Info.Gang.Declared()
	return q.Gang != p.Gang && revisionOf(q).Name != revisionOf(p).Name && !sideBySide
}

// oneOfEachRolling returns one member of each workload that updates by rolling.
func oneOfEachRolling(live []*state.Pod) (firsts []*state.Pod) {
	for _, p := range live {
		w := workloadOf(p)
		if revisionOf(p).Name != "" && w != nil && !slices.ContainsFunc(firsts, func(q *state.Pod) bool { return workloadOf(q) == w }) {
			firsts = append(firsts, p)
		}
	}
	return firsts
}

// countOtherRevisions counts the pods of the gang's workloads that have nodes outside it, by the role that their workload has in it.
func (m *Members) countOtherRevisions(g *state.Gang, firsts []*state.Pod) workload.Headcount {
	count := workload.Headcount{}
	for _, p := range firsts {
		w := workloadOf(p)
		if w.gangs[g] == len(w.pods) {
			continue
		}
		for q := range w.pods {
			if q.Node != "" && !q.Overdue(m.store.Now) && otherRevision(p, q) {
				count[p.Info.Role]++
			}
		}
	}
	return count
}

// allowForRollout lowers the gang's minimum while a rolling update is under way. It returns the pods that are still to be
// created, as a roster or nil, and the member that they are modelled on.
func (m *Members) allowForRollout(g *state.Gang, live []*state.Pod) (model *state.Pod, roster *workload.Roster) {
	r := &gangRecords.Of(g).rollout
	r.rolling = false
	model = withRoster(live)
	if model != nil && g.Spec.Derived {
		roster = rosterOf(model)
	}
	firsts := oneOfEachRolling(live)
	if g.ID.Lone != "" || len(firsts) == 0 || g.Spec.Size <= 1 && (roster == nil || roster.Dispensable) {
		return model, roster
	}
	others, member := m.countOtherRevisions(g, firsts), firsts[0]
	size, revision := g.Spec.Size, revisionOf(member)
	if roster != nil && !roster.Dispensable && others.Total() > 0 {
		for _, late := range roster.Late {
			size = max(size, int(late.Amount)) // A StatefulSet that creates its pods in order has them all by now.
		}
	}
	oneRevision := !slices.ContainsFunc(live, func(p *state.Pod) bool { return !p.IsPlaceholder() && p.Info.Owner != member.Info.Owner })
	least := max(1, size-others.Total())
	// The controller wants fewer pods of this revision than the gang has: it is winding it down, or has yet to scale it up.
	windingDown := revision.Superseded && len(g.Placed)+others.Total() > 0
	scalingUp := !revision.Superseded && size <= originOf(member).Pods
	if oneRevision && (windingDown || scalingUp) {
		least = max(1, min(least, revision.Pods))
	}
	peer := podRecords.Of(member).peer
	switch {
	case others.Total() > 0:
		r.rolling = !revision.Superseded
		lowerMinimum(g, least, others)
		return model, nil
	case peer != nil && oneRevision && scalingUp && (least < size || m.Placeholders(g) > 0):
		// No revision runs, so the first pods start only where there is room for the whole gang.
		g.Spec.Size, g.Spec.RoleSizes = least, workload.Headcount{member.Info.Role: least}
		rest := *peer
		rest.Role, rest.Amount = member.Info.Role, int64(size)
		return member, &workload.Roster{Late: []workload.Late{rest}}
	case least < size:
		lowerMinimum(g, least, nil)
	}
	return model, roster
}

func lowerMinimum(g *state.Gang, size int, elsewhere workload.Headcount) {
	roleSizes := workload.Headcount{}
	for role, least := range g.Spec.RoleSizes {
		// A lone role that is smaller than the gang would have the gang wait for another.
		if least > elsewhere[role] && len(g.Spec.RoleSizes) > 1 {
			roleSizes[role] = least - elsewhere[role]
		}
	}
	if len(roleSizes) == 1 && roleSizes.Total() < size {
		clear(roleSizes)
	}
	g.Spec.Size, g.Spec.RoleSizes = size, roleSizes
}

// Successor returns the gang of the revision that replaces a pod which has gone, or nil.
func (m *Members) Successor(p *state.Pod) *state.Gang {
	w := workloadOf(p)
	if p.State != state.Gone || w == nil || revisionOf(p).Name == "" {
		return nil
	}
	replaces := func(q *state.Pod) bool {
		return q.State < state.Terminating && workloadOf(q) == w && !revisionOf(q).Superseded && otherRevision(p, q)
	}
	for _, g := range w.sortedGangs() {
		if g != p.Gang && slices.ContainsFunc(g.Members, replaces) {
			return g
		}
	}
	return nil
}

// Outdated reports whether the gang's pending pods are of another revision than those that run, which their controller is about to delete.
func (m *Members) Outdated(g *state.Gang) bool {
	old := withRoster(g.Placed)
	if old == nil || rosterOf(old).Revision == "" {
		return false
	}
	return slices.ContainsFunc(g.Pending, func(p *state.Pod) bool {
		roster := rosterOf(p)
		return roster != nil && roster.Revision != "" && roster.Revision != rosterOf(old).Revision
	})
}

// OldRevisionRuns reports whether the gang's pending pods are of a new revision, for which the old may be all that is in the way.
func (m *Members) OldRevisionRuns(g *state.Gang) bool {
	p := g.Pending[0]
	if workloadOf(p) == nil || revisionOf(p).Name == "" || revisionOf(p).Superseded {
		return false
	}
	for other := range workloadOf(p).pods {
		if other.Placed() && other.Info.Owner != p.Info.Owner {
			return true
		}
	}
	return false
}

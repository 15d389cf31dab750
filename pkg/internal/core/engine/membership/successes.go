package membership

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// AddSuccess takes in a member that has done its part. It returns its gang, or nil if there is nothing new.
func (m *Members) AddSuccess(p *workload.Pod) *state.Gang {
	if p.Gang.Lone != "" || m.HasSucceeded(p.UID) {
		return nil
	}
	g := m.store.EnsureGang(p.Gang)
	r := runOf(g)
	if r.succeeded == nil {
		r.succeeded = map[types.UID]*workload.Pod{}
	}
	r.succeeded[p.UID], m.succeeded[p.UID] = p, g
	if p.Gang != p.Gang.Declared() {
		m.ensureWorkload(p).assignTo(p.Gang, p.Origin)
	}
	m.store.ReconcileSoon(g)
	return g
}

// HasSucceeded reports whether AddSuccess has been told of a pod that still exists.
func (m *Members) HasSucceeded(uid types.UID) bool { return m.succeeded[uid] != nil }

// DeleteSuccess is for such a pod once it is deleted.
func (m *Members) DeleteSuccess(uid types.UID) {
	g := m.succeeded[uid]
	if g == nil {
		return
	}
	r := runOf(g)
	p := r.succeeded[uid]
	delete(r.succeeded, uid)
	delete(m.succeeded, uid)
	m.store.ReconcileSoon(g)
	// Past the gang's size a higher count changes nothing, and would cost a write each time.
	if r.started && p.Marks.Run == r.id && r.deleted[p.Role] < max(g.Spec.Size, g.Spec.RoleSizes[p.Role]) {
		r.setDeleted(p.Role, r.deleted[p.Role]+1)
		r.carrier = nil
	}
}

// countSuccesses starts g.Present afresh, with those of this run, and those that a live member's controller will not run again.
func (m *Members) countSuccesses(g *state.Gang, live []*state.Pod) {
	if g.Present == nil {
		g.Present = workload.Headcount{}
	}
	r, count := runOf(g), g.Present
	clear(count)
	maps.Copy(count, r.deleted)
	for _, p := range g.Placed {
		r.addOwner(p.Info.Owner)
	}
	m.countSucceededPods(r, live, count)
	// What an earlier leader counted, and no pod shows any more, has been deleted since.
	for role, inherited := range r.inherited {
		if vanished := inherited - count[role]; vanished > 0 {
			r.setDeleted(role, r.deleted[role]+vanished)
			count[role] = inherited
		}
	}
	r.inherited = nil
	for _, others := range []workload.Headcount{reportedSuccesses(live), m.siblingSuccesses(g, live)} {
		for role, finished := range others {
			count[role] = max(count[role], finished)
		}
	}
	for p := range m.kin[g.ID] {
		count[podRecords.Of(p).kin.Role]++
	}
}

func (m *Members) countSucceededPods(r *run, live []*state.Pod, count workload.Headcount) {
	if len(r.succeeded) == 0 {
		return
	}
	owners := sets.New[workload.Owner]()
	for _, p := range live {
		owners.Insert(p.Info.Owner)
	}
	owners.Delete(workload.Owner{})
	for uid, p := range r.succeeded {
		if still := m.store.Pod(uid); still != nil && still.Placed() {
			continue // It counts as placed until its PodGone comes.
		}
		if r.started && p.Marks.Run == r.id || owners.Has(p.Owner) {
			count[p.Role]++
		}
	}
}

// reportedSuccesses is by the workloads' own count. That has those whose pods went while no member was left to
// carry a mark, and those that were being deleted as they succeeded. No replacement will come for either.
func reportedSuccesses(live []*state.Pod) workload.Headcount {
	if first := withRoster(live); first != nil {
		return rosterOf(first).Finished
	}
	if !slices.ContainsFunc(live, func(p *state.Pod) bool { return podRecords.Of(p).finished > 0 }) {
		return nil
	}
	count, counted := workload.Headcount{}, sets.New[types.UID]()
	for _, p := range live {
		if finished := podRecords.Of(p).finished; finished > 0 && !counted.Has(p.Info.Owner.UID) {
			counted.Insert(p.Info.Owner.UID)
			count[p.Info.Role] += finished
		}
	}
	return count
}

// setKin has a pod that runs alone count like a success of its workload's gang. Otherwise a replacement for one of its
// siblings would wait for a whole gang of new pods.
func (m *Members) setKin(p *state.Pod, kin workload.Kin) {
	r := podRecords.Of(p)
	if r.kin == kin {
		return
	}
	m.kin.Remove(r.kin.Gang, p)
	m.store.ReconcileSoon(m.store.Gang(r.kin.Gang))
	r.kin = kin
	if kin != (workload.Kin{}) {
		m.kin.Add(kin.Gang, p)
		m.store.ReconcileSoon(m.store.Gang(kin.Gang))
	}
}

// MarkDeletedSuccesses keeps the count of those on one bound member.
func (m *Members) MarkDeletedSuccesses(g *state.Gang) {
	r := runOf(g)
	if len(r.deleted) == 0 || r.carrier != nil && r.carrier.State == state.Bound {
		return
	}
	r.carrier = g.MarkCarrier()
	if r.carrier != nil {
		m.store.Emit(action.Mark{Pod: r.carrier.Info, Marks: workload.Marks{Rank: workload.NoRank, Finished: maps.Clone(r.deleted)}})
	}
}

// recountWithin is the time for a success to be put back into its Job's count, and for the Job to drop any pod that it has made in its place.
const recountWithin = 15 * time.Second

// AwaitRecount keeps a Job's next pods from starting for a moment, or one could run finished work again.
func (m *Members) AwaitRecount(job types.UID) {
	maps.DeleteFunc(m.recounting, func(_ types.UID, until time.Time) bool { return !until.After(m.store.Now) })
	m.recounting[job] = m.store.Now.Add(recountWithin)
}

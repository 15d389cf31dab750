package engine

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// successes tracks the members that have finished. They count toward the minimum, or a gang would
// look broken as it ends. Those of an earlier job under the same gang name must not, or the next
// job would start a pod at a time.
type successes struct {
	// running is set from the first Place until no member is left to finish. The run names that time.
	running bool
	run     workload.Run
	agreed  workload.Spec
	// owners are the controllers that have had members on nodes during the run. Bare pods count as one.
	owners sets.Set[workload.Owner]

	succeeded map[types.UID]*workload.Pod
	// deleted counts the run's successes whose pods no longer exist.
	deleted workload.Headcount
	// carrier is the bound pod whose marks have that count, for the next scheduler process.
	carrier *pod
	shared  sharedSuccesses
}

// adopt takes up the run of a pod that was bound before we knew of it.
func (s *successes) adopt(marks workload.Marks) {
	if !s.running || s.run == "" {
		s.running, s.run = true, marks.Run
	}
	for role, count := range marks.Finished {
		if s.deleted == nil {
			s.deleted = workload.Headcount{}
		}
		s.deleted[role] = max(s.deleted[role], count)
	}
}

func (s *successes) endRun() {
	*s = successes{succeeded: s.succeeded}
}

func (e *Engine) addSuccess(p *workload.Pod) {
	if p.Gang.Lone != "" || e.succeeded[p.UID] != nil {
		return
	}
	g := e.gang(p.Gang)
	if g.succeeded == nil {
		g.succeeded = map[types.UID]*workload.Pod{}
	}
	g.succeeded[p.UID], e.succeeded[p.UID] = p, g
	if p.Gang != p.Gang.Declared() {
		e.workloadOfPod(p).noteAssigned(p.Gang, p.Origin)
	}
	g.jobBackOffs.succeeded(p.Owner.UID)
	e.dropHolds(g, func(h hold) bool { return h.of.UID == p.UID })
	e.touch(g)
}

func (e *Engine) deleteSuccess(uid types.UID) {
	g := e.succeeded[uid]
	if g == nil {
		return
	}
	p := g.succeeded[uid]
	delete(g.succeeded, uid)
	delete(e.succeeded, uid)
	e.touch(g)
	// Past the gang's size a higher count changes nothing, and would cost a write each time.
	if role := p.Role; g.running && p.Marks.Run == g.run && g.deleted[role] < max(g.spec.Size, g.spec.RoleSizes[role]) {
		g.adopt(workload.Marks{Run: g.run, Finished: workload.Headcount{role: g.deleted[role] + 1}})
		g.carrier = nil
	}
}

// countSuccesses counts those of this run, and those that a live member's controller will not run again.
func (e *Engine) countSuccesses(g *gang, live []*pod) workload.Headcount {
	count := workload.Headcount{}
	maps.Copy(count, g.deleted)
	owners := sets.New[workload.Owner]()
	for _, p := range live {
		owners.Insert(p.Owner)
	}
	if g.owners == nil {
		g.owners = sets.New[workload.Owner]()
	}
	for _, p := range g.holders {
		g.owners.Insert(p.Owner)
	}
	owners.Delete(workload.Owner{})
	for uid, p := range g.succeeded {
		if still := e.pods[uid]; still != nil && still.holdsNode() {
			continue // It counts as a holder until its PodGone comes.
		}
		if g.running && p.Marks.Run == g.run || owners.Has(p.Owner) {
			count[p.Role]++
		}
	}
	// What an earlier leader counted, and no pod shows any more, has been deleted since.
	for role, recorded := range g.shared.inherited {
		if vanished := recorded - count[role]; vanished > 0 {
			g.adopt(workload.Marks{Run: g.run, Finished: workload.Headcount{role: g.deleted[role] + vanished}})
			count[role] = recorded
		}
	}
	g.shared.inherited = nil
	for _, others := range []workload.Headcount{reported(live), e.siblingJobs.successes(g, statedSize(live), live)} {
		for role, finished := range others {
			count[role] = max(count[role], finished)
		}
	}
	for p := range e.kin[g.id] {
		count[p.kin.Role]++
	}
	return count
}

// reported is the successes by their workloads' own count. That has those whose pods went while no member was left to
// carry a mark, and those that were being deleted as they succeeded. No replacement will come for either.
func reported(live []*pod) workload.Headcount {
	if first := rosterOf(live); first != nil {
		return first.roster.Finished
	}
	count, heard := workload.Headcount{}, sets.New[types.UID]()
	for _, p := range live {
		if p.finished > 0 && !heard.Has(p.Owner.UID) {
			heard.Insert(p.Owner.UID)
			count[p.Role] += p.finished
		}
	}
	return count
}

// relate has a pod that runs alone count like a success of its workload's gang. Otherwise a replacement for one of its
// siblings would wait for a whole gang of new pods.
func (e *Engine) relate(p *pod, kin workload.Kin) {
	if p.kin == kin {
		return
	}
	leave(e.kin, p.kin.Gang, p)
	e.touch(e.gangs[p.kin.Gang])
	if p.kin = kin; kin != (workload.Kin{}) {
		join(e.kin, kin.Gang, p)
		e.touch(e.gangs[kin.Gang])
	}
}

// recordDeleted keeps the count of deleted successes on one bound member.
func (e *Engine) recordDeleted(g *gang) {
	if len(g.deleted) == 0 || g.carrier != nil && g.carrier.state == bound {
		return
	}
	if g.carrier = g.firstBound(); g.carrier != nil {
		e.actions = append(e.actions, Mark{g.carrier.Pod, workload.Marks{Rank: workload.NoRank, Finished: maps.Clone(g.deleted)}})
	}
}

// statedSize is the first size that a member gives, or 0.
func statedSize(live []*pod) int {
	for _, p := range live {
		if p.Size > 0 {
			return p.Size
		}
	}
	return 0
}

// recountWithin is the time for a success to be put back into its Job's count, and for the Job to drop any pod that it has made in its place.
const recountWithin = 15 * time.Second

// awaitRecount keeps a Job's next pods from starting for a moment, or one could run finished work again.
func (e *Engine) awaitRecount(job types.UID) {
	maps.DeleteFunc(e.recounting, func(_ types.UID, until time.Time) bool { return !until.After(e.now) })
	e.recounting[job] = e.now.Add(recountWithin)
}

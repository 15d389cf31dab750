package membership

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// run is the time from a gang's first Place until no member is left to finish.
//
// The members that succeed in it count toward the minimum, or a gang would look broken as it ends.
// Those of an earlier job under the same gang name must not, or the next job would start a pod at a time.
type run struct {
	started bool
	id      workload.Run
	// agreed is what the placed members have in common.
	agreed workload.Spec
	// owners are the controllers that have had members on nodes. Bare pods count as one.
	owners sets.Set[workload.Owner]
	// endAt is when a run that has lost its last member stops waiting for a replacement.
	endAt time.Time

	// succeeded has the pods of any run that still exist.
	succeeded map[types.UID]*workload.Pod
	// deleted counts this run's successes whose pods no longer exist.
	deleted workload.Headcount
	// carrier is the bound pod whose marks have that count, for the next leader.
	carrier *state.Pod
	// inherited is what an earlier leader had counted in all, until the next count has taken it in.
	inherited workload.Headcount
}

func runOf(g *state.Gang) *run { return &gangRecords.Of(g).run }

// InRun reports whether the gang has started, and has members left to finish.
func (m *Members) InRun(g *state.Gang) bool { return runOf(g).started }

// Remembered reports whether a gang with no members must be kept all the same.
func (m *Members) Remembered(g *state.Gang) bool {
	return runOf(g).started || len(runOf(g).succeeded) > 0
}

// Placing is for each placement of a gang. It fixes the gang's terms, and returns its run, which the first pod names if it is a new one.
func (m *Members) Placing(g *state.Gang, first types.UID) workload.Run {
	r := runOf(g)
	if !r.started {
		r.started, r.id = true, workload.Run(first)
	}
	g.Spec.Queue, g.Stated.Queue = g.Queue, g.Queue
	g.Spec.TimeLimit.Duration, g.Stated.TimeLimit.Duration = g.TimeLimit.Unextended(), g.TimeLimit.Unextended()
	r.agreed = g.Stated
	return r.id
}

// Adopt takes up the run of a pod that was bound before we knew of it.
func (m *Members) Adopt(g *state.Gang, marks workload.Marks) {
	r := runOf(g)
	r.resume(marks.Run)
	for role, count := range marks.Finished {
		r.setDeleted(role, count)
	}
}

func (r *run) resume(id workload.Run) {
	if !r.started || r.id == "" {
		r.started, r.id = true, id
	}
}

// setDeleted only ever raises the count.
func (r *run) setDeleted(role workload.Role, count int) {
	if r.deleted == nil {
		r.deleted = workload.Headcount{}
	}
	r.deleted[role] = max(r.deleted[role], count)
}

func (r *run) addOwner(owner workload.Owner) {
	if r.owners == nil {
		r.owners = sets.New[workload.Owner]()
	}
	r.owners.Insert(owner)
}

// EndRunIfOver ends the run of a gang that has no placed member, unless the run has successes and
// the remaining members exist or may yet be recreated. It reports whether it did.
func (m *Members) EndRunIfOver(g *state.Gang) (ended bool) {
	r, finished := runOf(g), g.Present.Total()
	stays := func(p *state.Pod) bool { return p.State == state.Pending && r.owners.Has(p.Info.Owner) }
	switch {
	case !r.started:
		return false
	case finished > 0 && slices.ContainsFunc(g.Members, stays):
		r.endAt = time.Time{}
		return false
	case finished > 0 && g.Shortfall() > 0 && len(g.Pending)+g.Gated == 0 && m.awaitsReplacements(g):
		return false
	}
	*r = run{succeeded: r.succeeded}
	return true
}

func (m *Members) awaitsReplacements(g *state.Gang) bool {
	r, wait := runOf(g), backoff.ReplacementWait
	if r.owners.Has(workload.Owner{}) { // New bare pods cannot be told from replacements, so their run is soon over.
		if g.Present.Total() == r.deleted.Total() {
			return false
		}
		wait = m.store.ProfileOf(g).KeepRoomFor
	}
	if r.endAt.IsZero() {
		r.endAt = m.store.Now.Add(wait)
	}
	return r.endAt.After(m.store.Now)
}

// restoredKey finds the run that a pod of a controller belongs to.
type restoredKey struct {
	declared   workload.GangID
	controller types.UID
}

type restoredRun struct {
	gang      workload.GangID
	id        workload.Run
	succeeded workload.Headcount
	// until is the last moment at which a new pod takes it up.
	until time.Time
}

// Finished is what the next leader must be told of a gang's successes. It is nil where one controller has that count.
func (m *Members) Finished(g *state.Gang) *v1alpha1.Finished {
	r := runOf(g)
	if !r.started || g.Spec.Derived {
		return nil
	}
	finished := &v1alpha1.Finished{Run: string(r.id), ByRole: map[string]int{}}
	for role, count := range g.Succeeded() {
		if count > 0 {
			finished.ByRole[string(role)] = count
		}
	}
	if len(finished.ByRole) == 0 {
		return nil
	}
	return finished
}

// RestoreFinished undoes Finished, for the pods of those controllers.
func (m *Members) RestoreFinished(gang workload.GangID, controllers []types.UID, finished *v1alpha1.Finished) {
	restored := &restoredRun{gang, workload.Run(finished.Run), workload.Headcount{}, m.store.Now.Add(backoff.ReplacementWait)}
	for role, count := range finished.ByRole {
		restored.succeeded[workload.Role(role)] = count
	}
	for _, controller := range controllers {
		m.restored[restoredKey{gang.Declared(), controller}] = restored
	}
}

// restoredRunOf returns the run that an earlier leader had for the pod's controller, or nil.
func (m *Members) restoredRunOf(p *workload.Pod) *restoredRun {
	if len(m.restored) == 0 {
		return nil
	}
	key := restoredKey{p.Gang.Declared(), p.Owner.UID}
	restored := m.restored[key]
	switch {
	case restored == nil:
		return nil
	case restored.until.Before(m.store.Now):
		delete(m.restored, key)
		return nil
	case p.Node != "" && p.Marks.Run != restored.id: // The gang has started again since that was written.
		return nil
	}
	return restored
}

func (m *Members) resumeRun(p *state.Pod) {
	restored, r := m.restoredRunOf(p.Info), runOf(p.Gang)
	if restored == nil || restored.gang != p.Gang.ID {
		return
	}
	restored.until = m.store.Now // From here on the gang itself knows.
	r.resume(restored.id)
	if r.id == restored.id {
		r.addOwner(p.Info.Owner)
		r.inherited = restored.succeeded
	}
}

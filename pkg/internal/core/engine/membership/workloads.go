package membership

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// workloadID identifies a workload. The bare pods that state one gang name and size count as one.
type workloadID struct {
	namespace string
	uid       types.UID
}

// workloadState is a workload's pods, which may be in several gangs.
type workloadState struct {
	id   workloadID
	pods state.PodSet
	// gangs counts those pods by gang, without the pods that are scheduled by themselves.
	gangs map[*state.Gang]int
	// assigned is the gang that the workload's new pods go to, of those that have its name. It is zero until that has been decided.
	assigned workload.GangID
	// forgetAt is for a workload with no pods. Until then, the pods that replace evicted ones come back to their gang.
	forgetAt time.Time
}

// workloadIndex has the workloads that have pods in a gang, or that update by rolling.
type workloadIndex struct {
	byID map[workloadID]*workloadState
	// empty are those with no pods, so that a sweep need not visit a whole backlog.
	empty sets.Set[*workloadState]
	// incomplete has, for each gang name, the gang that was split off last and may still lack workloads.
	incomplete map[workload.GangID]workload.GangID
}

func newWorkloadIndex() workloadIndex {
	return workloadIndex{
		byID: map[workloadID]*workloadState{}, empty: sets.New[*workloadState](), incomplete: map[workload.GangID]workload.GangID{},
	}
}

// ensureWorkload returns the state of the pod's workload, or nil for a pod that the index has no use for.
func (m *Members) ensureWorkload(p *workload.Pod) *workloadState {
	if p.Profile == "" || p.Like != nil || p.Gang.Lone != "" && p.Origin.Revision.Name == "" {
		return nil
	}
	id := workloadID{p.Namespace, p.Origin.UID}
	if id.uid == "" {
		id.uid = types.UID(p.Gang.Name + "/" + strconv.Itoa(p.Size))
	}
	if m.workloads.byID[id] == nil {
		m.workloads.byID[id] = &workloadState{id: id, pods: state.PodSet{}, gangs: map[*state.Gang]int{}, forgetAt: m.store.Now.Add(backoff.ReplacementWait)}
		m.workloads.empty.Insert(m.workloads.byID[id])
	}
	return m.workloads.byID[id]
}

func (m *Members) sweepWorkloads() {
	index, now := &m.workloads, m.store.Now
	for w := range index.empty {
		if !w.forgetAt.After(now) {
			delete(index.byID, w.id)
			index.empty.Delete(w)
		}
	}
	maps.DeleteFunc(index.incomplete, func(_, id workload.GangID) bool { return m.store.Gang(id) == nil })
	maps.DeleteFunc(m.restored, func(_ restoredKey, r *restoredRun) bool { return r.until.Before(now) })
}

func (m *Members) addToWorkload(p *state.Pod) {
	w := m.ensureWorkload(p.Info)
	podRecords.Of(p).workload = w
	if w == nil {
		return
	}
	w.pods.Insert(p)
	m.workloads.empty.Delete(w)
	if p.Gang.ID.Lone == "" {
		w.gangs[p.Gang]++
	}
	m.reconcileOtherRevisions(p)
}

// removeFromWorkload leaves the pod its pointer, for the room that it may leave.
func (m *Members) removeFromWorkload(p *state.Pod) {
	w := workloadOf(p)
	if w == nil {
		return
	}
	w.pods.Delete(p)
	if len(w.pods) == 0 && m.workloads.byID[w.id] == w {
		m.workloads.empty.Insert(w)
	}
	w.gangs[p.Gang]--
	if w.gangs[p.Gang] <= 0 {
		delete(w.gangs, p.Gang)
	}
	w.forgetAt = m.store.Now.Add(backoff.ReplacementWait + p.Info.Grace)
	m.reconcileOtherRevisions(p)
}

func (w *workloadState) sortedGangs() []*state.Gang {
	return slices.SortedFunc(maps.Keys(w.gangs), state.CompareIDs)
}

// gangFor returns the gang that a pending pod's workload has been given, or else the one that the pod is in.
// A superseded revision stays out of the gang of a newer one.
func (w *workloadState) gangFor(p *workload.Pod) workload.GangID {
	if w == nil || w.assigned.Declared() != p.Gang.Declared() || p.Origin.Revision.Superseded {
		return p.Gang
	}
	return w.assigned
}

func (w *workloadState) assignTo(gang workload.GangID, origin workload.Origin) {
	if w != nil && gang.Lone == "" && !origin.Revision.Superseded {
		w.assigned = gang
	}
}

// Route returns a pending pod in the gang that it belongs to, of those with its name. known is nil for a new pod.
func (m *Members) Route(known *state.Pod, latest *workload.Pod) *workload.Pod {
	if latest.Node != "" || latest.Gang.Lone != "" {
		return latest
	}
	w := m.ensureWorkload(latest)
	if known != nil && workloadOf(known) == w && known.Info.Gang.Declared() == latest.Gang {
		return latest.InScope(known.Info.Scope)
	}
	if restored := m.restoredRunOf(latest); restored != nil && restored.gang != latest.Gang {
		w.assignTo(restored.gang, latest.Origin)
		return latest.InScope(restored.gang.Scope)
	}
	return latest.InScope(w.gangFor(latest).Scope)
}

// reassign moves pending pods of one workload to another gang of their name.
func (m *Members) reassign(pods []*state.Pod, to workload.GangID) {
	for _, p := range pods {
		m.store.ReconcileSoon(p.Gang)
		m.removeFromWorkload(p)
		p.Info = p.Info.InScope(to.Scope)
		m.claims.Unequip(p)
		m.join(p)
		m.inherit(p)
		m.pods.Regrouped(p)
		workloadOf(p).assignTo(to, *originOf(p))
	}
}

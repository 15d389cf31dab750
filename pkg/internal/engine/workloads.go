package engine

import (
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// workloadID identifies a workload. The bare pods that state one gang name and size count as one.
type workloadID struct {
	namespace string
	uid       types.UID
}

// workloadState is a workload's pods, which may be in several gangs.
type workloadState struct {
	id   workloadID
	pods podSet
	// gangs counts those pods by gang, without the pods that are scheduled by themselves.
	gangs map[*gang]int
	// assigned is the gang that the workload's new pods go to, of those that have its name. It is zero until that has been decided.
	assigned workload.GangID
	// forgetAt is for a workload with no pods. Until then, the pods that replace evicted ones come back to their gang.
	forgetAt time.Time
}

// workloadIndex has the workloads that have pods in a gang, or that update by rolling. Its zero value is ready to use.
type workloadIndex struct {
	byID map[workloadID]*workloadState
	// incomplete has, for each gang name, the gang that was split off last and may still lack workloads.
	incomplete map[workload.GangID]workload.GangID
	sweepAt    time.Time
}

// workloadIDOf reports false for a pod that the index has no use for.
func workloadIDOf(p *workload.Pod) (id workloadID, indexed bool) {
	switch {
	case p.Profile == "" || p.Like != nil || p.Gang.Lone != "" && p.Origin.Revision.Name == "":
		return workloadID{}, false
	case p.Origin.UID == "":
		return workloadID{p.Namespace, types.UID(fmt.Sprint(p.Gang.Name, "/", p.Size))}, true
	}
	return workloadID{p.Namespace, p.Origin.UID}, true
}

// workloadOfPod returns the state of the pod's workload, which it makes if need be, or nil.
func (e *Engine) workloadOfPod(p *workload.Pod) *workloadState {
	id, indexed := workloadIDOf(p)
	if !indexed {
		return nil
	}
	index := &e.workloads
	if index.byID[id] == nil {
		e.sweepWorkloads()
		index.byID[id] = &workloadState{id: id, pods: podSet{}, gangs: map[*gang]int{}, forgetAt: e.now.Add(replacementWait)}
	}
	return index.byID[id]
}

func (e *Engine) sweepWorkloads() {
	index := &e.workloads
	if index.byID == nil {
		index.byID, index.incomplete = map[workloadID]*workloadState{}, map[workload.GangID]workload.GangID{}
	}
	if index.sweepAt.After(e.now) {
		return
	}
	index.sweepAt = e.now.Add(time.Minute)
	maps.DeleteFunc(index.byID, func(_ workloadID, w *workloadState) bool { return len(w.pods) == 0 && !w.forgetAt.After(e.now) })
	maps.DeleteFunc(index.incomplete, func(_, id workload.GangID) bool { return e.gangs[id] == nil })
}

// enlist enters a pod that has joined its gang.
func (e *Engine) enlist(p *pod) {
	p.workload = e.workloadOfPod(p.Pod)
	if p.workload == nil {
		return
	}
	p.workload.pods[p] = struct{}{}
	if p.gang.id.Lone == "" {
		p.workload.gangs[p.gang]++
	}
	e.touchOtherRevisions(p)
}

// delist undoes enlist. The pod keeps its pointer, for the room that it may leave.
func (e *Engine) delist(p *pod) {
	w := p.workload
	if w == nil {
		return
	}
	delete(w.pods, p)
	w.gangs[p.gang]--
	if w.gangs[p.gang] <= 0 {
		delete(w.gangs, p.gang)
	}
	w.forgetAt = e.now.Add(replacementWait + p.Grace)
	e.touchOtherRevisions(p)
}

// assignedGang returns the gang that a waiting pod's workload has been given, or else the one that the pod is in.
// A superseded revision stays out of the gang of a newer one.
func (w *workloadState) assignedGang(p *workload.Pod) workload.GangID {
	if w == nil || w.assigned.Declared() != p.Gang.Declared() || p.Origin.Revision.Superseded {
		return p.Gang
	}
	return w.assigned
}

// noteAssigned takes up the gang of a pod that has been bound, perhaps by an earlier leader.
func (w *workloadState) noteAssigned(gang workload.GangID, origin workload.Origin) {
	if w != nil && gang.Lone == "" && !origin.Revision.Superseded {
		w.assigned = gang
	}
}

// route returns the news of a waiting pod, in the gang that it belongs to of those with its name. known is nil for a new pod.
func (e *Engine) route(known *pod, news *workload.Pod) *workload.Pod {
	if news.Node != "" || news.Gang.Lone != "" {
		return news
	}
	w := e.workloadOfPod(news)
	switch {
	case known != nil && known.workload == w && known.Gang.Declared() == news.Gang:
		return news.InScope(known.Scope)
	case news.Successes != nil && news.Successes.Scope.Declared() == news.Scope && news.Successes.Scope != news.Scope:
		news = news.InScope(news.Successes.Scope)
		w.noteAssigned(news.Gang, news.Origin)
		return news
	}
	return news.InScope(w.assignedGang(news).Scope)
}

// reassign moves waiting pods of one workload to another gang of their name.
func (e *Engine) reassign(pods []*pod, to workload.GangID) {
	for _, p := range pods {
		e.touch(p.gang)
		e.delist(p)
		p.Pod, p.equippedAt = p.InScope(to.Scope), 0
		e.join(p)
		e.inherit(p)
		p.workload.noteAssigned(to, p.origin)
	}
}

package coexistence

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
)

// taintLingers gives other schedulers the time to see our binds, which reach them by another watch than the taint's removal.
const taintLingers = 2 * time.Second

// taints decides which nodes have the taint that keeps other schedulers out of held room.
//
// Room that Muster evicts for is always guarded. Any other hold may last for days, and the taint keeps out pods
// without GPUs too, so that is guarded only while other schedulers have GPU pods.
type taints struct {
	holds map[types.NodeName]holdCount
	// changed has the nodes to judge again.
	changed sets.Set[types.NodeName]
	// tainted has, for each node with the taint, when that comes off. It is zero while the taint is wanted.
	tainted map[types.NodeName]time.Time
	removal *timers.Timer
	// othersWantGPUs is as it was when the nodes were last judged.
	othersWantGPUs bool
}

type holdCount struct{ forEviction, other int }

func newTaints(store *state.Store) taints {
	return taints{
		holds: map[types.NodeName]holdCount{}, changed: sets.New[types.NodeName](),
		tainted: map[types.NodeName]time.Time{}, removal: store.Timers.New(),
	}
}

// CountHold adds holds to a node, or with a negative number takes them off.
func (o *Others) CountHold(node types.NodeName, forEviction bool, times int) {
	if !o.store.Options.TaintHeldNodes {
		return
	}
	count := o.taints.holds[node]
	if forEviction {
		count.forEviction += times
	} else {
		count.other += times
	}
	o.taints.holds[node] = count
	o.taints.changed.Insert(node)
}

// GuardInheritedVictim keeps the node of a pod that an earlier leader evicted tainted, for as long as that pod is expected to go.
// It is for any change to any pod.
func (o *Others) GuardInheritedVictim(p *state.Pod) {
	var node types.NodeName
	if p.Info.Leaving && !p.Info.Notice.IsZero() && !p.Overdue(o.store.Now) {
		node = p.Node
	}
	was := o.inheritedVictims[p]
	if was == node {
		return
	}
	if was != "" {
		delete(o.inheritedVictims, p)
		o.CountHold(was, true, -1)
	}
	if node != "" {
		o.inheritedVictims[p] = node
		o.CountHold(node, true, 1)
	}
}

// AnyInheritedVictims reports whether there are such pods.
func (o *Others) AnyInheritedVictims() bool { return len(o.inheritedVictims) > 0 }

// SettleTaints puts the changes ahead of the Step's other actions, so that a node is guarded before its pods are evicted.
func (o *Others) SettleTaints() {
	t := &o.taints
	if wanted := len(o.gpuPods) > 0; wanted != t.othersWantGPUs || t.removal.Expired(o.store.Now) {
		t.othersWantGPUs = wanted
		t.removal.Stop()
		for node := range t.holds {
			t.changed.Insert(node)
		}
	}
	if len(t.changed) == 0 {
		return
	}
	var changes []action.Action
	for _, node := range sets.List(t.changed) {
		_, was := t.tainted[node]
		o.judge(node)
		offAt, is := t.tainted[node]
		if is != was {
			changes = append(changes, action.Taint{Node: node, Held: is})
		}
		t.removal.SetBy(offAt)
		if !is && t.holds[node] == (holdCount{}) {
			delete(t.holds, node)
		}
	}
	clear(t.changed)
	o.store.EmitFirst(changes...)
}

func (o *Others) judge(node types.NodeName) {
	t, now := &o.taints, o.store.Now
	count := t.holds[node]
	offAt, tainted := t.tainted[node]
	switch {
	case count.forEviction > 0 || count.other > 0 && t.othersWantGPUs && o.Nominee(node) == nil:
		t.tainted[node] = time.Time{}
	case !tainted:
	case offAt.IsZero() || o.bindingTo(node):
		t.tainted[node] = now.Add(taintLingers)
	case !offAt.After(now):
		delete(t.tainted, node)
	}
}

func (o *Others) bindingTo(node types.NodeName) bool {
	for p := range o.store.PodsOn(node) {
		if p.State == state.Binding {
			return true
		}
	}
	return false
}

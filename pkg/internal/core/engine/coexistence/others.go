// Package coexistence keeps Muster and other schedulers out of each other's way. It leaves alone the room that they have
// preempted for, and taints the nodes on which Muster holds room, since they cannot see a hold.
package coexistence

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// nominationLasts is how long another scheduler has to use the room that it has preempted for, once its victims should have gone.
// A scheduler that has stopped would otherwise keep that room for ever.
const nominationLasts = time.Minute

// Others is what Muster knows of other schedulers' pods, besides the room that the bound ones take.
type Others struct {
	store *state.Store
	line  *queueing.Line
	// gpuPods ask for GPUs, or have them.
	gpuPods     sets.Set[types.UID]
	nominations map[types.UID]*nomination
	expiry      *timers.Timer
	taints      taints
	scaleDown   scaleDown
	// inheritedVictims has the nodes of the pods that an earlier leader evicted.
	inheritedVictims map[*state.Pod]types.NodeName
}

// nomination is a pending pod for which its scheduler has preempted on a node.
type nomination struct {
	pod  *workload.Pod
	node types.NodeName
	// until is zero once the nomination has lapsed. Until then its room is charged to the node.
	until time.Time
}

// New returns one that knows of no pods.
func New(store *state.Store, line *queueing.Line) *Others {
	return &Others{
		store: store, line: line, gpuPods: sets.New[types.UID](), nominations: map[types.UID]*nomination{},
		expiry: store.Timers.New(), taints: newTaints(store), scaleDown: newScaleDown(), inheritedVictims: map[*state.Pod]types.NodeName{},
	}
}

// Nominee returns another scheduler's pod whose nomination to the node stands, or nil.
func (o *Others) Nominee(node types.NodeName) (first *workload.Pod) {
	for _, n := range o.nominations {
		if n.node == node && !n.until.IsZero() && (first == nil || n.pod.UID < first.UID) {
			first = n.pod
		}
	}
	return first
}

// SetPod takes in another scheduler's pod. It is nominated to no node once it is bound.
func (o *Others) SetPod(p *workload.Pod, nominated types.NodeName) {
	if len(p.Claims) > 0 || o.store.Cluster.Face().Worth(p.Requests) > 0 {
		o.gpuPods.Insert(p.UID)
	}
	if known := o.nominations[p.UID]; known != nil && known.node == nominated {
		return
	}
	o.removeNomination(p.UID)
	if nominated != "" {
		o.nominations[p.UID] = &nomination{pod: p, node: nominated}
		o.RenewNominations(nominated)
	}
}

// RemovePod ignores a pod that is unknown.
func (o *Others) RemovePod(uid types.UID) {
	o.gpuPods.Delete(uid)
	o.removeNomination(uid)
}

func (o *Others) removeNomination(uid types.UID) {
	if n := o.nominations[uid]; n != nil {
		o.setEnd(n, time.Time{})
		delete(o.nominations, uid)
	}
}

// RenewNominations has those to a node last until the pods that are leaving it have had their time.
func (o *Others) RenewNominations(node types.NodeName) {
	for _, n := range o.nominations {
		if n.node != node {
			continue
		}
		clearAt := o.store.Now
		for p := range o.store.PodsOn(node) {
			clearAt = moment.Latest(clearAt, p.OverdueAt)
		}
		o.setEnd(n, clearAt.Add(nominationLasts))
	}
}

// setEnd keeps the node's charge in step with the nomination.
func (o *Others) setEnd(n *nomination, until time.Time) {
	load := cluster.Load{Requests: n.pod.Requests}
	switch {
	case n.until.IsZero() && !until.IsZero():
		o.store.Cluster.Charge(n.node, load)
		o.line.RoomShrank()
	case !n.until.IsZero() && until.IsZero():
		o.store.Cluster.Refund(n.node, load)
		o.line.RoomGrew()
	}
	n.until = until
	o.CountHold(n.node, false, 0) // Whether the node is tainted depends on this.
}

// ExpireNominations gives back the room of those that have lapsed.
func (o *Others) ExpireNominations() {
	var next time.Time
	for _, n := range o.nominations {
		if o.store.Passed(n.until) {
			o.setEnd(n, time.Time{})
		}
		next = moment.Earliest(next, n.until)
	}
	o.expiry.Set(next)
}

package nodehealth

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// State is how far a node can be relied on.
type State int

// The states of a node. From Unreachable on, nothing is known of its pods.
const (
	Ready State = iota
	// NotReady is the kubelet's own word, so its pods' statuses still hold.
	NotReady
	// Unreachable has not lasted long enough to act on.
	Unreachable
	// UnreachableWithMany points at the control plane or its network. The pods may well be running.
	UnreachableWithMany
	// Lost nodes' pods are to be replaced.
	Lost
)

// Silent reports whether the node's kubelet has stopped reporting.
func (s State) Silent() bool { return s >= Unreachable }

var reportedStates = map[event.NodeState]State{event.Ready: Ready, event.NotReady: NotReady, event.Unreachable: Unreachable}

// together is how close in time two nodes must go silent for one cause to be suspected.
const together = 5 * time.Minute

// tooMany is stricter than the node lifecycle controller's 55% of a zone, since Muster acts sooner and cannot be undone.
// One node is never many, however small the cluster.
func tooMany(silent, nodes int) bool {
	return silent >= 3 && silent*3 > nodes || silent >= 2 && silent*2 > nodes
}

// Outages follows the nodes that are not ready, and decides when one is lost.
type Outages struct {
	lostAfter time.Duration
	nodes     sets.Set[types.NodeName]
	down      map[types.NodeName]*outage
	// changed has the nodes whose state has changed since the last Advance, which is next due at dueAt.
	changed sets.Set[types.NodeName]
	dueAt   time.Time
}

type outage struct {
	node     types.NodeName
	reported event.Readiness
	state    State
	// countFrom is when the time to lostAfter began.
	countFrom time.Time
}

// NewOutages takes no node for lost if lostAfter is 0.
func NewOutages(lostAfter time.Duration) *Outages {
	return &Outages{lostAfter: lostAfter, nodes: sets.New[types.NodeName](), down: map[types.NodeName]*outage{}, changed: sets.New[types.NodeName]()}
}

// Set takes in a node's condition.
func (o *Outages) Set(now time.Time, node types.NodeName, readiness event.Readiness) {
	o.nodes.Insert(node)
	known := o.down[node]
	switch {
	case known == nil && readiness.State == event.Ready:
		return
	case known != nil && known.reported.State == readiness.State && known.reported.Since.Equal(readiness.Since):
		return
	case readiness.State == event.Ready:
		delete(o.down, node)
	default:
		// A clock that is ahead must not put the deadline off.
		o.down[node] = &outage{node: node, reported: readiness, state: reportedStates[readiness.State], countFrom: moment.Earliest(readiness.Since, now)}
	}
	o.changed.Insert(node)
}

// Remove forgets a node that has been deleted.
func (o *Outages) Remove(now time.Time, node types.NodeName) {
	o.Set(now, node, event.Readiness{})
	o.nodes.Delete(node)
}

// Advance brings the states up to date, and returns the nodes whose state has changed since the last call.
// The nodes with GPUs are also judged by themselves, since they often have a network of their own.
func (o *Outages) Advance(now time.Time, hasGPUs func(types.NodeName) bool) []types.NodeName {
	if len(o.changed) == 0 && (o.dueAt.IsZero() || o.dueAt.After(now)) {
		return nil
	}
	o.dueAt = time.Time{}
	withMany := o.silentWithMany(func(types.NodeName) bool { return true }).Union(o.silentWithMany(hasGPUs))
	for _, n := range o.down {
		if n.state.Silent() && n.state != Lost && o.lostAfter > 0 {
			o.judge(now, n, withMany.Has(n.node))
		}
	}
	changed := sets.List(o.changed)
	clear(o.changed)
	return changed
}

// silentWithMany returns those of a group of nodes that went silent together with too many of that group.
func (o *Outages) silentWithMany(inGroup func(types.NodeName) bool) sets.Set[types.NodeName] {
	var nodes int
	var silent []*outage
	for node := range o.nodes {
		if !inGroup(node) {
			continue
		}
		nodes++
		if o.State(node).Silent() {
			silent = append(silent, o.down[node])
		}
	}
	slices.SortFunc(silent, func(a, b *outage) int { return a.reported.Since.Compare(b.reported.Since) })
	withMany := sets.New[types.NodeName]()
	// silent[first:last] went silent together with n. Those before them are long gone, and count for nothing.
	var first, last int
	for _, n := range silent {
		for n.reported.Since.Sub(silent[first].reported.Since) > together {
			first++
		}
		for last < len(silent) && silent[last].reported.Since.Sub(n.reported.Since) <= together {
			last++
		}
		if tooMany(last-first, nodes-first) {
			withMany.Insert(n.node)
		}
	}
	return withMany
}

func (o *Outages) judge(now time.Time, n *outage, withMany bool) {
	before := n.state
	if before == UnreachableWithMany && !withMany {
		n.countFrom = now // The others have only just come back, and this one gets the time to follow them.
	}
	switch lostAt := n.countFrom.Add(o.lostAfter); {
	case withMany:
		n.state = UnreachableWithMany
	case lostAt.After(now):
		n.state, o.dueAt = Unreachable, moment.Earliest(o.dueAt, lostAt)
	default:
		n.state = Lost
	}
	if n.state != before {
		o.changed.Insert(n.node)
	}
}

// Next is when Advance would change a state with no news, or zero.
func (o *Outages) Next() time.Time { return o.dueAt }

// Any reports whether any node is not ready.
func (o *Outages) Any() bool { return len(o.down) > 0 }

// State is Ready for a node that is unknown.
func (o *Outages) State(node types.NodeName) State {
	if n := o.down[node]; n != nil {
		return n.state
	}
	return Ready
}

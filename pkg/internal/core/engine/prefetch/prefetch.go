// Package prefetch decides when a gang's images are pulled on the nodes that are held for it.
package prefetch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Orders has what has been ordered for each gang.
type Orders struct {
	store      *state.Store
	ledger     *holds.Ledger
	disruption *disruption.Controller
	byGang     map[*state.Gang]*order
	nextPull   *timers.Timer
}

type order struct {
	// hold is the one that it was made for. A hold's nodes never change.
	hold *holds.Hold
	// from is when pulls may start on each held node, and next the first of those times that is still to come.
	from    map[types.NodeName]time.Time
	next    time.Time
	ordered map[types.NodeName][]*workload.Pod
}

// New returns one with no orders.
func New(store *state.Store, ledger *holds.Ledger, controller *disruption.Controller) *Orders {
	return &Orders{store: store, ledger: ledger, disruption: controller, byGang: map[*state.Gang]*order{}, nextPull: store.Timers.New()}
}

func (o *Orders) holdOf(g *state.Gang) *holds.Hold {
	return cmp.Or(o.ledger.Nomination(g), o.ledger.Reservation(g))
}

// Update brings the orders in line with the nominations and reservations.
func (o *Orders) Update() {
	if o.store.Options.PrefetchPods == 0 {
		return
	}
	for _, h := range slices.Concat(o.ledger.All(holds.Nomination), o.ledger.All(holds.Reservation)) {
		if o.byGang[h.Gang] == nil {
			o.byGang[h.Gang] = &order{}
		}
	}
	var ended, changed []*state.Gang
	for g, current := range o.byGang {
		switch h := o.holdOf(g); {
		case h == nil:
			ended = append(ended, g)
		case h != current.hold || o.store.Passed(current.next):
			changed = append(changed, g)
		}
	}
	// An order that ends goes first: a gang that was made again has the name of the one before.
	slices.SortFunc(ended, state.CompareIDs)
	slices.SortFunc(changed, state.CompareIDs)
	for _, g := range slices.Concat(ended, changed) {
		o.reorder(g)
	}
	for _, g := range ended {
		delete(o.byGang, g)
	}
	var next time.Time
	for _, current := range o.byGang {
		next = moment.Earliest(next, current.next)
	}
	o.nextPull.Set(next)
}

// reorder starts at once where victims have notice. Any other hold may move or end soon, so a node must first stay in it for a time.
func (o *Orders) reorder(g *state.Gang) {
	now, before := o.store.Now, o.byGang[g]
	after := &order{hold: o.holdOf(g), from: map[types.NodeName]time.Time{}, ordered: map[types.NodeName][]*workload.Pod{}}
	o.byGang[g] = after
	var held []planner.Assignment
	start := now.Add(o.store.Options.PrefetchAfter)
	if after.hold != nil {
		held = after.hold.Assignments
		if after.hold.Kind == holds.Nomination && o.awaitsNotice(after.hold) {
			start = now
		}
	}
	for _, a := range held {
		if a.Pod.Like != nil {
			continue
		}
		from := moment.Earliest(before.from[a.Node], start)
		after.from[a.Node] = from
		switch {
		case from.After(now):
			after.next = moment.Earliest(after.next, from)
		case before.ordered[a.Node] != nil || o.hasSparePod(a.Node):
			after.ordered[a.Node] = append(after.ordered[a.Node], a.Pod)
		}
	}
	if !maps.EqualFunc(before.ordered, after.ordered, samePods) {
		o.store.Emit(action.Prefetch{Gang: g.ID, Nodes: after.ordered})
	}
}

// awaitsNotice also looks on the nominated nodes, since a preemptor may count on the victims of another.
func (o *Orders) awaitsNotice(h *holds.Hold) bool {
	underNotice := func(e *disruption.Eviction) bool { return e != nil && e.UnderNotice(o.store.Now) }
	for node := range h.Nodes() {
		for p := range o.store.PodsOn(node) {
			if underNotice(o.disruption.EvictionOf(p)) {
				return true
			}
		}
	}
	return slices.ContainsFunc(o.disruption.EvictionsFor(h.Gang), underNotice)
}

// hasSparePod reports whether the node has room for a pod beyond those that are held: one that pulls must not cost the gang its place.
func (o *Orders) hasSparePod(name types.NodeName) bool {
	node := o.store.Cluster.Node(name)
	return node != nil && node.Free[corev1.ResourcePods] > 0
}

func samePods(a, b []*workload.Pod) bool {
	return slices.EqualFunc(a, b, func(a, b *workload.Pod) bool { return a.UID == b.UID })
}

// Package autoscaling decides which waiting pods node autoscalers get to see.
//
// They buy nodes for every pod that is Unschedulable. So in a queue with bounds those pods must fit the bounds
// all together, and the rest are told QueueLimit. A gang that new nodes have not helped is hidden for a while too.
// That changes no decision of Muster's.
package autoscaling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// turnLasts is how long Cluster Autoscaler gives a node to come, by default. A gang that no node would help,
// such as one with a misspelt selector, keeps the others from asking for no longer than this at a time.
const turnLasts = 15 * time.Minute

// Requests has the gangs that lack nodes.
type Requests struct {
	store  *state.Store
	placer *placement.Placer
	ledger *holds.Ledger
	// lacking has them all, and gangs those that are under a bound.
	lacking, gangs sets.Set[*state.Gang]
	// granted is what they have of the bounds, and reassign expires when that is shared out afresh.
	granted  quota.Allowance
	reassign *timers.Timer
	// review expires when the new nodes are looked at again.
	nodes  map[types.NodeName]*nodeTimes
	review *timers.Timer
}

// request is one gang's call for nodes.
type request struct {
	granted quota.Grant
	// note is what the gang was last told of the bounds.
	note explain.NodeRequestCapped
	// turnEnds is when its turn at the bounds does, and lastTurnEnded when its last one did.
	turnEnds, lastTurnEnded time.Time
	pause                   pause
}

var requests = state.NewGangKey[request]()

// Cap is how far a gang is kept from asking for nodes. Its zero value is not at all.
type Cap struct {
	Note   explain.NodeRequestCapped
	Paused explain.NewNodesUnused
	// Pods are those that do not ask, where others of the gang do.
	Pods sets.Set[types.UID]
}

// Fact is what the gang is to be told of it, or nil.
func (c Cap) Fact() explain.Fact {
	switch {
	case c.Paused.Nodes > 0:
		return c.Paused
	case c.Note.Bound != "":
		return c.Note
	}
	return nil
}

// New returns one with no requests.
func New(store *state.Store, placer *placement.Placer, ledger *holds.Ledger) *Requests {
	rs := &Requests{
		store: store, placer: placer, ledger: ledger, lacking: sets.New[*state.Gang](), gangs: sets.New[*state.Gang](), granted: quota.Allowance{},
		nodes: map[types.NodeName]*nodeTimes{}, review: store.Timers.New(),
	}
	rs.reassign = store.Timers.New().WakeOnlyIf(func() bool { return len(rs.gangs) > 0 })
	return rs
}

// Add is for a gang that has been refused for lack of nodes, and has no request.
func (rs *Requests) Add(g *state.Gang) Cap {
	r := requests.Of(g)
	rs.lacking.Insert(g)
	rs.reviewSoon()
	if r.pause.note.Nodes > 0 {
		return Cap{Paused: r.pause.note}
	}
	capped := rs.grant(g)
	r.note = capped.Note
	switch {
	case len(r.granted) == 0:
		r.turnEnds = time.Time{}
	case r.turnEnds.IsZero():
		r.turnEnds = rs.store.Now.Add(turnLasts)
	}
	if len(r.granted) > 0 || r.note.Bound != "" {
		rs.gangs.Insert(g)
	}
	if r.note.Bound != "" { // Its place among the other requests is yet to be found.
		rs.redealSoon()
	}
	return capped
}

// grant gives the gang all its pending pods if it can, or else its minimum and as much surplus as fits.
func (rs *Requests) grant(g *state.Gang) (capped Cap) {
	allow := func(cost quota.Amounts) (bound string) {
		if ask := rs.store.Ask(g, cost); ask.Queue != nil {
			return rs.store.Queues.Allow(rs.granted, &requests.Of(g).granted, ask)
		}
		return ""
	}
	bound := allow(rs.placer.Wants(g))
	if bound == "" {
		return capped
	}
	d := rs.placer.Demand(g)
	bound = allow(d.Cost)
	if bound != "" {
		return Cap{Note: explain.NodeRequestCapped{Bound: bound}}
	}
	capped.Pods = sets.New[types.UID]()
	for _, p := range g.Pending {
		capped.Pods.Insert(p.Info.UID)
	}
	for _, member := range d.Pods {
		capped.Pods.Delete(member.Pod.UID)
	}
	for _, p := range g.Pending {
		if !capped.Pods.Has(p.Info.UID) {
			continue
		}
		bound = allow(rs.placer.Estimate(g, []*workload.Pod{p.Info}))
		if bound != "" {
			break
		}
		capped.Pods.Delete(p.Info.UID)
	}
	capped.Note = explain.NodeRequestCapped{Asking: len(g.Pending) - len(capped.Pods), Pending: len(g.Pending), Bound: bound}
	return capped
}

// Remove gives back what the gang has of the bounds. It keeps its turn, in case it is added again.
func (rs *Requests) Remove(g *state.Gang) {
	rs.lacking.Delete(g)
	if !rs.gangs.Has(g) {
		return
	}
	r := requests.Of(g)
	if len(r.granted) > 0 {
		rs.redealSoon()
	}
	rs.granted.Return(&r.granted)
	rs.gangs.Delete(g)
}

// Forget is for a removed gang that has no pending pods.
func (rs *Requests) Forget(g *state.Gang) { requests.Reset(g) }

func (rs *Requests) redealSoon() { rs.reassign.SetBy(rs.store.Now.Add(rs.store.Options.Lag)) }

// ReassignNow has the next Reassign happen, since use has changed.
func (rs *Requests) ReassignNow() { rs.reassign.Set(rs.store.Now) }

// Reassign shares the bounds out afresh, when that is due. It tells the gangs whose part has changed.
func (rs *Requests) Reassign(tell func(*state.Gang, Cap)) {
	if !rs.reassign.Expired(rs.store.Now) {
		return
	}
	gangs := rs.inTurn()
	for _, g := range gangs {
		rs.Remove(g)
	}
	var next time.Time
	var contested bool
	for _, g := range gangs {
		r := requests.Of(g)
		before := r.note
		capped := rs.Add(g)
		if r.note != before {
			tell(g, capped)
		}
		next, contested = moment.Earliest(next, r.turnEnds), contested || r.note.Bound != ""
	}
	rs.reassign.Stop()
	if contested {
		rs.reassign.Set(next)
	}
}

// inTurn puts the gangs that have had a turn behind those that have not. Priority counts only within a queue,
// so each queue's first gang comes before any queue's second.
func (rs *Requests) inTurn() []*state.Gang {
	gangs := slices.SortedFunc(maps.Keys(rs.gangs), state.CompareTurns)
	places, lengths := map[*state.Gang]int{}, map[quota.Name]int{}
	for _, g := range gangs {
		places[g] = lengths[g.Queue]
		lengths[g.Queue]++
		if r := requests.Of(g); rs.store.Passed(r.turnEnds) {
			r.turnEnds, r.lastTurnEnded = time.Time{}, r.turnEnds
		}
	}
	slices.SortFunc(gangs, func(a, b *state.Gang) int {
		return cmp.Or(requests.Of(a).lastTurnEnded.Compare(requests.Of(b).lastTurnEnded), cmp.Compare(places[a], places[b]), state.CompareAges(a, b))
	})
	return gangs
}

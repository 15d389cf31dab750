package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// nodeOrder is a gang's call for nodes, in a queue with bounds. Node autoscalers buy for every pod that is Unschedulable,
// so those pods must fit the bounds all together, and the rest are told QueueLimit. That changes no decision.
type nodeOrder struct {
	granted share.Grant
	// note is what the gang was last told of the bounds.
	note string
	// until is when its turn at the bounds ends, and lapsed when its last one did.
	until, lapsed time.Time
}

// orderTurn is how long Cluster Autoscaler gives a node to come, by default. A gang that no node would help,
// such as one with a misspelt selector, keeps the others from asking for no longer than this at a time.
const orderTurn = 15 * time.Minute

// ration turns a refusal for lack of nodes into one for a bound, for the pods that new nodes would not start.
func (e *Engine) ration(g *gang, refusal Refuse) Refuse {
	allow := func(cost share.Amounts) (bound string) {
		if ask := e.asking(g, cost); ask.Queue != nil {
			return e.tree.Allow(e.allowance, &g.order.granted, ask)
		}
		return ""
	}
	if allow(g.wants) == "" {
		g.order.note = ""
	} else if bound := allow(g.demand.cost); bound != "" {
		refusal.Reason, g.order.note = reasons.QueueLimit, "; it asks for no new nodes, since other waiting gangs would use up "+bound
	} else {
		refusal.Capped = sets.New[types.UID]()
		for _, p := range g.candidates {
			refusal.Capped.Insert(p.UID)
		}
		for _, member := range g.demand.Pods {
			refusal.Capped.Delete(member.Pod.UID)
		}
		for _, p := range g.candidates {
			if bound == "" && refusal.Capped.Has(p.UID) {
				if bound = allow(e.quoted(g, []*workload.Pod{p.Pod})); bound == "" {
					refusal.Capped.Delete(p.UID)
				}
			}
		}
		g.order.note = fmt.Sprintf("; it asks for new nodes for %d of its %d waiting pods, because of %s", len(g.candidates)-len(refusal.Capped), len(g.candidates), bound)
	}
	if len(g.order.granted) == 0 {
		g.order.until = time.Time{}
	} else if g.order.until.IsZero() {
		g.order.until = e.now.Add(orderTurn)
	}
	if len(g.order.granted) > 0 || g.order.note != "" {
		e.orders[g] = struct{}{}
	}
	if g.order.note != "" {
		// Its place among the other orders is yet to be found.
		e.reorderAt = earliest(e.reorderAt, e.now.Add(e.options.Lag))
	}
	refusal.Message += g.order.note
	return refusal
}

func (e *Engine) cancelOrder(g *gang) {
	if len(g.order.granted) > 0 {
		e.reorderAt = earliest(e.reorderAt, e.now.Add(e.options.Lag))
	}
	e.allowance.Return(&g.order.granted)
	delete(e.orders, g)
}

// reorder deals the allowance out afresh, when that is due. It tells the gangs whose part has changed.
func (e *Engine) reorder() {
	if e.reorderAt.IsZero() || e.reorderAt.After(e.now) {
		return
	}
	gangs := e.ordersInTurn()
	for _, g := range gangs {
		e.cancelOrder(g)
	}
	var next time.Time
	var contested bool
	for _, g := range gangs {
		before := g.order.note
		if refusal := e.ration(g, Refuse{Gang: g.id, Reason: reasons.Unschedulable, Message: g.said}); g.order.note != before {
			refusal.Pods, refusal.CarryOver = actualPods(g.candidates), e.carryOverOf(g)
			e.actions = append(e.actions, refusal)
		}
		next, contested = earliest(next, g.order.until), contested || g.order.note != ""
	}
	if e.reorderAt = (time.Time{}); contested {
		e.reorderAt = next
	}
}

// ordersInTurn puts the gangs that have had a turn behind those that have not. Priority counts only within a queue,
// so each queue's first gang comes before any queue's second.
func (e *Engine) ordersInTurn() []*gang {
	gangs := slices.SortedFunc(maps.Keys(e.orders), compareTurns)
	places, lengths := map[*gang]int{}, map[share.Name]int{}
	for _, g := range gangs {
		places[g] = lengths[g.queue]
		lengths[g.queue]++
		if until := g.order.until; !until.IsZero() && !until.After(e.now) {
			g.order.until, g.order.lapsed = time.Time{}, until
		}
	}
	slices.SortFunc(gangs, func(a, b *gang) int {
		return cmp.Or(a.order.lapsed.Compare(b.order.lapsed), cmp.Compare(places[a], places[b]), compareAges(a, b))
	})
	return gangs
}

package preemption

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// maxMoveSearches bounds how often victims are sought again, without a gang that turned out to have nowhere to go.
const maxMoveSearches = 4

// candidate is a placement, and the evictions that it takes.
type candidate struct {
	demand      *placement.Demand
	assignments []planner.Assignment
	evictions   []*disruption.Eviction
}

// findVictims asks for as much surplus as the queue is entitled to, and then for less. It returns nil if it finds none.
func (ev *Evaluator) findVictims(g *state.Gang, refusal *state.Refusal) *candidate {
	placer, stride := ev.parts.Placer, 1
	if g.Turn.Surplus {
		stride = min(placer.Headroom(g), len(g.Pending))
		if stride < 1 {
			stride = len(g.Pending)
		}
	}
	for ; stride > 0; stride /= 2 {
		d := placer.Demand(g)
		if g.Turn.Surplus {
			d = placer.Ask(g, stride)
		}
		if found := ev.findVictimsFor(g, d, refusal); found != nil {
			return found
		}
	}
	if refusal.VictimsProtected {
		refusal.Note(explain.VictimsProtected{})
	}
	return nil
}

func (ev *Evaluator) findVictimsFor(g *state.Gang, d *placement.Demand, refusal *state.Refusal) *candidate {
	// The nodes that are its last choice are so here too.
	avoidances := []sets.Set[types.NodeName]{nil}
	if avoided := ev.parts.Placer.Avoided(g); len(avoided) > 0 {
		avoidances = []sets.Set[types.NodeName]{avoided, nil}
	}
	for _, why := range ev.purposes(g, refusal) {
		for _, d := range ev.byProduct(g, d) {
			for _, avoided := range avoidances {
				if found := ev.search(g, d, why, avoided, refusal); found != nil {
					return found
				}
			}
		}
	}
	return nil
}

func (ev *Evaluator) purposes(g *state.Gang, refusal *state.Refusal) []purpose {
	purposes := []purpose{reclaim}
	if refusal.WithinQuota && ev.store.QuotaOverdue(g) {
		purposes = append(purposes, reclaimOverdue)
	}
	if refusal.Reason == reasons.Unschedulable && (refusal.WithinQuota || ev.store.Options.Consolidate) && ev.consolidates(g) {
		purposes = append(purposes, consolidate)
	}
	return purposes
}

// byProduct returns the demand, and then the same on each product whose limit evictions could make room under.
func (ev *Evaluator) byProduct(g *state.Gang, d *placement.Demand) []*placement.Demand {
	demands := []*placement.Demand{d}
	for _, product := range ev.store.Queues.Spent(ev.store.Ask(g, d.Cost)) {
		tied := *d
		tied.Product, tied.Cost = product, maps.Clone(d.Cost)
		tied.Cost[quota.OfProduct(product)] = d.Cost[quota.GPU]
		demands = append(demands, &tied)
	}
	return demands
}

// search finds victims for one demand and one purpose. If the room that they leave costs more than was estimated,
// the preemptor's right to it is weighed again at that cost.
func (ev *Evaluator) search(g *state.Gang, d *placement.Demand, why purpose, avoided sets.Set[types.NodeName], refusal *state.Refusal) *candidate {
	unmovable, repriced := sets.New[*state.Gang](), false
	for len(unmovable) < maxMoveSearches {
		p := ev.newPool(g, d, why, ev.store.Rights(g, d.Cost), nil)
		if p == nil {
			return nil
		}
		if why == reclaim && !preemptors.Of(g).overtaking && p.onlyShares() {
			waits := ev.awaitFreeRoom(g, refusal)
			if waits {
				return nil
			}
		}
		p.unmovable = unmovable
		found := p.search(d, avoided)
		refusal.VictimsProtected = refusal.VictimsProtected || p.protected
		refusal.RetryBy(p.retryAt)
		if found == nil {
			return nil
		}
		if why == consolidate {
			stranded := p.placeMoved(found)
			if stranded != nil {
				unmovable.Insert(stranded)
				continue
			}
		}
		cost := ev.parts.Placer.Cost(g, d, found.Assignments)
		if cost[quota.GPU] <= d.Cost[quota.GPU] {
			return &candidate{d, found.Assignments, p.evictions(found.Victims)}
		}
		if repriced {
			return nil
		}
		dearer := *d
		dearer.Cost = cost
		d, repriced = &dearer, true
	}
	return nil
}

func (p *pool) search(d *placement.Demand, avoided sets.Set[types.NodeName]) *planner.Eviction {
	g, ev := p.preemptor, p.evaluator
	leaving := ev.parts.Books.Vacating(g)
	if !p.worthSearching(d, leaving) {
		return nil
	}
	request := ev.parts.Placer.Request(g, d)
	if ev.parts.Nodes.Horizon(g) > 0 {
		request = request.Avoiding(ev.tooLate(g))
	}
	if ev.parts.Bookings.Any() {
		request = request.Avoiding(ev.bookedTooSoon(g))
	}
	if len(avoided) > 0 {
		request = request.Avoiding(func(node *cluster.Node) bool { return avoided.Has(node.Name) })
	}
	return planner.Preempt(ev.store.Cluster, ev.parts.Placer.Rules(), request, leaving, p, planner.Quick)
}

// Forecast finds the room that will be free for the gang soonest, if the work in it just ends. It returns nil if there is none.
func (ev *Evaluator) Forecast(g *state.Gang, search planner.Search) *planner.Eviction {
	placer := ev.parts.Placer
	d := placer.Demand(g)
	if !ev.mightFitBesideHolds(d) {
		return nil
	}
	request, leaving := placer.Request(g, d), ev.parts.Books.Vacating(g)
	return planner.Preempt(ev.store.Cluster, placer.Rules(), request, leaving, ev.newPool(g, d, forecast, ev.store.Rights(g, d.Cost), nil), search)
}

// awaitFreeRoom reports whether a single pod leaves other queues' work alone for now, and if so adds that to its refusal.
// Room that falls free goes to the neediest queue, so shares even out with no eviction. A gang of several cannot count on that,
// since its room would have to fall free all at once, and a replica of a service has users waiting.
func (ev *Evaluator) awaitFreeRoom(g *state.Gang, refusal *state.Refusal) (waits bool) {
	placer := ev.parts.Placer
	if d := placer.Demand(g); len(d.Pods) > 1 || d.Spread || g.Pending[0].Info.Owner.Serves() || g.Turn.Repair || refusal.Reason != reasons.Unschedulable {
		return false
	}
	patience := placement.Lull
	if refusal.WithinQuota {
		patience = placer.PatienceWithinQuota(g)
	}
	until := ev.store.Future(moment.Earliest(g.WaitingSince(), placer.LastEnd()).Add(patience))
	if placer.LastEnd().IsZero() || until.IsZero() {
		return false
	}
	refusal.RetryBy(until)
	refusal.Note(explain.AwaitingFreeRoom{AtMost: patience})
	return true
}

// onlyShares reports whether the preemptor's share is its only ground against anyone. Priority, idleness and a reservation do not wait.
func (p *pool) onlyShares() bool {
	ev, g := p.evaluator, p.preemptor
	own := ev.running[g.Queue]
	outranks := own.hasBelow(p.priority) && slices.ContainsFunc(p.sources, func(s *source) bool { return s.running == own })
	return len(ev.parts.Idle.Evictable())+len(ev.parts.Disruption.Orphans()) == 0 && !outranks && (ev.parts.Ledger.Reservation(g) == nil || ev.backfilled == 0)
}

// tooLate returns a test for the nodes where the gang would no longer end before maintenance, once the work on them had been evicted.
func (ev *Evaluator) tooLate(g *state.Gang) func(*cluster.Node) bool {
	now, runtime := ev.store.Now, ev.parts.Nodes.Horizon(g)
	return func(node *cluster.Node) bool {
		window := ev.parts.Nodes.Window(node.Name)
		if window.From.IsZero() || !window.Spares(now, runtime) {
			return false // The rules keep it off such a node, and say why.
		}
		return !window.Spares(now.Add(ev.timeToClear(node, g)), runtime)
	}
}

// timeToClear is the longest that any work on a node would take to leave it for the gang.
func (ev *Evaluator) timeToClear(node *cluster.Node, g *state.Gang) (longest time.Duration) {
	for p := range ev.store.PodsOn(node.Name) {
		if p.Gang == nil {
			continue
		}
		notice := p.Gang.Spec.CheckpointTimeout.Duration
		if p.Gang.Queue != g.Queue {
			notice = min(notice, ev.store.Queues.Leaf(g.Queue).ReclaimWithin)
		}
		longest = max(longest, notice+p.Info.Grace)
	}
	return longest
}

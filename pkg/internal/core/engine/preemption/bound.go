package preemption

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// This file has an upper bound on the room that victims could give, which costs far less than a search for them.

const (
	// sampleEvery is the step between the gangs of a first, rough count. Most gangs that might fit are found to from that.
	sampleEvery = 16
	// costOfCounting is the effort for one running gang.
	costOfCounting = 100 * time.Nanosecond
)

// MightFit is false only if the gang would lack room whatever it may evict. open returns the held room that it may use.
func (ev *Evaluator) MightFit(g *state.Gang, rights *quota.Rights, open func() *cluster.Reclaimable) bool {
	d, why := ev.parts.Placer.Demand(g), reclaim
	if ev.consolidates(g) {
		why = consolidate
	}
	p := ev.newPool(g, d, why, rights, nil)
	if p == nil {
		return ev.fitsWith(d, open())
	}
	leaving := ev.parts.Books.Vacating(g)
	for _, step := range [...]int{sampleEvery, 1} {
		room := open()
		p.addUp(room, leaving, step)
		if p.mightClear(d, room) {
			return true
		}
	}
	ev.parts.Line.RetryBy(p.retryAt)
	return false
}

// mightFitBesideHolds is false only if the demand would lack room even when all running work had ended.
// Once the cluster is reserved from end to end, that spares a forecast for each further queue.
func (ev *Evaluator) mightFitBesideHolds(d *placement.Demand) bool {
	bulk := &d.Bulk
	if bulk.Pods == 0 {
		return true
	}
	tree := ev.store.Emptied.Tree(d.Levels, d.Topology)
	gauge := tree.Gauge(bulkNeed(d))
	slots := gauge.Slots(tree.Root())
	for name, held := range ev.parts.Ledger.GPUsByNode() {
		if host := tree.Host(name); host != nil {
			slots -= max(0, gauge.Slots(host)-int(max(0, host.FreeGPUs-held)/bulk.GPUs))
		}
	}
	return slots >= bulk.Pods
}

// worthSearching applies the bound before a search. If that is worth making, it spares it the nodes that no victims would open.
func (p *pool) worthSearching(d *placement.Demand, leaving []planner.Assignment) bool {
	if d.Bulk.Pods == 0 {
		return true
	}
	room := p.evaluator.store.Cluster.Reclaimable()
	p.addUp(room, leaving, 1)
	if d.Bulk.Pods == len(d.Pods) && p.purpose != consolidate {
		p.closed = func(node *cluster.Node) bool { return room.SlotsOn(node, d.Bulk.GPUs) == 0 }
	}
	return p.mightClear(d, room)
}

// mightClear is fitsWith for a pool that may also move work. A move frees no GPU, but may open any node.
func (p *pool) mightClear(d *placement.Demand, room *cluster.Reclaimable) bool {
	movesAny := func(s *source) bool {
		return slices.ContainsFunc(s.running.gangs, func(g *state.Gang) bool { return p.toleratesMove(g, s) })
	}
	return p.evaluator.fitsWith(d, room) || p.purpose == consolidate && p.evaluator.enoughInTotal(d, room) && slices.ContainsFunc(p.sources, movesAny)
}

// fitsWith is false only if the demand would lack room even with all of that.
func (ev *Evaluator) fitsWith(d *placement.Demand, room *cluster.Reclaimable) bool {
	if !ev.enoughInTotal(d, room) {
		return false
	}
	bulk, tree := &d.Bulk, ev.store.Cluster.Tree(d.Levels, d.Topology)
	return tree.Gauge(bulkNeed(d)).Slots(tree.Root())+room.Slots(bulk.GPUs) >= bulk.Pods
}

// bulkNeed leaves out the devices that the pods claim, so it fits wherever they do.
func bulkNeed(d *placement.Demand) cluster.Need {
	return cluster.Need{Shape: d.Bulk.Pod.Shape, Requests: d.Bulk.Pod.Requests, Terms: dra.Terms{Choice: dra.AnyChoice, Links: d.Links}}
}

func (ev *Evaluator) enoughInTotal(d *placement.Demand, room *cluster.Reclaimable) bool {
	return ev.store.Cluster.Tree(d.Levels, d.Topology).Root().FreeGPUs+room.Total() >= d.Bulk.GPUs*currency.Milli(d.Bulk.Pods)
}

// addUp adds what the pool might offer of every step-th gang, and the pods that are leaving anyway.
func (p *pool) addUp(room *cluster.Reclaimable, leaving []planner.Assignment, step int) {
	store := p.evaluator.store
	for _, a := range leaving {
		if node := store.Cluster.Node(a.Node); node != nil {
			room.Add(node, node.PriceList.Worth(a.Pod.Requests))
		}
	}
	anyIdle := len(p.evaluator.parts.Idle.Evictable()) > 0
	for _, s := range p.sources {
		gangs := s.running.gangs
		store.Meter.Spend(time.Duration(len(gangs)/step) * costOfCounting)
		for i := 0; i < len(gangs); i += step {
			g := gangs[i]
			ground := p.groundFor(g, s)
			beyondShare := ground == byPriority || ground == asCPUWork || g.Occupancy.Backfilled && p.endsBackfill(g) || anyIdle && p.takesIdle(g) ||
				p.lenderOf(g.Placed) != nil
			if !beyondShare && ground == noGround {
				continue
			}
			for _, member := range g.Placed {
				switch {
				case member.Host == nil:
				case beyondShare:
					room.Add(member.Host, member.GPUs)
				default:
					room.Offer(member.Host, member.GPUs, g.Occupancy.GPUs)
				}
			}
		}
		if s.right != nil {
			room.Grant(s.limit, s.right.ByQuota)
		}
	}
}

package engine

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
)

// bulk is the pods of a demand that are like its largest. It is empty where a count of GPUs says nothing of their room.
type bulk struct {
	planner.Member
	pods int
}

func bulkOf(d *demand) (b bulk) {
	if !d.atFace {
		return b
	}
	for _, m := range d.Pods {
		switch {
		case m.GPUs > b.GPUs:
			b = bulk{m, 1}
		case b.pods > 0 && m.Pod.Shape == b.Pod.Shape:
			b.pods++
		}
	}
	return b
}

// mightFit is false only if the demand would lack room even with all of the windfall.
func (e *Engine) mightFit(d *demand, w *cluster.Windfall) bool {
	b, tree := d.bulk, e.cluster.Tree(d.Levels, d.Topology)
	if !e.enoughInTotal(d, w) {
		return false
	}
	need := cluster.Need{Shape: b.Pod.Shape, Requests: b.Pod.Requests, Terms: gpu.Terms{Choice: gpu.AnyChoice, Links: d.Links}}
	return tree.Gauge(need).Slots(tree.Root())+w.Slots(b.GPUs) >= b.pods
}

func (e *Engine) enoughInTotal(d *demand, w *cluster.Windfall) bool {
	return e.cluster.Tree(d.Levels, d.Topology).Root().FreeGPUs+w.Total() >= d.bulk.GPUs*currency.Milli(d.bulk.pods)
}

// mightClear is mightFit for a pool that may also move work. A move frees no GPU, but may open any node.
func (p *pool) mightClear(d *demand, w *cluster.Windfall) bool {
	movesAny := func(s *source) bool {
		return slices.ContainsFunc(s.lane.running, func(g *gang) bool { return p.toleratesMove(g, s) })
	}
	return p.mightFit(d, w) || p.purpose == consolidate && p.enoughInTotal(d, w) && slices.ContainsFunc(p.sources, movesAny)
}

// glance is the step between the gangs of a sample. Most hopeful gangs are found to be so from one.
const glance = 16

// costOfTotting is the effort for one running gang.
const costOfTotting = 100 * time.Nanosecond

// tot adds to a windfall what the pool might offer of every step-th gang, and the pods that are leaving anyway.
func (p *pool) tot(w *cluster.Windfall, leaving []planner.Assignment, step int) {
	for _, a := range leaving {
		if node := p.cluster.Node(a.Node); node != nil {
			w.Add(node, node.Tariff.Worth(a.Pod.Requests))
		}
	}
	for _, s := range p.sources {
		p.meter.Spend(time.Duration(len(s.lane.running)/step) * costOfTotting)
		for i := 0; i < len(s.lane.running); i += step {
			g := s.lane.running[i]
			ground := p.groundFor(g, s)
			free := ground == byPriority || ground == asCPUWork || p.ousts(g) || p.takesIdle(g)
			if !free && ground == noGround {
				continue
			}
			for _, member := range g.holders {
				switch {
				case member.host == nil:
				case free:
					w.Add(member.host, member.gpus)
				default:
					w.Offer(member.host, member.gpus, g.tenure.gpus)
				}
			}
		}
		if s.right != nil {
			w.Grant(s.limit, s.right.ByQuota)
		}
	}
}

// outOfReach reports whether a gang that was refused for lack of room would surely get the same verdict now.
// It costs a small part of a turn, and nearly every turn of a waiting gang ends that way.
func (e *Engine) outOfReach(g *gang) bool {
	d := g.demand
	if g.deniedIn != e.hearing || d == nil || d.bulk.pods == 0 || len(d.Pods) < len(g.candidates) || g.claim != nil || len(g.holds)+len(e.moves) > 0 || e.options.Consolidate {
		return false
	}
	if len(e.outrankedClaimants(g)) > 0 {
		return false
	}
	ask := e.asking(g, d.cost)
	if ask.Queue == nil || e.tree.Confines(ask) {
		return false
	}
	rights := e.tree.Claim(ask)
	owed := rights.Owed()
	// A gang that is owed room may cut in ahead of claims.
	if owed == g.owedSince.IsZero() || owed && len(e.claimants) > 0 {
		return false
	}
	e.line.resumeBy(e.ahead(e.dueAt(g)))
	why := reclaim
	if e.consolidates(g) {
		why = consolidate
	}
	p := e.newPool(g, d, why, rights)
	if p == nil {
		return !e.mightFit(d, e.passable(g, owed))
	}
	leaving := e.leavingPods(g)
	hopeful := func(step int) bool {
		w := e.passable(g, owed)
		p.tot(w, leaving, step)
		return p.mightClear(d, w)
	}
	if hopeful(glance) || hopeful(1) {
		return false
	}
	e.line.resumeBy(p.retryAt)
	return true
}

// passable starts a windfall with the reserved room that the gang may use.
func (e *Engine) passable(g *gang, owed bool) *cluster.Windfall {
	w := e.cluster.Windfall()
	for _, host := range e.reserved {
		if host == g || yields(host, g, owed) || e.backfills(g, host) {
			for _, h := range host.reservation.holds {
				if node := e.cluster.Node(h.node); node != nil {
					w.Add(node, h.gpus)
				}
			}
		}
	}
	return w
}

// anyHope reports whether a search for victims is worth making. If so, it spares that the nodes that no victims would open.
func (p *pool) anyHope(d *demand, leaving []planner.Assignment) bool {
	if d.bulk.pods == 0 || p.purpose == forecast {
		return true
	}
	w := p.cluster.Windfall()
	p.tot(w, leaving, 1)
	if d.bulk.pods == len(d.Pods) && p.purpose != consolidate {
		p.closed = func(node *cluster.Node) bool { return w.SlotsOn(node, d.bulk.GPUs) == 0 }
	}
	return p.mightClear(d, w)
}

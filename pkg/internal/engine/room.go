package engine

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// maxSubstitutions bounds how often one turn sets aside the pods that found no node, to try others in their place.
const maxSubstitutions = 8

// findRoom looks for free room for the gang's first choice of pods, and then for others. The verdict is on the first choice.
func (e *Engine) findRoom(g *gang) ([]planner.Assignment, *verdict) {
	if g.turn.surplus {
		e.rationSurplus(g)
	}
	assignments, first := e.plan(g, g.demand)
	// Surplus goes in a pod at a time if it must. Halving gets there in few plans for a large gang.
	for first != nil && first.Cause != planner.Unfinished && g.turn.surplus && g.stride != 1 && len(g.demand.Pods) > 1 {
		if g.stride == 0 {
			g.stride = len(g.demand.Pods)
		}
		g.stride = max(1, min(g.stride, len(g.demand.Pods))/2)
		g.demand = e.ask(g, g.candidates, g.stride)
		assignments, first = e.plan(g, g.demand)
	}
	if first == nil || first.Cause == planner.Unfinished || len(g.demand.Pods) == len(g.candidates) {
		return assignments, first
	}
	refusal, candidates := first, slices.Clone(g.candidates)
	for range maxSubstitutions {
		culprit, numbered := e.pods[refusal.Pod.UID], g.segments()
		candidates = slices.DeleteFunc(candidates, func(p *pod) bool {
			if numbered[culprit] != 0 {
				return numbered[p] == numbered[culprit]
			}
			return p == culprit || p.Traits == culprit.Traits && p.Traits.Coupling == workload.Independent
		})
		other := e.ask(g, candidates, g.stride)
		if other == nil {
			break
		}
		if assignments, refusal = e.plan(g, other); refusal == nil {
			return assignments, nil
		}
		if refusal.Cause == planner.Unfinished {
			break
		}
	}
	return nil, first
}

// rationSurplus stops at the queue's entitlement while another queue has a gang ready.
func (e *Engine) rationSurplus(g *gang) {
	if e.line.ready == len(g.lane.ready) {
		return
	}
	if most := max(1, e.headroom(g)); most < len(g.demand.Pods) {
		g.stride = most
		g.demand = e.ask(g, g.candidates, g.stride)
	}
}

func (e *Engine) headroom(g *gang) int {
	return e.tree.Headroom(e.tree.Leaf(g.queue), e.quoted(g, podsOf(g.candidates[:1])))
}

func (e *Engine) asking(g *gang, cost share.Amounts) share.Ask {
	return share.Ask{Queue: e.tree.Leaf(g.queue), Cost: cost, Pinned: g.spec.Preemptible == workload.Never && !e.options.Quotaless}
}

func (e *Engine) rights(g *gang, d *demand) *share.Claim { return e.tree.Claim(e.asking(g, d.cost)) }

// exceeds finds no bounds for a repair in a queue that has gone.
func (e *Engine) exceeds(g *gang, cost share.Amounts, horizon share.Horizon) []share.Excess {
	if ask := e.asking(g, cost); ask.Queue != nil {
		return e.tree.Exceeds(ask, horizon)
	}
	return nil
}

// request completes a demand with what changes from turn to turn.
func (e *Engine) request(g *gang, d *demand) planner.Request {
	request := d.Request
	if level, _ := e.holdOut(g, d); level != "" {
		request.Topology.Required = level
	}
	if request.Spread {
		request.Replicas = e.replicaNodes(g, d.Pods[0].Pod.Service)
	}
	if d.product != "" {
		request.Avoid = func(node *cluster.Node) bool { return node.Product() != d.product }
	} else if ask := e.asking(g, d.cost); ask.Queue != nil {
		if spent := e.tree.Spent(ask); len(spent) > 0 {
			request.Avoid = func(node *cluster.Node) bool { return slices.Contains(spent, node.Product()) }
		}
	}
	if e.keptOffGPUNodes(g, d) {
		request = request.Avoiding(func(node *cluster.Node) bool { return node.Room.Total > 0 })
	}
	return request
}

// keptOffGPUNodes is true of work without GPUs that could keep guaranteed ones idle for good.
func (e *Engine) keptOffGPUNodes(g *gang, d *demand) bool {
	ask := e.asking(g, d.cost)
	usesGPUs := d.cost[share.GPU] > 0 || len(g.holders) > 0 && g.tenure.gpus > 0
	return ask.Pinned && ask.Queue != nil && !usesGPUs && !e.tree.MayPinGPUNodes(ask)
}

// replicaNodes has the node of each pod of the service that runs, or that has claimed room and is not of that gang.
func (e *Engine) replicaNodes(g *gang, service workload.Service) (nodes []types.NodeName) {
	for p := range e.replicas[service] {
		if p.state != leaving {
			nodes = append(nodes, p.node)
		}
	}
	for _, other := range e.claimants {
		if c := other.claim; other != g && c.demand.Spread && c.demand.Pods[0].Pod.Service == service {
			for _, a := range c.assignments {
				nodes = append(nodes, a.Node)
			}
		}
	}
	return nodes
}

var reasonFor = map[planner.Cause]reasons.Reason{
	planner.NoRoom:     reasons.Unschedulable,
	planner.Blocked:    reasons.Blocked,
	planner.Failed:     reasons.SchedulerError,
	planner.Unfinished: reasons.Searching,
}

func (e *Engine) planAsAsked(g *gang, d *demand) ([]planner.Assignment, *verdict) {
	// A faulty claim has no cost to speak of, and is the plainer obstacle.
	faulty := slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Devices.Fault() != nil })
	if v := e.overLimit(g, d, d.cost); v != nil && !faulty {
		return nil, v
	}
	request := e.request(g, d)
	var assignments []planner.Assignment
	var refusal *planner.Refusal
	if avoided := e.avoided(g); len(avoided) > 0 {
		assignments, _ = planner.Place(e.cluster, e.rules, request.Avoiding(func(node *cluster.Node) bool { return avoided.Has(node.Name) }))
	}
	if assignments == nil {
		assignments, refusal = planner.Place(e.cluster, e.rules, request)
	}
	if refusal == nil {
		return e.afford(g, d, request, assignments)
	}
	if refusal.Unoffered {
		refusal.Detail += e.catalog.Hint()
	}
	v := &verdict{Refusal: *refusal, reason: reasonFor[refusal.Cause]}
	if level, until := e.holdOut(g, d); level != "" {
		v.retryAt = until
	}
	if e.keptOffGPUNodes(g, d) {
		v.General = false
		v.Detail += fmt.Sprintf("; it is not preemptible and no quota of queue %s covers it, so it is kept off the nodes whose GPUs other queues are guaranteed", g.queue)
	} else if request.Avoid != nil {
		v.Detail += "; it is kept off the GPU products of which its queue may have no more"
		// If there is room on those, new nodes would go unused for the same reason.
		if _, anywhere := planner.Place(e.cluster, e.rules, d.Request); anywhere == nil {
			v.reason, v.Detail = reasons.QueueLimit, "needs "+share.GPU.Describe(d.cost[share.GPU])+", and there is room only on GPU products of which its queue may have no more"
		}
	}
	return nil, v
}

// afford checks a placement at its true cost. If that is too much, it looks among the nodes where the pods cost what was quoted.
func (e *Engine) afford(g *gang, d *demand, request planner.Request, assignments []planner.Assignment) ([]planner.Assignment, *verdict) {
	v := e.overLimit(g, d, e.actual(g, d, assignments))
	if v == nil {
		return assignments, nil
	}
	if cheaper, _ := planner.Place(e.cluster, e.rules, request.Avoiding(e.dearer(d))); cheaper != nil && e.overLimit(g, d, e.actual(g, d, cheaper)) == nil {
		return cheaper, nil
	}
	return nil, v
}

func (e *Engine) overLimit(g *gang, d *demand, cost share.Amounts) *verdict {
	excesses := e.exceeds(g, cost, share.Now)
	if len(excesses) == 0 {
		return nil
	}
	return &verdict{Refusal: planner.Refusal{Pod: d.Pods[0].Pod, Detail: excesses[0].Detail, General: true}, reason: reasons.QueueLimit,
		pinned: slices.ContainsFunc(excesses, func(x share.Excess) bool { return x.Queue == nil })}
}

// updateDemand adds the gang's waiting pods to its queue's demand, unless it could not start even on an emptied cluster.
// If the budget runs out first, the queue's demand stays as it was, and the gang may have none.
func (e *Engine) updateDemand(g *gang) {
	prepared := !e.budgeted() || e.prepare(g)
	if !prepared {
		return
	}
	if d := g.demand; d == nil || d.quoteRound != e.quoteRound && (!d.atFace || !e.cluster.AtFace(nil)) {
		g.skipChoices(0)
		e.askAgain(g)
	}
	if d := g.demand; !d.atFace && !d.haggled && len(e.exceeds(g, d.cost, share.Now)) > 0 {
		e.haggle(d.Pods)
		e.askAgain(g)
		g.demand.haggled = true
	}
	least := g.demand
	if g.turn.surplus && len(least.Pods) > 1 {
		least = e.ask(g, g.candidates, 1)
	}
	fits := e.fitsEmptied(least, least.Topology)
	if !fits && e.meter.Exhausted() {
		return
	}
	ask := e.asking(g, least.cost)
	g.fits, g.possible = fits, fits && ask.Queue != nil && e.tree.Ever(ask)
	if fits && !g.possible && ask.Queue != nil && g.skippedChoices == 0 {
		skipped := e.choicesNeverAllowed(g, least)
		if skipped > 0 {
			g.skipChoices(skipped)
			e.askAgain(g)
			e.updateDemand(g)
			return
		}
	}
	if g.possible {
		e.setWaiting(g, g.wants)
		for _, member := range g.demand.Pods {
			e.observe(e.pods[member.Pod.UID], member.GPUs)
		}
	} else {
		e.setWaiting(g, nil)
		e.scaleBack(g)
	}
}

func (e *Engine) askAgain(g *gang) {
	g.demand, g.wants = e.ask(g, g.candidates, g.stride), e.quoted(g, podsOf(g.candidates))
}

// fitsEmptied reports whether the demand could start, under those constraints, if all of Muster's other work ended.
// It is also false if the budget runs out.
func (e *Engine) fitsEmptied(d *demand, topology fabric.Constraints) bool {
	request := planner.Request{Policy: planner.Policy{Levels: d.Levels}, Topology: topology, Links: d.Links, Pods: d.Pods}
	key, lasting := fit{d.shape, topology}, planner.Lasting{Rules: e.rules.Rules}
	fits, known := e.possible[key]
	if !known {
		if e.unknownLevel(topology) == "" {
			alike := request
			alike.Pods = oneOfEachClass(d.Pods)
			_, refusal := planner.Place(e.emptied, lasting, alike)
			if refusal != nil && refusal.Cause == planner.Unfinished {
				return false
			}
			fits = refusal == nil
		}
		e.possible[key] = fits
	}
	if !fits || d.crowded == nil {
		return fits
	}
	// Demands of one shape may differ in this, by their labels or ports.
	answer := d.crowded[topology]
	if answer.quoteRound != e.quoteRound || !answer.known {
		answer = crowdedAnswer{true, planner.Crowded(e.emptied, lasting, request), e.quoteRound}
		if e.meter.Exhausted() {
			return false
		}
		d.crowded[topology] = answer
	}
	return !answer.crowded
}

// oneOfEachClass has one pod stand for its neighbours of the same class, which saves a PreFilter for each. Lasting rules cannot tell them apart.
func oneOfEachClass(members []planner.Member) []planner.Member {
	members = slices.Clone(members)
	for i := 1; i < len(members); i++ {
		if pod, before := members[i].Pod, members[i-1].Pod; pod.Devices == nil && pod.Traits.Class == before.Traits.Class {
			members[i].Pod = before
		}
	}
	return members
}

// crowdedAnswer holds until the rules change, as quotes do.
type crowdedAnswer struct {
	known, crowded bool
	quoteRound     int
}

type fit struct {
	shape    signature
	topology fabric.Constraints
}

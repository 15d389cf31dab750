package engine

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// purpose is why victims are sought, which decides who may be one.
type purpose int

const (
	// reclaim takes what priority, quota and reservations give the claimant a right to.
	reclaim purpose = iota
	// insist is reclaim once reclaimWithin has run out. Budgets and minRuntime no longer shield borrowers.
	insist
	// consolidate moves work that has somewhere else to go.
	consolidate
	// forecast evicts nothing. Its victims are the gangs whose end a reservation would wait for.
	forecast
)

// pool is what one claimant may evict, as the planner sees it.
type pool struct {
	*Engine
	claimant *gang
	// priority is the one by which the claimant would then be judged as a victim.
	priority int32
	purpose  purpose
	rights   *share.Claim
	// sources are the lanes that may have victims, the likeliest first.
	sources []*source
	byLane  map[*lane]*source

	offers map[*gang][]*planner.Victim
	units  map[*planner.Victim]*unit
	// losses counts the members that each gang is to lose as surplus, and spent the pods under each budget.
	losses map[*gang]*loss
	spent  map[*budget]int
	debts  []share.Excess

	shielded bool
	retryAt  time.Time
}

var _ planner.Pool = &pool{}

// source is one queue's running gangs, and the claimant's standing against them.
type source struct {
	lane  *lane
	leaf  *share.Queue
	right *share.Right
	// priorities are those of the lane's gangs, ascending. Across queues only the place in this list counts.
	priorities []int32
}

// unit is a victim, as the engine sees it.
type unit struct {
	gang   *gang
	source *source
	pods   []*pod
	whole  bool
	ground ground
	cost   share.Amounts
	// charged is the cost less that of the surplus that was taken before, while the unit is taken.
	charged share.Amounts
	moveTo  []planner.Assignment
}

type loss struct {
	members workload.Headcount
	cost    share.Amounts
}

// newPool returns nil if there is plainly nothing to take.
func (e *Engine) newPool(g *gang, d *demand, why purpose) *pool {
	ask := e.asking(g, d.cost)
	p := &pool{Engine: e, claimant: g, purpose: why, rights: e.tree.Claim(ask), byLane: map[*lane]*source{}}
	p.priority = math.MinInt32
	for _, member := range d.Pods {
		p.priority = max(p.priority, member.Pod.Priority)
	}
	for _, member := range g.holders {
		p.priority = max(p.priority, member.Priority)
	}
	if why != forecast {
		if p.debts = e.tree.Exceeds(ask, share.Later); slices.ContainsFunc(p.debts, func(x share.Excess) bool { return x.Queue == nil }) {
			return nil
		}
	}
	everyone := why >= consolidate || g.reservation != nil || len(e.orphans) > 0
	for name, lane := range e.line.lanes {
		s := &source{lane: lane, leaf: e.tree.Leaf(name)}
		if len(lane.running) == 0 || s.leaf == nil && why != forecast {
			continue // Work in a queue that is missing or closed is left alone.
		}
		if name != g.queue && why < consolidate {
			s.right = p.rights.Against(s.leaf)
		}
		if everyone || s.right != nil || name == g.queue && lane.running[0].tenure.priority < p.priority {
			p.sources, p.byLane[lane] = append(p.sources, s), s
		}
	}
	// Room that is being vacated anyway may be all that a gang with a right to it needs.
	if len(p.sources) == 0 && why != forecast && (len(e.departing) == 0 || !p.rights.Owed()) {
		return nil
	}
	slices.SortFunc(p.sources, func(a, b *source) int {
		return cmp.Or(cmp.Compare(p.standing(a), p.standing(b)), compareIDs(a.lane.running[0], b.lane.running[0]))
	})
	p.offers, p.units, p.losses, p.spent = map[*gang][]*planner.Victim{}, map[*planner.Victim]*unit{}, map[*gang]*loss{}, e.pledged()
	return p
}

// On implements planner.Pool.
func (p *pool) On(node types.NodeName) []*planner.Victim {
	var gangs []*gang
	for occupant := range p.podsOn[node] {
		if g := occupant.gang; g != nil && !slices.Contains(gangs, g) {
			gangs = append(gangs, g)
		}
	}
	var victims []*planner.Victim
	for _, g := range gangs {
		for _, v := range p.offered(g) {
			if slices.ContainsFunc(v.Pods, func(a planner.Assignment) bool { return a.Node == node }) {
				victims = append(victims, v)
			}
		}
	}
	slices.SortFunc(victims, func(a, b *planner.Victim) int {
		if order := a.Damage.Compare(&b.Damage); order != 0 {
			return order
		}
		return workload.CompareRanks(b.Pods[0].Pod, a.Pods[0].Pod)
	})
	return victims
}

// All implements planner.Pool. Gangs that are under notice already come first.
func (p *pool) All() iter.Seq[*planner.Victim] {
	noticed := map[*gang]bool{}
	for orphan := range p.orphans {
		noticed[orphan.gang] = true
	}
	first := slices.SortedFunc(maps.Keys(noticed), compareIDs)
	return func(yield func(*planner.Victim) bool) {
		stop := func(g *gang) bool {
			return slices.ContainsFunc(p.offered(g), func(v *planner.Victim) bool { return !yield(v) })
		}
		if slices.ContainsFunc(first, stop) {
			return
		}
		for _, s := range p.sources {
			if slices.ContainsFunc(s.lane.running, func(g *gang) bool { return !noticed[g] && stop(g) }) {
				return
			}
		}
	}
}

// Take implements planner.Pool.
func (p *pool) Take(v *planner.Victim) bool {
	u := p.units[v]
	u.charged = u.cost
	if lost := p.losses[u.gang]; u.whole && lost != nil {
		u.charged = maps.Clone(u.cost)
		u.charged.Add(lost.cost, -1)
	}
	if u.ground == byShare && !p.rights.Take(u.source.right, u.charged) {
		return false
	}
	if p.count(u, 1); !p.keepsMinimum(u) || !p.keepsBudgets(u) {
		p.Return(v)
		return false
	}
	return true
}

// Return implements planner.Pool.
func (p *pool) Return(v *planner.Victim) {
	u := p.units[v]
	if p.count(u, -1); u.ground == byShare {
		p.rights.Return(u.source.right, u.charged)
	}
}

func (p *pool) count(u *unit, times int) {
	if !u.whole {
		if p.losses[u.gang] == nil {
			p.losses[u.gang] = &loss{workload.Headcount{}, share.Amounts{}}
		}
		p.losses[u.gang].cost.Add(u.cost, times)
	}
	for _, member := range u.pods {
		if !u.whole {
			p.losses[u.gang].members[member.Role] += times
		}
		for _, b := range p.budgetsOf(member) {
			p.spent[b] += times
		}
	}
	for i, debt := range p.debts {
		if debt.Queue.Contains(u.source.leaf) {
			p.debts[i].Amount -= int64(times) * u.charged[debt.Resource]
		}
	}
}

func (p *pool) keepsMinimum(u *unit) bool {
	if u.whole {
		return true
	}
	rest := census{spec: u.gang.spec, present: maps.Clone(u.gang.present)}
	for role, count := range p.losses[u.gang].members {
		rest.present[role] -= count
	}
	if len(p.departing) > 0 {
		for _, member := range u.gang.holders {
			if member.doom != nil || !member.holdsNode() {
				rest.present[member.Role]--
			}
		}
	}
	return rest.shortfall() == 0
}

func (p *pool) keepsBudgets(u *unit) bool {
	if p.purpose == forecast || p.overrides(u) || u.told() { // The budget allowed it when it was chosen.
		return true
	}
	for _, member := range u.pods {
		for _, b := range p.budgetsOf(member) {
			if p.spent[b] > b.allowed {
				p.shielded = true
				return false
			}
		}
	}
	return true
}

// Owing implements planner.Pool.
func (p *pool) Owing() bool {
	return slices.ContainsFunc(p.debts, func(debt share.Excess) bool { return debt.Amount > 0 })
}

// Pays implements planner.Pool.
func (p *pool) Pays(v *planner.Victim) bool {
	u := p.units[v]
	return slices.ContainsFunc(p.debts, func(debt share.Excess) bool {
		return debt.Amount > 0 && u.cost[debt.Resource] > 0 && debt.Queue.Contains(u.source.leaf)
	})
}

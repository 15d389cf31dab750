package engine

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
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
	// consolidate also moves work that has somewhere else to go.
	consolidate
	// forecast evicts nothing. Its victims are the gangs whose end a reservation would wait for.
	forecast
)

// pool is what one claimant may evict, as the planner sees it.
type pool struct {
	*Engine
	serial   int
	claimant *gang
	// priority is the one by which the claimant would then be judged as a victim.
	priority  int32
	purpose   purpose
	wantsGPUs bool
	// overdue is set once the claimant has waited its reclaimWithin.
	overdue bool
	// unmovable are the gangs for which an earlier search found no other place.
	unmovable sets.Set[*gang]
	rights    *share.Claim
	sources   []*source
	// closed, if set, is true of a node on which no victims would make room.
	closed func(*cluster.Node) bool

	// units are the victims that have been offered, by their Serial.
	units []*unit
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
	// cpuRight is the right against its work that uses no GPU.
	cpuRight *share.Right
	// limit is that of right.
	limit    currency.Milli
	standing int64
	// priorities are those of the lane's gangs, ascending. Across queues only the place in this list counts.
	priorities []int32
}

// unit is a victim, as the engine sees it.
type unit struct {
	planner.Victim
	gang   *gang
	source *source
	pods   []*pod
	whole  bool
	ground ground
	cost   share.Amounts
	// charged is the cost less that of the surplus that was taken before, while the unit is taken.
	charged share.Amounts
	// movable is set if the unit may be moved where it may not be evicted, and moved while it is taken for that.
	movable, moved bool
	moveTo         []planner.Assignment
}

// right is the one that the unit counts against when it is evicted, or nil.
func (u *unit) right() *share.Right {
	switch u.ground {
	case byShare, asIdle:
		return u.source.right
	case asCPUWork:
		return u.source.cpuRight
	default:
		return nil
	}
}

// offer is a gang's victims in the last pool that asked for them.
type offer struct {
	pool    int
	victims []*planner.Victim
}

type loss struct {
	members workload.Headcount
	cost    share.Amounts
}

// newPool returns nil if there is plainly nothing to take.
func (e *Engine) newPool(g *gang, d *demand, why purpose, rights *share.Claim) *pool {
	priority := int32(math.MinInt32)
	for _, member := range d.Pods {
		priority = max(priority, member.Pod.Priority)
	}
	for _, member := range g.holders {
		priority = max(priority, member.Priority)
	}
	sources := e.sources(g, priority, why, rights)
	// Room that is being vacated anyway may be all that a gang with a right to it needs. What an earlier leader cleared
	// is claimed by whichever gang's turn it is, or it would be open to other schedulers.
	vacated := len(e.departing)+len(e.lingering) > 0 && (len(e.inheritedVictims) > 0 || g.overtaking || rights.Owed())
	if len(sources) == 0 && why != forecast && !vacated {
		return nil
	}
	e.pools++
	p := &pool{Engine: e, serial: e.pools, claimant: g, priority: priority, purpose: why, wantsGPUs: d.cost[share.GPU] > 0, rights: rights, sources: sources}
	p.overdue = why == insist || why == consolidate && e.urgent(g)
	if why != forecast {
		if p.debts = e.exceeds(g, d.cost, share.Later); slices.ContainsFunc(p.debts, func(x share.Excess) bool { return x.Queue == nil }) {
			return nil
		}
	}
	return p
}

// sources lists the lanes that may have victims, the likeliest first.
func (e *Engine) sources(g *gang, priority int32, why purpose, rights *share.Claim) (sources []*source) {
	everyone := why >= consolidate || len(e.orphans) > 0 || g.reservation != nil && e.guests+len(e.departing)+len(e.lingering) > 0
	outranks, entitled := len(g.lane.running) > 0 && g.lane.running[0].tenure.priority < priority, why != forecast && rights.Entitled()
	if !everyone && !outranks && !entitled && len(e.idlers) == 0 {
		return nil
	}
	idle := map[*lane]bool{}
	for idler := range e.idlers {
		idle[idler.tenure.listed] = true
	}
	for name, lane := range e.line.lanes {
		if len(lane.running) == 0 {
			continue
		}
		leaf := e.tree.Charged(name)
		if leaf == nil {
			continue
		}
		var right, cpuRight *share.Right
		if entitled && lane != g.lane {
			right = rights.Against(leaf)
			if lane.cpuOnGPUNodes > 0 {
				cpuRight = rights.AgainstCPUWork(leaf)
			}
		}
		if everyone || idle[lane] || right != nil || cpuRight != nil || lane == g.lane && outranks {
			s := &source{lane: lane, leaf: leaf, right: right, cpuRight: cpuRight}
			if s.standing = s.stand(); right != nil {
				s.limit = rights.Limit(right)
			}
			sources = append(sources, s)
		}
	}
	slices.SortFunc(sources, func(a, b *source) int {
		if order := cmp.Compare(a.standing, b.standing); order != 0 {
			return order
		}
		return compareIDs(a.lane.running[0], b.lane.running[0])
	})
	return sources
}

// On implements planner.Pool.
func (p *pool) On(node *cluster.Node) []*planner.Victim {
	if p.closed != nil && p.closed(node) {
		return nil
	}
	occupants := p.podsOn[node.Name]
	victims := make([]*planner.Victim, 0, len(occupants))
	for occupant := range occupants {
		if occupant.gang == nil {
			continue
		}
		for _, v := range p.offered(occupant.gang) {
			if slices.Contains(p.units[v.Serial].pods, occupant) && !slices.Contains(victims, v) {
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

// All implements planner.Pool. Gangs that are under notice already come first, and then idle ones.
func (p *pool) All() iter.Seq[*planner.Victim] {
	early := map[*gang]int{}
	for g := range p.idlers {
		early[g] = 2
	}
	for orphan := range p.orphans {
		early[orphan.gang] = 1
	}
	first := slices.SortedFunc(maps.Keys(early), func(a, b *gang) int { return cmp.Or(early[a]-early[b], compareTenures(a, b)) })
	return func(yield func(*planner.Victim) bool) {
		stop := func(g *gang) bool {
			return slices.ContainsFunc(p.offered(g), func(v *planner.Victim) bool { return !yield(v) })
		}
		if slices.ContainsFunc(first, stop) {
			return
		}
		for _, s := range p.sources {
			if slices.ContainsFunc(s.lane.running, func(g *gang) bool { return early[g] == 0 && stop(g) }) {
				return
			}
		}
	}
}

// Take implements planner.Pool.
func (p *pool) Take(v *planner.Victim) bool {
	u := p.units[v.Serial]
	u.charged = u.cost
	if lost := p.losses[u.gang]; u.whole && lost != nil {
		u.charged = maps.Clone(u.cost)
		u.charged.Add(lost.cost, -1)
	}
	u.moved = u.ground == toMove
	switch right := u.right(); {
	case right == nil:
	case u.ground == asIdle: // Its queue then has that much less to lose.
		p.rights.Count(right, u.charged)
	case p.rights.Take(right, u.charged):
	case u.movable:
		u.moved = true
	default:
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
	u := p.units[v.Serial]
	p.count(u, -1)
	if right := u.right(); right != nil && !u.moved {
		p.rights.Return(right, u.charged)
	}
}

func (p *pool) count(u *unit, times int) {
	if !u.whole {
		if p.losses == nil {
			p.losses = map[*gang]*loss{}
		}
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
			if p.spent == nil {
				p.spent = p.pledged()
			}
			p.spent[b] += times
		}
	}
	for i, debt := range p.debts {
		if !u.moved && debt.Queue.Contains(u.source.leaf) {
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
	if p.purpose == forecast || p.overrides(u) || u.told() { // The budget allowed it when it was chosen, and is asked again before the delete.
		return true
	}
	for _, member := range u.pods {
		for _, b := range p.budgetsOf(member) {
			// Pods that are only moved can go one after another, as each one's replacement comes up.
			inTurn := u.moved && len(u.pods) <= b.allowed
			if p.spent[b] > b.allowed && !inTurn {
				p.shielded = true
				return false
			}
		}
	}
	return true
}

// Accepts implements planner.Pool. Closeness is worth further GPUs evicted only while they can expect to run again soon.
// A forecast evicts none, but must not end later.
func (p *pool) Accepts(damage, least planner.Damage) bool {
	return slices.Compare(damage.Tier[:], least.Tier[:]) <= 0 && (p.purpose == forecast || p.turnsOver() || damage.Loss[0] <= least.Loss[0])
}

// Owing implements planner.Pool.
func (p *pool) Owing() bool {
	return slices.ContainsFunc(p.debts, func(debt share.Excess) bool { return debt.Amount > 0 })
}

// Pays implements planner.Pool.
func (p *pool) Pays(v *planner.Victim) bool {
	u := p.units[v.Serial]
	return slices.ContainsFunc(p.debts, func(debt share.Excess) bool {
		return debt.Amount > 0 && u.cost[debt.Resource] > 0 && debt.Queue.Contains(u.source.leaf)
	})
}

package preemption

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// purpose is why victims are sought, which decides who may be one.
type purpose int

const (
	// reclaim takes what priority, quota and reservations give the preemptor a right to.
	reclaim purpose = iota
	// reclaimOverdue is that once reclaimWithin has run out. Disruption budgets and minRuntime no longer protect borrowers.
	reclaimOverdue
	// consolidate also moves work that has somewhere else to go.
	consolidate
	// forecast evicts nothing. Its victims are the gangs whose end a reservation would wait for.
	forecast
)

// pool is what one preemptor may evict, as the planner sees it.
type pool struct {
	evaluator *Evaluator
	serial    int
	preemptor *state.Gang
	// priority is the one by which the preemptor would then be judged as a victim.
	priority  int32
	purpose   purpose
	wantsGPUs bool
	// overdue is set once the preemptor has waited its reclaimWithin.
	overdue bool
	// unmovable are the gangs for which an earlier search found no other place.
	unmovable sets.Set[*state.Gang]
	rights    *quota.Rights
	sources   []*source
	sorted    bool
	// booked is nil unless the preemptor takes back its queue's booked room. takenBack is what the victims so far have on each node.
	booked    *booking.Room
	takenBack map[types.NodeName]currency.Milli
	// closed, if set, is true of a node on which no victims would make room.
	closed func(*cluster.Node) bool

	// units are the victims that have been offered, by their Serial.
	units []*unit
	// losses counts what each gang is to lose as surplus.
	losses  map[*state.Gang]*loss
	budgets disruption.BudgetUse
	// excesses are the bounds that the preemptor would break, less what the victims so far give back.
	excesses []quota.Excess

	// protected is set if a victim was passed over for a disruption budget or minRuntime, and retryAt is when time may change the pool.
	protected bool
	retryAt   time.Time
}

var _ planner.Pool = &pool{}

// source is one queue's running gangs, and the preemptor's standing against them.
type source struct {
	running *runningQueue
	leaf    *quota.Queue
	// cpuRight is the right against its work that uses no GPU.
	right, cpuRight *quota.Right
	// limit is that of right.
	limit    currency.Milli
	standing int32
	// priorities are those of its gangs, ascending. Across queues only the place in this list counts.
	priorities []int32
}

// unit is a victim, as the engine sees it: a whole gang, or one piece of its surplus.
type unit struct {
	planner.Victim
	gang   *state.Gang
	source *source
	pods   []*state.Pod
	whole  bool
	ground ground
	cost   quota.Amounts
	// charged is the cost less that of the surplus that was taken before, while the unit is taken.
	charged quota.Amounts
	// movable is set if the unit may be moved where it may not be evicted, and moved while it is taken for that.
	movable, moved bool
	moveTo         []planner.Assignment
}

// right is the one that the unit counts against when it is evicted, or nil.
func (u *unit) right() *quota.Right {
	switch u.ground {
	case byShare, asIdle, asBorrowerOfBooking:
		return u.source.right
	case asCPUWork:
		return u.source.cpuRight
	default:
		return nil
	}
}

type loss struct {
	members workload.Headcount
	cost    quota.Amounts
}

// newPool returns nil if there is plainly nothing to take. With booked room, the work that has that on loan may be taken too.
func (ev *Evaluator) newPool(g *state.Gang, d *placement.Demand, why purpose, rights *quota.Rights, booked *booking.Room) *pool {
	priority := int32(math.MinInt32)
	for _, member := range d.Pods {
		priority = max(priority, g.PreemptingPriorityOf(member.Pod))
	}
	for _, member := range g.Placed {
		priority = max(priority, g.PreemptingPriorityOf(member.Info))
	}
	sources := ev.sources(g, priority, why, rights, booked != nil)
	// Room that is being vacated anyway may be all that a gang with a right to it needs. What an earlier leader cleared
	// goes to whichever gang's turn it is, or it would be open to other schedulers.
	vacated := ev.parts.Books.AnyVacating() && (ev.parts.Others.AnyInheritedVictims() || preemptors.Of(g).overtaking || rights.Owed())
	if len(sources) == 0 && why != forecast && !vacated {
		return nil
	}
	ev.pools++
	p := &pool{
		evaluator: ev, serial: ev.pools, preemptor: g, priority: priority, purpose: why, wantsGPUs: d.Cost[quota.GPU] > 0,
		overdue: why == reclaimOverdue || why == consolidate && ev.store.QuotaOverdue(g),
		rights:  rights, booked: booked, sources: sources, budgets: ev.parts.Disruption.NewBudgetUse(),
	}
	for _, s := range sources {
		s.running.source, s.running.pool = s, p.serial
	}
	if why != forecast {
		p.excesses = ev.store.Excesses(g, d.Cost, quota.Later)
	}
	if slices.ContainsFunc(p.excesses, func(x quota.Excess) bool { return x.Queue == nil }) {
		return nil
	}
	return p
}

// sources lists the queues that may have victims, in no order. Most pools serve only for a bound, which needs none.
func (ev *Evaluator) sources(g *state.Gang, priority int32, why purpose, rights *quota.Rights, booker bool) (sources []*source) {
	own, idleGangs := ev.running[g.Queue], ev.parts.Idle.Evictable()
	everyone := why >= consolidate || booker || len(ev.parts.Disruption.Orphans()) > 0 ||
		ev.parts.Ledger.Reservation(g) != nil && (ev.backfilled > 0 || ev.parts.Books.AnyVacating())
	outranks, entitled := own.hasBelow(priority), why != forecast && rights.Entitled()
	if !everyone && !outranks && !entitled && len(idleGangs) == 0 {
		return nil
	}
	withIdle := sets.New[*runningQueue]()
	for idleGang := range idleGangs {
		withIdle.Insert(victims.Of(idleGang).listed)
	}
	all := make([]source, 0, len(ev.running))
	sources = make([]*source, 0, len(ev.running))
	for name, running := range ev.running {
		leaf := ev.store.Queues.Charged(name)
		if leaf == nil {
			continue
		}
		var right, cpuRight *quota.Right
		if entitled && running != own {
			right = rights.Against(leaf)
			if running.cpuOnGPUNodes > 0 {
				cpuRight = rights.AgainstCPUWork(leaf)
			}
		}
		if !everyone && !withIdle.Has(running) && right == nil && cpuRight == nil && (running != own || !outranks) {
			continue
		}
		all = append(all, source{running: running, leaf: leaf, right: right, cpuRight: cpuRight})
		s := &all[len(all)-1]
		s.standing = s.rank()
		if right != nil {
			s.limit = rights.Limit(right)
		}
		sources = append(sources, s)
	}
	return sources
}

// compareSources puts the queue first that is likelier to lose.
func compareSources(a, b *source) int {
	if a.standing != b.standing {
		return cmp.Compare(a.standing, b.standing)
	}
	return state.CompareIDs(a.running.gangs[0], b.running.gangs[0])
}

// On implements planner.Pool.
func (p *pool) On(node *cluster.Node) []*planner.Victim {
	if p.closed != nil && p.closed(node) {
		return nil
	}
	occupants := p.evaluator.store.PodsOn(node.Name)
	onNode := make([]*planner.Victim, 0, len(occupants))
	for occupant := range occupants {
		if occupant.Gang == nil {
			continue
		}
		for _, v := range p.offered(occupant.Gang) {
			if slices.Contains(p.units[v.Serial].pods, occupant) && !slices.Contains(onNode, v) {
				onNode = append(onNode, v)
			}
		}
	}
	slices.SortFunc(onNode, func(a, b *planner.Victim) int {
		if order := a.Damage.Compare(&b.Damage); order != 0 {
			return order
		}
		return workload.CompareRanks(b.Pods[0].Pod, a.Pods[0].Pod)
	})
	return onNode
}

// All implements planner.Pool. Gangs that are under notice already come first, and then idle ones.
func (p *pool) All() iter.Seq[*planner.Victim] {
	const underNotice, isIdle = 1, 2
	if !p.sorted {
		slices.SortFunc(p.sources, compareSources)
		p.sorted = true
	}
	early := map[*state.Gang]int{}
	for g := range p.evaluator.parts.Idle.Evictable() {
		early[g] = isIdle
	}
	for orphan := range p.evaluator.parts.Disruption.Orphans() {
		early[orphan.Gang] = underNotice
	}
	first := slices.SortedFunc(maps.Keys(early), func(a, b *state.Gang) int { return cmp.Or(early[a]-early[b], compareDamage(a, b)) })
	return func(yield func(*planner.Victim) bool) {
		stop := func(g *state.Gang) bool {
			return slices.ContainsFunc(p.offered(g), func(v *planner.Victim) bool { return !yield(v) })
		}
		if slices.ContainsFunc(first, stop) {
			return
		}
		for _, s := range p.sources {
			if slices.ContainsFunc(s.running.gangs, func(g *state.Gang) bool { return early[g] == 0 && stop(g) }) {
				return
			}
		}
	}
}

// Take implements planner.Pool.
func (p *pool) Take(v *planner.Victim) bool {
	u := p.units[v.Serial]
	if u.ground == asBorrowerOfBooking && !p.stillLent(u) {
		return false
	}
	u.charged = u.cost
	if lost := p.losses[u.gang]; u.whole && lost != nil {
		u.charged = maps.Clone(u.cost)
		u.charged.Add(lost.cost, -1)
	}
	u.moved = u.ground == toMove
	switch right := u.right(); {
	case right == nil:
	case u.ground == asIdle || u.ground == asBorrowerOfBooking: // Its queue then has that much less to lose.
		p.rights.Count(right, u.charged)
	default:
		covered := p.rights.Take(right, u.charged)
		if !covered && !u.movable {
			return false
		}
		u.moved = !covered
	}
	p.count(u, 1)
	allowed := p.keepsMinimum(u) && p.keepsBudgets(u)
	if !allowed {
		p.Return(v)
	}
	return allowed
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
			p.losses = map[*state.Gang]*loss{}
		}
		if p.losses[u.gang] == nil {
			p.losses[u.gang] = &loss{workload.Headcount{}, quota.Amounts{}}
		}
		p.losses[u.gang].cost.Add(u.cost, times)
		for _, member := range u.pods {
			p.losses[u.gang].members[member.Info.Role] += times
		}
	}
	p.budgets.Count(u.pods, times)
	if p.booked != nil {
		p.countTakenBack(u, times)
	}
	for i, excess := range p.excesses {
		if !u.moved && excess.Queue.Contains(u.source.leaf) {
			p.excesses[i].Amount -= int64(times) * u.charged[excess.Resource]
		}
	}
}

func going(p *state.Pod) bool { return p.Victim || !p.Placed() }

func (p *pool) keepsMinimum(u *unit) bool {
	if u.whole {
		return true
	}
	rest := state.Count{Spec: &u.gang.Spec, Present: maps.Clone(u.gang.Present)}
	if len(p.evaluator.parts.Books.Leaving()) > 0 {
		rest = u.gang.Without(going)
	}
	for role, count := range p.losses[u.gang].members {
		rest.Present[role] -= count
	}
	return rest.Shortfall() == 0
}

func (p *pool) keepsBudgets(u *unit) bool {
	// A unit under notice was allowed when it was chosen, and the budget is asked again before the delete.
	allowed := p.purpose == forecast || p.overrides(u) || u.underNotice() || p.budgets.Allows(u.pods, u.moved)
	p.protected = p.protected || !allowed
	return allowed
}

// Accepts implements planner.Pool. Closeness is worth further GPUs evicted only while they can expect to run again soon.
// A forecast evicts none, but must not end later.
func (p *pool) Accepts(damage, least planner.Damage) bool {
	noLarger := cmp.Or(cmp.Compare(damage.Loss.GPUs, least.Loss.GPUs), cmp.Compare(damage.Loss.MovedPods, least.Loss.MovedPods)) <= 0
	return damage.Tier.Compare(&least.Tier) <= 0 && (p.purpose == forecast || p.evaluator.parts.Placer.WorkKeepsEnding() || noLarger)
}

// Owing implements planner.Pool.
func (p *pool) Owing() bool {
	return slices.ContainsFunc(p.excesses, func(excess quota.Excess) bool { return excess.Amount > 0 })
}

// Pays implements planner.Pool.
func (p *pool) Pays(v *planner.Victim) bool {
	u := p.units[v.Serial]
	return slices.ContainsFunc(p.excesses, func(excess quota.Excess) bool {
		return excess.Amount > 0 && u.cost[excess.Resource] > 0 && excess.Queue.Contains(u.source.leaf)
	})
}

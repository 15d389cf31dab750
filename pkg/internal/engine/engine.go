// Package engine makes every scheduling decision: order, shares, placement, victims, holds and retries.
//
// It has no client, clock or goroutine. A driver feeds it events and the time, and carries out the
// actions that it returns, so the same decisions can be made on a live cluster and on a simulated one.
package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Profile is how the pods of one scheduler name are treated.
type Profile struct {
	planner.Policy
	// KeepRoomFor is how long the room of a lost member waits for its replacement.
	KeepRoomFor time.Duration
	// RepairTimeout is how long a gang may stay partly bound before it is released.
	RepairTimeout time.Duration
}

// Options hold for the whole cluster.
type Options struct {
	// HalfLife is how fast past use is forgotten.
	HalfLife time.Duration
	// EvictionsPerMinute limits the pods that are chosen as victims. 0 is no limit.
	EvictionsPerMinute int
	// DryRun says what would be evicted for a gang, and evicts nothing for it.
	DryRun bool
	// Consolidate moves running work to join fragments of free room.
	Consolidate bool
}

// Engine holds all that decisions depend on. It is not safe for concurrent use.
type Engine struct {
	profiles map[workload.Profile]Profile
	options  Options
	rules    planner.Rules

	cluster *cluster.Cluster
	// emptied is the cluster without Muster's pods and holds.
	emptied  *cluster.Cluster
	products map[types.NodeName]share.Product
	offers   map[types.NodeName]share.Amounts
	heldGPUs int

	tree       *share.Tree
	namespaces map[string]labels.Set
	budgets    map[string]map[string]*budget

	pods   map[types.UID]*pod
	podsOn map[types.NodeName]podSet
	gangs  map[workload.GangID]*gang
	// succeeded has the gang of each PodSucceeded that still stands.
	succeeded map[types.UID]*gang
	// replicas has the pods of each service that take up room, under profiles that spread.
	replicas map[workload.Service]podSet
	// declared is set once any pod has said how long it runs.
	declared bool

	// touched gangs have had news since their last review.
	touched []*gang
	line    line
	alarms  alarms
	// verdicts are the general ones since room, rules or shares last changed.
	verdicts map[plea]*verdict
	// possible says which demands would fit the emptied cluster.
	possible map[signature]bool

	claimants, reserved []*gang
	moves               []*move
	// departing pods are leaving or doomed. orphans have a notice and no claim.
	departing, orphans podSet
	paused             bool
	// credit is how many more pods the rate allowed at creditAt.
	credit   float64
	creditAt time.Time

	// recheckAt is when refused gangs are tried again though nothing is known to have changed.
	recheckAt, reserveAt, replanAt, reportAt, adoptUntil time.Time

	now     time.Time
	actions []Action
}

// New returns an engine with no nodes or pods.
func New(profiles map[workload.Profile]Profile, options Options, rules planner.Rules) *Engine {
	return &Engine{
		profiles: profiles, options: options, rules: rules,
		cluster: cluster.New(), emptied: cluster.New(), tree: share.NewTree(options.HalfLife),
		products:   map[types.NodeName]share.Product{},
		offers:     map[types.NodeName]share.Amounts{},
		namespaces: map[string]labels.Set{},
		budgets:    map[string]map[string]*budget{},
		pods:       map[types.UID]*pod{},
		podsOn:     map[types.NodeName]podSet{},
		gangs:      map[workload.GangID]*gang{},
		succeeded:  map[types.UID]*gang{},
		replicas:   map[workload.Service]podSet{},
		line:       line{lanes: map[share.Name]*lane{}, parked: map[*gang]struct{}{}},
		verdicts:   map[plea]*verdict{},
		possible:   map[signature]bool{},
		departing:  podSet{},
		orphans:    podSet{},
	}
}

// Step takes in the events and decides. The first call must bring all that exists.
//
// It stops after one Place, which is then the last action, because the rules must know of those pods
// before the next gang is planned. Call again at wake, which may be now, or when there is news.
// A zero wake means that only news can change anything.
func (e *Engine) Step(now time.Time, events ...Event) (actions []Action, wake time.Time) {
	e.now, e.actions = now, nil
	e.tree.SetTime(now)
	var queuesChanged bool
	for _, event := range events {
		queuesChanged = e.apply(event) || queuesChanged
	}
	if queuesChanged {
		e.touchAll()
	}
	for _, g := range e.alarms.due(now) {
		e.touch(g)
	}
	if !e.recheckAt.IsZero() && !e.recheckAt.After(now) {
		e.recheckAt = time.Time{}
		e.roomGrew()
	}
	e.reviewTouched()
	e.expireMoves()
	e.evictDue()
	e.report()
	e.line.current = nil
	for {
		e.reviewTouched()
		if e.reserve() {
			continue
		}
		if e.line.resume(now) {
			clear(e.verdicts)
		}
		g := e.line.next(e.tree)
		if g == nil {
			break
		}
		if e.admit(g) {
			return e.actions, now
		}
	}
	e.settleOrphans()
	wake = earliest(e.evictDue(), e.expireMoves(), e.alarms.next(), e.recheckAt, e.reserveAt, e.replanAt, e.reportAt, e.ahead(e.adoptUntil))
	if len(e.line.parked) > 0 {
		wake = earliest(wake, e.line.resumeAt)
	}
	if len(e.touched) > 0 {
		wake = now
	}
	return e.actions, wake
}

func (e *Engine) reviewTouched() {
	// A review may touch other gangs.
	for len(e.touched) > 0 {
		touched := e.touched
		e.touched = nil
		for _, g := range touched {
			g.touched = false
			e.review(g)
		}
	}
}

func (e *Engine) apply(event Event) (queuesChanged bool) {
	switch event := event.(type) {
	case NodeSet:
		e.setNode(event.Name, event.Labels, event.Allocatable)
	case NodeGone:
		e.removeNode(event.Name)
	case PodSet:
		e.setPod(event.Pod)
	case PodGone:
		e.removePod(event.UID)
	case PodSucceeded:
		e.addSuccess(event.Pod)
	case SuccessDeleted:
		e.deleteSuccess(event.UID)
	case BindFailed:
		e.bindFailed(event.UID, event.Cause)
	case RulesChanged:
		e.rulesChanged()
		// The rules' own caches may hear of the change after we do.
		e.recheckAt = earliest(e.recheckAt, e.now.Add(refreshAfter))
	case QueueSet:
		e.tree.Set(event.Spec)
		return true
	case QueueGone:
		e.tree.Remove(event.Name)
		return true
	case NamespaceSet:
		e.setNamespace(event.Name, event.Labels)
	case BudgetSet:
		e.setBudget(event)
	case Paused:
		e.setPaused(bool(event))
	case OwnerGone:
		if g := e.gangs[event.Gang]; g != nil && len(g.holders) == 0 {
			e.dropHolds(g, func(hold) bool { return true })
			e.touch(g)
		}
	}
	return false
}

func (e *Engine) rulesChanged() {
	clear(e.possible)
	e.roomGrew()
	e.replanSoon(refreshAfter)
	e.reportSoon()
}

// touchAll has every gang reviewed, and every claim that has evicted nothing yet made again, under new terms.
func (e *Engine) touchAll() {
	for _, g := range slices.Clone(e.claimants) {
		if slices.ContainsFunc(g.claim.evictions, func(ev *eviction) bool { return !ev.done }) && (e.paused || !g.claim.begun()) {
			e.dropClaim(g)
		}
	}
	for _, g := range slices.SortedFunc(maps.Values(e.gangs), compareIDs) {
		e.touch(g)
	}
	e.rulesChanged()
}

// refreshAfter is how long the figures in a refusal may lag when nothing has happened that could lift it.
const refreshAfter = time.Second

func (e *Engine) roomGrew() {
	clear(e.verdicts)
	e.line.resumeBy(e.now)
}

// roomShrank can still help a gang, if it must be near the new pod.
func (e *Engine) roomShrank() {
	clear(e.verdicts)
	e.line.resumeBy(e.now.Add(refreshAfter))
}

func (e *Engine) touch(g *gang) {
	if g != nil && !g.touched {
		g.touched, e.touched = true, append(e.touched, g)
	}
}

// earliest returns the first of the times that are set, or zero.
func earliest(times ...time.Time) time.Time {
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

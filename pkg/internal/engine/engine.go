// Package engine makes every scheduling decision: order, shares, placement, victims, holds and retries.
//
// It has no client, clock or goroutine. A driver feeds it events and the time, and carries out the
// actions that it returns, so the same decisions can be made on a live cluster and on a simulated one.
package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/effort"
	"github.com/muster-scheduler/muster/pkg/internal/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/packing"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Engine holds all that decisions depend on. It is not safe for concurrent use.
type Engine struct {
	profiles map[workload.Profile]Profile
	options  Options
	rules    timedRules
	// metered are the rules under those.
	metered *meteredRules
	meter   *effort.Meter
	// placing is the effort of this round's placements.
	placing  time.Duration
	caughtUp bool

	cluster *cluster.Cluster
	// emptied is the cluster without Muster's pods and holds.
	emptied  *cluster.Cluster
	machines map[types.NodeName]*machine
	heldGPUs int64

	// windows has the maintenance that has begun or is to come, and windowsAt is when one next begins or ends.
	windows   map[types.NodeName]maintenance.Window
	windowsAt time.Time

	outages  *nodehealth.Outages
	failures *nodehealth.Failures
	others   otherSchedulers
	// heldNodes is nil without Options.TaintHeldNodes.
	heldNodes  *heldNodes
	dryRuns    dryRuns
	crashLoops crashLoops
	// backingOff has the gangs whose holds have been renewed for a Job's back-off.
	backingOff map[*gang]struct{}
	// recounting has, for each Job that is about to hear of a success, until when its new pods wait.
	recounting map[types.UID]time.Time
	// reallocated has the nodes where a bound pod's devices have changed since the last search for conflicts.
	reallocated sets.Set[types.NodeName]
	carryOvers  carryOvers
	siblingJobs siblingJobs
	workloads   workloadIndex
	// ailing machines have a failed GPU, by a report that is not stale.
	ailing map[types.NodeName]*machine
	// fleet counts the GPUs of which the quarantine may have a share.
	fleet, quarantinedGPUs int
	// reporters counts the machines that have activities. marked pods have a finding, and idlers may be evicted for theirs.
	reporters  int
	unassessed []*gang
	marked     podSet
	idlers     map[*gang]struct{}
	// releases are the evictions that no claimant waits for: of idle work, and for maintenance.
	releases            []*eviction
	probations          map[lineage]probation
	triageDue, tallyDue bool

	catalog *gpu.Catalog
	// restocks counts the changes to the catalog, from 1.
	restocks     int
	deviceClaims map[gpu.ClaimID]*deviceClaim
	// standIns has, by their own names, the claims that are filed under a pod.
	standIns map[gpu.ClaimID]*deviceClaim
	stirred  []*deviceClaim
	// lingering claims have devices and no pod, and are expected to give them up.
	lingering map[*deviceClaim]struct{}
	mix       packing.Mix

	tree     *share.Tree
	unusable unusable
	// tolerated counts our GPU pods by the taints that they tolerate.
	tolerated  map[workload.TaintKey]int
	namespaces map[string]labels.Set
	budgets    map[string]map[string]*budget

	pods   map[types.UID]*pod
	podsOn map[types.NodeName]podSet
	gangs  map[workload.GangID]*gang
	// succeeded has the gang of each PodSucceeded that still stands.
	succeeded map[types.UID]*gang
	// kin has the pods that run alone, and count toward a gang.
	kin map[workload.GangID]podSet
	// replicas has the pods of each service that take up room, under profiles that spread.
	replicas map[workload.Service]podSet
	// declared is set once any pod has said how long it runs.
	declared         bool
	placeholdersMade int
	// tiered is set once any gang has named a tier, which depends on the nodes.
	tiered bool
	// endedAt is when a lasting pod last gave up its GPUs unasked.
	endedAt time.Time

	// touched gangs have had news since their last review.
	touched []*gang
	line    line
	alarms  alarms
	// verdicts are the general ones since room, rules or shares last changed.
	verdicts map[plea]*verdict
	// hearing counts, from 1, the times that every refused gang has become due a full turn.
	hearing int
	// guests counts the running gangs that were let into held room, and pools the searches for victims.
	guests, pools int
	// possible says which demands would fit the emptied cluster.
	possible map[fit]bool
	// quotes hold until the next quoteRound.
	quotes     map[workload.Class]price
	quoteRound int

	claimants, reserved []*gang
	moves               []*move
	warming             map[*gang]*warming
	// orders has the gangs that lack nodes and are under a bound, and allowance what they have been granted of it.
	orders    map[*gang]struct{}
	allowance share.Allowance
	reorderAt time.Time
	// departing pods are leaving or doomed. orphans have a notice and no claim.
	departing, orphans podSet
	paused             bool
	// inheritedVictims has the nodes of the pods that an earlier leader evicted.
	inheritedVictims map[*pod]types.NodeName
	evictionRate     evictionRate

	// recheckAt is when refused gangs are tried again though nothing is known to have changed.
	// retellAt is when their messages are brought up to date.
	recheckAt, retellAt, reserveAt, replanAt, reportAt, adoptUntil, staleAt, sweepAt time.Time

	now     time.Time
	actions []Action
}

// New returns an engine with no nodes or pods.
func New(profiles map[workload.Profile]Profile, options Options, rules planner.Rules) *Engine {
	options.Lag = cmp.Or(options.Lag, time.Second)
	meter := &effort.Meter{}
	e := &Engine{
		profiles: profiles, options: options, meter: meter,
		cluster: cluster.New(options.Rates, meter), emptied: cluster.New(options.Rates, meter), tree: share.NewTree(options.HalfLife),
		catalog: gpu.NewCatalog(options.Features, options.Rates, meter), restocks: 1, hearing: 1,
		outages:          nodehealth.NewOutages(options.NodeLostAfter),
		failures:         nodehealth.NewFailures(),
		unusable:         newUnusable(),
		tolerated:        map[workload.TaintKey]int{},
		evictionRate:     evictionRate{perMinute: float64(options.EvictionsPerMinute)},
		others:           otherSchedulers{gpuPods: sets.New[types.UID](), nominations: map[types.UID]*nomination{}},
		reallocated:      sets.New[types.NodeName](),
		carryOvers:       carryOvers{byLineage: map[lineage][]carryOver{}},
		dryRuns:          dryRuns{refused: map[lineage]evictionBan{}},
		crashLoops:       crashLoops{byGang: map[workload.GangID]*crashLoop{}},
		backingOff:       map[*gang]struct{}{},
		recounting:       map[types.UID]time.Time{},
		inheritedVictims: map[*pod]types.NodeName{},
		machines:         map[types.NodeName]*machine{},
		windows:          map[types.NodeName]maintenance.Window{},
		ailing:           map[types.NodeName]*machine{},
		marked:           podSet{},
		idlers:           map[*gang]struct{}{},
		probations:       map[lineage]probation{},
		deviceClaims:     map[gpu.ClaimID]*deviceClaim{},
		standIns:         map[gpu.ClaimID]*deviceClaim{},
		lingering:        map[*deviceClaim]struct{}{},
		quotes:           map[workload.Class]price{},
		namespaces:       map[string]labels.Set{},
		budgets:          map[string]map[string]*budget{},
		pods:             map[types.UID]*pod{},
		podsOn:           map[types.NodeName]podSet{},
		gangs:            map[workload.GangID]*gang{},
		succeeded:        map[types.UID]*gang{},
		kin:              map[workload.GangID]podSet{},
		replicas:         map[workload.Service]podSet{},
		line:             line{lanes: map[share.Name]*lane{}, parked: map[*gang]struct{}{}, crowds: map[crowdKey]*crowd{}},
		verdicts:         map[plea]*verdict{},
		possible:         map[fit]bool{},
		departing:        podSet{},
		orphans:          podSet{},
		warming:          map[*gang]*warming{},
		orders:           map[*gang]struct{}{},
		allowance:        share.Allowance{},
	}
	e.metered = &meteredRules{Rules: rules, engine: e}
	e.rules = timedRules{e.metered, e}
	e.siblingJobs = siblingJobs{jobs: map[workload.GangID]map[types.UID]JobSeen{}, workloads: &e.workloads}
	if options.TaintHeldNodes {
		e.heldNodes = newHeldNodes()
	}
	return e
}

// Step takes in the events and decides. The first call must bring all that exists.
//
// It stops after one Place, which is then the last action, because the rules must know of those pods
// before the next gang is planned. With Options.SearchBudget it also stops after a slice of effort, so that
// news does not wait for a backlog. Call again at wake, which may be now, or when there is news.
// A zero wake means that only news can change anything.
func (e *Engine) Step(now time.Time, events ...Event) (actions []Action, wake time.Time) {
	e.now, e.actions, e.caughtUp, e.metered.prepared = now, nil, false, nil
	e.tree.SetTime(now)
	var termsChanged bool
	for _, event := range events {
		termsChanged = e.apply(event) || termsChanged
	}
	if e.restock(); termsChanged {
		e.touchAll()
	}
	e.turnWindows()
	e.advanceOutages()
	e.advanceFailures()
	nominationsAt := e.expireNominations()
	e.findConflicts()
	for _, g := range e.alarms.due(now) {
		e.touch(g)
	}
	if !e.recheckAt.IsZero() && !e.recheckAt.After(now) {
		e.recheckAt = time.Time{}
		e.roomGrew()
	}
	if !e.retellAt.IsZero() && !e.retellAt.After(now) {
		e.retellAt = time.Time{}
		e.hearing++
		e.line.recall(now)
		e.reorderAt = now
	}
	e.sweep()
	e.reviewTouched()
	e.assessAll()
	e.expireMoves()
	e.evictDue()
	e.report()
	e.tally()
	e.line.current = nil
	e.callLongTurns()
	began := e.meter.Spent()
	for {
		e.reviewTouched()
		if e.reserve() {
			continue
		}
		resumed := e.line.resume(now, e.dueAgain)
		if resumed {
			clear(e.verdicts)
		}
		g := e.line.next(e.tree, e.mayGo)
		if g == nil {
			break
		}
		placed := e.takeTurn(g)
		if placed || e.budgeted() && e.meter.Spent()-began >= e.slice() {
			e.settleTaints()
			return e.actions, now
		}
	}
	longTurnAt := e.callLongTurns()
	roundAt := e.endRound()
	e.reorder()
	// A gang that has yet to have its turn may want the victims that have notice.
	e.caughtUp = e.noneJustBehind()
	if e.caughtUp {
		e.settleOrphans()
	}
	e.tally()
	wake = earliest(e.evictDue(), e.expireMoves(), e.alarms.next(), e.recheckAt, e.reserveAt, e.replanAt, e.reportAt, e.sweepAt, e.windowsAt, e.ahead(e.adoptUntil))
	wake = earliest(wake, e.outages.Next(), e.failures.Next(), nominationsAt, e.settleTaints(), longTurnAt, roundAt)
	if wake = earliest(wake, e.prefetch()); e.line.aside() {
		wake = earliest(wake, e.line.resumeAt, e.retellAt)
	}
	if len(e.orders) > 0 {
		wake = earliest(wake, e.reorderAt)
	}
	if len(e.ailing) > 0 { // Otherwise staleness only changes what is preferred.
		wake = earliest(wake, e.staleAt)
	}
	if len(e.touched)+len(e.stirred)+len(e.unusable.stale) > 0 || e.triageDue {
		wake = now
	}
	return e.actions, wake
}

func (e *Engine) reviewTouched() {
	e.recountUnusable()
	defer e.recountUnusable()
	// A review may touch other gangs.
	for e.tellUsers(); len(e.touched) > 0; e.tellUsers() {
		touched := e.touched
		e.touched = nil
		for _, g := range touched {
			g.touched = false
			e.review(g)
		}
	}
}

func (e *Engine) apply(event Event) (termsChanged bool) {
	switch event := event.(type) {
	case NodeSet:
		// Only a label that no node had yet can be a new level.
		termsChanged = e.tiered && e.cluster.Lacks(event.Labels)
		e.setNode(event.Name, &event)
		return termsChanged
	case NodeGone:
		e.setNode(event.Name, nil)
	case GPUNodeSet:
		e.setReport(event)
	case ClassSet:
		e.catalog.SetClass(event.Name, event.Class)
	case SliceSet:
		e.catalog.SetSlice(event.Name, event.Slice)
	case ClaimSet:
		e.setClaim(event)
	case PodSet:
		e.setPod(event.Pod)
	case PodGone:
		e.removePod(event.UID)
		e.removeOtherPod(event.UID)
	case PodSucceeded:
		e.addSuccess(event.Pod)
	case SuccessUncounted:
		e.awaitRecount(event.Job)
	case SuccessDeleted:
		e.deleteSuccess(event.UID)
	case PodRejected:
		e.podRejected(event)
	case PodCrashed:
		e.podCrashed(event)
	case OtherPodPending:
		e.setOtherPod(event.Pod, event.Nominated)
	case JobSeen:
		e.siblingJobs.set(event)
		e.touch(e.gangs[event.Gang])
	case JobGone:
		e.siblingJobs.remove(event)
	case BindFailed:
		e.bindFailed(event.UID, event.Cause)
	case RulesChanged:
		e.rulesChanged()
		// The rules' own caches may hear of the change after we do.
		e.recheckAt = earliest(e.recheckAt, e.now.Add(refreshAfter))
	case VolumesChanged:
		e.volumesChanged(event.Namespace)
	case NeighboursChanged:
		e.roomGrew()
	case DryRunEnded:
		e.dryRunEnded(event)
	case QueueSet:
		if !e.options.Quotaless {
			e.tree.Set(event.Spec)
		}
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
		if at := slices.IndexFunc(e.moves, func(m *move) bool { return m.gang == event.Gang && m.eviction.done }); at >= 0 {
			e.dropMove(e.moves[at])
		}
		if g := e.gangs[event.Gang]; g != nil && len(g.holders) == 0 {
			e.dropHolds(g, func(hold) bool { return true })
			e.touch(g)
		}
	}
	return false
}

func (e *Engine) rulesChanged() {
	clear(e.possible)
	clear(e.quotes)
	e.quoteRound++
	e.hearing++
	e.line.disperse()
	e.roomGrew()
	e.replanSoon(refreshAfter)
	e.reportSoon()
}

// touchAll has every gang reviewed, and every claim that has evicted nothing yet made again, under new terms.
func (e *Engine) touchAll() {
	e.rebillOthers()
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

// refreshAfter is how long a refusal stands when nothing has happened that is likely to lift it.
const refreshAfter = time.Second

func (e *Engine) roomGrew() { e.roomChanged(0) }

// roomShrank can still help a gang, if it must be near the new pod.
func (e *Engine) roomShrank() { e.roomChanged(refreshAfter) }

func (e *Engine) roomChanged(delay time.Duration) {
	clear(e.verdicts)
	e.line.resumeBy(e.now.Add(delay))
	if e.retellAt.IsZero() {
		e.retellAt = e.now.Add(e.options.Lag)
	}
}

func (e *Engine) touch(g *gang) {
	if g != nil && !g.touched {
		g.touched, e.touched = true, append(e.touched, g)
	}
}

// earliest returns the first of the times that are set, or zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

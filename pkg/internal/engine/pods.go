package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

type state int

const (
	waiting state = iota
	// binding is from a Place until the pod is seen bound, or its BindFailed.
	binding
	bound
	// leaving pods are no longer members, but take up room if they have a node.
	leaving
	gone
)

// pod is a workload.Pod with what the engine has made of it.
type pod struct {
	*workload.Pod
	// gang is nil for another scheduler's pod.
	gang  *gang
	state state
	// node is where the pod is charged.
	node types.NodeName
	host *cluster.Node
	rank workload.Rank
	// roster and finished are kept up to date, since a workload may shrink, and its pods succeed.
	roster   *workload.Roster
	finished int
	// So are origin, peer and statedReplica, which follow the pod's owners too.
	origin        workload.Origin
	peer          *workload.Late
	statedReplica workload.Replica
	// workload is nil for a pod that the workload index has no use for, and replica for one that is not part of any.
	workload *workloadState
	replica  *replica
	// late is what a placeholder stands for, and madeClaims the claims that exist only for it.
	late       workload.Late
	madeClaims []types.NamespacedName
	// replanned is set once the placeholders that share a claim with the pod have been placed again for its sake.
	replanned bool
	// jobFailures is the count of the pod's Job.
	jobFailures int
	kin         workload.Kin
	// evicted is set if we asked for the pod's deletion.
	evicted bool
	// lost is set once the pod has been given up with its node, and preempted once another scheduler has chosen it as a victim.
	lost, preempted bool
	// conflict names a device that another pod has too.
	conflict string
	// since is the pod's age in line, and startBackOff follows its gang's failures to start. Both may come from a pod that it replaces.
	since        time.Time
	startBackOff startBackOff
	startup      startup
	// benched is set on a pod that waits out a probation.
	benched bool

	// named are the claims that the pod names, and claims those that have been made, with any for its extended resources.
	named  []workload.Claim
	claims []*deviceClaim
	// grant is what the pod books of them while it has a node.
	grant *gpu.Grant
	// equippedAt is the count of restocks for which Pod.Devices holds, or 0.
	equippedAt int
	// observed is set once packing has heard of the pod.
	observed bool

	bill bill
	cost share.Amounts
	// gpus is the part of cost that is read most.
	gpus currency.Milli
	// labels are kept up to date, for disruption budgets.
	labels  labels.Set
	started time.Time
	guest   bool
	// doom is the eviction that the pod is part of. Its notice may outlast that, or come from an earlier leader.
	doom     *eviction
	notice   time.Time
	answered bool
	// tolerates is what the engine's count has of the pod.
	tolerates []workload.TaintKey
	// readyWhenChosen is how the pod stood when it became a victim.
	readyWhenChosen bool
	// ready is when the pod last became so, and slowSince the first heartbeat at which it seemed to lag.
	ready, slowSince time.Time
	finding          finding
	// overdueAt is when a leaving pod is no longer expected to go.
	overdueAt time.Time
	// releaseBy is the deadline of the gang's repair, on the member whose marks have it.
	releaseBy *time.Time
}

func (p *pod) holdsNode() bool { return p.state == binding || p.state == bound }

// evictedByEarlierLeader goes by the pod as this process first saw it.
func (p *pod) evictedByEarlierLeader() bool { return p.Leaving && !p.Notice.IsZero() }

func (e *Engine) setPod(news *workload.Pod) {
	p := e.pods[news.UID]
	if p == nil || p.state != leaving {
		news = e.route(p, news)
	}
	regroup := p == nil || p.state == waiting || !slices.Equal(p.named, news.Claims)
	switch {
	case p == nil:
		p = &pod{Pod: news, rank: workload.NoRank, since: news.Created, origin: news.Origin}
		e.pods[news.UID] = p
		e.bench(p)
		e.join(p)
		e.inherit(p)
	case p.state == waiting && news.Node == "":
		p.Pod, p.origin, p.equippedAt = news, news.Origin, 0
		if p.gang.id != news.Gang || p.workload != e.workloadOfPod(news) {
			e.touch(p.gang)
			e.delist(p)
			e.join(p)
		}
		e.touch(p.gang)
	case p.node != "" && !maps.Equal(p.Requests, news.Requests):
		// Of all that can be edited on a pod with a node, only its size is heeded.
		node, resized := p.node, *p.Equipped(nil)
		resized.Requests, resized.Shape = news.Requests, news.Shape
		e.unbook(p)
		p.Pod = &resized
		e.book(p, node)
	}
	if news.Gang == p.Gang {
		if !p.roster.Same(news.Roster) || p.finished != news.Finished {
			e.touch(p.gang)
		}
		p.roster, p.finished = news.Roster, news.Finished
		e.followOwners(p, news)
	}
	p.jobFailures = news.JobFailures
	e.relate(p, news.Kin)
	e.setTolerations(p, news.Tolerates)
	if regroup {
		e.attach(p, news.Claims)
	}
	if news.Node != "" && p.node != news.Node {
		e.unbook(p)
		e.book(p, news.Node)
	}
	if !p.ready.Equal(news.Ready) {
		if p.ready = news.Ready; e.reporters > 0 {
			e.reassess(p.gang)
		}
	}
	// An answer counts only beside a notice: writing one clears any answer to the last.
	p.labels, p.answered = news.Labels, news.Answered && !news.Notice.IsZero() && !p.notice.IsZero()
	switch {
	case news.Leaving && p.state != leaving:
		if news.Node == "" { // The API server binds no pod that is being deleted.
			e.keepRoom(p)
			p.abandonBind()
			e.unbook(p)
		}
		e.noteFailure(p)
		p.state, p.overdueAt = leaving, news.GoneBy.Add(overdueAfter)
		e.renewNominations(p.node)
		e.rebill(p)
		e.roomShrank() // Its room can be claimed.
		e.touch(p.gang)
	case news.Node != "" && p.state < bound:
		e.confirm(p, news)
	}
	e.setStartup(p, news.Startup)
	e.notePreemption(p, news.Preemption)
	if p.gang == nil {
		e.setOtherPod(news, "")
	}
}

// followOwners takes in a change to the pod's workload. What was last known stands once that cannot be read.
func (e *Engine) followOwners(p *pod, news *workload.Pod) {
	origin := p.origin
	if news.Origin.UID == origin.UID && (news.Origin.Pods > 0 || origin.Pods == 0) {
		origin = news.Origin
	}
	if origin != p.origin || news.Replica != p.statedReplica {
		e.touch(p.gang)
	}
	p.origin, p.peer, p.statedReplica = origin, news.Peer, news.Replica
}

// inherit gives a new member what earlier pods, or an earlier leader, have left for it.
func (e *Engine) inherit(p *pod) {
	if p.gang == nil || p.isPlaceholder() {
		return
	}
	e.restoreCarryOver(p)
	if p.Node == "" {
		e.carryOvers.passOn(e.now, p)
		p.gang.settledAt = latest(p.gang.settledAt, e.recounting[p.Owner.UID])
	}
	if p.Successes != nil {
		p.gang.inheritSuccesses(p)
	}
}

// confirm records that a pod is bound, whoever bound it.
func (e *Engine) confirm(p *pod, news *workload.Pod) {
	expected := p.state == binding
	p.state = bound
	if p.grant != nil {
		e.reallocated.Insert(p.node)
	}
	if p.gang == nil {
		return
	}
	p.workload.noteAssigned(p.gang.id, p.origin)
	e.touchOtherRevisions(p)
	if expected {
		// A review costs in proportion to the gang. Until the last bind, the alarm for a stall will do.
		p.gang.progress = e.now
		if p.gang.unconfirmed--; p.gang.unconfirmed > 0 && !p.gang.stalledAt.IsZero() {
			return
		}
	} else {
		p.rank, p.started, p.guest, p.releaseBy = news.Marks.Rank, news.Started, news.Guest, news.Marks.ReleaseBy
		if p.notice, p.answered = news.Notice, news.Answered && !news.Notice.IsZero(); !p.notice.IsZero() {
			e.orphans[p], e.adoptUntil = struct{}{}, e.now.Add(adoptWithin)
		}
		p.gang.adopt(news.Marks)
		e.mark(p, finding{reason: news.Underused})
	}
	e.touch(p.gang)
}

// arrivalsSettle outlasts the gaps between a controller's batches of pods. A required domain is chosen
// once, so it should not be chosen for the first few pods of an elastic gang. Nor should one workload
// give its size to a gang that another is about to join.
const arrivalsSettle = 250 * time.Millisecond

func (e *Engine) join(p *pod) {
	if p.Profile != "" {
		e.declared = e.declared || p.Runtime.Duration+p.Lifetime > 0
		p.gang = e.gang(p.Gang)
		p.gang.members = append(p.gang.members, p)
		e.enlist(p)
		if p.Owner.UID != "" && p.Node == "" && (p.Topology.Required != "" || p.Roster != nil && p.Scope == "") && !p.gang.running {
			p.gang.settledAt = e.now.Add(arrivalsSettle)
		}
		e.touch(p.gang)
	}
}

func (e *Engine) removePod(uid types.UID) {
	p := e.pods[uid]
	if p == nil {
		return
	}
	delete(e.pods, uid)
	if !p.isPlaceholder() {
		e.pardon(p)
	}
	e.mark(p, finding{})
	e.relate(p, workload.Kin{})
	e.setTolerations(p, nil)
	e.touch(p.gang)
	switch {
	case p.evicted || p.preempted:
	case p.doom == nil && p.notice.IsZero():
		e.keepRoom(p)
	case p.gang != nil: // It has answered its notice by exiting.
		e.leaveCarryOver(p.gang, []*pod{p}, startBackOff{})
	}
	e.noteFailure(p)
	e.noteEnd(p)
	p.abandonBind()
	e.unbook(p)
	p.state = gone
	e.attach(p, nil)
	e.dropClaims(p)
	e.delist(p)
	delete(e.orphans, p)
}

// Retries start soon, since most failures are races with another scheduler.
const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 10 * time.Second
)

func (e *Engine) bindFailed(uid types.UID, cause string) {
	p := e.pods[uid]
	if p == nil || p.state != binding {
		e.bindEnded(uid)
		return
	}
	g := p.gang
	if cause != "" {
		g.avoid.Insert(p.node)
		g.binds.add(e.now, p.UID)
		g.setback = fmt.Sprintf("%s will be tried again: pod %s could not be bound to node %s: %s", g.id, p.Name, p.node, cause)
	}
	e.backOff(g)
	e.keepRoom(p)
	p.state, p.doom, p.notice, p.equippedAt, p.replanned = waiting, nil, time.Time{}, 0, false
	e.unbook(p)
	e.touch(g)
}

// backOff delays the gang's next attempt, for longer each time. Failures of one attempt count once.
func (e *Engine) backOff(g *gang) {
	if !g.notBefore.After(e.now) {
		g.backoff = min(max(2*g.backoff, firstRetry), lastRetry)
		g.notBefore = e.now.Add(g.backoff)
	}
}

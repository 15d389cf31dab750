package engine

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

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
	rank workload.Rank
	// evicted is set if we asked for the pod's deletion.
	evicted bool

	bill bill
	cost share.Amounts
	// labels are kept up to date, for disruption budgets.
	labels  labels.Set
	started time.Time
	guest   bool
	// doom is the eviction that the pod is part of. Its notice may outlast that, or come from an earlier leader.
	doom     *eviction
	notice   time.Time
	answered bool
	// overdueAt is when a leaving pod is no longer expected to go.
	overdueAt time.Time
}

func (p *pod) holdsNode() bool { return p.state == binding || p.state == bound }

func (e *Engine) setPod(news *workload.Pod) {
	p := e.pods[news.UID]
	switch {
	case p == nil:
		p = &pod{Pod: news, rank: workload.NoRank}
		e.pods[news.UID] = p
		e.join(p)
	case p.state == waiting && news.Node == "":
		p.Pod = news
		if p.gang.id != news.Gang {
			e.touch(p.gang)
			e.join(p)
		}
		e.touch(p.gang)
	case p.node != "" && p.Shape != news.Shape:
		// Of all that can be edited on a pod with a node, only its size is heeded.
		node, resized := p.node, *p.Pod
		resized.Requests, resized.Shape = news.Requests, news.Shape
		e.unbook(p)
		p.Pod = &resized
		e.book(p, node)
	}
	if news.Node != "" && p.node != news.Node {
		e.unbook(p)
		e.book(p, news.Node)
	}
	// An answer counts only beside a notice: writing one clears any answer to the last.
	p.labels, p.answered = news.Labels, news.Answered && !news.Notice.IsZero() && !p.notice.IsZero()
	switch {
	case news.Leaving && p.state != leaving:
		if news.Node == "" { // The API server binds no pod that is being deleted.
			e.keepRoom(p)
			e.unbook(p)
		}
		p.state, p.overdueAt = leaving, news.GoneBy.Add(overdueAfter)
		e.rebill(p)
		e.roomShrank() // Its room can be claimed.
		e.touch(p.gang)
	case news.Node != "" && p.state < bound:
		e.confirm(p, news)
	}
}

// confirm records that a pod is bound, whoever bound it.
func (e *Engine) confirm(p *pod, news *workload.Pod) {
	expected := p.state == binding
	p.state = bound
	if p.gang == nil {
		return
	}
	if expected {
		// A review costs in proportion to the gang. Until the last bind, the alarm for a stall will do.
		p.gang.progress = e.now
		if p.gang.unconfirmed--; p.gang.unconfirmed > 0 && !p.gang.stalledAt.IsZero() {
			return
		}
	} else {
		p.rank, p.started, p.guest = news.Marks.Rank, news.Started, news.Guest
		if p.notice, p.answered = news.Notice, news.Answered && !news.Notice.IsZero(); !p.notice.IsZero() {
			e.orphans[p], e.adoptUntil = struct{}{}, e.now.Add(adoptWithin)
		}
		p.gang.adopt(news.Marks)
	}
	e.touch(p.gang)
}

// arrivalsSettle outlasts the gaps between a controller's batches of pods. A required domain is chosen
// once, so it should not be chosen for the first few pods of an elastic gang.
const arrivalsSettle = 250 * time.Millisecond

func (e *Engine) join(p *pod) {
	if p.Profile != "" {
		e.declared = e.declared || p.Runtime.Duration+p.Lifetime > 0
		p.gang = e.gang(p.Gang)
		p.gang.members = append(p.gang.members, p)
		if p.Owner.UID != "" && p.Node == "" && p.Topology.Required != "" && !p.gang.running {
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
	e.touch(p.gang)
	if !p.evicted && p.doom == nil && p.notice.IsZero() {
		e.keepRoom(p)
	}
	e.unbook(p)
	p.state = gone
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
		return
	}
	g := p.gang
	if cause != "" {
		g.avoid.Insert(p.node)
		g.setback = fmt.Sprintf("%s will be tried again: pod %s could not be bound to node %s: %s", g.id, p.Name, p.node, cause)
	}
	e.backOff(g)
	e.keepRoom(p)
	e.unbook(p)
	p.state, p.doom, p.notice = waiting, nil, time.Time{}
	e.touch(g)
}

// backOff delays the gang's next attempt, for longer each time. Failures of one attempt count once.
func (e *Engine) backOff(g *gang) {
	if !g.notBefore.After(e.now) {
		g.backoff = min(max(2*g.backoff, firstRetry), lastRetry)
		g.notBefore = e.now.Add(g.backoff)
	}
}

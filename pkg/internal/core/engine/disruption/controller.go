// Package disruption is the one controller through which every pod is evicted, whatever the cause.
//
// Other parts find a cause and hand it in, by Request, Maintain or Preempt. The controller decides by one table, in rules.go, whether
// it may go ahead and which other eviction it cancels. It gives notice, asks the disruption budgets, and deletes the pods.
package disruption

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Controller has the evictions that have been decided on and not yet carried out.
type Controller struct {
	store    *state.Store
	line     *queueing.Line
	books    *accounting.Books
	ledger   *holds.Ledger
	backOffs *backoff.Tracker
	observer Observer

	paused  bool
	rate    rateLimit
	budgets map[string]map[string]*budget
	// requests are the evictions that no preemptor waits for. Those of preemptors are found by their nominations.
	requests []*Eviction
	// orphans have a notice, and are part of no eviction. adoption is set while an earlier leader's are left for their preemptors.
	orphans  state.PodSet
	adoption *timers.Timer
	// deadline is when a notice next runs out.
	deadline *timers.Timer
}

// Observer hears of each eviction as it is carried out.
type Observer interface {
	// Evicting comes while the pods are still members. It may give the eviction a move.
	Evicting(e *Eviction)
	// Evicted has the pods that go, placeholders included.
	Evicted(e *Eviction, pods []*state.Pod)
}

// Eviction is the part of one gang that goes for one cause.
type Eviction struct {
	Gang *state.Gang
	Pods []*state.Pod
	// Whole is set if those are all its placed members.
	Whole bool
	Cause explain.Cause

	// Move, unless nil, is the room for the replacements. The controller adds it to the ledger.
	Move *holds.Hold
	// ByQuota is set if the preemptor takes its own quota back. Disruption budgets then hold only until its reclaimWithin has passed.
	// IgnoresBudgets is set if they no longer held when the pods were chosen.
	ByQuota, IgnoresBudgets bool
	// Latest, if set, cuts the notice short.
	Latest time.Time
	// BackOff is for the replacements of pods that failed to start.
	BackOff backoff.BackOff
	// Force deletes the pods without waiting for their kubelet.
	Force bool
	// Unreachable is set if their node is lost. That takes in the pods that are terminating already, and nobody counts on their room.
	Unreachable bool

	preemptor *state.Gang
	deadline  time.Time
	done      bool
}

// victim is what this package knows of a pod.
type victim struct {
	eviction *Eviction
	// answered is set once the pod has saved its work, and wasReady is how it stood when it was chosen.
	answered, wasReady bool
	// labels are kept up to date, for disruption budgets.
	labels labels.Set
}

var victims = state.NewPodKey[victim]()

// New returns a controller with no evictions.
func New(store *state.Store, line *queueing.Line, books *accounting.Books, ledger *holds.Ledger, backOffs *backoff.Tracker, observer Observer) *Controller {
	return &Controller{
		store: store, line: line, books: books, ledger: ledger, backOffs: backOffs, observer: observer,
		rate: rateLimit{perMinute: float64(store.Options.EvictionsPerMinute)}, budgets: map[string]map[string]*budget{},
		orphans: state.PodSet{}, adoption: store.Timers.New(), deadline: store.Timers.New(),
	}
}

// Deadline is that of the notice, or zero if there is none.
func (e *Eviction) Deadline() time.Time { return e.deadline }

// Done reports whether the pods have been deleted.
func (e *Eviction) Done() bool { return e.done }

// UnderNotice reports whether the pods still have time.
func (e *Eviction) UnderNotice(now time.Time) bool { return !e.done && e.deadline.After(now) }

// Explain says why the pods go.
func (e *Eviction) Explain() explain.Eviction {
	why := explain.Eviction{Gang: e.Gang.ID, Cause: e.Cause}
	if e.preemptor != nil {
		why.For = &explain.Preemptor{Gang: e.preemptor.ID, Queue: e.preemptor.Queue}
	}
	return why
}

func (e *Eviction) action(pods []*workload.Pod) action.Eviction {
	return action.Eviction{Gang: e.Gang.ID, Pods: pods, Reason: e.Cause.Reason(), Message: e.Explain().Render().Message, Force: e.Force}
}

// Victims names the gangs of some evictions, for a message.
func Victims(evictions []*Eviction) []explain.Victim {
	named := make([]explain.Victim, len(evictions))
	for i, e := range evictions {
		named[i].Gang = e.Gang.ID
		if !e.Whole {
			named[i].Pods = len(e.Pods)
		}
	}
	return named
}

// Paused reports whether an administrator has stopped all evictions.
func (c *Controller) Paused() bool { return c.paused }

// SetPaused stops or resumes them. The caller must have every gang reconciled.
func (c *Controller) SetPaused(paused bool) { c.paused = paused }

// EvictionOf returns the one that a pod is part of, or nil.
func (c *Controller) EvictionOf(p *state.Pod) *Eviction {
	if !p.Victim {
		return nil
	}
	return victims.Of(p).eviction
}

func setEviction(p *state.Pod, e *Eviction) {
	victims.Of(p).eviction, p.Victim = e, e != nil
}

// Cancel takes an eviction back, and with it all the others for the same preemptor. It ignores nil.
// The victims keep their notice for now, in case another eviction wants them.
func (c *Controller) Cancel(e *Eviction) {
	switch {
	case e == nil:
	case e.preemptor != nil:
		c.CancelPreemption(e.preemptor)
	case c.RequestFor(e.Gang) == e:
		c.removeRequest(e)
		c.spare(e)
	}
}

func (c *Controller) spare(e *Eviction) {
	for _, p := range e.Pods {
		setEviction(p, nil)
		if !p.Notice.IsZero() && p.State == state.Bound {
			c.orphans.Insert(p)
		}
		c.books.Rebill(p)
	}
	c.ledger.Remove(e.Move)
	c.store.ReconcileSoon(e.Gang)
}

// EvictDue evicts each gang that has answered its notice or run out of time.
func (c *Controller) EvictDue() {
	var next time.Time
	for _, h := range slices.Clone(c.ledger.All(holds.Nomination)) {
		next = moment.Earliest(next, c.evictDueFor(h.Gang))
	}
	for _, e := range slices.Clone(c.requests) {
		switch {
		case e.saving(c.store.Now):
			next = moment.Earliest(next, e.deadline)
		case c.firstOverBudget([]*Eviction{e}) != nil:
			c.Cancel(e)
			c.withdrawNotice(e.Pods)
		default:
			c.removeRequest(e)
			c.evict(e)
		}
	}
	c.deadline.Set(next)
}

// SetMove is for an Observer that has found room for the replacements of an eviction.
func (c *Controller) SetMove(e *Eviction, move *holds.Hold) {
	e.Move, move.Replaces = move, e.Pods[0]
	c.ledger.Add(move)
}

func (c *Controller) evict(evictions ...*Eviction) {
	var evict action.Evict
	for _, e := range evictions {
		c.observer.Evicting(e)
		e.done = true
		if e.Move != nil {
			c.ledger.OpenMove(e.Move)
		}
		pods := state.Select(e.Pods, func(p *state.Pod) bool { return p.Placed() && (e.preemptor == nil || c.EvictionOf(p) == e) })
		for _, p := range pods {
			p.State, p.Evicted = state.Terminating, true
			p.OverdueAt = c.store.Now.Add(p.Info.Grace + state.OverdueAfter)
			c.spendBudgets(p)
			c.books.Rebill(p)
		}
		c.backOffs.Evicted(e.Gang, pods, e.BackOff)
		if e.Unreachable {
			pods = e.Pods
			for _, p := range pods {
				p.OverdueAt = c.store.Now
				c.books.Rebill(p)
			}
		}
		if infos := state.RealInfos(pods); len(infos) > 0 {
			evict.Evictions = append(evict.Evictions, e.action(infos))
		}
		c.observer.Evicted(e, pods)
		c.store.ReconcileSoon(e.Gang)
	}
	if len(evict.Evictions) > 0 {
		c.store.Emit(evict)
	}
}

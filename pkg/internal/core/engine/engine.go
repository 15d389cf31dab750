// Package engine makes every scheduling decision: order, shares, placement, victims, holds and retries.
//
// It has no client, clock or goroutine. A driver feeds it events and the time, and carries out the
// actions that it returns, so the same decisions can be made on a live cluster and on a simulated one.
//
// The work is done by the parts in the folders below, each of which keeps its state private.
// This package only wires them together, and says in which order they act. docs/development/engine.md is the guide.
package engine

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/coexistence"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/control"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/idle"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/membership"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/preemption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/recovery"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/status"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Engine holds all that decisions depend on. It is not safe for concurrent use.
//
// Each part uses only those that are listed above it.
type Engine struct {
	store      *state.Store
	line       *queueing.Line
	others     *coexistence.Others
	claims     *devices.Claims
	books      *accounting.Books
	nodes      *nodehealth.Nodes
	bookings   *booking.Bookings
	ledger     *holds.Ledger
	backOffs   *backoff.Tracker
	disruption *disruption.Controller
	members    *membership.Members
	controls   *control.Controls
	idle       *idle.Detector
	placer     *placement.Placer
	preemption *preemption.Evaluator
	recovery   *recovery.Manager
	admission  *admission.Admitter
	status     *status.Tracker
	journal    *journal.Journal

	caughtUp bool
}

// New returns an engine with no nodes or pods.
func New(profiles map[workload.Profile]policy.Profile, options policy.Options, rules planner.Rules) *Engine {
	store := state.NewStore(profiles, options)
	e := &Engine{store: store, line: queueing.New(store)}
	e.others = coexistence.New(store, e.line)
	e.claims = devices.New(store, e.line, func(p *state.Pod) { e.books.Reprice(p) })
	e.books = accounting.New(store, e.line, e.claims, e.others)
	e.nodes = nodehealth.New(store, e.line, e.books)
	e.bookings = booking.New(store, e.line, e.books, e.nodes, e.others)
	e.ledger = holds.New(store, e.line, e.books, e.claims, e.others)
	e.backOffs = backoff.New(store, e.line, e.nodes)
	e.disruption = disruption.New(store, e.line, e.books, e.ledger, e.backOffs, hooks{e})
	e.members = membership.New(store, e.claims, hooks{e})
	e.controls = control.New(store)
	e.idle = idle.New(store, e.line, e.nodes, e.disruption)
	e.placer = placement.New(store, placement.Parts{
		Claims: e.claims, Books: e.books, Nodes: e.nodes, Bookings: e.bookings, Ledger: e.ledger, BackOffs: e.backOffs, Members: e.members,
	}, rules)
	e.preemption = preemption.New(store, preemption.Parts{
		Line: e.line, Others: e.others, Books: e.books, Nodes: e.nodes, Ledger: e.ledger, BackOffs: e.backOffs,
		Disruption: e.disruption, Bookings: e.bookings, Idle: e.idle, Placer: e.placer, MayStart: hooks{e}.mayStart,
	})
	e.recovery = recovery.New(store, recovery.Parts{
		Claims: e.claims, Nodes: e.nodes, Ledger: e.ledger, BackOffs: e.backOffs, Disruption: e.disruption, Members: e.members, Placer: e.placer,
		Bookings: e.bookings,
	})
	e.admission = admission.New(store, admission.Parts{
		Line: e.line, Claims: e.claims, Books: e.books, Nodes: e.nodes, Ledger: e.ledger, BackOffs: e.backOffs, Disruption: e.disruption,
		Bookings: e.bookings, Members: e.members, Controls: e.controls, Idle: e.idle, Placer: e.placer, Preemption: e.preemption, Recovery: e.recovery,
	})
	e.status = status.New(store, status.Parts{
		Line: e.line, Books: e.books, BackOffs: e.backOffs, Disruption: e.disruption, Members: e.members,
		Idle: e.idle, Placer: e.placer, Recovery: e.recovery, Controls: e.controls, Admission: e.admission, Transition: e.transition,
	})
	return e
}

// Step takes in the events and decides. The first call must bring all that exists, and that has not been preloaded.
//
// It stops after one Place, which is then the last action, because the rules must know of those pods
// before the next gang is planned. With Options.SearchBudget it also stops after a slice of effort, so that
// events do not wait for a backlog. Call again at wake, which may be now, or when there are events.
// A zero wake means that only an event can change anything.
func (e *Engine) Step(now time.Time, events ...event.Event) (actions []action.Action, wake time.Time) {
	e.caughtUp = false
	quotasChanged := e.store.BeginStep(now)
	e.placer.BeginStep()
	if quotasChanged {
		e.reconsiderAll()
	}

	e.applyAll(events)
	e.advance()
	e.reconcileChanged()
	if e.status.Restoring() {
		e.finishHandover()
	}
	e.idle.AssessDue()
	e.ledger.ExpireMoves()
	e.disruption.EvictDue()
	e.report()

	interrupted := e.giveTurns()
	if interrupted {
		e.others.SettleTaints()
		e.others.SettleScaleDown()
		return e.store.Actions(), now
	}

	e.caughtUp = e.admission.EndTurns()
	e.disruption.SettleOrphans(e.caughtUp)
	e.reportGPUs()
	e.disruption.EvictDue()
	e.ledger.ExpireMoves()
	e.others.SettleTaints()
	e.others.SettleScaleDown()
	e.admission.OrderPulls()
	if e.store.AnyToReconcile() || e.claims.AnyChanged() || e.nodes.Unsettled() || e.bookings.Unsettled() {
		return e.store.Actions(), now
	}
	e.status.Update()
	if e.store.AnyToReconcile() {
		return e.store.Actions(), now
	}
	e.store.WatchBudgets()
	return e.store.Actions(), e.store.Timers.Next()
}

// finishHandover is for a new leader that has counted the pods. The gangs must have their objects' specs before anything
// is evicted, since a time limit may have been extended while nobody led.
func (e *Engine) finishHandover() {
	e.controls.PauseUnclaimedClocks()
	e.status.Update()
	e.reconcileChanged()
}

// advance acts on what the events have changed together, and on what time alone has changed.
func (e *Engine) advance() {
	backOffsChanged := e.nodes.Advance()
	if backOffsChanged {
		e.admission.Reservations().NodeBackOffsChanged()
	}
	e.others.ExpireNominations()
	e.claims.FindConflicts()
	e.store.Timers.Fire(e.store.Now)
	e.admission.RefreshMessages()
	e.claims.Sweep()
}

// giveTurns goes on until no gang is due one. It reports whether it has stopped before that.
func (e *Engine) giveTurns() (interrupted bool) {
	e.line.BeginTurns()
	began := e.store.Meter.Spent()
	e.reconcileChanged()
	e.status.Update() // Here too, or a long burst of placements would hold every status back.
	for {
		e.reconcileChanged()
		replanned := e.admission.Reservations().Update()
		if replanned {
			continue
		}
		g := e.admission.Next()
		if g == nil {
			return false
		}
		placed := e.admission.Turn(g)
		if placed || e.store.Options.SearchBudget > 0 && e.store.Meter.Spent()-began >= e.line.Slice() {
			return true
		}
	}
}

// CaughtUp reports whether every gang had had its turn at the end of the last Step, but in queues that have long been behind.
func (e *Engine) CaughtUp() bool { return e.caughtUp }

// Package holds is the one ledger of room that is booked with no pod in it.
//
// A hold is a plain charge on its nodes and its queue, so no other plan needs to know of it. Holds are not stored:
// a new leader makes them again.
package holds

import (
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/coexistence"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Ledger has every hold.
type Ledger struct {
	store  *state.Store
	line   *queueing.Line
	books  *accounting.Books
	claims *devices.Claims
	others *coexistence.Others
	// byKind has the oldest first. It leaves out plain replacements, which give way to nobody and may be very many.
	byKind [len(rules)][]*Hold
	// gpus counts those that are held on each node, and not suspended.
	gpus       map[types.NodeName]currency.Milli
	moveExpiry *timers.Timer
}

// Hold is room that is kept for one gang.
type Hold struct {
	Kind Kind
	Gang *state.Gang
	// Assignments is empty for a gang that its queue's limit holds back, which reserves only a part of that limit.
	Assignments []planner.Assignment
	// Replaces is the member whose replacement the room is for. Of a move, it is the first.
	Replaces *state.Pod
	// Until is when a replacement or a move lapses. That of a move is zero until its pods are evicted.
	Until time.Time

	account quota.Account
	charges []charge
	pinned  bool
	// forEviction is set if the room is what an eviction clears, or where the evicted pods' replacements are to go.
	forEviction bool
	// stalled is set on a reservation that has kept its room empty for long, with no end in sight.
	stalled bool
	// The charges are on the books while the hold is live and has no suspensions.
	live        bool
	suspensions int
	move        moveState
}

// charge is one pod's room. With no node, it counts toward the queue alone.
type charge struct {
	node types.NodeName
	load cluster.Load
	cost quota.Amounts
	gpus currency.Milli
}

// held is a gang's own holds.
type held struct {
	// replacements has the first to lapse first.
	replacements            []*Hold
	nomination, reservation *Hold
}

var heldFor = state.NewGangKey[held]()

// New returns an empty ledger.
func New(store *state.Store, line *queueing.Line, books *accounting.Books, claims *devices.Claims, others *coexistence.Others) *Ledger {
	return &Ledger{gpus: map[types.NodeName]currency.Milli{}, store: store, line: line, books: books, claims: claims, others: others, moveExpiry: store.Timers.New()}
}

// Price returns a hold for a placement. It has no effect until it is added.
func (l *Ledger) Price(kind Kind, g *state.Gang, assignments []planner.Assignment) *Hold {
	promised := rules[kind].category == quota.Promised
	h := &Hold{
		Kind: kind, Gang: g, Assignments: assignments, account: g.Account(), charges: make([]charge, len(assignments)),
		pinned: promised && g.Spec.Preemptible == workload.Never, forEviction: promised,
	}
	adder := l.books.NewAdder(g)
	for i, a := range assignments {
		cost := quota.Amounts{}
		adder.Add(cost, l.books.PriceOf(a), 1)
		h.charges[i] = charge{node: a.Node, load: a.Load(), cost: cost, gpus: currency.Milli(cost[quota.GPU])}
	}
	return h
}

// PriceLimit returns a reservation of that much of the gang's queue's limit, and of no node.
func (l *Ledger) PriceLimit(g *state.Gang, cost quota.Amounts) *Hold {
	return &Hold{Kind: Reservation, Gang: g, account: g.Account(), charges: []charge{{cost: cost}}}
}

// Add puts a hold on the books. A gang has at most one nomination and one reservation.
func (l *Ledger) Add(h *Hold) {
	h.live = true
	l.post(h, 1)
	if h.Kind != Replacement {
		l.byKind[h.Kind] = append(l.byKind[h.Kind], h)
	}
	own := heldFor.Of(h.Gang)
	switch h.Kind {
	case Replacement, ExtendedReplacement:
		at := len(own.replacements)
		for at > 0 && own.replacements[at-1].Until.After(h.Until) {
			at--
		}
		own.replacements = slices.Insert(own.replacements, at, h)
	case Nomination:
		own.nomination = h
	case Reservation:
		own.reservation = h
		if len(h.Assignments) > 0 {
			l.store.SetReserved(h.account.Queue, h.Gang, h.gpus())
		}
	}
	l.line.SetHeld(h.Gang, own.nomination != nil, own.reservation != nil)
}

// Remove ends a hold, whether or not it is suspended. It ignores nil, and a hold that is not on the books.
func (l *Ledger) Remove(h *Hold) {
	if h != nil && h.live {
		l.RemoveToReplan(h)
		l.line.RoomGrew()
	}
}

// RemoveToReplan is Remove for a caller that may hold the same room again at once. It must call RoomGrew if it does not.
func (l *Ledger) RemoveToReplan(h *Hold) {
	l.takeOff(h)
	own := heldFor.Of(h.Gang)
	switch h.Kind {
	case Replacement, ExtendedReplacement:
		own.replacements = slices.DeleteFunc(own.replacements, func(other *Hold) bool { return other == h })
	case Nomination:
		own.nomination = nil
	case Reservation:
		own.reservation = nil
		l.store.SetReserved(h.account.Queue, h.Gang, 0)
	}
	l.line.SetHeld(h.Gang, own.nomination != nil, own.reservation != nil)
}

func (l *Ledger) takeOff(h *Hold) {
	if h.suspensions == 0 {
		l.post(h, -1)
	}
	h.live = false
	l.byKind[h.Kind] = slices.DeleteFunc(l.byKind[h.Kind], func(other *Hold) bool { return other == h })
}

// Suspend frees the room of some holds for a what-if. The function that it returns books those again that still stand.
func (l *Ledger) Suspend(holds ...*Hold) (resume func()) {
	holds = slices.Clone(holds)
	for _, h := range holds {
		h.suspensions++
		if h.live && h.suspensions == 1 {
			l.post(h, -1)
		}
	}
	return func() {
		for _, h := range holds {
			h.suspensions--
			if h.live && h.suspensions == 0 {
				l.post(h, 1)
			}
		}
	}
}

// MarkStalled is for a reservation. Any gang may then backfill it, and an autoscaler may remove its empty nodes.
func (l *Ledger) MarkStalled(h *Hold) {
	resume := l.Suspend(h)
	h.stalled = true
	resume()
}

// Stalled reports whether the hold has been marked so.
func (h *Hold) Stalled() bool { return h.stalled }

// Assume books the room of a placement for a what-if.
func (l *Ledger) Assume(g *state.Gang, assignments []planner.Assignment) (undo func()) {
	h := l.Price(Nomination, g, assignments)
	l.post(h, 1)
	return func() { l.post(h, -1) }
}

func (l *Ledger) post(h *Hold, times int) {
	book := l.store.Cluster.Charge
	if times < 0 {
		book = l.store.Cluster.Refund
	}
	for i := range h.charges {
		c := &h.charges[i]
		if c.node != "" {
			book(c.node, c.load)
			l.others.CountHold(c.node, h.forEviction, times)
			if !h.stalled {
				l.others.CountScaleDownBlock(c.node, times)
			}
			l.gpus[c.node] += currency.Milli(times) * c.gpus
			if l.gpus[c.node] == 0 {
				delete(l.gpus, c.node)
			}
		}
		l.store.Queues.PostFor(h.account, rules[h.Kind].category, c.cost, times)
		if h.pinned {
			l.store.Queues.Post(h.account.Queue, quota.Pinned, c.cost, times)
		}
	}
}

// All lists the holds of a kind other than Replacement, oldest first. The caller must not change it.
func (l *Ledger) All(kind Kind) []*Hold { return l.byKind[kind] }

// Nomination is nil if the gang has none.
func (l *Ledger) Nomination(g *state.Gang) *Hold { return heldFor.Of(g).nomination }

// Reservation is nil if the gang has none.
func (l *Ledger) Reservation(g *state.Gang) *Hold { return heldFor.Of(g).reservation }

// Of lists all the holds whose room the gang may use.
func (l *Ledger) Of(g *state.Gang) []*Hold {
	own := heldFor.Of(g)
	holds := slices.Clone(own.replacements)
	for _, h := range [...]*Hold{own.nomination, own.reservation, l.MoveFor(g)} {
		if h != nil {
			holds = append(holds, h)
		}
	}
	return holds
}

// GPUs counts those that are held on nodes, without the suspended.
func (l *Ledger) GPUs() (total currency.Milli) {
	for name, gpus := range l.gpus {
		if l.store.Cluster.Node(name).Exists() { // A lost member's room is kept in case its node comes back.
			total += gpus
		}
	}
	return total
}

// GPUsByNode yields them.
func (l *Ledger) GPUsByNode() iter.Seq2[types.NodeName, currency.Milli] { return maps.All(l.gpus) }

// Nodes yields each pod's room in the hold: its node, and its GPUs.
func (h *Hold) Nodes() iter.Seq2[types.NodeName, currency.Milli] {
	return func(yield func(types.NodeName, currency.Milli) bool) {
		for i := range h.charges {
			if !yield(h.charges[i].node, h.charges[i].gpus) {
				return
			}
		}
	}
}

func (h *Hold) gpus() (total currency.Milli) {
	for i := range h.charges {
		total += h.charges[i].gpus
	}
	return total
}

// StillWanted reports whether the gang of a nomination or reservation is in line for those pods, in the same queue.
func (l *Ledger) StillWanted(h *Hold) bool {
	return l.line.Contains(h.Gang) && h.account == h.Gang.Account() && l.store.StillPending(h.Gang, h.Assignments)
}

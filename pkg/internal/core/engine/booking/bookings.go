// Package booking keeps room for a queue at a future time.
//
// A booking is a number of GPUs on each of some nodes. It is no hold, so other work runs there all along: before the start
// if it will end in time or can be evicted, and afterwards on loan. This package evicts nothing. Package recovery asks it
// who must leave before a start, and package preemption what a booker may take back.
package booking

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/coexistence"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Bookings has every Booking object.
type Bookings struct {
	store  *state.Store
	line   *queueing.Line
	books  *accounting.Books
	nodes  *nodehealth.Nodes
	others *coexistence.Others

	byName map[string]*booking
	// standing are accepted and not over, by name. onNode has those of them that have a part of each node.
	standing []*booking
	onNode   map[types.NodeName][]*booking

	// stale is set if any booking may be out of date. staleNodes are booked, and their pods or health have changed.
	stale      bool
	staleNodes sets.Set[types.NodeName]
	// checkedAt is the version of the rules at the last look, which changes with the nodes and the queues.
	checkedAt int
	// edge expires when time alone next changes a booking.
	edge *timers.Timer
}

// booking is one object.
type booking struct {
	object *v1alpha1.Booking
	// fault is why the object cannot be read, if it cannot.
	fault error
	// judged is the generation that has had its answer. refusal is nil if that was yes.
	judged  int64
	refusal *explain.BookingRefusal
	// terms are nil unless some generation was accepted.
	terms *v1alpha1.BookingSpec
	// gpus is its part of each node, and used how much of that its queue's pods have. unused is the rest, in all.
	gpus   map[types.NodeName]int
	used   map[types.NodeName]currency.Milli
	unused currency.Milli
	// lacking counts the pods whose room is on nodes that have failed it. No others are sought before searchAt.
	lacking  int
	searchAt time.Time
	stage    stage
	// published is the status that is stored, as far as this leader knows.
	published v1alpha1.BookingStatus
}

// stage is how a booking bears on other work.
type stage int

const (
	// void is that of one which is refused or over.
	void stage = iota
	// dormant is that of one whose queue has gone. It keeps its nodes against other bookings, and is in nobody's way.
	dormant
	upcoming
	// opening is the first part of its time, in which it lends only to work that leaves quickly.
	opening
	lending
)

func (s stage) active() bool { return s >= opening }

// New returns one with no bookings.
func New(store *state.Store, line *queueing.Line, books *accounting.Books, nodes *nodehealth.Nodes, others *coexistence.Others) *Bookings {
	bs := &Bookings{
		store: store, line: line, books: books, nodes: nodes, others: others,
		byName: map[string]*booking{}, onNode: map[types.NodeName][]*booking{}, staleNodes: sets.New[types.NodeName](),
	}
	bs.edge = store.Timers.NewFunc(func() { bs.stale = true })
	books.OnNodeChange(bs.NodeChanged)
	line.SetBookers(bs.HasRoom)
	return bs
}

// Set takes in an object. The status of one that is new to this leader is taken up as it is.
func (bs *Bookings) Set(set event.BookingSet) {
	object := set.Booking
	b := bs.byName[object.Name]
	if b == nil {
		b = restore(object)
		bs.byName[object.Name] = b
	}
	b.object, b.fault, bs.stale = object, set.Fault, true
}

func restore(object *v1alpha1.Booking) *booking {
	status := object.Status
	b := &booking{judged: -1, terms: status.Accepted, gpus: map[types.NodeName]int{}, published: status}
	if status.Phase != "" {
		b.judged = status.ObservedGeneration
	}
	switch {
	case status.RefusedChange != nil:
		b.refusal = new(explain.BookingRefusal(*status.RefusedChange))
	case status.Phase == v1alpha1.BookingRefused:
		b.refusal = &explain.BookingRefusal{Reason: status.Reason, Message: status.Message}
	}
	for _, node := range status.Nodes {
		b.gpus[types.NodeName(node.Name)] = node.GPUs
	}
	return b
}

// Remove cancels a booking. What runs in it then counts toward its queue's quota like any other work.
func (bs *Bookings) Remove(name string) {
	if b := bs.byName[name]; b != nil {
		bs.touch(b)
		delete(bs.byName, name)
		bs.stale = true
	}
}

// Standing returns the bookings that are accepted and not over, as a new leader would find them.
func (bs *Bookings) Standing() (objects []*v1alpha1.Booking) {
	for _, b := range bs.standing {
		objects = append(objects, &v1alpha1.Booking{ObjectMeta: b.object.ObjectMeta, Spec: b.object.Spec, Status: *b.published.DeepCopy()})
	}
	return objects
}

// NodeChanged is for a change to a node's pods or health.
func (bs *Bookings) NodeChanged(name types.NodeName) {
	if len(bs.onNode[name]) > 0 {
		bs.staleNodes.Insert(name)
	}
}

// Unsettled reports whether Settle has something to do.
func (bs *Bookings) Unsettled() bool {
	return bs.stale || len(bs.staleNodes) > 0 || len(bs.byName) > 0 && bs.checkedAt != bs.store.Versions.Rules
}

// Settle judges the new bookings, replaces failed nodes, and publishes what has changed. No gang may await reconciling.
func (bs *Bookings) Settle() {
	if !bs.Unsettled() {
		return
	}
	changed := slices.Clone(bs.standing)
	if bs.stale || bs.checkedAt != bs.store.Versions.Rules {
		changed = slices.SortedFunc(maps.Values(bs.byName), func(a, b *booking) int {
			return cmp.Or(a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time), cmp.Compare(a.object.Name, b.object.Name))
		})
		bs.advance(changed)
		bs.judgeAll(changed)
	} else {
		changed = slices.DeleteFunc(changed, func(b *booking) bool { return !b.onAny(bs.staleNodes) })
	}
	bs.countUse()
	for _, b := range changed {
		bs.replaceFailedNodes(b)
	}
	bs.countUse()
	for _, b := range changed {
		bs.publish(b)
	}
	bs.stale, bs.checkedAt = false, bs.store.Versions.Rules
	bs.edge.Stop()
	for _, b := range bs.standing {
		bs.edge.SetBy(bs.nextEdge(b))
	}
}

func (b *booking) onAny(nodes sets.Set[types.NodeName]) bool {
	for name := range nodes {
		if b.gpus[name] > 0 {
			return true
		}
	}
	return false
}

// advance brings the stages and the indexes up to date.
func (bs *Bookings) advance(all []*booking) {
	bs.standing = nil
	for _, b := range all {
		if now := bs.stageOf(b); now != b.stage {
			b.stage = now
			bs.touch(b)
		}
		if b.stage != void {
			bs.standing = append(bs.standing, b)
		}
	}
	bs.indexNodes()
}

// indexNodes also keeps node autoscalers from removing those that are booked.
func (bs *Bookings) indexNodes() {
	for name := range bs.onNode {
		bs.others.CountScaleDownBlock(name, -1)
	}
	clear(bs.onNode)
	for _, b := range bs.standing {
		for name := range b.gpus {
			bs.onNode[name] = append(bs.onNode[name], b)
		}
	}
	for name := range bs.onNode {
		bs.others.CountScaleDownBlock(name, 1)
	}
}

func (bs *Bookings) stageOf(b *booking) stage {
	switch {
	case b.terms == nil || bs.store.Passed(b.terms.End()):
		return void
	case bs.store.Queues.Leaf(b.queue()) == nil:
		return dormant
	case !bs.store.Passed(b.terms.Start.Time):
		return upcoming
	case !bs.store.Passed(b.lendsFreelyFrom()):
		return opening
	}
	return lending
}

func (bs *Bookings) nextEdge(b *booking) time.Time {
	future := bs.store.Future
	next := moment.Earliest(future(b.terms.Start.Time), future(b.lendsFreelyFrom()), b.terms.End())
	if b.lacking > 0 {
		next = moment.Earliest(next, future(b.searchAt))
	}
	return next
}

func (b *booking) queue() quota.Name { return quota.Name(b.terms.Queue) }

// touch has all that depends on a booking looked at again. Call it both before and after its nodes change.
func (bs *Bookings) touch(b *booking) {
	for _, name := range slices.Sorted(maps.Keys(b.gpus)) {
		bs.staleNodes.Insert(name)
		for _, p := range bs.membersOn(name) {
			bs.store.ReconcileSoon(p.Gang)
		}
	}
	bs.line.RulesChanged()
}

func (bs *Bookings) publish(b *booking) {
	status := v1alpha1.BookingStatus{Phase: v1alpha1.BookingRefused, ObservedGeneration: b.judged, Accepted: b.terms}
	if b.terms != nil {
		for _, name := range slices.Sorted(maps.Keys(b.gpus)) {
			status.Nodes = append(status.Nodes, v1alpha1.BookedNode{Name: string(name), GPUs: b.gpus[name]})
		}
		standing := explain.BookingStanding{Terms: b.terms, Nodes: len(b.gpus), Lacking: b.lacking, QueueMissing: b.stage == dormant}
		status.Phase, status.Reason, status.Message = standing.Render(bs.store.Now)
	}
	if b.refusal != nil && b.terms != nil {
		status.RefusedChange = new(v1alpha1.BookingRefusal(*b.refusal))
	}
	switch {
	case b.refusal == nil:
	case status.Reason == "":
		status.Reason, status.Message = b.refusal.Reason, b.refusal.Message
	default: // A refused change must not hide what the booking lacks.
		status.Message += "; " + b.refusal.Message
	}
	if !reflect.DeepEqual(status, b.published) {
		b.published = status
		bs.store.Emit(action.ReportBooking{Name: b.object.Name, UID: b.object.UID, Status: status})
	}
}

// Package timers is the engine's one heap of deadlines. It reads no clock: the time is passed in.
package timers

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// Heap has every timer that is set. Its zero value is ready to use.
type Heap struct {
	set     byDeadline
	created int
}

// Timer is one deadline. It is created unset.
type Timer struct {
	heap *Heap
	at   time.Time
	// index is the timer's place in the heap while it is set. serial orders timers that have the same deadline.
	index, serial int
	fire          func()
	wakes         func() bool
	// period is set for a timer that Fire sets again.
	period time.Duration
}

// New returns a timer whose owner asks whether it has expired, at the point in a Step where that matters.
func (h *Heap) New() *Timer {
	h.created++
	return &Timer{heap: h, serial: h.created}
}

// NewFunc returns a timer for which Fire calls the function.
func (h *Heap) NewFunc(fire func()) *Timer {
	t := h.New()
	t.fire = fire
	return t
}

// Every has Fire call the function at most once in each period. It is for forgetting what is old, so it never wakes the engine.
func (h *Heap) Every(period time.Duration, fire func()) {
	t := h.NewFunc(fire).WakeOnlyIf(func() bool { return false })
	t.period = period
	t.Set(time.Unix(0, 0))
}

// WakeOnlyIf keeps the timer from waking the engine while the condition is false. It still expires.
func (t *Timer) WakeOnlyIf(condition func() bool) *Timer {
	t.wakes = condition
	return t
}

// At is zero while the timer is unset.
func (t *Timer) At() time.Time { return t.at }

// Set replaces the deadline. The zero time unsets the timer.
func (t *Timer) Set(at time.Time) {
	before := t.at
	t.at = at
	switch {
	case at.Equal(before):
	case at.IsZero():
		heap.Remove(&t.heap.set, t.index)
	case before.IsZero():
		heap.Push(&t.heap.set, t)
	default:
		heap.Fix(&t.heap.set, t.index)
	}
}

// SetBy brings the deadline forward, if it is later or unset. It ignores the zero time.
func (t *Timer) SetBy(at time.Time) { t.Set(moment.Earliest(t.at, at)) }

// Stop unsets the timer.
func (t *Timer) Stop() { t.Set(time.Time{}) }

// Expired reports whether the timer is set, and its time has come. It stays so until it is stopped or set again.
func (t *Timer) Expired(now time.Time) bool { return !t.at.IsZero() && !t.at.After(now) }

// Fire stops each expired timer that has a function, and calls that, the earliest first.
func (h *Heap) Fire(now time.Time) {
	// Few timers expire in one Step, so the list usually stays on the stack.
	expired := h.expired(0, now, make([]*Timer, 0, 8))
	slices.SortFunc(expired, compare)
	for _, t := range expired {
		t.Stop()
		if t.period > 0 {
			t.Set(now.Add(t.period))
		}
		t.fire()
	}
}

func (h *Heap) expired(index int, now time.Time, found []*Timer) []*Timer {
	if index >= len(h.set) || !h.set[index].Expired(now) {
		return found
	}
	if h.set[index].fire != nil {
		found = append(found, h.set[index])
	}
	return h.expired(2*index+2, now, h.expired(2*index+1, now, found))
}

// Next is the first deadline for which the engine must wake, or zero.
func (h *Heap) Next() time.Time { return h.next(0) }

func (h *Heap) next(index int) time.Time {
	if index >= len(h.set) {
		return time.Time{}
	}
	if t := h.set[index]; t.wakes == nil || t.wakes() {
		return t.at
	}
	return moment.Earliest(h.next(2*index+1), h.next(2*index+2))
}

func compare(a, b *Timer) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.serial, b.serial)) }

// byDeadline implements heap.Interface.
type byDeadline []*Timer

func (b byDeadline) Len() int           { return len(b) }
func (b byDeadline) Less(i, j int) bool { return b[i].at.Before(b[j].at) }

func (b byDeadline) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].index, b[j].index = i, j
}

func (b *byDeadline) Push(item any) {
	t := item.(*Timer)
	t.index = len(*b)
	*b = append(*b, t)
}

func (b *byDeadline) Pop() any {
	last := len(*b) - 1
	t := (*b)[last]
	*b = slices.Delete(*b, last, last+1)
	return t
}

package harness

import (
	"cmp"
	"container/heap"
	"iter"
	"time"
)

// Schedule has the changes that a Cluster will make later. Those of one time come in the order in which they were added.
// Its zero value is empty.
type Schedule[Change any] struct {
	// Cancelled, if set, tells the changes that are no longer to be made. They are dropped, and do not stop the clock.
	Cancelled func(Change) bool

	entries entries[Change]
	added   int
}

// Add schedules a change.
func (s *Schedule[Change]) Add(at time.Time, change Change) {
	s.added++
	heap.Push(&s.entries, entry[Change]{at, s.added, change})
}

// Next is the time of the first change, or zero if there is none.
func (s *Schedule[Change]) Next() time.Time {
	for len(s.entries) > 0 && s.Cancelled != nil && s.Cancelled(s.entries[0].change) {
		heap.Pop(&s.entries)
	}
	if len(s.entries) == 0 {
		return time.Time{}
	}
	return s.entries[0].at
}

// TakeDue removes and yields the changes that are due by now, with any that are added meanwhile.
func (s *Schedule[Change]) TakeDue(now time.Time) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for next := s.Next(); !next.IsZero() && !next.After(now); next = s.Next() {
			first := s.entries[0].change
			heap.Pop(&s.entries)
			if !yield(first) {
				return
			}
		}
	}
}

type entry[Change any] struct {
	at     time.Time
	order  int
	change Change
}

// entries is a heap, soonest first.
type entries[Change any] []entry[Change]

func (e *entries[Change]) Len() int       { return len(*e) }
func (e *entries[Change]) Swap(i, j int)  { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }
func (e *entries[Change]) Push(added any) { *e = append(*e, added.(entry[Change])) }

func (e *entries[Change]) Less(i, j int) bool {
	a, b := &(*e)[i], &(*e)[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.order, b.order)) < 0
}

// Pop returns nothing, since to return the entry would allocate.
func (e *entries[Change]) Pop() any {
	*e = (*e)[:len(*e)-1]
	return nil
}

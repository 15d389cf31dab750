package estimate

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// An estimate is written again once it is off by a part of the wait that is left, and by at least so much.
const (
	tolerance      = 0.25
	leastTolerance = time.Minute
)

// object is equal for the gangs that share a Gang object.
type object struct {
	gang     workload.GangID
	workload types.UID
}

func objectOf(job *journal.Job) object {
	pod := job.Members[0].Pod
	if uid := pod.OutermostOwner().UID; job.ID.Lone != "" && uid != "" {
		return object{workload: uid}
	}
	return object{gang: job.ID}
}

// Changes returns up to that many estimates that are worth a write. Independent pods get that of the next to start.
// Queues take turns, and in each the gangs that have no estimate go first, and then those that start soonest.
func Changes(s *journal.Snapshot, starts Starts, most int) []event.Event {
	type change struct {
		journal.Waiter
		start *v1alpha1.ExpectedStart
		turn  int
	}
	bySoonest := func(a, b *change) int {
		if a.start == nil || b.start == nil {
			return cmp.Or(compareSet(b.start, a.start), compareJobs(a.Job, b.Job))
		}
		return cmp.Or(a.start.Median.Compare(b.start.Median.Time), compareJobs(a.Job, b.Job))
	}
	next := map[object]*change{}
	for _, w := range s.Waiting {
		c, key := &change{Waiter: w}, objectOf(w.Job)
		if start, known := starts[w.ID]; known {
			c.start = &start
		}
		if next[key] == nil || bySoonest(c, next[key]) < 0 {
			next[key] = c
		}
	}
	var changes []*change
	for _, c := range next {
		if differs(c.Shown, c.start, s.Now) {
			changes = append(changes, c)
		}
	}
	slices.SortFunc(changes, func(a, b *change) int { return cmp.Or(compareSet(a.Shown, b.Shown), bySoonest(a, b)) })
	turns := map[quota.Name]int{}
	for _, c := range changes {
		queue := c.Kind.Value().Queue
		c.turn, turns[queue] = turns[queue], turns[queue]+1
	}
	slices.SortStableFunc(changes, func(a, b *change) int { return cmp.Compare(a.turn, b.turn) })
	var events []event.Event
	for _, c := range changes[:min(most, len(changes))] {
		events = append(events, event.StartEstimated{Gang: c.ID, Start: c.start})
	}
	return events
}

// compareSet puts nil first.
func compareSet(a, b *v1alpha1.ExpectedStart) int {
	switch {
	case a == nil && b != nil:
		return -1
	case a != nil && b == nil:
		return 1
	}
	return 0
}

func differs(shown, latest *v1alpha1.ExpectedStart, now time.Time) bool {
	if shown == nil || latest == nil {
		return shown != latest
	}
	moved := func(was, is time.Time) bool {
		return was.Sub(is).Abs() > max(leastTolerance, time.Duration(tolerance*float64(is.Sub(now))))
	}
	return moved(shown.Median.Time, latest.Median.Time) || moved(shown.P90.Time, latest.P90.Time)
}

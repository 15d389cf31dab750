package estimate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// A forward run takes the first jobs of each line as they are. These say how many: a part of the first for each queue, within the others.
const (
	exactInAll            = 4096
	leastExact, mostExact = 16, 256
	// podsPerJob is how many pods of a gang cost a run about as much as one job does.
	podsPerJob = 8
)

// place is a waiting job's in its queue's line.
type place struct {
	journal.Waiter
	// turn counts the same user's jobs that are ahead. ahead is their GPUs, and its own.
	turn  int
	ahead currency.Milli
	// standsFor is how many jobs it is run in place of. It is 0 for one that is left out, which then goes by its proxy.
	standsFor int
	proxy     workload.GangID
}

// thinning keeps the cost of a run to the logarithm of a backlog, and its GPU time the same. After so many jobs it takes one
// in two, which then runs twice as long, and after as many again one in four.
type thinning struct{ exact, taken int }

// take returns how many jobs one with that many pods stands for, itself included.
func (t *thinning) take(pods int) (standsFor int) {
	standsFor = 1 << min(t.taken/t.exact, 30)
	t.taken += min(1+pods/podsPerJob, t.exact)
	return standsFor
}

// stretch is the time of that many jobs, one after another.
func stretch(d time.Duration, jobs int) time.Duration { return rescale(d, 1, time.Duration(jobs)) }

// exactJobs says for each queue how many jobs are taken as they are. It is at least as many as run, or their room would stand empty.
func exactJobs(s *journal.Snapshot, queuesWithWork int) func(quota.Name) int {
	running := map[quota.Name]int{}
	for _, job := range s.Running {
		running[job.Kind.Value().Queue]++
	}
	share := min(max(exactInAll/max(1, queuesWithWork), leastExact), mostExact)
	return func(queue quota.Name) int { return max(share, running[queue]) }
}

// lineUp returns each queue's line, in about the order in which its jobs will have their turns.
func lineUp(waiting []journal.Waiter) (lines [][]*place) {
	byQueue := map[quota.Name][]*place{}
	for _, w := range waiting {
		queue := w.Kind.Value().Queue
		byQueue[queue] = append(byQueue[queue], &place{Waiter: w})
	}
	byPriority := func(a, b *place) int { return cmp.Compare(b.Kind.Value().Priority, a.Kind.Value().Priority) }
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		line, last := byQueue[queue], map[quota.User]*place{}
		slices.SortFunc(line, func(a, b *place) int {
			return cmp.Or(byPriority(a, b), a.Submitted.Add(a.Setback).Compare(b.Submitted.Add(b.Setback)), compareJobs(a.Job, b.Job))
		})
		for _, p := range line {
			kind := p.Kind.Value()
			p.ahead = kind.GPUs
			if before := last[kind.User]; before != nil {
				p.turn, p.ahead = before.turn+1, before.ahead+kind.GPUs
			}
			last[kind.User] = p
		}
		slices.SortStableFunc(line, func(a, b *place) int { return cmp.Or(byPriority(a, b), cmp.Compare(a.turn, b.turn)) })
		lines = append(lines, line)
	}
	return lines
}

// thin decides which jobs of a line are run.
func thin(line []*place, exact int) {
	t := thinning{exact: exact}
	var last *place
	var skip int
	for _, p := range line {
		switch {
		case !p.RunningSince.IsZero(): // It has room, which it must keep.
			p.standsFor, p.proxy = 1, p.ID
		case skip > 0:
			p.proxy, skip = last.ID, skip-1
		default:
			p.standsFor, p.proxy = t.take(len(p.Members)), p.ID
			last, skip = p, p.standsFor-1
		}
	}
}

// compareJobs is a total order, with the older job first.
func compareJobs(a, b *journal.Job) int {
	if order := a.Submitted.Compare(b.Submitted); order != 0 {
		return order
	}
	x, y := &a.ID, &b.ID
	return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Scope, y.Scope), cmp.Compare(x.Lone, y.Lone))
}

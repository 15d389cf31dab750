package simulation

import (
	"context"
	"errors"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Goal is a bound on a percentile of waiting.
type Goal struct {
	Percentile float64
	Wait       trace.Seconds
}

// Plan is the smallest fleet that meets a goal or, if none does, the largest that was tried.
type Plan struct {
	Met   bool `json:"met"`
	Nodes int  `json:"nodes"`
	GPUs  int  `json:"gpus"`
	// WaitH is the goal's percentile on that fleet. It is nil if no job started.
	WaitH *float64 `json:"waitH"`
	// Stuck counts the jobs that are left waiting there, and so on a fleet of any size.
	Stuck int `json:"stuck"`
	// PeakAllocation is in percent. RunsOutFirst is empty if nothing was allocated.
	PeakAllocation map[Resource]float64 `json:"peakAllocation"`
	RunsOutFirst   Resource             `json:"runsOutFirst"`
}

const (
	// headroom is how far past the peak of demand a fleet may grow, for fragments and for teams that cannot borrow.
	headroom = 8
	// maxTrials at once settle three steps of the search. Each costs the memory of a run.
	maxTrials = 7
)

// PlanFor searches for the fewest nodes that meet a goal, and leave no job waiting that more nodes would start.
// given is the scenario's own outcome. It calls progress with the sizes that it is about to try.
func PlanFor(ctx context.Context, s Scenario, given *Outcome, goal Goal, progress func(nodes []int)) (*Plan, error) {
	if len(s.Fleet.Nodes) == 0 {
		return assess(s, given, goal), nil
	}
	search := search{given: len(s.Fleet.Nodes), largest: largest(s)}
	tryLargest := sync.OnceValues(func() (*Plan, error) { return trial(ctx, s.resized(search.largest), goal, false) })
	plans, metBy := map[int]*Plan{}, map[int]bool{}
	sizes, tried := []int{search.given}, []*Plan{assess(s, given, goal)}
	for {
		for i, plan := range tried {
			if plan.Met && plan.Stuck > 0 {
				best, err := tryLargest()
				if err != nil {
					return nil, err
				}
				plan.Met = plan.Stuck <= best.Stuck
			}
			plans[sizes[i]], metBy[sizes[i]] = plan, plan.Met
		}
		if size, done := search.next(metBy); done {
			return plans[size], nil
		}
		sizes = search.ahead(metBy, min(runtime.GOMAXPROCS(0), maxTrials))
		progress(sizes)
		tried = make([]*Plan, len(sizes))
		var trials errgroup.Group
		for i, size := range sizes {
			trials.Go(func() (err error) {
				if size == search.largest {
					tried[i], err = tryLargest()
				} else {
					tried[i], err = trial(ctx, s.resized(size), goal, true)
				}
				return err
			})
		}
		if err := trials.Wait(); err != nil {
			return nil, err
		}
	}
}

var errTooLate = errors.New("too many jobs have waited too long")

// trial, with stopEarly, gives up once the goal is lost: a fleet that is too small is the slowest to simulate.
func trial(ctx context.Context, scenario Scenario, goal Goal, stopEarly bool) (*Plan, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s, allowed := &simulation{Scenario: scenario, progress: func(int) {}}, len(scenario.Jobs)-rank(goal.Percentile, len(scenario.Jobs))
	s.waited = func(before, after trace.Seconds) {
		if stopEarly && before <= goal.Wait && after > goal.Wait {
			allowed--
			if allowed < 0 {
				cancel(errTooLate)
			}
		}
	}
	outcome, err := s.run(ctx)
	if errors.Is(err, errTooLate) {
		return &Plan{}, nil
	} else if err != nil {
		return nil, err
	}
	return assess(scenario, outcome, goal), nil
}

func assess(s Scenario, o *Outcome, goal Goal) *Plan {
	plan := &Plan{Nodes: len(s.Fleet.Nodes), GPUs: s.Fleet.GPUs()}
	if waits := sortedWaits(o); len(waits) > 0 {
		wait := waits[rank(goal.Percentile, len(waits))-1]
		plan.Met, plan.WaitH = wait <= goal.Wait, new(float64(wait)/hour)
	}
	for i := range o.Results {
		if o.Results[i].Obstacle != "" {
			plan.Stuck++
		}
	}
	plan.PeakAllocation, plan.RunsOutFirst = scarcity(s, o)
	return plan
}

// largest is where the search gives up.
func largest(s Scenario) int {
	fleets := 1.0
	for _, r := range resources {
		wanted := make([]change[int64], 0, 2*len(s.Jobs))
		for i := range s.Jobs {
			job := &s.Jobs[i]
			amount := r.request(job) * int64(job.Pods)
			// A job of no length needs its room too.
			wanted = append(wanted, change[int64]{job.Submit, amount}, change[int64]{job.Submit + max(job.Duration, 1), -amount})
		}
		if offered := r.offered(s.Fleet); offered > 0 {
			levels(wanted, func(sum int64, _ trace.Seconds) { fleets = max(fleets, float64(sum)/offered) })
		}
	}
	return int(min(math.Ceil(headroom*fleets*float64(len(s.Fleet.Nodes))), trace.MaxNodes))
}

// search doubles the given size until one meets the goal, and then bisects.
type search struct{ given, largest int }

// next is the size to try or, once done, the answer. Waiting does not always fall as nodes are added, so it looks only
// at the results on its own path, and the answer is the same however many sizes were tried at once.
func (s search) next(metBy map[int]bool) (size int, done bool) {
	tooFew, enough := 0, 0
	for size = s.given; enough != tooFew+1; {
		switch met, known := metBy[size]; {
		case !known:
			return size, false
		case met:
			enough = size
		case size == s.largest:
			return size, true
		default:
			tooFew = size
		}
		size = (tooFew + enough) / 2
		if enough == 0 {
			size = min(2*tooFew, s.largest)
		}
	}
	return enough, true
}

// ahead lists the next size, and then those that may follow it, up to count.
func (s search) ahead(metBy map[int]bool, count int) (sizes []int) {
	for futures := []map[int]bool{metBy}; len(futures) > 0 && len(sizes) < count; futures = futures[1:] {
		size, done := s.next(futures[0])
		if done || slices.Contains(sizes, size) {
			continue
		}
		sizes = append(sizes, size)
		for _, met := range []bool{false, true} {
			future := maps.Clone(futures[0])
			future[size], futures = met, append(futures, future)
		}
	}
	return sizes
}

// Package simulation drives the scheduler's engine, or a plain policy to compare it with, through a trace on a virtual clock.
//
// Binds and evictions take no time, and a controller replaces a lost pod at once. Of kube-scheduler's
// own filters there are only a job's products and the nodes' taints.
package simulation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Policy is who decides.
type Policy string

// All but Muster are baselines: they start a job whole, on the tightest nodes, and evict nothing.
const (
	Muster Policy = "muster"
	// Static gives each queue nodes of its own, on which it is Greedy.
	Static Policy = "static"
	// FIFO starts jobs strictly in order of submission.
	FIFO Policy = "fifo"
	// Greedy starts the oldest job that fits.
	Greedy Policy = "greedy"
)

// Scenario is what is simulated. Runs only read it, and so may share one.
type Scenario struct {
	Fleet *trace.Fleet
	// Jobs are in order of submission.
	Jobs   []trace.Job
	Queues []trace.Queue
	// Policy is Muster if it is empty.
	Policy Policy
	// Settings are the defaults if nil.
	Settings *arguments.Settings
	Faults   Faults
	Costs    Costs
	// ReportSaves has each job tell Muster when it last saved.
	ReportSaves bool
	// Drop refuses a job that cannot start on arrival.
	Drop bool
	// EstimateEvery has the start of one in so many of the jobs that wait estimated, under Muster. At 0 none is.
	EstimateEvery int
}

// Outcome is what became of a scenario.
type Outcome struct {
	// Results are in the order of the jobs.
	Results    []JobResult
	Placements []trace.Placement
	// End is when a job last arrived, started or stopped.
	End trace.Seconds

	// placed has the job of each placement.
	placed []int
	waits  []wait
	// estimates are in order of submission.
	estimates []estimated
	// faults counts those that began before the end.
	faults int
}

// wait is a time during which a job had no pod running.
type wait struct{ from, to trace.Seconds }

// JobResult is what became of one job.
type JobResult struct {
	// Start is when its first pod first ran, and End when its last was done. Either may be Forever.
	Start, End trace.Seconds
	// Waited is all the time before its last start during which none of its pods ran.
	Waited trace.Seconds
	// Evictions counts the times that the scheduler stopped any of its pods, and Interruptions those that a fault did.
	Evictions, Interruptions int
	Dropped                  bool
	// Obstacle is the scheduler's last message about a job that was dropped or is left waiting.
	Obstacle string
}

// MaxPods bounds the pods of all the jobs together.
const MaxPods = 5_000_000

// CheckSize refuses jobs past MaxPods.
func CheckSize(jobs []trace.Job) error {
	if pods := countPods(jobs); pods > MaxPods {
		return fmt.Errorf("the jobs have %d pods, and the limit is %d", pods, MaxPods)
	}
	return nil
}

func countPods(jobs []trace.Job) (pods int) {
	for i := range jobs {
		pods += jobs[i].Pods
	}
	return pods
}

func teamOf(job *trace.Job) string { return cmp.Or(job.Settings[keys.Queue], keys.DefaultQueue) }

// scheduler is a policy at work. It hears of all that happens at one moment before it is asked to step.
type scheduler interface {
	harness.Scheduler
	carryOut(actions []action.Action)

	submit(job int)
	// finish takes a pod that has done its work off its node.
	finish(p *pod)
	// fail takes every pod off a node that has gone down.
	fail(n *node)
	repair(n *node)
}

// maxIdle is how long the clock runs on with nothing to arrive or end, in case the engine has something planned.
const maxIdle = 48 * time.Hour

// simulation is a harness.Cluster in which the jobs of a trace arrive, run and end.
type simulation struct {
	Scenario
	Outcome
	*harness.Harness
	*cluster
	scheduler scheduler
	// sampler is nil unless starts are estimated.
	sampler *sampler

	// origin is the first submission, and lastChange when anything last happened to a pod or a node.
	origin     trace.Seconds
	lastChange time.Time

	states       []jobState
	completions  harness.Schedule[completion]
	faultChanges harness.Schedule[faultChange]
	leaves       *leaves
	// layoutChanged has the jobs whose pace may be out of date.
	layoutChanged []int
	// arrived counts the jobs that have been submitted, and unplaced their pods that wait for a node.
	arrived, unplaced int

	progress func(jobs int)
	// waited is told whenever a job's Waited grows, if it is set.
	waited func(before, after trace.Seconds)
}

// Run calls progress with the number of jobs that have arrived.
func Run(ctx context.Context, scenario Scenario, progress func(jobs int)) (*Outcome, error) {
	return (&simulation{Scenario: scenario, progress: progress}).run(ctx)
}

func (s *simulation) run(ctx context.Context) (*Outcome, error) {
	if err := s.prepare(); err != nil {
		return nil, err
	}
	goOn := func(next time.Time) bool {
		if s.sampler != nil {
			s.sampler.sample(ctx)
		}
		return s.unfinished(next)
	}
	if err := s.RunWhile(ctx, goOn); err != nil {
		return nil, err
	}
	return s.conclude(), nil
}

func (s *simulation) prepare() error {
	s.Results, s.states = make([]JobResult, len(s.Jobs)), make([]jobState, len(s.Jobs))
	s.Placements, s.placed = make([]trace.Placement, 0, len(s.Jobs)*5/4), make([]int, 0, len(s.Jobs)*5/4)
	if len(s.Jobs) > 0 {
		s.origin, s.End = s.Jobs[0].Submit, s.Jobs[len(s.Jobs)-1].Submit
	}
	fleet, events, err := newCluster(s.Scenario)
	if err != nil {
		return err
	}
	s.cluster, s.leaves = fleet, newLeaves(s.Fleet)
	if cmp.Or(s.Policy, Muster) == Muster {
		s.scheduler = newDriver(s)
	} else {
		s.scheduler, err = newBaseline(s)
	}
	s.Harness = harness.New(s.scheduler, s, epoch, harness.LimitFor(countPods(s.Jobs)))
	s.Send(events...)
	s.lastChange, s.completions.Cancelled = epoch, completion.cancelled
	s.scheduleFaults()
	return err
}

// BeforeStep submits the jobs, ends the runs, and fails and repairs the nodes that are due.
func (s *simulation) BeforeStep() error {
	now := s.Now()
	for ; s.arrived < len(s.Jobs) && !s.at(s.Jobs[s.arrived].Submit).After(now); s.arrived++ {
		s.arrive(s.arrived)
		s.scheduler.submit(s.arrived)
		s.progress(s.arrived + 1)
		s.lastChange = now
	}
	for c := range s.completions.TakeDue(now) {
		s.complete(c.pod)
		s.scheduler.finish(c.pod)
		s.lastChange = now
	}
	for c := range s.faultChanges.TakeDue(now) {
		s.applyFault(c)
		s.lastChange = now
	}
	return nil
}

// CarryOut leaves the actions to the policy.
func (s *simulation) CarryOut(actions []action.Action) {
	s.scheduler.carryOut(actions)
	s.updatePaces()
	if s.Pending() {
		s.lastChange = s.Now()
	}
}

// NextChange is when a job next arrives or ends, or a node fails or is repaired.
func (s *simulation) NextChange() time.Time {
	next := moment.Earliest(s.completions.Next(), s.faultChanges.Next())
	if s.arrived < len(s.Jobs) {
		return moment.Earliest(next, s.at(s.Jobs[s.arrived].Submit))
	}
	return next
}

// unfinished reports whether a job may yet arrive, start or end. Faults alone do not keep a run going,
// but a repair may be what a job waits for.
func (s *simulation) unfinished(time.Time) bool {
	jobsDue := s.arrived < len(s.Jobs) || !s.completions.Next().IsZero()
	awaitsRepair := s.unplaced > 0 && s.down > 0 && !s.faultChanges.Next().IsZero()
	wakesSoon := !s.Wake().IsZero() && s.Wake().Sub(s.lastChange) <= maxIdle
	return jobsDue || awaitsRepair || wakesSoon
}

// conclude leaves an obstacle only on the jobs that were dropped or have a pod waiting.
func (s *simulation) conclude() *Outcome {
	for i := range s.Results {
		switch result, state := &s.Results[i], &s.states[i]; {
		case result.Dropped:
		case state.unplaced == 0:
			result.Obstacle = ""
		default:
			result.Obstacle = cmp.Or(result.Obstacle, "no room for it came free")
			if state.running == 0 {
				s.waits = append(s.waits, wait{state.since, trace.Forever})
			}
		}
	}
	s.faults = s.countFaults()
	// A copy, so that the outcome does not keep the rest alive.
	return new(s.Outcome)
}

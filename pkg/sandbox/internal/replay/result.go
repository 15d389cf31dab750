package replay

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Result is a finished replay.
type Result struct {
	*record
	began time.Time
	took  time.Duration
	// lag is the most that a submission was late.
	lag time.Duration
}

// notableLag is more than one slow request explains.
const notableLag = 2 * time.Second

// check is a promise, and the ways in which the replay broke it.
type check struct {
	promise    string
	violations []string
}

func (r *Result) checks() []check {
	return []check{
		{"every job ran", r.unrun()},
		{"no GPU was booked twice", r.doubleBookings},
		{"no kubelet refused a pod", r.refusals},
		{"no gang was left partly bound", r.partlyBound()},
		{"no gang was partly evicted", r.partlyEvicted()},
		{"no job was evicted over and over", r.storms},
	}
}

// Passed reports whether every check holds.
func (r *Result) Passed() bool {
	return !slices.ContainsFunc(r.checks(), func(c check) bool { return len(c.violations) > 0 })
}

func (r *Result) unrun() (jobs []string) {
	for _, job := range r.jobs {
		switch {
		case job.obstacle != "":
			jobs = append(jobs, fmt.Sprintf("%s can never fit: %s", job.Name, job.obstacle))
		case job.settled():
		case job.Duration == trace.Forever && job.running > 0 && r.gangs[job.gang].placed >= job.gang.Size:
			// It runs, short only of elastic pods.
		case job.running == job.Pods:
			jobs = append(jobs, fmt.Sprintf("%s started and did not finish", job.Name))
		default:
			jobs = append(jobs, fmt.Sprintf("%s was left waiting: %s", job.Name, cmp.Or(job.waiting, "no scheduler said why")))
		}
	}
	return jobs
}

func (r *Result) partlyBound() (gangs []string) {
	seen := sets.New[*objects.Gang]()
	for _, job := range r.jobs {
		if placed := r.gangs[job.gang].placed; 0 < placed && placed < job.gang.Size && !seen.Has(job.gang) {
			seen.Insert(job.gang)
			gangs = append(gangs, fmt.Sprintf("the gang of %s has %d of its %d pods bound", job.Name, placed, job.gang.Size))
		}
	}
	return gangs
}

// Print writes the summary.
func (r *Result) Print(out io.Writer) {
	plan := r.plan
	fmt.Fprintf(out, "Replayed %s (%s) on %s (%s): %s in %s, at --speed %.10g.\n",
		explain.Count(len(r.jobs), "job"), explain.Count(plan.Pods(), "pod"), explain.Count(len(plan.nodes), "node"), explain.Count(plan.fleet.GPUs(), "GPU"),
		spell(plan.Speed.Trace(r.took)), r.took.Round(time.Second), plan.Speed)
	fmt.Fprint(out, "The nodes, GPUs and run times are simulated. The control plane and the scheduler are real.\n\n")
	for _, c := range r.checks() {
		if len(c.violations) == 0 {
			fmt.Fprintf(out, "  ok      %s\n", c.promise)
			continue
		}
		fmt.Fprintf(out, "  FAILED  %s\n", c.promise)
		printList(out, "            ", c.violations)
	}
	fmt.Fprintf(out, "\nAt the peak %d of %s were in use.\n", r.peakGPUs.Devices(), explain.Count(plan.fleet.GPUs(), "GPU"))
	r.printEvictions(out)
	r.printWaits(out)
	r.printSpread(out)
	plan.printUndeclared(out)
	plan.printShares(out)
}

func (r *Result) printWaits(out io.Writer) {
	var waits []time.Duration
	for _, job := range r.jobs {
		if runs := job.wholeRuns(); len(runs) > 0 {
			waits = append(waits, runs[0].start.Sub(r.plan.due(job.Job, r.began)))
		}
	}
	if len(waits) == 0 {
		return
	}
	slices.Sort(waits)
	both := func(wait time.Duration) string {
		return fmt.Sprintf("%s (%s real)", spell(r.plan.Speed.Trace(wait)), wait.Round(time.Millisecond))
	}
	fmt.Fprintf(out, "From submission to start: median %s, longest %s.\n", both(waits[len(waits)/2]), both(waits[len(waits)-1]))
	fmt.Fprintln(out, "Those waits include the control plane's own delays, which --speed magnifies.")
	if r.lag > notableLag {
		fmt.Fprintf(out, "The API server took submissions up to %s late. A lower --speed lets it keep up.\n", r.lag.Round(time.Second))
	}
}

func (r *Result) printSpread(out io.Writer) {
	if len(r.plan.levels) == 0 {
		return
	}
	level, spanning, tight := r.plan.levels[len(r.plan.levels)-1], 0, 0
	for _, job := range r.jobs {
		for _, run := range job.wholeRuns() {
			nodes, domains := sets.New[*nodeRecord](), sets.New[string]()
			for _, p := range run.pods {
				nodes.Insert(p.node)
				domains.Insert(r.plan.domain(p.node.object, level.Label))
			}
			if nodes.Len() > 1 {
				spanning++
				if domains.Len() == 1 && !domains.Has("") {
					tight++
				}
			}
		}
	}
	if spanning > 0 {
		fmt.Fprintf(out, "Of %s on more than one node, %d stayed under one %s.\n", explain.Count(spanning, "run"), tight, level.Column)
	}
}

package simulation

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// jobState is how a job stands.
type jobState struct {
	// pods are by rank. They are nil before it arrives and once it is done.
	pods                          []pod
	unplaced, running, unfinished int
	// since is when it last had no pod running, and interruptedAt when a fault last stopped one.
	since, interruptedAt trace.Seconds
}

// pod is one rank of a job, through all its replacements.
type pod struct {
	job, rank int
	work      work
	// ranBefore is set once it has been stopped. schedules counts the times that its completion has been set or called off.
	ranBefore bool
	schedules int
	// node is nil while it has none. A pod may have one and not run, while its gang is repaired.
	node *node
	gpus trace.GPUIndexes
	// row is its placement while it runs, or else stopped.
	row int

	// object is the pod as the engine knows it. fromPlugin is set if a device plugin gave it its GPUs.
	object     *workload.Pod
	fromPlugin bool
}

const stopped = -1

// completion is the end of a pod's work.
type completion struct {
	pod      *pod
	schedule int
}

// cancelled reports whether the pod has since been stopped, or has changed its pace.
func (c completion) cancelled() bool { return c.pod.schedules != c.schedule }

func (s *simulation) arrive(index int) {
	job := &s.Jobs[index]
	pods := make([]pod, job.Pods)
	for rank := range pods {
		pods[rank] = pod{job: index, rank: rank, row: stopped}
	}
	s.Results[index] = JobResult{Start: trace.Forever, End: trace.Forever}
	s.states[index] = jobState{pods: pods, unfinished: job.Pods, since: job.Submit, interruptedAt: trace.Forever}
	s.await(index, job.Pods)
}

// await adds to the pods of a job that wait for a node.
func (s *simulation) await(job, pods int) {
	s.states[job].unplaced += pods
	s.unplaced += pods
}

func (s *simulation) assign(p *pod, n *node, gpus trace.GPUIndexes) {
	p.node, p.gpus, n.pods = n, gpus, append(n.pods, p)
	s.await(p.job, -1)
}

func (s *simulation) unassign(p *pod) {
	at := slices.Index(p.node.pods, p)
	p.node.pods = slices.Delete(p.node.pods, at, at+1)
	p.node, p.gpus = nil, nil
}

// begin starts a run of a pod that has its node.
func (s *simulation) begin(p *pod) {
	job, state, result := &s.Jobs[p.job], &s.states[p.job], &s.Results[p.job]
	start := max(s.seconds(), state.since)
	state.running++
	if state.running == 1 && start > state.since {
		before := result.Waited
		result.Waited, s.waits = before+start-state.since, append(s.waits, wait{state.since, start})
		if s.waited != nil {
			s.waited(before, result.Waited)
		}
	}
	p.row, result.Start, s.End = len(s.Placements), min(result.Start, start), max(s.End, start)
	s.Placements = append(s.Placements, trace.Placement{Job: job.Name, Pod: p.rank, Node: p.node.Name, GPUs: p.gpus, Start: start, End: trace.Forever})
	s.placed = append(s.placed, p.job)
	p.work.from = start
	if p.ranBefore {
		p.work.from += s.Costs.Restart
	}
	s.scheduleCompletion(p)
	s.noteLayoutChange(p.job)
}

// stop ends a pod's run, which keeps the work that it has saved. It reports whether there was one.
func (s *simulation) stop(p *pod) bool {
	if p.row == stopped {
		return false
	}
	run, state := &s.Placements[p.row], &s.states[p.job]
	run.End = max(s.seconds(), run.Start)
	p.work, p.ranBefore, p.row = work{done: s.Costs.saved(p.work.doneAt(run.End))}, true, stopped
	p.schedules++
	s.noteLayoutChange(p.job)
	state.running--
	state.since, s.End = run.End, max(s.End, run.End)
	return true
}

func (s *simulation) complete(p *pod) {
	s.stop(p)
	state := &s.states[p.job]
	state.unfinished--
	if state.unfinished == 0 {
		s.Results[p.job].End, state.pods = state.since, nil
	}
}

// interrupt stops a pod for a fault. All that a job loses at one moment counts once.
func (s *simulation) interrupt(p *pod) {
	state, wasRunning := &s.states[p.job], s.stop(p)
	if wasRunning && state.interruptedAt != state.since {
		state.interruptedAt = state.since
		s.Results[p.job].Interruptions++
	}
}

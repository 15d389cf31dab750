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
	// left is the work that it has to do, and overhead the time that it takes to start again first.
	left, overhead trace.Seconds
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

// completion is the end of the run in a row of the placements.
type completion struct {
	pod *pod
	row int
}

// cancelled reports whether the run was stopped before it was done.
func (c completion) cancelled() bool { return c.pod.row != c.row }

func (s *simulation) arrive(index int) {
	job := &s.Jobs[index]
	pods := make([]pod, job.Pods)
	for rank := range pods {
		pods[rank] = pod{job: index, rank: rank, left: job.Duration, row: stopped}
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
	if p.left != trace.Forever {
		s.completions.Add(s.Now().Add(realTime.Real(p.overhead+p.left)), completion{p, p.row})
	}
}

// stop ends a pod's run, which keeps its progress. It reports whether there was one.
func (s *simulation) stop(p *pod) bool {
	if p.row == stopped {
		return false
	}
	run, state := &s.Placements[p.row], &s.states[p.job]
	run.End = max(s.seconds(), run.Start)
	p.left, p.overhead, p.row = p.left-max(0, run.End-run.Start-p.overhead), s.RestartCost, stopped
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

// Package replay submits a trace to a cluster as Jobs, and checks from the API server's events what became of them.
package replay

import (
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

const (
	// MaxPods bounds a replay, since the control plane keeps every Job and pod in memory.
	MaxPods = 100_000
	// podsPerSecond is a pace that two cores keep up with, leaving room for a trace's bursts.
	podsPerSecond = 15
	// leastSeconds keeps the control plane's delays small beside the jobs of a short trace.
	leastSeconds = 30
)

// Plan is a workload made ready for a fleet.
type Plan struct {
	Speed objects.Speed

	fleet *trace.Fleet
	nodes []*v1.Node
	// machines is in the order of the nodes, and zero for one without GPUs.
	machines   []hardware.Machine
	levels     objects.Levels
	jobs       []plannedJob
	queues     []trace.Queue
	namespaces objects.Namespaces
}

type plannedJob struct {
	*trace.Job
	objects.Route
	gang *objects.Gang
	// obstacle is why the job could not start even on an empty fleet. Such a job is not submitted.
	obstacle string
}

// NewPlan takes jobs in order of submission. A speed of zero is chosen from the trace.
func NewPlan(fleet *trace.Fleet, jobs []trace.Job, queues []trace.Queue, speed objects.Speed) *Plan {
	p := &Plan{Speed: speed, fleet: fleet, nodes: objects.Nodes(fleet), levels: objects.LevelsOf(fleet), queues: queues, namespaces: objects.NamespacesFor(jobs, queues)}
	for i := range fleet.Nodes {
		machine, _ := fleet.Nodes[i].Machine()
		p.machines = append(p.machines, machine)
	}
	routes := objects.Routes(fleet, jobs)
	for i, gang := range objects.Gangs(jobs) {
		p.jobs = append(p.jobs, plannedJob{Job: &jobs[i], Route: routes[i], gang: gang})
	}
	p.findObstacles()
	if speed == 0 {
		p.Speed = p.chooseSpeed()
	}
	return p
}

// Pods counts the pods of the jobs that will be submitted.
func (p *Plan) Pods() (total int) {
	for _, job := range p.jobs {
		if job.obstacle == "" {
			total += job.Pods
		}
	}
	return total
}

// origin is the trace's time when the replay begins.
func (p *Plan) origin() trace.Seconds {
	if len(p.jobs) == 0 {
		return 0
	}
	return p.jobs[0].Submit
}

// due is when a job is to be submitted, in a replay that began at a time.
func (p *Plan) due(job *trace.Job, began time.Time) time.Time {
	return began.Add(p.Speed.Real(job.Submit - p.origin()))
}

// span is a lower bound on the trace's length: no job ends before its own time, and the fleet must do all the work.
func (p *Plan) span() trace.Seconds {
	var span, work trace.Seconds
	for _, job := range p.jobs {
		if job.obstacle != "" {
			continue
		}
		since := job.Submit - p.origin()
		span = max(span, since)
		if job.Duration != trace.Forever {
			work += job.Duration * trace.Seconds(job.Pods) * trace.Seconds(job.cost()) / trace.Seconds(trace.GPU)
			span = max(span, since+job.Duration)
		}
	}
	return max(span, work/trace.Seconds(max(1, p.fleet.GPUs())))
}

func (p *Plan) chooseSpeed() objects.Speed {
	speed := float64(p.span()) / max(leastSeconds, float64(p.Pods())/podsPerSecond)
	// Two significant digits make a number that is easy to give again as --speed.
	speed, _ = strconv.ParseFloat(strconv.FormatFloat(speed, 'g', 2, 64), 64)
	return objects.Speed(max(1, speed))
}

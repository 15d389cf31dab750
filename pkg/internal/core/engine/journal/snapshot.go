package journal

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Snapshot is how the cluster stood at the last Step. The engine changes no part of it, so another goroutine may read it.
// Its lists are in no order.
type Snapshot struct {
	Now time.Time
	// Ended and Started are the jobs that have ended, and the attempts that have begun, since the last snapshot.
	Ended   []Record
	Started map[workload.GangID]time.Time
	// Waiting has the gangs in line that could start. Without any, nothing below is set.
	Waiting []Waiter
	// Running has the others that have nodes.
	Running []*Job
	Nodes   []Node

	Profiles   map[workload.Profile]policy.Profile
	Options    policy.Options
	Queues     []quota.Spec
	Bookings   []*v1alpha1.Booking
	Namespaces map[string]labels.Set
	// Paused is set while nothing may be evicted.
	Paused bool
	// PastUse and LastEnd are what a new engine cannot tell from pods and queues.
	PastUse map[quota.Account]float64
	LastEnd time.Time
}

// Job is a gang that waits or runs.
type Job struct {
	Record
	ID workload.GangID
	// Spec is the gang's. Its Size leaves out the members that have succeeded, and its TimeLimit what earlier attempts have used.
	Spec workload.Spec
	// RunningSince is zero while it has no nodes.
	RunningSince time.Time
	// Bound is the longest that this attempt will take, by its own word or its time limit, or else 0.
	Bound time.Duration
	// PreemptingPriority is below that of its Kind for a gang that was moved up in line, and may evict nobody for that.
	PreemptingPriority int32
	// Members has the placed ones first.
	Members []Member
}

// Member is one pod of a job.
type Member struct {
	// Pod is never changed, but the engine goes on using its Devices. A reader may only ask whether there are any.
	Pod     *workload.Pod
	GPUs    currency.Milli
	Product currency.Product
	// Node is empty while it waits.
	Node       types.NodeName
	Backfilled bool
}

// Waiter is a job in line.
type Waiter struct {
	*Job
	// Shown is the estimate that its Gang object has, or nil.
	Shown *v1alpha1.ExpectedStart
	// Wait is what its turns have shown, and ReservedSince when nodes were first reserved for it, if they were.
	Wait          state.Wait
	ReservedSince time.Time
	// Setback is how much younger it counts in line, and Submission what that comes from.
	Setback    time.Duration
	Submission queueing.Runs
	// Preempting is set while it waits for its victims to leave.
	Preempting bool
}

// Node is a node, less the room of other schedulers' pods and of failed GPUs.
type Node struct {
	event.NodeSet
	Free    capacity.Resources
	GPUs    currency.Milli
	Product currency.Product
	// HasDevices is set if DRA has any of those GPUs.
	HasDevices bool
}

// Snapshot visits every gang, but describes only those that have changed since the last one.
func (j *Journal) Snapshot() *Snapshot {
	store, parts := j.store, &j.parts
	s := &Snapshot{Now: store.Now, Ended: j.takeEnded(), Started: j.started}
	j.started = map[workload.GangID]time.Time{}
	var inLine int
	for _, line := range parts.Line.Queues() {
		inLine += len(line)
	}
	s.Waiting = make([]Waiter, 0, inLine) // To grow it would take longer than all the rest.
	for _, line := range parts.Line.Queues() {
		for _, g := range line {
			if j.waits(g) {
				s.Waiting = append(s.Waiting, Waiter{
					Job: j.describe(g, true), Shown: parts.Status.ExpectedStart(g), Wait: g.Wait, Setback: g.Turn.Setback, Submission: parts.Line.RunsOf(g),
					ReservedSince: parts.Reservations.Since(g), Preempting: g.Phase() == v1alpha1.GangPreempting,
				})
			}
		}
	}
	if len(s.Waiting) == 0 {
		return s
	}
	for g := range store.Gangs() {
		if len(g.Placed) > 0 && !j.waits(g) {
			s.Running = append(s.Running, j.describe(g, false))
		}
	}
	for _, object := range parts.Nodes.Objects() {
		s.Nodes = append(s.Nodes, j.describeNode(object))
	}
	s.Profiles, s.Options, s.Namespaces, s.Bookings = store.Profiles, store.Options, store.Namespaces(), parts.Bookings.Standing()
	s.Queues, s.PastUse, s.LastEnd, s.Paused = store.Queues.Specs(), store.Queues.PastUse(), parts.Placer.LastEnd(), parts.Disruption.Paused()
	return s
}

func (j *Journal) waits(g *state.Gang) bool {
	return j.parts.Line.Contains(g) && g.Wait.Possible && j.parts.Placer.Demand(g) != nil
}

func (j *Journal) describe(g *state.Gang, waits bool) *Job {
	r := gangRecords.Of(g)
	if r.job != nil && waits == (len(r.job.Members) > len(g.Placed)) {
		return r.job
	}
	job := &Job{Record: r.Record, ID: g.ID, Spec: g.Spec, RunningSince: r.runningSince, Members: placedMembers(g)}
	job.Bound = g.Runtime(g.Placed)
	if waits {
		demand := j.parts.Placer.Demand(g)
		for _, m := range slices.Concat(demand.Pods, demand.Spare) {
			job.Members = append(job.Members, Member{Pod: m.Pod, GPUs: m.GPUs, Product: productOf(m.Pod)})
		}
	}
	if len(g.Placed) == 0 {
		job.Kind, job.Declared, job.Bound = kindOf(g, job.Members), g.Spec.Runtime.Duration, g.Runtime(g.Pending)
	}
	job.PreemptingPriority = job.Kind.Value().Priority
	if waits && len(g.Placed) == 0 {
		job.PreemptingPriority = min(job.PreemptingPriority, g.PreemptingPriority())
	}
	job.Spec.Size = min(len(job.Members), max(1, g.Spec.Size-g.Present.Total()+len(g.Placed)))
	job.Spec.TimeLimit.Duration = g.TimeLimit.Total - g.TimeLimit.Used
	r.job = job
	return job
}

func placedMembers(g *state.Gang) []Member {
	members := make([]Member, len(g.Placed))
	for i, p := range g.Placed {
		members[i] = Member{p.Info, p.GPUs, productOf(p.Info), p.Node, p.Backfilled}
	}
	return members
}

func productOf(pod *workload.Pod) currency.Product {
	if pod.Devices == nil {
		return pod.Product
	}
	return cmp.Or(pod.Product, pod.Devices.Product())
}

func (j *Journal) describeNode(object *event.NodeSet) Node {
	emptied := j.store.Emptied.Node(object.Name)
	n := Node{NodeSet: *object, Free: maps.Clone(emptied.Free), GPUs: emptied.PriceList.Worth(emptied.Free), Product: emptied.Product()}
	n.Labels = emptied.Labels
	emptied.Site().Local.EachFree(func(free currency.Milli) { n.GPUs, n.HasDevices = n.GPUs+free, true })
	return n
}

package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// report emits the figures of the queues and the GPUs, where that is due.
func (e *Engine) report() {
	e.store.ReportQueues(e.line.Length)
	e.reportGPUs()
}

func (e *Engine) reportGPUs() {
	failuresChanged, underuseChanged := e.nodes.TakeCountsChanged(), e.idle.TakeCountsChanged()
	if failuresChanged || underuseChanged {
		report := action.ReportGPUs{Underused: e.idle.CountUnderused()}
		e.nodes.CountFailures(&report)
		e.store.Emit(report)
	}
}

// Figures is how the cluster stood at the last Step. The engine keeps no part of it.
type Figures struct {
	Capacity quota.Products
	// Queues has the queues that exist. Allocated and Holdings may name others.
	Queues    map[quota.Name]*QueueFigures
	Allocated map[quota.Name]quota.Products
	// Holdings has an entry for each pod that is charged for GPUs.
	Holdings []Holding
	// Unqueued counts the gangs that have pods to place and are not in line.
	Unqueued int
	// ReportsDue has, for each node with an agent, when its last word stops being believed.
	ReportsDue map[types.NodeName]time.Time
}

// QueueFigures adds a queue's line to its shares.
type QueueFigures struct {
	quota.Figures
	Gangs int
	// Effort is what has been charged to the queue so far.
	Effort time.Duration
	// Since is the age of the oldest gang that could start and has not. OwedBy is the first deadline for quota to come back.
	Since, OwedBy time.Time
}

// Holding is the GPUs of one pod.
type Holding struct {
	Node  types.NodeName
	Queue quota.Name
	GPUs  currency.Milli
	// Utilization is in percent, and nil where no agent vouches for one.
	Utilization *int
	Idle        bool
}

// Figures visits every pod, so it is not for every Step.
func (e *Engine) Figures() *Figures {
	queues := e.store.Queues
	f := &Figures{
		Capacity: queues.Capacity(), Allocated: queues.Allocated(), Queues: map[quota.Name]*QueueFigures{},
		Holdings: make([]Holding, 0, e.store.PodCount()), ReportsDue: e.nodes.ReportsDue(),
	}
	for name, figures := range queues.Figures() {
		f.Queues[name] = &QueueFigures{Figures: figures, Gangs: e.line.Length(name), Effort: e.line.Charged(name)}
	}
	for g := range e.store.Gangs() {
		switch q := f.Queues[g.Queue]; {
		case len(g.Pending) == 0:
		case !e.line.Contains(g) || q == nil:
			f.Unqueued++
		case g.Wait.Possible && !g.Turn.Surplus && !g.Turn.Repair:
			q.Since, q.OwedBy = moment.Earliest(q.Since, g.WaitingSince()), moment.Earliest(q.OwedBy, e.store.QuotaDueAt(g))
		}
	}
	for p := range e.store.Pods() {
		if p.GPUs > 0 {
			a := e.nodes.ActivityOf(p)
			f.Holdings = append(f.Holdings, Holding{p.Node, p.Bill.Queue, p.GPUs, a.Utilization, a.Activity == v1alpha1.Idle})
		}
	}
	return f
}

// GPUsOf returns where a pod is charged, and for how many GPUs. They are 0 for a pod that is unknown or waits.
func (e *Engine) GPUsOf(uid types.UID) (types.NodeName, currency.Milli) {
	if p := e.store.Pod(uid); p != nil {
		return p.Node, p.GPUs
	}
	return "", 0
}

// HasQueue reports whether a queue exists. Pods may name any.
func (e *Engine) HasQueue(name quota.Name) bool { return e.store.Queues.Exists(name) }

package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// Figures is how the cluster stood at the last Step. The engine keeps no part of it.
type Figures struct {
	Capacity share.Products
	// Queues has the queues that exist. Allocated and Holdings may name others.
	Queues    map[share.Name]*QueueFigures
	Allocated map[share.Name]share.Products
	// Holdings has an entry for each pod that is charged for GPUs.
	Holdings []Holding
	// Unqueued counts the gangs that have pods to place and are not in line.
	Unqueued int
	// ReportsDue has, for each node with an agent, when its last word stops being believed.
	ReportsDue map[types.NodeName]time.Time
}

// QueueFigures adds a queue's line to its shares.
type QueueFigures struct {
	share.Figures
	Gangs int
	// Effort is what has been charged to the queue so far.
	Effort time.Duration
	// Since is the age of the oldest gang that could start and has not. OwedBy is the first deadline for quota to come back.
	Since, OwedBy time.Time
}

// Holding is the GPUs of one pod.
type Holding struct {
	Node  types.NodeName
	Queue share.Name
	GPUs  currency.Milli
	// Utilization is in percent, and nil where no agent vouches for one.
	Utilization *int
	Idle        bool
}

// Figures visits every pod, so it is not for every Step.
func (e *Engine) Figures() *Figures {
	f := &Figures{
		Capacity: e.tree.Capacity(), Allocated: e.tree.Allocated(), Queues: map[share.Name]*QueueFigures{},
		Holdings: make([]Holding, 0, len(e.pods)), ReportsDue: map[types.NodeName]time.Time{},
	}
	for name, figures := range e.tree.Figures() {
		f.Queues[name] = &QueueFigures{Figures: figures, Gangs: e.line.length(name)}
		if lane := e.line.lanes[name]; lane != nil {
			f.Queues[name].Effort = lane.charged
		}
	}
	for _, g := range e.gangs {
		switch q := f.Queues[g.queue]; {
		case len(g.candidates) == 0:
		case g.lane == nil || q == nil:
			f.Unqueued++
		case g.possible && !g.turn.surplus && !g.turn.repair:
			q.Since, q.OwedBy = earliest(q.Since, g.waitingSince()), earliest(q.OwedBy, e.dueAt(g))
		}
	}
	for _, p := range e.pods {
		if p.gpus > 0 {
			s := e.sight(p)
			f.Holdings = append(f.Holdings, Holding{p.node, p.bill.queue, p.gpus, s.Utilization, s.Activity == v1alpha1.Idle})
		}
	}
	for name, m := range e.machines {
		if m.node != nil && !m.believedUntil.IsZero() {
			f.ReportsDue[name] = m.believedUntil
		}
	}
	return f
}

// GPUsOf returns where a pod is charged, and for how many GPUs. They are 0 for a pod that is unknown or waits.
func (e *Engine) GPUsOf(uid types.UID) (types.NodeName, currency.Milli) {
	if p := e.pods[uid]; p != nil {
		return p.node, p.gpus
	}
	return "", 0
}

// HasQueue reports whether a queue exists. Pods may name any.
func (e *Engine) HasQueue(name share.Name) bool { return e.tree.Exists(name) }

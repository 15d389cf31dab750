// Package overview shows how a cluster stands, for the command line and the dashboard.
//
// What the scheduler has decided comes from what it publishes: Gang objects, the status of Queues and Bookings, and the quarantine on GPUNodes.
// Pods and nodes add only where work runs, and the agents how hard.
//
// It does no I/O. What could not be read comes out as unknown, never as zero. Names and messages are users' text, unescaped.
package overview

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Overview is a cluster at one moment.
type Overview struct {
	Time      time.Time `json:"time"`
	Scheduler Scheduler `json:"scheduler"`
	Capacity  GPUs      `json:"capacity"`
	Usage     Usage     `json:"usage"`
	// Levels are those of the fabric, widest first.
	Levels []fabric.Key `json:"levels"`
	// Nodes are those that have GPUs or may have, in order of path and name.
	Nodes []Node `json:"nodes"`
	// Queues has each queue before those below it, and siblings in order of name.
	Queues []Queue `json:"queues"`
	// HomeQueue is where the work of the one namespace that was read goes, unless it names a queue. It is empty if that is unknown.
	HomeQueue quota.Name `json:"homeQueue,omitempty"`
	// Bookings are those that are not over, and those that were lately refused, earliest first.
	Bookings []Booking `json:"bookings,omitempty"`
	// Gangs are in order of namespace and name. They include those that ended days ago.
	Gangs []Gang `json:"gangs"`
	// Unreported is empty if the Gang objects could not be read.
	Unreported []UnreportedPod `json:"unreported,omitempty"`
	// Profiles are the scheduler names that are known to be Muster's.
	Profiles sets.Set[string] `json:"-"`
	// Evictions has the latest first. They reach back for RecentEvictions.
	Evictions []Eviction `json:"evictions"`
	Gaps      []Gap      `json:"gaps,omitempty"`
}

// Scheduler is what its lease says.
type Scheduler struct {
	State   Leadership `json:"state"`
	Leader  string     `json:"leader,omitempty"`
	Renewed time.Time  `json:"renewed,omitzero"`
	// EvictionsPaused is false too if the namespace kube-system could not be read.
	EvictionsPaused bool `json:"evictionsPaused,omitempty"`
}

// Leadership says whether a scheduler is at work.
type Leadership string

// The states of leadership.
const (
	Leading Leadership = "Leading"
	// NoLeader means that the lease has run out, or has been given up.
	NoLeader Leadership = "NoLeader"
	// NoLease means that Muster has never run, or runs without leader election or under another lease.
	NoLease       Leadership = "NoLease"
	LeaderUnknown Leadership = "Unknown"
)

// Node is one machine.
type Node struct {
	Name types.NodeName `json:"name"`
	// Path has its domain at each of the levels. It is empty at a level whose label the node lacks.
	Path     []string          `json:"path"`
	Labels   map[string]string `json:"-"`
	Product  currency.Product  `json:"product,omitempty"`
	Ready    bool              `json:"ready"`
	Cordoned bool              `json:"cordoned,omitempty"`
	// Closed is set if the scheduler gives it no GPU work, because its kubelet might hand out a failed GPU.
	Closed bool `json:"closed,omitempty"`
	// Taints keep pods off it, and are written as kubectl takes them. Those that only repeat Ready or Cordoned are left out.
	Taints []string `json:"taints,omitempty"`
	// Tainted is set if one of them is neither Muster's own, nor the usual one that keeps a GPU node for pods that ask for GPUs.
	Tainted bool `json:"tainted,omitempty"`
	// DrainAt and DrainUntil are its maintenance window, unless that is over. Draining is set once it has begun.
	// For a drain that began at once, DrainAt is maintenance.AtOnce.
	DrainAt    time.Time `json:"drainAt,omitzero"`
	DrainUntil time.Time `json:"drainUntil,omitzero"`
	Draining   bool      `json:"draining,omitempty"`
	Agent      Agent     `json:"agent"`
	// Capacity is what the node offers, which a device plugin lowers when a GPU fails.
	Capacity GPUs `json:"capacity"`
	// Free is what new pods could get. It is 0 on a node that takes no new work.
	Free  GPUs        `json:"free"`
	Usage Usage       `json:"usage"`
	Pods  []PlacedPod `json:"holders,omitempty"`
	GPUs  []GPU       `json:"gpus,omitempty"`
}

// Agent says how far a node's GPUNode can be believed.
type Agent string

// The states of an agent.
const (
	Reporting Agent = "Reporting"
	// Silent means that two heartbeats are overdue. Utilisation is then unknown, and after 15 minutes health is too.
	Silent       Agent = "Silent"
	NoAgent      Agent = "None"
	AgentUnknown Agent = "Unknown"
)

// PlacedPod is a pod that has GPUs.
type PlacedPod struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Gang is empty for another scheduler's pod, and Queue if it is unknown.
	Gang     string            `json:"gang,omitempty"`
	Queue    quota.Name        `json:"queue,omitempty"`
	Usage    Usage             `json:"usage"`
	Activity v1alpha1.Activity `json:"activity,omitempty"`
}

// GPU is one physical GPU. Only an agent knows which pod has which: without its word, pods fill the GPUs in order.
type GPU struct {
	Index int `json:"index"`
	// Health has no State if it is unknown.
	Health    v1alpha1.Health `json:"health,omitzero"`
	Allocated GPUs            `json:"allocated"`
	// Quarantined is set on a failed GPU that the scheduler gives no work.
	Quarantined bool `json:"quarantined,omitempty"`
	// Pods are indexes into the node's.
	Pods []int `json:"holders,omitempty"`
	// Utilization is in percent, and nil if the GPU is free or not measured. An agent reports one mean for all the GPUs of a pod.
	Utilization *int `json:"utilization,omitempty"`
}

// Queue is a team's standing in GPUs, with the queues below it.
type Queue struct {
	Name quota.Name `json:"name"`
	// Parent is empty, and Depth 0, for a queue at the top, and for one whose parent is missing or in a cycle.
	Parent quota.Name `json:"parent,omitempty"`
	Depth  int        `json:"depth"`
	// State is the reason of its Valid condition, or one of the constants. Message goes with it.
	State   QueueState `json:"state"`
	Message string     `json:"message,omitempty"`
	// Object is nil unless the queue is declared.
	Object *v1alpha1.Queue `json:"-"`
	// Limit is as it is written, so it may be a percentage. It is empty for none.
	Limit       v1alpha1.Amount `json:"limit,omitempty"`
	Weight      int64           `json:"weight,omitempty"`
	Quota       GPUs            `json:"quota"`
	Entitlement GPUs            `json:"entitlement"`
	Usage       Usage           `json:"usage"`
	Borrowed    GPUs            `json:"borrowed"`
	// Waiting and WaitingGangs are as in the Queue's status. The count is nil if it is unknown.
	Waiting      GPUs `json:"waiting"`
	WaitingGangs *int `json:"waitingGangs"`
	// Ineligible is what pods ask for that cannot start however much room there is, as in a gang that is incomplete or too large.
	Ineligible GPUs `json:"ineligible"`
	// HeldBy is the nearest queue that is on hold, of this one and those above it.
	HeldBy quota.Name `json:"heldBy,omitempty"`
	// PerUserLimit, Budget and Bookings are its own. Those of the queues above apply too.
	PerUserLimit map[v1alpha1.Resource]v1alpha1.Amount `json:"perUserLimit,omitempty"`
	Budget       *Budget                               `json:"budget,omitempty"`
	Bookings     []Booking                             `json:"bookings,omitempty"`
}

// QueueState says whether a queue works as its spec intends.
type QueueState string

// The states that no Queue's condition gives.
const (
	// Implicit is the queue default while it is not declared. The scheduler then publishes no entitlement for it.
	Implicit QueueState = "Implicit"
	// Missing is a queue that pods name, and that does not exist.
	Missing QueueState = "Missing"
	// Unreported is a queue whose status the scheduler has yet to write.
	Unreported   QueueState = "Unreported"
	QueueUnknown QueueState = "Unknown"
)

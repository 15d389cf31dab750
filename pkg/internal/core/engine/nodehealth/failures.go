package nodehealth

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

const (
	firstBackOff, longestBackOff = 30 * time.Second, 30 * time.Minute
	// forgetAfter is how long a failure counts against a node. It outlasts longestBackOff, so that a back-off can keep growing.
	forgetAfter = time.Hour
	// After failing so many workloads in a row, a node is the last choice of others too; and after rejecting so many, it is closed.
	avoidAfter, closeAfter = 2, 3
)

// Workload is the same for a pod and its replacements.
type Workload struct {
	Namespace, Name string
}

// Cause is how a node failed a pod. Each points more at the node than the one before.
type Cause int

const (
	// NotStarted is a pod whose containers did not run. That is more often the pod's fault, so it closes no node.
	NotStarted Cause = iota
	// Rejected is a kubelet's refusal for something that the pod asks.
	Rejected
	// RejectedByFault is a kubelet's refusal to deliver what its node offers.
	RejectedByFault
)

// Failures remembers which nodes have failed which workloads.
//
// A tenant can make its own pods fail anywhere. So one namespace's failures count for the others only if the node is at fault.
type Failures struct {
	nodes map[types.NodeName]*history
	// dueAt is when a back-off next ends or a failure is forgotten.
	dueAt time.Time
}

type history struct {
	workloads map[Workload]*failure
	// closed keeps every workload off the node.
	closed backOff
	// goodAt is when the last pod that has run on the node was bound. Only later failures are in a row.
	goodAt time.Time
}

// failure is a workload's latest on a node.
type failure struct {
	cause Cause
	at    time.Time
	// rejections counts the back-offs so far.
	rejections int
	backOff
}

type backOff struct {
	length time.Duration
	until  time.Time
}

// standsAt reports whether a failure at that time is covered already, as are those of the pods that were placed together.
func (b *backOff) standsAt(at time.Time) bool { return b.until.After(at) }

func (b *backOff) double(at time.Time) {
	b.length = min(max(2*b.length, firstBackOff), longestBackOff)
	b.until = at.Add(b.length)
}

// NewFailures returns a record with none.
func NewFailures() *Failures { return &Failures{nodes: map[types.NodeName]*history{}} }

// Add records a failure. If that closes the node to every workload, it returns until when.
func (f *Failures) Add(now, at time.Time, node types.NodeName, workload Workload, cause Cause) (closedUntil time.Time) {
	at = moment.Earliest(at, now)
	if now.Sub(at) >= forgetAfter {
		return time.Time{}
	}
	if f.nodes[node] == nil {
		f.nodes[node] = &history{workloads: map[Workload]*failure{}}
	}
	h := f.nodes[node]
	if h.workloads[workload] == nil {
		h.workloads[workload] = &failure{}
	}
	latest := h.workloads[workload]
	if at.Before(latest.at) {
		return time.Time{}
	}
	latest.cause, latest.at, f.dueAt = cause, at, now
	if cause == NotStarted {
		return time.Time{}
	}
	if !latest.standsAt(at) {
		latest.rejections++
		latest.double(at)
	}
	if h.closed.standsAt(at) || !h.failsEverybody(closeAfter, Rejected) {
		return time.Time{}
	}
	h.closed.double(at)
	if !h.closed.standsAt(now) {
		return time.Time{}
	}
	return h.closed.until
}

// inARow counts, by namespace, the workloads that the node has failed with that cause or a graver one, since a pod last ran there.
func (h *history) inARow(least Cause) (byNamespace map[string]int, total int) {
	byNamespace = map[string]int{}
	for workload, f := range h.workloads {
		if f.cause >= least && !f.at.Before(h.goodAt) {
			byNamespace[workload.Namespace]++
			total++
		}
	}
	return byNamespace, total
}

// failsEverybody reports whether the node has failed that many workloads in a row, in a way that no one tenant could bring about.
func (h *history) failsEverybody(workloads int, least Cause) bool {
	byNamespace, total := h.inARow(least)
	_, faults := h.inARow(RejectedByFault)
	return faults >= workloads || total >= workloads && len(byNamespace) > 1
}

// Rejections counts the workload's attempts that kubelets have rejected, on any node, and gives the time of the last.
func (f *Failures) Rejections(workload Workload) (count int, last time.Time) {
	for _, h := range f.nodes {
		if latest := h.workloads[workload]; latest != nil && latest.rejections > 0 {
			count += latest.rejections
			if latest.at.After(last) {
				last = latest.at
			}
		}
	}
	return count, last
}

// Started records that a pod which was bound at that time runs. The node's failures before then are no longer in a row.
func (f *Failures) Started(node types.NodeName, bound time.Time) {
	if h := f.nodes[node]; h != nil && bound.After(h.goodAt) {
		h.goodAt = bound
	}
}

// Advance forgets what is old. It reports whether any node may now be open to a workload that it was closed to.
func (f *Failures) Advance(now time.Time) (changed bool) {
	if f.dueAt.IsZero() || f.dueAt.After(now) {
		return false
	}
	f.dueAt = time.Time{}
	wakeAt := func(t time.Time) {
		if t.After(now) {
			f.dueAt = moment.Earliest(f.dueAt, t)
		}
	}
	for node, h := range f.nodes {
		maps.DeleteFunc(h.workloads, func(_ Workload, latest *failure) bool { return now.Sub(latest.at) >= forgetAfter })
		if len(h.workloads) == 0 {
			delete(f.nodes, node)
			continue
		}
		wakeAt(h.closed.until)
		for _, latest := range h.workloads {
			wakeAt(latest.until)
			wakeAt(latest.at.Add(forgetAfter))
		}
	}
	return true
}

// Next is when Advance is due, or zero.
func (f *Failures) Next() time.Time { return f.dueAt }

// Any reports whether any failure is remembered.
func (f *Failures) Any() bool { return len(f.nodes) > 0 }

// Closed reports whether the node takes no pod at all for now.
func (f *Failures) Closed(now time.Time, node types.NodeName) bool {
	h := f.nodes[node]
	return h != nil && h.closed.until.After(now)
}

// ClosedTo reports whether the node has rejected the workload too lately to get another of its pods.
func (f *Failures) ClosedTo(now time.Time, node types.NodeName, workload Workload) bool {
	h := f.nodes[node]
	return h != nil && h.workloads[workload] != nil && h.workloads[workload].until.After(now)
}

// Avoided lists the nodes that the workload should get only if it fits nowhere else.
func (f *Failures) Avoided(workload Workload) (nodes []types.NodeName) {
	for node, h := range f.nodes {
		byNamespace, _ := h.inARow(NotStarted)
		if h.workloads[workload] != nil || byNamespace[workload.Namespace] >= avoidAfter || h.failsEverybody(avoidAfter, NotStarted) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

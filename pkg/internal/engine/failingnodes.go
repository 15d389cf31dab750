package engine

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// workloadOf names what a pod has in common with its replacements.
func workloadOf(p *workload.Pod) nodehealth.Workload {
	l := lineageOf(p)
	return nodehealth.Workload{Namespace: p.Namespace, Name: l.gang.Name + "/" + string(l.gang.Scope) + "/" + string(l.owner)}
}

func (e *Engine) podRejected(news PodRejected) {
	cause := nodehealth.Rejected
	if news.NodesFault() {
		cause = nodehealth.RejectedByFault
	}
	e.podFailed(podFailure{pod: news.Pod, reason: reasons.StartTimeout, cause: fmt.Sprintf("node %s rejected pod %s with %s", news.Pod.Node, news.Pod.Name, news.Reason)})
	until := e.failures.Add(e.now, news.At, news.Pod.Node, workloadOf(news.Pod), cause)
	if !until.IsZero() {
		e.actions = append(e.actions, NodeNews{news.Pod.Node, reasons.NodeBackOff, fmt.Sprintf(
			"The kubelet has rejected the pods of several workloads in a row, the last with %s, so Muster places none here until %s", news.Reason, until.UTC().Format(time.RFC3339))})
	}
}

// healthObjection keeps a pod off a node that would not run it, whatever the pod tolerates.
func (e *Engine) healthObjection(p *workload.Pod, node types.NodeName) *planner.Objection {
	switch {
	case e.outages.State(node).Silent():
		return &planner.Objection{General: true, Reason: "node(s) were unreachable"}
	case !e.failures.Any():
		return nil
	case e.failures.Closed(e.now, node):
		return &planner.Objection{General: true, Reason: "node(s) were backed off after rejecting several workloads"}
	case e.failures.ClosedTo(e.now, node, workloadOf(p)):
		return &planner.Objection{Reason: "node(s) were backed off after rejecting one of its pods"}
	}
	return nil
}

// avoided has the nodes that the gang gets only if it fits nowhere else.
func (e *Engine) avoided(g *gang) sets.Set[types.NodeName] {
	if !e.failures.Any() {
		return g.avoid
	}
	return g.avoid.Clone().Insert(e.failures.Avoided(workloadOf(g.candidates[0].Pod))...)
}

func (e *Engine) advanceFailures() {
	changed := e.failures.Advance(e.now)
	if !changed {
		return
	}
	// A back-off is no lasting rule, so quotes and crowds stand.
	e.roomGrew()
	e.reportSoon()
	closed := func(a planner.Assignment) bool { return e.healthObjection(a.Pod, a.Node) != nil }
	for _, lane := range e.line.lanes {
		if g := lane.head; g != nil && (g.reservation == nil || slices.ContainsFunc(g.reservation.assignments, closed)) {
			e.replanSoon(refreshAfter)
		}
	}
}

// rejectedUntil is when a workload that kubelets keep rejecting may evict again. Otherwise it would clear one node after another.
func (e *Engine) rejectedUntil(p *workload.Pod) time.Time {
	const toleratedRejections = 2
	if !e.failures.Any() {
		return time.Time{}
	}
	count, last := e.failures.Rejections(workloadOf(p))
	if count <= toleratedRejections {
		return time.Time{}
	}
	return last.Add(doubled(shortestBan, count-toleratedRejections-1, 3*shortestBan))
}

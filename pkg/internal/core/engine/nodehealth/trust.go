package nodehealth

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file applies Outages and Failures, which know nothing of pods or gangs.

// Advance acts on what time alone has changed. It reports whether a node may have been opened or closed by a back-off.
func (ns *Nodes) Advance() (backOffsChanged bool) {
	ns.advanceWindows()
	changed := ns.outages.Advance(ns.store.Now, func(name types.NodeName) bool { return ns.byName[name].size > 0 })
	for _, name := range changed {
		ns.reconcileGangsOn(name)
		if ns.outages.State(name) == UnreachableWithMany {
			ns.store.Emit(action.AboutNode(explain.ManyNodesSilent(name)))
		}
	}
	if len(changed) > 0 {
		ns.line.RulesChanged()
	}
	backOffsChanged = ns.failures.Advance(ns.store.Now)
	if backOffsChanged { // A back-off is no lasting rule, so estimates and equivalence classes stand.
		ns.line.RoomGrew()
		ns.store.ReportQueuesSoon()
	}
	ns.advance.Set(moment.Earliest(ns.outages.Next(), ns.failures.Next()))
	return backOffsChanged
}

// AnyOutages reports whether any node is not ready.
func (ns *Nodes) AnyOutages() bool { return ns.outages.Any() }

// Silent reports whether the node's kubelet has stopped reporting.
func (ns *Nodes) Silent(name types.NodeName) bool { return ns.outages.State(name).Silent() }

// OnLostNode reports whether no kubelet can be expected to finish the pod's deletion. One that is not ready may be unable to.
func (ns *Nodes) OnLostNode(p *state.Pod) bool {
	current := ns.outages.State(p.Node)
	return current == Lost || current == NotReady && p.Overdue(ns.store.Now) && ns.store.Options.NodeLostAfter > 0
}

func workloadOf(p *workload.Pod) Workload {
	return Workload{Namespace: p.Namespace, Name: state.LineageOf(p).String()}
}

// PodRejected records that a kubelet has refused one of our pods.
func (ns *Nodes) PodRejected(pod *workload.Pod, rejection workload.Rejection) {
	cause := Rejected
	if rejection.NodesFault() {
		cause = RejectedByFault
	}
	closedUntil := ns.failures.Add(ns.store.Now, rejection.At, pod.Node, workloadOf(pod), cause)
	ns.advance.SetBy(ns.failures.Next())
	if !closedUntil.IsZero() {
		ns.store.Emit(action.AboutNode(explain.NodeBackOff(pod.Node, rejection, closedUntil)))
	}
}

// PodNotStarted records that a pod's containers have not run in time.
func (ns *Nodes) PodNotStarted(p *state.Pod) {
	ns.failures.Add(ns.store.Now, ns.store.Now, p.Node, workloadOf(p.Info), NotStarted)
	ns.advance.SetBy(ns.failures.Next())
}

// PodStarted records that a pod's containers run.
func (ns *Nodes) PodStarted(p *state.Pod) { ns.failures.Started(p.Node, p.Started) }

// Rejections counts the attempts of a pod's workload that kubelets have rejected, and gives the time of the last.
func (ns *Nodes) Rejections(p *workload.Pod) (count int, last time.Time) {
	if !ns.failures.Any() {
		return 0, time.Time{}
	}
	return ns.failures.Rejections(workloadOf(p))
}

// Avoided lists the nodes that a pod should get only if it fits nowhere else.
func (ns *Nodes) Avoided(p *workload.Pod) []types.NodeName {
	if !ns.failures.Any() {
		return nil
	}
	return ns.failures.Avoided(workloadOf(p))
}

// Objection keeps a pod off a node that would not run it, whatever the pod tolerates. It is nil if there is none.
func (ns *Nodes) Objection(p *workload.Pod, name types.NodeName) *planner.Objection {
	switch {
	case ns.Silent(name):
		return &planner.Objection{General: true, Code: explain.NodesUnreachable, Reason: explain.Unreachable}
	case !ns.failures.Any():
		return nil
	case ns.failures.Closed(ns.store.Now, name):
		return &planner.Objection{General: true, Code: explain.NodesBackedOff, Reason: explain.RejectedWorkloads}
	case ns.failures.ClosedTo(ns.store.Now, name, workloadOf(p)):
		return &planner.Objection{Code: explain.NodesBackedOff, Reason: explain.RejectedOneOfItsPods}
	}
	return nil
}

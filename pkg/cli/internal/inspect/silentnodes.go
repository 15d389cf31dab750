package inspect

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// tellSilentNodes covers the time before the scheduler gives an unreachable node up, in which its gangs are still Running.
func (q *inquiry) tellSilentNodes(a *answer, g *overview.Gang) {
	var silent []types.NodeName
	for _, m := range g.Members {
		if m.Node == "" || overview.Ended(m.Pod) || slices.Contains(silent, m.Node) {
			continue
		}
		from, unreachable := q.unreachableUnder(m.Pod)
		switch {
		case !unreachable:
		case len(silent) == 0:
			a.tell("Node", "%s, which has pod %s, has been unreachable for %s", m.Node, m.Name, since(from, q.Time))
			fallthrough
		default:
			silent = append(silent, m.Node)
		}
	}
	if len(silent) == 0 || g.Reason == reasons.NeedsFencing || g.State == overview.Evicting {
		return
	}
	if g.State == overview.Running || g.State == overview.Starting {
		a.sumUp("has lost contact with its pods on %s", some(silent, 5))
	}
	a.Advice = slices.Concat(q.adviseOnSilentNodes(g, silent), a.Advice)
}

func (q *inquiry) adviseOnSilentNodes(g *overview.Gang, silent []types.NodeName) []string {
	if q.Scheduler.EvictionsPaused {
		return []string{"Evictions are paused, so Muster replaces no pod until an administrator resumes them."}
	}
	advice := []string{"Muster replaces the pods of a node that stays unreachable, after a minute by default."}
	if slices.ContainsFunc(g.Members, func(m overview.Member) bool {
		return slices.Contains(silent, m.Node) && workload.Member(m.Pod).AtMostOne
	}) {
		advice = []string{"A StatefulSet's pod with a volume claim is not replaced until its node is known to be off. Muster frees the rest of the gang after a minute by default."}
	}
	// The scheduler gives each node an event if it suspects the control plane, but a tenant cannot read those.
	others := slices.ContainsFunc(q.objects.Nodes, func(node *corev1.Node) bool {
		_, unreachable := unreachableSince(node)
		return unreachable && node.Name != string(silent[0])
	})
	if others || q.objects.Lacks(overview.Nodes) {
		advice = append(advice, "If over a third of the nodes went silent together, Muster waits. Have the control plane and its network checked then, and give any node that "+
			"is really off the taint node.kubernetes.io/out-of-service=nodeshutdown:NoExecute.")
	}
	return advice
}

func unreachableSince(node *corev1.Node) (from time.Time, unreachable bool) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// unreachableUnder is about a pod's node. For a user who may not list nodes, the pod tells: when its node goes silent,
// the node lifecycle controller sets its Ready to false, and leaves ContainersReady as it was.
func (q *inquiry) unreachableUnder(pod *corev1.Pod) (from time.Time, unreachable bool) {
	at := slices.IndexFunc(q.objects.Nodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName })
	if at >= 0 {
		return unreachableSince(q.objects.Nodes[at])
	}
	unready := overview.Condition(pod, corev1.PodReady, corev1.ConditionFalse)
	if unready.Type == "" || len(pod.Spec.ReadinessGates) > 0 || overview.Condition(pod, corev1.ContainersReady, corev1.ConditionTrue).Type == "" {
		return time.Time{}, false
	}
	return unready.LastTransitionTime.Time, true
}

package inspect

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// explainPod gives one pod's own status as it stands.
func (q *inquiry) explainPod(pod *corev1.Pod) answer {
	a := answer{Namespace: pod.Namespace, Kind: "pod", Name: pod.Name}
	condition := cmp.Or(overview.Condition(pod, reasons.Evicting, corev1.ConditionTrue), overview.Condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue))
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		a.State = overview.Succeeded
		a.sumUp("has finished")
	case pod.Status.Phase == corev1.PodFailed:
		a.State = overview.Failed
		a.sumUp("has failed")
	case pod.DeletionTimestamp != nil:
		a.State = overview.Stopping
		a.sumUp("is being deleted")
	case pod.Spec.NodeName == "":
		a.State, condition = overview.Waiting, overview.Condition(pod, corev1.PodScheduled, corev1.ConditionFalse)
		a.sumUp("has waited %s%s", since(pod.CreationTimestamp.Time, q.Time), as(reasons.Reason(condition.Reason)))
	case pod.Status.Phase == corev1.PodRunning:
		a.State = overview.Running
		a.sumUp("is running on %s", pod.Spec.NodeName)
	default:
		a.State = overview.Starting
		a.sumUp("is on %s, and its containers have yet to start", pod.Spec.NodeName)
	}
	a.Reason, a.Message = reasons.Reason(condition.Reason), condition.Message
	tellGates(&a, []*corev1.Pod{pod})
	if trouble := podTrouble(pod); trouble != "" {
		a.tell("Kubelet", "%s", trouble)
	}
	return a
}

// explainUnreported is for pods that have no Gang object, or whose objects cannot be read.
func (q *inquiry) explainUnreported(pods []*corev1.Pod) answer {
	first := firstWaiting(pods)
	a := q.explainPod(first)
	tellAlike(&a, pods)
	gap, unread := q.objects.Gap(overview.Gangs)
	switch {
	case unread:
		a.tell("Gang", "unknown, so this is only the pod's own status: %s", describeGaps([]overview.Gap{gap}))
		a.Advice = append(a.Advice, gangsAdvice(gap)...)
	case overview.Ended(first):
		a.tell("Gang", "no Gang object names it, so this is only the pod's own status")
	default:
		a.tell("Gang", "no Gang object names it yet, so this is only the pod's own status")
		q.tellScheduler(&a, first.CreationTimestamp.Time)
	}
	return a
}

// gangsAdvice says how the Gang objects could be made readable.
func gangsAdvice(gap overview.Gap) []string {
	switch gap.Cause {
	case overview.Forbidden:
		return []string{"Ask for the right to list gangs.muster.dev. The role view has it."}
	case overview.NotInstalled:
		return []string{"Have an administrator apply the CRDs of this release. helm upgrade adds none."}
	}
	return nil
}

// burstLag is how long a scheduler at work may take, in a burst, to publish what it has decided.
const burstLag = time.Minute

// tellScheduler is for pods of which the scheduler has published nothing, since that time. Only its lease says whether it runs.
func (q *inquiry) tellScheduler(a *answer, created time.Time) {
	switch {
	case q.Scheduler.State == overview.NoLeader:
		q.tellNoLeader(a)
	case q.Time.Sub(created) < burstLag:
		a.Advice = append(a.Advice, "Ask again in a few seconds. The scheduler places pods first, and then says how they stand.")
	default:
		a.tell("Scheduler", "%s", describeScheduler(q.Scheduler, q.Time))
		a.Advice = append(a.Advice, "Ask again shortly, since the scheduler says how pods stand only once it has placed all that it can. If this lasts, run muster doctor.")
	}
}

func (q *inquiry) tellNoLeader(a *answer) {
	a.tell("Scheduler", "%s", describeScheduler(q.Scheduler, q.Time))
	a.Advice = slices.Insert(a.Advice, 0, "Have the scheduler looked at: muster doctor says what is wrong with it.")
}

// explainForeign is for the pods of other schedulers.
func (q *inquiry) explainForeign(pods []*corev1.Pod) answer {
	first := firstWaiting(pods)
	refusal := overview.Condition(first, corev1.PodScheduled, corev1.ConditionFalse)
	a := answer{Namespace: first.Namespace, Kind: "pod", Name: first.Name, State: otherScheduler, Reason: reasons.Reason(refusal.Reason), Message: refusal.Message}
	a.sumUp("is not Muster's: its schedulerName is %q", first.Spec.SchedulerName)
	switch {
	case first.Spec.NodeName != "":
		a.tell("Pod", "%s on node %s", first.Status.Phase, first.Spec.NodeName)
	case refusal.Type == "":
		a.tell("Pod", "no scheduler has looked at it in %s, so none of that name may be running", since(first.CreationTimestamp.Time, q.Time))
	}
	if gap, unread := q.objects.Gap(overview.Gangs); unread && first.Spec.SchedulerName != corev1.DefaultSchedulerName {
		a.sumUp("is not known to be Muster's: its schedulerName is %q", first.Spec.SchedulerName)
		a.tell("Gang", "unknown, and it would show a profile of that name: %s", describeGaps([]overview.Gap{gap}))
	}
	tellAlike(&a, pods)
	a.Advice = []string{"Set schedulerName: " + keys.SchedulerName + " in the pod template, and submit it again. A pod's scheduler cannot be changed."}
	return a
}

// firstWaiting is the first pod that has no node, or else the first of all.
func firstWaiting(pods []*corev1.Pod) *corev1.Pod {
	return pods[max(0, slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }))]
}

// tellAlike names the pods that the answer is not about.
func tellAlike(a *answer, pods []*corev1.Pod) {
	if others := slices.DeleteFunc(namesOf(pods), func(name string) bool { return name == a.Name }); len(others) > 0 {
		a.tell("Alike", "%s", some(others, 5))
	}
}

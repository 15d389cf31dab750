package watcher

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const preemptibleKey = "muster.dev/preemptible"

var namesClaimant = regexp.MustCompile(` makes room for ((?:gang|pod) \S+) of queue `)

func (p *pod) eviction() corev1.PodCondition {
	return condition(p.Pod, corev1.DisruptionTarget, corev1.ConditionTrue)
}

// notice is the deadline by which the pod is to save its work, or zero.
func (p *pod) notice() time.Time {
	return condition(p.Pod, "muster.dev/Evicting", corev1.ConditionTrue).LastProbeTime.Time
}

func (p *pod) priority() int32 { return ptr.Deref(p.Spec.Priority, 0) }

func (l *Ledger) checkEviction(c change) {
	mark := c.eviction()
	if mark.Reason != "" && mark.Message != c.was.eviction().Message {
		if c.was.eviction().Reason == "" {
			l.Evictions[mark.Reason]++
		}
		l.checkMark(c.pod, mark)
	}
	deleted := c.was.runs() && (c.gone || c.DeletionTimestamp != nil) && c.Status.Phase == c.was.Status.Phase
	// The pods that pull images for a waiting gang are the scheduler's own to delete.
	if pulls := c.Labels["muster.dev/prefetch"] != "" && c.gpus == 0; deleted && mark.Reason == "" && !pulls && !l.duplicate(c.pod) {
		l.violate(Unjustified, c.gang, "%s was deleted with no DisruptionTarget", c.Name)
	}
	// A pod that had failed, or that another had begun to delete, is not Muster's doing, whatever it writes there later.
	if c.was.runs() && (c.gone || c.DeletionTimestamp != nil) && mark.Reason != "" && !byKubernetes(mark) && !c.injured() {
		c.evictedAs = mark.Reason
		l.checkBlame(c.UID)
	}
}

// injured reports whether the pod's status tells of a failure that no deletion causes. After a broken watch, one change can show both.
func (p *pod) injured() bool { return p.Status.Phase == corev1.PodFailed && p.Status.Message != "" }

func byKubernetes(mark corev1.PodCondition) bool {
	return mark.Reason == "DeletionByPodGC" || mark.Reason == corev1.PodReasonPreemptionByScheduler
}

func (l *Ledger) checkMark(victim *pod, mark corev1.PodCondition) {
	object := func(objection string) {
		if objection != "" {
			l.violate(Unjustified, victim.gang, "%s is marked %s, but %s", victim.Name, mark.Reason, objection)
		}
	}
	switch marked := l.nodes.clock; {
	case byKubernetes(mark):
	case !victim.ours:
		object("it is another scheduler's")
	case mark.Reason == "NodeLost":
		l.later(func() { object(l.objectionToLoss(victim.Spec.NodeName, marked)) })
	case mark.Reason == "DeviceConflict":
		l.later(func() { object(l.objectionToConflict(victim)) })
	default:
		object(l.objection(victim, mark))
	}
}

// duplicate reports whether a Job has another pod for the same index, as after a create whose answer it lost, or a
// success that it counted late. It deletes one. The other is of no gang if the Job has only one index.
func (l *Ledger) duplicate(p *pod) bool {
	for _, other := range l.known {
		if p.twin(other) && (!other.ended() && other.DeletionTimestamp == nil || other.succeeded) {
			return true
		}
	}
	return false
}

// objection says what is wrong, if anything, with an eviction that the pods alone can justify.
func (l *Ledger) objection(victim *pod, mark corev1.PodCondition) string {
	switch mark.Reason {
	case "StartTimeout":
		return l.objectionToTimeout(victim, "bound and not started", func(p *pod) *spell { return p.unstarted })
	case "CrashLoop":
		return l.objectionToTimeout(victim, "crashing", func(p *pod) *spell { return p.crashing })
	case "GangIncomplete":
		return l.objectionToRelease(victim.gang)
	case "Preempted", "Reclaimed", "BackfillEnded", "Consolidated":
		return l.objectionToClaim(victim, mark)
	}
	return "no GPU fails in this run, none is idle, no node is drained, and no pod has a volume"
}

func (l *Ledger) objectionToRelease(g *gang) string {
	for _, s := range g.spells {
		if !l.recent(s) {
			continue
		}
		// What is left of a gang whose eviction had begun goes at once. A member that is only moved is to be replaced.
		begun := slices.ContainsFunc(g.members, func(p *pod) bool {
			moved := p.eviction().Reason == "NodeLost" || p.eviction().Reason == "DeviceConflict"
			return !moved && p.DeletionTimestamp != nil && !p.notice().IsZero() && p.notice().After(s.from.Add(-l.rules.Repair-l.rules.Lag))
		})
		if begun || s.longest(l.now()) >= l.rules.Repair {
			return ""
		}
	}
	return "its gang has not just been below its size for the repair time"
}

func (l *Ledger) objectionToClaim(victim *pod, mark corev1.PodCondition) string {
	named := namesClaimant.FindStringSubmatch(mark.Message)
	if named == nil || l.gangs[named[1]] == nil {
		return "it names no gang that exists"
	}
	claimant, preemptible := l.gangs[named[1]], victim.Annotations[preemptibleKey]
	switch sameQueue := claimant.queue == victim.gang.queue; {
	case claimant == victim.gang:
		return "the claimant is its own gang"
	case !claimant.waiting && l.Counted-claimant.wanted > l.rules.Lag:
		return claimant.name + " does not wait"
	case preemptible == "false":
		return "it is not preemptible"
	case mark.Reason == "Preempted" && (!sameQueue || !slices.ContainsFunc(claimant.members, func(p *pod) bool { return p.priority() > victim.priority() })):
		return claimant.name + " is not of the same queue and a higher priority"
	case mark.Reason == "Reclaimed" && sameQueue:
		return claimant.name + " is of the same queue"
	case mark.Reason == "BackfillEnded" && preemptible != "true" && victim.Annotations["muster.dev/runtime"] == "":
		return "it cannot have been backfilled"
	case mark.Reason == "Consolidated":
		return objectionToMove(victim, claimant)
	}
	return ""
}

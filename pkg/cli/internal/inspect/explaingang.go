package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

func (q *inquiry) explainGang(g *overview.Gang) answer {
	a := answer{Namespace: g.Namespace, Kind: kindOf(g), Name: g.Name, State: g.State, Reason: g.Reason, Message: g.Message, Gang: g}
	q.sumUpGang(&a, g)
	a.Advice = append(a.Advice, explain.Advise(g.Status)...)
	if a.State == evicted && !g.State.Ended() {
		a.Advice = append(a.Advice, explain.AdviseEviction(a.Reason)...)
	}
	tellRuledOut(&a, g.Status.Waiting)
	q.tellSilentNodes(&a, g)
	if g.User != "" {
		a.tell("User", "%s", g.User)
	}
	q.tellPods(&a, g)
	q.tellOutlook(&a, g)
	if blocked := g.Status.DrainBlocked; blocked != nil {
		a.tell("Drain", "of node %s: %s", blocked.Node, blocked.Message)
	}
	if underused := g.Status.Underused; underused != nil && underused.Message != a.Message {
		a.tell("Underused", "%s", underused.Message)
	}
	q.tellHistory(&a, g)
	if g.State.Ended() {
		return a
	}
	q.tellMaintenance(&a, g)
	q.tellQueue(&a, g)
	switch {
	case q.Scheduler.State == overview.NoLeader:
		q.tellNoLeader(&a)
	case g.State == overview.Waiting && g.Status.Waiting == nil:
		a.Message = "the scheduler has it, and has yet to say why it waits"
		q.tellScheduler(&a, g.Status.PhaseSince.Time)
	}
	return a
}

// kindOf is the word that goes before a gang's name. Independent pods go by their workload.
func kindOf(g *overview.Gang) string {
	workloads := g.Status.Subject.Workloads
	switch {
	case !g.Independent || len(workloads) != 1 || workloads[0].Kind == "":
		return "gang"
	case handleOf(workloads[0]).kind == podKind:
		return "pod"
	}
	return workloads[0].Kind
}

func (q *inquiry) sumUpGang(a *answer, g *overview.Gang) {
	pods, attempt := g.Status.Pods, g.LastAttempt()
	empty := pods.Placed+pods.Pending+pods.Terminating == 0
	switch {
	case g.Reason == reasons.NeedsFencing, g.State == overview.Stopping && attempt.Ended == reasons.NeedsFencing:
		a.sumUp("cannot restart until a lost node is known to be off")
	case g.State == overview.Held && g.Hold:
		a.sumUp("is on hold, and does not start until it is resumed")
	case g.State == overview.Held:
		a.sumUp("is held, and does not start until it is resumed")
	case g.Evicted() && (g.State == overview.Failed && g.Past() || g.State == overview.Waiting && empty):
		a.State, a.Reason = evicted, attempt.Ended
		a.sumUp("was evicted %s ago, and has no pods now", since(attempt.End.Time, q.Time))
		if g.State.Ended() {
			a.Message, a.Advice = "", []string{"No new pods are expected, so submit it again."} // Its history has the message.
		}
	case g.State.Ended():
		a.sumUp("%s", describeEnd(g, q.Time))
	case g.Deadline.After(q.Time):
		a.sumUp("is under notice%s: %s evicted within %s, by %s", as(g.Reason), victims(g), since(q.Time, g.Deadline), timestamp(g.Deadline))
		a.Advice = []string{"Save its work, and then exit or annotate each pod with muster.dev/checkpoint-done."}
	case g.State == overview.Evicting:
		a.sumUp("is being evicted%s", as(g.Reason))
	case g.State == overview.Stopping && g.Evicted():
		a.sumUp("was evicted %s ago, and its pods are past their grace period", since(attempt.End.Time, q.Time))
	case g.State == overview.Stopping:
		a.sumUp("is being deleted")
	case g.State == overview.Waiting && empty && attempt.Ended == v1alpha1.AttemptFailed:
		a.sumUp("lost its pods to a failure %s ago, and its controller has yet to replace them", since(attempt.End.Time, q.Time))
		if attempt.Message != "" {
			a.tell("Failure", "%s", attempt.Message)
		}
	case g.State == overview.Waiting:
		a.sumUp("has waited %s%s", since(g.WaitingSince, q.Time), as(g.Reason))
	case g.State == overview.Repairing:
		a.sumUp("has lost members, and is being repaired")
		if pods.Missing > 0 {
			a.sumUp("is below its minimum, and needs %s on nodes", explain.Count(pods.Missing, "more pod"))
		}
		a.Advice = []string{"Muster places a replacement before all other work. If none comes within 2 minutes by default, or by the end of its Job's back-off, it evicts the rest."}
	case g.Independent && g.Unplaced > 0:
		a.sumUp("has %s on nodes and %d waiting%s", explain.Count(g.Placed, "pod"), g.Unplaced, as(g.Reason))
	case g.State == overview.Starting:
		a.sumUp("was placed %s ago, and its containers have yet to start", since(g.Started, q.Time))
	case g.State == overview.Running:
		a.sumUp("has been running for %s", since(g.Started, q.Time))
	default: // A newer scheduler may have more phases.
		a.sumUp("is in the phase %s%s", g.Phase, as(g.Reason))
	}
}

// victims is the subject of "evicted". Surplus and independent pods may go without the rest.
func victims(g *overview.Gang) string {
	switch count := g.Status.Notice.Count; {
	case count >= g.Placed:
		return "it is"
	case count == 1:
		return "1 of its pods is"
	default:
		return fmt.Sprint(count, " of its pods are")
	}
}

func describeEnd(g *overview.Gang, now time.Time) string {
	ago := since(g.Status.PhaseSince.Time, now)
	switch {
	case g.State == overview.Succeeded:
		return fmt.Sprintf("finished %s ago", ago)
	case g.State == overview.Suspended:
		return fmt.Sprintf("has had no pods for %s, since its workload is suspended or scaled to 0", ago)
	case g.Evicted():
		return fmt.Sprintf("was evicted %s ago%s", since(g.LastAttempt().End.Time, now), as(g.Reason))
	case g.Status.Totals.Attempts == 0:
		return fmt.Sprintf("ended %s ago, and had never had nodes", ago)
	case g.Reason == v1alpha1.AttemptDeleted:
		return fmt.Sprintf("was deleted %s ago", ago)
	}
	return fmt.Sprintf("failed %s ago", ago)
}

// tellRuledOut names a node for each rule, which the message does not.
func tellRuledOut(a *answer, waiting *v1alpha1.Waiting) {
	if waiting == nil {
		return
	}
	for _, rule := range waiting.RuledOut {
		switch {
		case rule.Example == "":
		case rule.Nodes > 1:
			a.tell("Ruled out", "%s and %d more: %s", rule.Example, rule.Nodes-1, rule.Reason)
		default:
			a.tell("Ruled out", "%s: %s", rule.Example, rule.Reason)
		}
	}
}

func (q *inquiry) tellPods(a *answer, g *overview.Gang) {
	switch {
	case g.Placed > 0 && len(g.Nodes) > 0:
		a.tell("Placed", "%s with %s, on %s", explain.Count(g.Placed, "pod"), gpuCount(g.Usage.Allocated), some(g.Nodes, 8))
	case g.Placed > 0:
		a.tell("Placed", "%s with %s", explain.Count(g.Placed, "pod"), gpuCount(g.Usage.Allocated))
	case len(g.Nodes) > 0:
		a.tell("Ran on", "%s", some(g.Nodes, 8))
	}
	if g.Unplaced > 0 {
		a.tell("Waiting", "%s for %s, at priority %d", explain.Count(g.Unplaced, "pod"), gpuCount(g.Waiting), g.Priority)
	}
	others, counts := newTally(), g.Status.Pods
	others.addMany("terminating", counts.Terminating)
	others.addMany("succeeded", counts.Succeeded)
	others.addMany("failed", counts.Failed)
	if others.String() != "" {
		a.tell("Pods", "%s", others)
	}

	// Failed pods matter only where no others have taken their place.
	var current []*corev1.Pod
	uids, live := sets.New[types.UID](), q.hasLivePods(g)
	for _, m := range g.Members {
		uids.Insert(m.Pod.UID)
		if !live || !overview.Ended(m.Pod) {
			current = append(current, m.Pod)
		}
	}
	tellGates(a, current)
	if at := slices.IndexFunc(current, func(pod *corev1.Pod) bool { return podTrouble(pod) != "" }); at >= 0 && g.State != overview.Succeeded {
		a.tell("Kubelet", "%s", podTrouble(current[at]))
	}
	event := q.latestWarning(func(e *corev1.Event) bool {
		reason := reasons.Reason(e.Reason)
		return uids.Has(e.InvolvedObject.UID) && (reason == reasons.MarkerIgnored || g.State == overview.Starting || g.State == overview.Waiting && reason == reasons.PrefetchFailed)
	})
	if event != nil {
		a.tell("Warning", "%s: %s", event.Reason, event.Message)
	}
}

// tellOutlook says what is ahead of a gang that has not ended.
func (q *inquiry) tellOutlook(a *answer, g *overview.Gang) {
	if g.State.Ended() {
		return
	}
	if g.AwaitsStart() {
		a.tell("Start", "%s", describeStart(g.ExpectedStart, q.Time))
	}
	if g.TimeLimit != nil {
		a.tell("Time limit", "%s", describeTimeLimit(g, q.Time))
	}
	q.tellPriority(a, g)
	if g.Hold && g.State != overview.Held {
		a.tell("Hold", "its pods that have nodes stay, and no others start")
	}
	if g.NeedsResuming() {
		a.tell("To resume", "muster resume gang/%s -n %s", g.Object, g.Namespace)
	}
}

// tellPriority is silent where the priority is the default, or the line about waiting pods says it all.
func (q *inquiry) tellPriority(a *answer, g *overview.Gang) {
	var notes []string
	if g.Spec.Priority != nil {
		notes = append(notes, fmt.Sprint("muster prioritize has set ", *g.Spec.Priority))
	}
	for _, queue := range lineage(q.Queues, g.Queue) {
		if queue.Object != nil && ptr.Equal(queue.Object.Spec.MaxPriority, &g.Priority) {
			notes = append(notes, fmt.Sprintf("queue %s has a maxPriority of %d", queue.Name, g.Priority))
			break
		}
	}
	switch {
	case notes != nil:
		a.tell("Priority", "%d counts: %s", g.Priority, strings.Join(notes, ", and "))
	case g.Priority != 0 && g.Unplaced == 0:
		a.tell("Priority", "%d", g.Priority)
	}
}

func tellGates(a *answer, pods []*corev1.Pod) {
	gates := sets.New[string]()
	var gated int
	for _, pod := range pods {
		for _, gate := range pod.Spec.SchedulingGates {
			gates.Insert(gate.Name)
		}
		gated += min(1, len(pod.Spec.SchedulingGates))
	}
	if gated > 0 {
		a.tell("Gates", "%s, on %s", some(sets.List(gates), 5), explain.Count(gated, "pod"))
		a.Advice = slices.Insert(a.Advice, 0, "No scheduler may place a pod that has gates. Ask whatever set them, or remove spec.schedulingGates.")
	}
}

// podTrouble says what keeps a pod that has a node from running, if anything does.
func podTrouble(pod *corev1.Pod) string {
	describe := func(reason, message string) string {
		return strings.TrimSuffix(fmt.Sprintf("pod %s: %s: %s", pod.Name, reason, message), ": ")
	}
	if pod.Status.Reason != "" {
		return describe(pod.Status.Reason, pod.Status.Message)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := container.State; {
		case state.Waiting != nil && state.Waiting.Reason != "":
			return describe(state.Waiting.Reason, state.Waiting.Message)
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			return describe(state.Terminated.Reason, fmt.Sprintf("container %s exited with %d", container.Name, state.Terminated.ExitCode))
		}
	}
	return ""
}

func (q *inquiry) tellMaintenance(a *answer, g *overview.Gang) {
	for _, node := range q.Nodes {
		if !node.DrainAt.IsZero() && slices.Contains(g.Nodes, node.Name) {
			a.tell("Maintenance", "of its node %s, %s", node.Name, maintenance.Window{From: node.DrainAt, Until: node.DrainUntil})
			return
		}
	}
}

func (q *inquiry) tellQueue(a *answer, g *overview.Gang) {
	queues := lineage(q.Queues, g.Queue)
	if len(queues) == 0 {
		return
	}
	queue := queues[0]
	a.Queue = &queue
	switch queue.State {
	case overview.QueueUnknown:
		a.tell("Queue", "%s; its standing is unknown, since you cannot list queues", queue.Name)
	case overview.Implicit:
		a.tell("Queue", "%s, which is not declared and so has no quota", queue.Name)
	case overview.Unreported:
		a.tell("Queue", "%s; the scheduler has yet to report on it", queue.Name)
	case overview.Missing:
		a.tell("Queue", "%s, which does not exist%s", queue.Name, didYouMean(string(queue.Name), namesOf(q.objects.Queues)))
	default:
		a.tell("Queue", "%s", standing(queue))
		// A limit, or a lack of quota, may be that of a queue above.
		for _, above := range queues[1:] {
			a.tell("Under", "%s", standing(above))
		}
	}
	for _, queue := range queues {
		a.Facts = slices.Concat(a.Facts, rulesOf(queue, q.Time), bookingsOf(queue))
	}
}

func standing(q overview.Queue) string {
	text := fmt.Sprintf("%s has %s allocated, a quota of %s and an entitlement of %s", q.Name, gpuCount(q.Usage.Allocated), q.Quota, q.Entitlement)
	if q.Limit != "" {
		text += fmt.Sprintf("; its limit is %s", q.Limit)
	}
	if q.WaitingGangs != nil && *q.WaitingGangs > 0 {
		text += fmt.Sprintf("; %s in line", explain.Count(*q.WaitingGangs, "gang"))
	}
	if q.Message != "" {
		text += "; " + q.Message
	}
	return text
}

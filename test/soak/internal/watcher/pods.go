package watcher

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	gangKey  = "muster.dev/gang"
	sizeKey  = "muster.dev/gang-size"
	queueKey = "muster.dev/queue"
	// overdueAfter is how long past its grace period a pod counts toward its queue.
	overdueAfter = 30 * time.Second
)

type pod struct {
	*corev1.Pod
	gang *gang
	// ours is set on Muster's pods.
	ours, gone bool
	// succeeded stays set, though the pod garbage collector may fail a pod that has just succeeded.
	succeeded bool
	gpus      int
	// since and boundAt are in counted time.
	since, boundAt time.Duration
	// These are nil until they begin. A rejection never ends.
	unstarted, crashing, rejection *spell
	// evictedAs is the reason with which Muster deleted the pod, if it did.
	evictedAs string
}

func (p *pod) ended() bool {
	return p.gone || p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

func (p *pod) takesRoom() bool { return p.Spec.NodeName != "" && !p.ended() }
func (p *pod) runs() bool      { return p.takesRoom() && p.DeletionTimestamp == nil }
func (p *pod) waits() bool     { return p.Spec.NodeName == "" && !p.ended() }

// twin reports whether the other is another pod of the same Job and index.
func (p *pod) twin(other *pod) bool {
	index, indexed := p.Annotations[batchv1.JobCompletionIndexAnnotation]
	return indexed && other != p && other.GenerateName == p.GenerateName && other.Annotations[batchv1.JobCompletionIndexAnnotation] == index
}

// change is a pod, and how it was before.
type change struct {
	*pod
	was pod
}

// Pod takes in one event of a watch.
func (l *Ledger) Pod(object *corev1.Pod, deleted bool) { l.judge(l.record(object, deleted)) }

// Pods takes in a list, after a watch has broken. The order of what was missed is lost, so it is judged as one step.
func (l *Ledger) Pods(objects []*corev1.Pod) {
	var changes []change
	listed := sets.New[types.UID]()
	for _, object := range objects {
		listed.Insert(object.UID)
		changes = append(changes, l.record(object, false))
	}
	for uid, p := range l.pods {
		if !listed.Has(uid) {
			if p.runs() && p.eviction().Reason == "" {
				l.Unseen++
			}
			c := l.record(p.Pod, true)
			changes = append(changes, change{c.pod, *c.pod})
		}
	}
	l.judge(changes...)
}

func (l *Ledger) record(object *corev1.Pod, deleted bool) change {
	p := l.pods[object.UID]
	if p == nil {
		p = &pod{Pod: &corev1.Pod{}, ours: object.Spec.SchedulerName == "muster", gpus: l.gpusOf(object), since: l.Counted, gang: l.gangOf(object)}
		l.pods[object.UID], p.gang.members = p, append(p.gang.members, p)
		l.known[object.UID] = p
		l.tell(p.gang, "%s is created, with %d GPUs", object.Name, p.gpus)
	}
	c := change{p, *p}
	p.Pod, p.gone = object, deleted
	if deleted {
		delete(l.pods, object.UID)
	}
	p.succeeded = p.succeeded || object.Status.Phase == corev1.PodSucceeded
	if c.was.Spec.NodeName != p.Spec.NodeName {
		p.boundAt = l.Counted
	}
	l.trackStartup(p)
	l.narrate(c)
	return c
}

func (l *Ledger) gpusOf(object *corev1.Pod) (gpus int) {
	for _, container := range object.Spec.Containers {
		amount := container.Resources.Limits["nvidia.com/gpu"]
		gpus += int(amount.Value())
	}
	for _, claim := range object.Spec.ResourceClaims {
		gpus += l.rules.Templates[*claim.ResourceClaimTemplateName]
	}
	return gpus
}

func (l *Ledger) gangOf(object *corev1.Pod) *gang {
	name := "pod " + object.Namespace + "/" + object.Name
	if gang := object.Annotations[gangKey]; gang != "" {
		name = "gang " + object.Namespace + "/" + gang
	}
	if l.gangs[name] == nil {
		size, _ := strconv.Atoi(object.Annotations[sizeKey]) // A pod by itself has none.
		l.gangs[name] = &gang{name: name, size: size, queue: cmp.Or(object.Annotations[queueKey], "default")}
	}
	return l.gangs[name]
}

func (l *Ledger) narrate(c change) {
	note := func(was, is, format string) {
		if is != was && is != "" {
			l.tell(c.gang, "%s "+format, c.Name, is)
		}
	}
	waiting := func(p *pod) string { return condition(p.Pod, corev1.PodScheduled, corev1.ConditionFalse).Message }
	note(waiting(&c.was), waiting(c.pod), "waits: %s")
	note(c.was.Spec.NodeName, c.Spec.NodeName, "is bound to %s")
	note(c.was.Annotations["muster.dev/checkpoint-by"], c.Annotations["muster.dev/checkpoint-by"], "has notice until %s")
	note(c.was.eviction().Message, c.eviction().Message, "is marked: %s")
	if c.Status.Phase != corev1.PodPending {
		note(string(c.was.Status.Phase), string(c.Status.Phase), "is %s")
	}
	tracking := func(p *pod) string {
		if p.Spec.NodeName == "" || p.ended() || len(p.OwnerReferences) == 0 {
			return ""
		}
		return strconv.FormatBool(slices.Contains(p.Finalizers, batchv1.JobTrackingFinalizer))
	}
	if tracking(&c.was) != "" {
		note(tracking(&c.was), tracking(c.pod), "is tracked by its Job: %s")
	}
	note(c.was.Status.Message, c.Status.Message, "says: %s")
	if c.gone {
		l.tell(c.gang, "%s is gone", c.Name)
	} else if c.was.DeletionTimestamp == nil && c.DeletionTimestamp != nil {
		l.tell(c.gang, "%s is being deleted", c.Name)
	}
}

func (l *Ledger) judge(changes ...change) {
	for _, c := range changes {
		l.review(c.gang)
	}
	for _, c := range changes {
		l.checkEviction(c)
		if !c.ours {
			continue
		}
		if c.was.Spec.NodeName == "" && c.Spec.NodeName != "" {
			l.Binds++
			l.checkNode(c.pod)
			l.checkLimits(c.pod)
			l.checkRejections(c.pod)
		}
		switch {
		case c.was.ended():
		case c.Status.Phase == corev1.PodSucceeded:
			l.progress = l.Counted
		case strings.HasPrefix(c.Status.Message, "Pod was rejected"):
			l.Refusals++
			c.rejection = l.track(nil, true)
		}
	}
}

// checkNode allows for the race with another scheduler, whose pods count only once Muster must have heard of them.
func (l *Ledger) checkNode(bound *pod) {
	var booked int
	var names []string
	for _, p := range l.pods {
		if p.takesRoom() && p.Spec.NodeName == bound.Spec.NodeName && (p.ours || l.Counted-p.boundAt > l.rules.Lag) {
			booked, names = booked+p.gpus, append(names, p.Name)
		}
	}
	slices.Sort(names)
	if booked > l.rules.Nodes[bound.Spec.NodeName] {
		l.violate(BookedTwice, bound.gang, "%v take %d GPUs of node %s, which has %d", names, booked, bound.Spec.NodeName, l.rules.Nodes[bound.Spec.NodeName])
	}
}

func (l *Ledger) checkLimits(bound *pod) {
	used, names := map[string]int{}, map[string][]string{}
	for _, p := range l.pods {
		overdue := p.DeletionTimestamp != nil && l.now().Sub(p.DeletionTimestamp.Time) > overdueAfter
		// A pod on a lost node must not keep its replacement out of the queue. It has to go soon, which checkNodes sees to.
		if p.ours && p.takesRoom() && !overdue && !l.onLostNode(p) {
			for queue := p.gang.queue; queue != ""; queue = l.rules.Queues[queue].Parent {
				used[queue], names[queue] = used[queue]+p.gpus, append(names[queue], p.Name+"@"+p.Spec.NodeName)
			}
		}
	}
	for queue := bound.gang.queue; queue != ""; queue = l.rules.Queues[queue].Parent {
		if limit := l.rules.Queues[queue].Limit; limit > 0 && used[queue] > limit {
			slices.Sort(names[queue])
			l.violate(OverLimit, bound.gang, "queue %s has a limit of %d, and %v take %d", queue, limit, names[queue], used[queue])
		}
	}
}

package overview

import (
	"cmp"
	"slices"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// pod is a pod that is placed: it has a node, and has not ended.
type pod struct {
	*workload.Pod
	object *corev1.Pod
	// gang is empty for another scheduler's pod, and queue if it is unknown.
	gang     string
	queue    quota.Name
	gpus     GPUs
	usage    Usage
	activity v1alpha1.PodActivity
}

// Ended reports whether a pod has given up its room for good.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Condition returns a pod's condition of that type if it has that status, and else the zero value.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return c
		}
	}
	return corev1.PodCondition{}
}

// podIndex is the cluster's pods, sorted by what they belong to.
type podIndex struct {
	placed  []*pod
	members map[*v1alpha1.Gang][]*corev1.Pod
	// profiles are the scheduler names that Muster serves: those that it ships, and any whose pods show its work.
	profiles sets.Set[string]
	// unreported are Muster's pods that have not ended, and for which there is no Gang object.
	unreported []UnreportedPod
}

func (b *builder) readPods() *podIndex {
	index := &podIndex{members: map[*v1alpha1.Gang][]*corev1.Pod{}, profiles: sets.New(keys.SchedulerName, keys.SpreadSchedulerName)}
	membership := NewMembership(b.Gangs)
	gangs := make([]*v1alpha1.Gang, len(b.Pods))
	for i, object := range b.Pods {
		gangs[i] = membership.Of(object)
		name := object.Spec.SchedulerName
		_, marked := object.Annotations["placement.muster.dev/terms"]
		// An object may still name a pod that has been submitted again, to the default scheduler.
		if marked && object.Spec.NodeName != "" || gangs[i] != nil && name != corev1.DefaultSchedulerName {
			index.profiles.Insert(name)
		}
	}
	for i, object := range b.Pods {
		gang, ours := gangs[i], index.profiles.Has(object.Spec.SchedulerName)
		switch {
		case !ours:
		case gang != nil:
			index.members[gang] = append(index.members[gang], object)
		case !Ended(object) && object.DeletionTimestamp == nil && len(membership.truncated[object.Namespace]) == 0 && !b.Lacks(Gangs):
			index.unreported = append(index.unreported, UnreportedPod{object.Namespace, object.Name, object.CreationTimestamp.Time})
		}
		switch {
		case object.Spec.NodeName == "" || Ended(object):
		case ours:
			index.placed = append(index.placed, b.readMember(object, gang))
		default:
			index.placed = append(index.placed, &pod{Pod: workload.Occupant(object), object: object, queue: b.namespaceQueue(object.Namespace)})
		}
	}
	slices.SortFunc(index.unreported, func(a, b UnreportedPod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), sortorder.NaturalCompare(a.Name, b.Name))
	})
	b.prices.price(index.placed)
	for _, p := range index.placed {
		b.measure(p)
	}
	return index
}

// readMember goes by the marks that the pod was bound with, where it has no Gang object. They also give the queue that it is charged to.
func (b *builder) readMember(object *corev1.Pod, gang *v1alpha1.Gang) *pod {
	member := workload.Member(object)
	p := &pod{Pod: member, object: object, gang: member.Gang.Name, queue: member.Queue}
	if gang != nil {
		p.gang = gang.Status.Subject.Name
		if member.Marks.Terms == nil || p.queue == "" {
			p.queue = quota.Name(gang.Status.Queue)
		}
	}
	p.queue = cmp.Or(p.queue, b.namespaceQueue(object.Namespace))
	return p
}

func (b *builder) measure(p *pod) {
	p.usage = unmeasured(p.gpus)
	if r := b.reports[p.Node]; r != nil && p.gpus > 0 {
		p.activity = r.activities[p.UID]
	}
	if percent := p.activity.Utilization; percent != nil {
		p.usage = Usage{Allocated: p.gpus, Measured: p.gpus, Used: p.gpus * GPUs(min(max(*percent, 0), 100)) / 100}
		if p.activity.Activity == v1alpha1.Idle {
			p.usage.Idle = p.gpus
		}
	}
}

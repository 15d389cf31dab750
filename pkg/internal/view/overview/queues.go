package overview

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fvbommel/sortorder"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// load is what pods and gangs put on a queue.
type load struct {
	usage               Usage
	waiting, ineligible GPUs
	gangs               int
}

func (l load) plus(other load) load {
	return load{l.usage.Plus(other.usage), l.waiting + other.waiting, l.ineligible + other.ineligible, l.gangs + other.gangs}
}

// tree lists queues, each before those below it.
type tree struct {
	*builder
	objects  map[quota.Name]*v1alpha1.Queue
	children map[quota.Name][]quota.Name
	loads    map[quota.Name]load
	listed   map[quota.Name]bool
	rows     []Queue
}

func (b *builder) queues(pods []*pod, gangs []Gang, bookings []Booking) []Queue {
	t := &tree{b, map[quota.Name]*v1alpha1.Queue{}, map[quota.Name][]quota.Name{}, map[quota.Name]load{}, map[quota.Name]bool{}, []Queue{}}
	for _, p := range pods {
		if p.usage.Allocated != 0 {
			t.loads[p.queue] = t.loads[p.queue].plus(load{usage: p.usage})
		}
	}
	for _, g := range gangs {
		if demand := g.Status.Demand; !g.State.Ended() && g.Queue != "" {
			t.loads[g.Queue] = t.loads[g.Queue].plus(load{waiting: FromFloat(demand.GPUs), ineligible: g.Ineligible, gangs: demand.Gangs})
		}
	}
	for name := range t.loads {
		if name != "" {
			t.objects[name] = nil
		}
	}
	for _, object := range b.Queues {
		t.objects[quota.Name(object.Name)] = object
	}
	names := slices.SortedFunc(maps.Keys(t.objects), func(a, b quota.Name) int { return sortorder.NaturalCompare(string(a), string(b)) })
	for _, name := range names {
		var parent quota.Name
		if object := t.objects[name]; object != nil && t.objects[quota.Name(object.Spec.Parent)] != nil {
			parent = quota.Name(object.Spec.Parent)
		}
		t.children[parent] = append(t.children[parent], name)
	}
	// Whatever is not below a queue at the top is in a cycle, or below one.
	for _, name := range slices.Concat(t.children[""], names) {
		t.list(name, "", 0)
	}
	booked, heldBy := map[quota.Name][]Booking{}, map[quota.Name]quota.Name{}
	for _, booking := range bookings {
		booked[booking.Queue] = append(booked[booking.Queue], booking)
	}
	for i := range t.rows {
		q := &t.rows[i]
		q.Bookings, q.HeldBy = booked[q.Name], cmp.Or(q.HeldBy, heldBy[q.Parent])
		heldBy[q.Name] = q.HeldBy
	}
	return t.rows
}

// list returns the load of the queue and those below it.
func (t *tree) list(name, parent quota.Name, depth int) load {
	if t.listed[name] {
		return load{}
	}
	t.listed[name] = true
	at, sum := len(t.rows), t.loads[name]
	t.rows = append(t.rows, Queue{})
	for _, child := range t.children[name] {
		sum = sum.plus(t.list(child, name, depth+1))
	}
	q := t.declaration(name)
	// Pods are newer than a status, which stands still without a leader. They tell only if all are seen, each with its queue.
	if _, unattributed := t.loads[""]; t.complete() && !unattributed && sum.usage.Allocated != Unknown {
		q.Usage = sum.usage
	}
	if t.Namespace == "" && !t.Lacks(Gangs) {
		q.Ineligible = sum.ineligible
		// A Queue's own status comes first, so that kubectl shows the same. The gangs' demands add up to what it would say.
		if q.Object == nil {
			q.Waiting, q.WaitingGangs = sum.waiting, &sum.gangs
		}
	}
	q.Parent, q.Depth, q.Borrowed = parent, depth, q.Usage.Allocated.Minus(q.Quota).Minus(bookedBeyondQuota(q.Object))
	t.rows[at] = q
	return sum
}

// bookedBeyondQuota is what a queue holds above its quota and has not borrowed, since it is in the queue's bookings.
func bookedBeyondQuota(object *v1alpha1.Queue) GPUs {
	if object == nil {
		return 0
	}
	status := &object.Status
	return max(0, figure(status.Used).Minus(figure(status.Quota)).Minus(figure(status.Borrowed)))
}

// declaration is a queue by its object alone.
func (t *tree) declaration(name quota.Name) Queue {
	object := t.objects[name]
	q := Queue{Name: name, Object: object, State: Unreported, Quota: Unknown, Entitlement: Unknown, Usage: unmeasured(Unknown), Waiting: Unknown, Ineligible: Unknown}
	switch {
	case object != nil:
	case t.Lacks(Queues):
		q.State = QueueUnknown
		return q
	case name == keys.DefaultQueue:
		q.State, q.Quota, q.Weight = Implicit, 0, 1
		return q
	default:
		q.State, q.Message, q.Quota, q.Entitlement = Missing, "pods name it, and it does not exist; what they hold counts as borrowed", 0, 0
		return q
	}
	q.Limit, q.Weight = quota.GPULimit(object), ptr.Deref(object.Spec.Weight, 1)
	q.PerUserLimit, q.Budget = object.Spec.PerUserLimit, readBudget(object)
	if object.Spec.Hold {
		q.HeldBy = name
	}
	if valid := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.QueueValid); valid != nil {
		status := &object.Status
		q.State, q.Message, q.WaitingGangs = QueueState(valid.Reason), valid.Message, new(status.WaitingGangs)
		q.Quota, q.Entitlement, q.Usage, q.Waiting = figure(status.Quota), figure(status.Entitlement), unmeasured(figure(status.Used)), figure(status.Waiting)
	}
	return q
}

func figure(amounts map[v1alpha1.Resource]v1alpha1.Amount) GPUs {
	amount, err := quantity.Parse(string(amounts[v1alpha1.Resource(quota.GPU)]))
	if err != nil || amount.Sign() < 0 {
		return Unknown
	}
	return GPUs(amount.MilliValue())
}

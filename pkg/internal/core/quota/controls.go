package quota

import (
	"cmp"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Controls are the settings of a queue that also bind the queues below it.
type Controls struct {
	MaxPriority int32
	// The time limits are 0 where there is none.
	DefaultTimeLimit, MaxTimeLimit time.Duration
	// HeldBy is the queue that is on hold, and SpentBy the one whose budget is spent, if any is.
	HeldBy, SpentBy Name
}

var noControls = Controls{MaxPriority: math.MaxInt32}

// statedControls are those of one spec.
type statedControls struct {
	maxPriority                    *int32
	defaultTimeLimit, maxTimeLimit time.Duration
	hold                           bool
}

func readControls(in *v1alpha1.QueueSpec) statedControls {
	return statedControls{
		maxPriority:      in.MaxPriority,
		defaultTimeLimit: max(0, ptr.Deref(in.DefaultTimeLimit, metav1.Duration{}).Duration),
		maxTimeLimit:     max(0, ptr.Deref(in.MaxTimeLimit, metav1.Duration{}).Duration),
		hold:             in.Hold,
	}
}

// inheritControls works out those of a queue and of all below it. The strictest bound holds, and the nearest default.
func (t *Tree) inheritControls(q *Queue, c Controls) {
	own := q.stated
	c.MaxPriority = min(c.MaxPriority, ptr.Deref(own.maxPriority, math.MaxInt32))
	c.MaxTimeLimit = shorter(c.MaxTimeLimit, own.maxTimeLimit)
	c.DefaultTimeLimit = shorter(cmp.Or(own.defaultTimeLimit, c.DefaultTimeLimit), c.MaxTimeLimit)
	if own.hold {
		c.HeldBy = q.Name
	}
	if q.budget != nil && t.budgets[q.Name].level == v1alpha1.BudgetSpent {
		c.SpentBy = cmp.Or(c.SpentBy, q.Name)
	}
	q.controls = c
	for _, child := range q.Children {
		t.inheritControls(child, c)
	}
}

// shorter takes 0 for no limit.
func shorter(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Controls returns those that hold for the pods of that name.
func (t *Tree) Controls(name Name) Controls {
	if q := t.Charged(name); q != nil {
		return q.controls
	}
	return noControls
}

// OverBudget reports whether the budget of the queue, or of one above it, is spent.
func (q *Queue) OverBudget() bool { return q.controls.SpentBy != "" }

// Within reports whether a queue is that other one, or lies below it.
func (t *Tree) Within(name, other Name) bool {
	for q := t.Leaf(name); q != nil; q = q.Up {
		if q.Name == other {
			return true
		}
	}
	return false
}

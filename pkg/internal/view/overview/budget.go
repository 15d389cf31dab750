package overview

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Budget is a queue's, with what the scheduler has counted against it.
type Budget struct {
	v1alpha1.Budget
	// SpentGPUHours is nil, and Renewal zero, until the scheduler has reported.
	SpentGPUHours *float64  `json:"spentGPUHours"`
	Renewal       time.Time `json:"renewal,omitzero"`
	// Low is the warning at 80%. It ends when the budget is Spent.
	Low   bool `json:"low,omitempty"`
	Spent bool `json:"spent,omitempty"`
}

// readBudget returns nil for a queue that has none.
func readBudget(queue *v1alpha1.Queue) *Budget {
	if queue.Spec.Budget == nil {
		return nil
	}
	b := &Budget{Budget: *queue.Spec.Budget}
	if queue.Status.Budget != nil {
		b.SpentGPUHours, b.Renewal = new(queue.Status.Budget.SpentGPUHours), queue.Status.Budget.PeriodEnd.Time
	}
	condition := meta.FindStatusCondition(queue.Status.Conditions, v1alpha1.QueueWithinBudget)
	if condition != nil {
		b.Low, b.Spent = condition.Reason == v1alpha1.BudgetLow, condition.Reason == v1alpha1.BudgetSpent
	}
	return b
}

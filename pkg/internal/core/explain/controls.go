package explain

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file has what follows from holds, time limits, budgets and the limit on users.

// Held is a gang whose spec says so.
type Held struct{}

// Code implements Fact.
func (Held) Code() v1alpha1.WaitCode { return "Held" }

func (Held) describe(*report) string {
	return "is on hold, and keeps its place in line until someone resumes it"
}

// QueueHeld is a gang whose queue, or one above it, is on hold.
type QueueHeld struct{ Queue quota.Name }

// Code implements Fact.
func (QueueHeld) Code() v1alpha1.WaitCode { return "QueueHeld" }

func (f QueueHeld) describe(*report) string {
	return fmt.Sprintf("waits, since queue %s is on hold", f.Queue)
}

// TimeLimitReached is a cause of eviction, and then keeps the new pods out.
type TimeLimitReached struct{ Limit time.Duration }

// Code implements Fact.
func (TimeLimitReached) Code() v1alpha1.WaitCode { return "TimeLimitReached" }

func (f TimeLimitReached) describe(*report) string {
	return fmt.Sprintf("was stopped at its time limit of %s, and stays out until someone resumes it", f.Limit)
}

// Reason implements Cause.
func (TimeLimitReached) Reason() reasons.Reason { return reasons.TimeLimitReached }

func (f TimeLimitReached) why(workload.GangID) string {
	return fmt.Sprintf("is stopped at its time limit of %s", f.Limit)
}

// TimeLimitTooLong is a gang that states more than its queue's maxTimeLimit.
type TimeLimitTooLong struct {
	Limit, Most time.Duration
	Queue       quota.Name
}

// Code implements Fact.
func (TimeLimitTooLong) Code() v1alpha1.WaitCode { return "TimeLimitTooLong" }

func (f TimeLimitTooLong) describe(*report) string {
	return fmt.Sprintf("has a %s of %s, and queue %s allows at most %s", keys.TimeLimit, f.Limit, f.Queue, f.Most)
}

// TooManyUsers is a gang whose user would be one more than a namespace may have.
type TooManyUsers struct{ Most int }

// Code implements Fact.
func (TooManyUsers) Code() v1alpha1.WaitCode { return "TooManyUsers" }

func (f TooManyUsers) describe(*report) string {
	return fmt.Sprintf("cannot be queued: %d other users have work in its namespace, and that is the most", f.Most)
}

// BudgetSpent is a gang whose queue, or one above it, has spent its budget.
type BudgetSpent struct {
	Queue quota.Name
	Until time.Time
}

// Code implements Fact.
func (BudgetSpent) Code() v1alpha1.WaitCode { return "BudgetSpent" }

func (f BudgetSpent) describe(r *report) string {
	r.Until = metav1.NewTime(f.Until)
	return fmt.Sprintf("the budget of queue %s is spent, so until %s it gets only what nobody else wants", f.Queue, timestamp(f.Until))
}

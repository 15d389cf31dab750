package quota

import (
	"math"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Statuses returns the status of every declared queue. waiting counts the gangs that wait under a name.
func (t *Tree) Statuses(waiting func(Name) int) map[Name]v1alpha1.QueueStatus {
	t.Root()
	statuses := make(map[Name]v1alpha1.QueueStatus, len(t.specs))
	for name := range t.specs {
		statuses[name] = t.status(t.queues[name], waiting)
	}
	return statuses
}

func (t *Tree) status(q *Queue, waiting func(Name) int) v1alpha1.QueueStatus {
	valid := metav1.Condition{Type: v1alpha1.QueueValid, Status: metav1.ConditionTrue, Reason: "Valid"}
	switch {
	case q.Fault != nil:
		valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, q.Fault.Reason, q.Fault.Message
	case q.tooLarge != "":
		valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, "QuotaTooLarge", q.tooLarge
	}
	type figures = map[v1alpha1.Resource]v1alpha1.Amount
	status := v1alpha1.QueueStatus{
		Quota: figures{}, Entitlement: figures{}, Used: figures{}, Borrowed: figures{}, Waiting: figures{},
		WaitingGangs: q.sum(waiting), Conditions: []metav1.Condition{valid},
	}
	t.addBudgetTo(&status, q.Name)
	own := t.account(q.Name)
	if own.recent > 1e-6 || own.totals[Used][GPU] > 0 {
		if t.now.Sub(own.at) >= t.HistoryStep() {
			own.recent, own.at = t.recent(own), t.now
		}
		status.RecentUse = &v1alpha1.RecentUse{GPUs: math.Round(own.recent*1e6) / 1e6, Time: metav1.NewTime(own.at).Rfc3339Copy()}
	}
	for i, r := range t.resources {
		s := standing{limit: unlimited}
		s.totals[Used] = own.totals[Used][r]
		if q.Up != nil {
			s = q.standings[i]
		}
		if i > 0 && !s.named && s.limit == unlimited {
			continue
		}
		set := func(in figures, amount int64) { in[v1alpha1.Resource(r)] = v1alpha1.Amount(r.Quantity(amount)) }
		set(status.Quota, s.quota)
		set(status.Entitlement, s.entitlement)
		set(status.Used, s.totals[Used])
		set(status.Borrowed, max(0, s.totals[Used]-s.totals[Booked]-s.quota))
		set(status.Waiting, s.totals[Waiting])
		if valid.Status == metav1.ConditionFalse {
			continue
		}
		if t.unknownProduct(r) {
			status.Conditions[0].Reason = "UnknownProduct"
			status.Conditions[0].Message = "no node has " + string(r) + ", so the figures for it have no effect"
		} else if asked, _ := t.asked(q, r); asked > s.quota && s.quota < s.limit && !q.OverBudget() {
			status.Conditions[0].Reason = "QuotaScaledDown"
			status.Conditions[0].Message = "its quota of " + r.Describe(asked) +
				" is scaled down, since the quotas at its level or above do not all fit"
			if out := t.installed[r] - t.capacity[r]; out > 0 {
				status.Conditions[0].Message += ", with " + r.Describe(out) + " out of service"
			}
		}
	}
	return status
}

// unknownProduct is true of a product or an extended resource that no node has. Its name may well be misspelt.
func (t *Tree) unknownProduct(r Resource) bool {
	return strings.Contains(string(r), "/") && t.installed[r] == 0
}

func (q *Queue) sum(count func(Name) int) (total int) {
	if len(q.Children) == 0 {
		return count(q.Name)
	}
	for _, child := range q.Children {
		total += child.sum(count)
	}
	return total
}

// HistoryStep is how far the stored history may lag. A restart loses no more than that.
func (t *Tree) HistoryStep() time.Duration { return max(t.halfLife/100, time.Second) }

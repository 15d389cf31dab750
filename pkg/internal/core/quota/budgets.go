package quota

import (
	"fmt"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

const (
	// lowAt is the part of a budget from which its queue is warned.
	lowAt = 0.8
	// budgetLag is how far the status may fall behind while use is steady.
	budgetLag = time.Minute
)

// budget is a Queue's, with what its status last said.
type budget struct {
	v1alpha1.Budget
	stored *v1alpha1.BudgetStatus
	// storedGPUs were in use then.
	storedGPUs int64
}

func readBudget(queue *v1alpha1.Queue) (*budget, error) {
	in := queue.Spec.Budget
	if in == nil {
		return nil, nil //nolint:nilnil // There is no budget, and nothing is wrong.
	}
	if _, end := periodAround(time.Time{}, in.Period); end.IsZero() {
		return nil, fmt.Errorf("budget.period is %.40q, and must be Day, Week, Month, Quarter or Year", in.Period)
	}
	if in.GPUHours <= 0 {
		return nil, fmt.Errorf("budget.gpuHours is %g, and must be above zero", in.GPUHours)
	}
	// A status that cannot be read only loses the time since it was written.
	used, _ := parseBound(string(queue.Status.Used[v1alpha1.Resource(GPU)]), GPU.scale())
	return &budget{*in, queue.Status.Budget, used.amount}, nil
}

// periodAround returns zero times for a period that is unknown.
func periodAround(t time.Time, period v1alpha1.Period) (start, end time.Time) {
	year, month, day := t.UTC().Date()
	date := func(month time.Month, day int) time.Time { return time.Date(year, month, day, 0, 0, 0, 0, time.UTC) }
	switch period {
	case v1alpha1.Day:
		return date(month, day), date(month, day+1)
	case v1alpha1.Week:
		monday := day - (int(t.UTC().Weekday())+6)%7
		return date(month, monday), date(month, monday+7)
	case v1alpha1.Month:
		return date(month, 1), date(month+1, 1)
	case v1alpha1.Quarter:
		first := month - (month-1)%3
		return date(first, 1), date(first+3, 1)
	case v1alpha1.Year:
		return date(time.January, 1), date(time.December+1, 1)
	}
	return start, end
}

// meter counts what a queue spends.
type meter struct {
	v1alpha1.Budget
	// spent is in GPU-hours, as of at.
	spent         float64
	at, periodEnd time.Time
	// level is the reason of the queue's condition.
	level string
	// shown is in the status, and shownGPUs were in use then.
	shown     *v1alpha1.BudgetStatus
	shownGPUs int64
}

// setBudget keeps the count of a budget that is changed. A new leader takes the GPUs of the last status to have run on since.
func (t *Tree) setBudget(name Name, b *budget) {
	if b == nil {
		delete(t.budgets, name)
		return
	}
	m, sinceCounted := t.budgets[name], int64(0)
	switch {
	case m != nil:
	case b.stored != nil:
		m, sinceCounted = &meter{spent: b.stored.SpentGPUHours, at: b.stored.Time.Time, periodEnd: b.stored.PeriodEnd.Time}, b.storedGPUs
	default:
		m = &meter{at: t.now}
	}
	start, end := periodAround(m.at, b.Period)
	if m.countedBefore(start, end) {
		m.spent = 0 // It is not known how much of it fell in the new period.
	}
	m.Budget, m.periodEnd, m.shown = b.Budget, end, nil
	m.advance(t.now, sinceCounted)
	t.budgets[name] = m
}

// countedBefore reports whether the count reaches back beyond the start of a period. A status gives only the end of its own.
func (m *meter) countedBefore(start, end time.Time) bool {
	if m.Period == "" {
		return end.Before(m.periodEnd)
	}
	counting, _ := periodAround(m.at, m.Period)
	return counting.Before(start)
}

// advance counts the time up to now, in which that many thousandths of a GPU were in use.
func (m *meter) advance(now time.Time, gpus int64) {
	if !now.Before(m.periodEnd) {
		m.spent, m.shown = 0, nil
		m.at, m.periodEnd = periodAround(now, m.Period)
	}
	if now.After(m.at) {
		m.spent, m.at = m.spent+float64(gpus)/wholeGPU*now.Sub(m.at).Hours(), now
	}
	if level := m.levelNow(); level != m.level {
		m.level, m.shown = level, nil
	}
}

func (m *meter) levelNow() string {
	switch {
	case m.spent >= m.GPUHours:
		return v1alpha1.BudgetSpent
	case m.spent >= lowAt*m.GPUHours:
		return v1alpha1.BudgetLow
	}
	return v1alpha1.BudgetAvailable
}

// Refund takes GPU-hours off the count of a queue, and of those above it. A budget's level follows at the next step.
func (t *Tree) Refund(queue Name, gpuHours float64) {
	for name, m := range t.budgets {
		if t.Within(queue, name) {
			m.spent, m.shown = max(0, m.spent-gpuHours), nil
		}
	}
}

// gpusBelow counts those that a queue and all below it use. The figures must be up to date.
func (t *Tree) gpusBelow(name Name) int64 {
	if q := t.queues[name]; q.isOpen() {
		return q.standings[0].totals[Used]
	}
	return t.account(name).totals[Used][GPU]
}

// advanceBudgets must come before any change of use. It reports whether a budget has run out, or has been renewed after that.
func (t *Tree) advanceBudgets() (quotasChanged bool) {
	if len(t.budgets) == 0 {
		return false
	}
	t.Root()
	for name, m := range t.budgets {
		wasSpent := m.level == v1alpha1.BudgetSpent
		m.advance(t.now, t.gpusBelow(name))
		quotasChanged = quotasChanged || wasSpent != (m.level == v1alpha1.BudgetSpent)
	}
	t.built = t.built && !quotasChanged
	return quotasChanged
}

// NextBudgetChange is when time alone next changes what a budget's status says, or zero.
func (t *Tree) NextBudgetChange() (next time.Time) {
	for name, m := range t.budgets {
		t.Root()
		next = moment.Earliest(next, m.periodEnd)
		if m.level != m.levelNow() {
			next = moment.Earliest(next, t.now.Add(time.Millisecond))
		}
		gpus := float64(t.gpusBelow(name)) / wholeGPU
		if gpus == 0 {
			continue
		}
		next = moment.Earliest(next, t.now.Truncate(budgetLag).Add(budgetLag))
		for _, mark := range [...]float64{lowAt * m.GPUHours, m.GPUHours} {
			if hours := (mark - m.spent) / gpus; hours > 0 && hours < budgetLag.Hours() {
				next = moment.Earliest(next, t.now.Add(time.Duration(hours*float64(time.Hour))+time.Millisecond))
			}
		}
	}
	return next
}

// BudgetRenewedAt is the end of the period of a queue that has a budget.
func (t *Tree) BudgetRenewedAt(name Name) time.Time { return t.budgets[name].periodEnd }

// addBudgetTo completes a status. The count moves whenever use does, so that the next leader can go on from the two.
func (t *Tree) addBudgetTo(status *v1alpha1.QueueStatus, name Name) {
	m, gpus := t.budgets[name], t.gpusBelow(name)
	if m == nil {
		return
	}
	if m.shown == nil || m.shownGPUs != gpus || gpus > 0 && m.shown.Time.Time.Before(t.now.Truncate(budgetLag)) {
		m.shownGPUs, m.shown = gpus, &v1alpha1.BudgetStatus{
			SpentGPUHours: math.Ceil(m.spent*1e6) / 1e6, Time: metav1.NewTime(m.at).Rfc3339Copy(), PeriodEnd: metav1.NewTime(m.periodEnd),
		}
	}
	condition := metav1.Condition{Type: v1alpha1.QueueWithinBudget, Status: metav1.ConditionTrue, Reason: m.level}
	renewal := m.periodEnd.Format(time.RFC3339)
	switch m.level {
	case v1alpha1.BudgetLow:
		condition.Message = fmt.Sprintf("over %.0f%% of its budget of %.10g GPU-hours is spent, and that is renewed at %s", 100*lowAt, m.GPUHours, renewal)
	case v1alpha1.BudgetSpent:
		condition.Status = metav1.ConditionFalse
		condition.Message = fmt.Sprintf("its budget of %.10g GPU-hours is spent, so until %s it has no quota, and only borrows what nobody else wants", m.GPUHours, renewal)
	}
	status.Budget, status.Conditions = m.shown, append(status.Conditions, condition)
}

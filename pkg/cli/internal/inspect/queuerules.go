package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// This file is about what a queue has beside its quota: a hold, a limit for each user, a budget and bookings.

// bookingsTold is how many of a queue's bookings an answer lists.
const bookingsTold = 3

// lineage is the queue of that name, and then those above it. It is empty if there is no such queue.
func lineage(all []overview.Queue, name quota.Name) (queues []overview.Queue) {
	for _, q := range slices.Backward(all) {
		if q.Name == name {
			queues, name = append(queues, q), q.Parent
		}
	}
	return queues
}

// rulesOf says what of a queue also binds the queues below it.
func rulesOf(q overview.Queue, now time.Time) (facts []fact) {
	if q.HeldBy == q.Name {
		facts = append(facts, fact{"Queue hold", fmt.Sprintf("%s is on hold, so nothing new starts in it or below it", q.Name)})
	}
	if len(q.PerUserLimit) > 0 {
		limit := perUserCell(q)
		if !strings.Contains(limit, "=") {
			limit = "gpu=" + limit
		}
		facts = append(facts, fact{"Per user", fmt.Sprintf("%s lets each user hold at most %s", q.Name, limit)})
	}
	if q.Budget != nil {
		facts = append(facts, fact{"Budget", fmt.Sprintf("%s %s", q.Name, describeBudget(q.Budget, now))})
	}
	return facts
}

// perUserCell is a bare figure for the usual limit, which is on GPUs alone.
func perUserCell(q overview.Queue) string {
	gpus := q.PerUserLimit[v1alpha1.Resource(quota.GPU)]
	if gpus != "" && len(q.PerUserLimit) == 1 {
		return string(gpus)
	}
	var limits []string
	for _, resource := range slices.Sorted(maps.Keys(q.PerUserLimit)) {
		limits = append(limits, fmt.Sprintf("%s=%s", resource, q.PerUserLimit[resource]))
	}
	return cmp.Or(strings.Join(limits, ","), nothing)
}

// budgetCells are the GPU-hours of a period, and the part of them that is spent.
func budgetCells(b *overview.Budget) (budget, spent string) {
	if b == nil {
		return nothing, nothing
	}
	return decimal(b.GPUHours) + "/" + string(b.Period), spentPercent(b)
}

func decimal(figure float64) string { return strconv.FormatFloat(figure, 'f', -1, 64) }

// spentPercent rounds down, so that it says 80% and 100% no sooner than the scheduler does.
func spentPercent(b *overview.Budget) string {
	if b.SpentGPUHours == nil || b.GPUHours <= 0 {
		return unknown
	}
	return decimal(math.Floor(*b.SpentGPUHours*100/b.GPUHours)) + "%"
}

func describeBudget(b *overview.Budget, now time.Time) string {
	period := strings.ToLower(string(b.Period))
	if b.SpentGPUHours == nil {
		return fmt.Sprintf("has %s GPU-hours a %s; the scheduler has yet to say how many are spent", decimal(b.GPUHours), period)
	}
	text := fmt.Sprintf("has spent %s of the %s's %s GPU-hours (%s)", decimal(math.Round(*b.SpentGPUHours*100)/100), period, decimal(b.GPUHours), spentPercent(b))
	switch {
	case b.Spent:
		text += ", so it has no quota and only borrows"
	case b.Low:
		text += ", and is running low"
	}
	return fmt.Sprintf("%s; renewed in %s (%s)", text, since(now, b.Renewal), timestamp(b.Renewal))
}

// queueState adds to a queue's own state, as kubectl does to a node's.
func queueState(q overview.Queue) string {
	state := string(q.State)
	if q.HeldBy != "" {
		state += ",Held"
	}
	switch {
	case q.Budget == nil:
	case q.Budget.Spent:
		state += "," + v1alpha1.BudgetSpent
	case q.Budget.Low:
		state += "," + v1alpha1.BudgetLow
	}
	return state
}

// bookingsOf has the next few that stand.
func bookingsOf(q overview.Queue) (facts []fact) {
	for _, b := range q.Bookings {
		if !b.Stands() || len(facts) == bookingsTold {
			continue
		}
		text := fmt.Sprintf("%s gives %s %s from %s to %s", b.Name, q.Name, gpuCount(b.GPUs), timestamp(b.Start), timestamp(b.End))
		if b.Reason != "" {
			text += "; " + cmp.Or(b.Message, string(b.Reason))
		}
		facts = append(facts, fact{"Booking", text})
	}
	return facts
}

func bookingTable(bookings []overview.Booking, wide bool) show.Table {
	table := show.Table{Header: []string{"BOOKING", "QUEUE", "GPUS", "START", "END", "PHASE", "REASON"}}
	if wide {
		table.Header = append(table.Header, "MESSAGE")
	}
	for _, b := range bookings {
		row := []string{
			b.Name, string(b.Queue), b.GPUs.String(), timestamp(b.Start), timestamp(b.End), string(b.Phase), cmp.Or(string(b.Reason), nothing), cmp.Or(b.Message, nothing),
		}
		table.Rows = append(table.Rows, row[:len(table.Header)])
	}
	return table
}

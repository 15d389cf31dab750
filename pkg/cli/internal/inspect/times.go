package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// This file is about when a gang is expected to start, and how long it may run.

// overdueAfter is how long an estimate may have passed before it no longer means "about now".
const overdueAfter = time.Minute

// exact writes a duration as people do. since would call 8h59m "8h".
func exact(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// startCells are the times from now to the median and the 90th percentile of a gang's start.
func startCells(g *overview.Gang, now time.Time) (median, p90 string) {
	switch {
	case !g.AwaitsStart():
		return nothing, nothing
	case g.ExpectedStart == nil:
		return unknown, unknown
	}
	return timeTo(g.ExpectedStart.Median.Time, now), timeTo(g.ExpectedStart.P90.Time, now)
}

func timeTo(estimate, now time.Time) string {
	switch {
	case estimate.IsZero():
		return unknown
	case now.Sub(estimate) > overdueAfter:
		return "overdue"
	case !estimate.After(now):
		return "now"
	}
	return since(now, estimate)
}

func describeStart(start *v1alpha1.ExpectedStart, now time.Time) string {
	if start == nil {
		return unknown
	}
	when := func(estimate time.Time) string {
		switch {
		case estimate.IsZero():
			return unknown
		case estimate.After(now):
			return fmt.Sprintf("in %s (%s)", since(now, estimate), timestamp(estimate))
		}
		return fmt.Sprintf("%s (%s)", timeTo(estimate, now), timestamp(estimate))
	}
	return fmt.Sprintf("median %s; 90th percentile %s", when(start.Median.Time), when(start.P90.Time))
}

// timeLeft is never negative, though a gang that has notice may run past its limit.
func timeLeft(limit *v1alpha1.TimeLimit, now time.Time) time.Duration {
	if limit.Ends.IsZero() {
		return max(0, limit.Limit.Duration-limit.Used.Duration)
	}
	return max(0, limit.Ends.Sub(now))
}

// runsWithoutLimit is true of independent pods whose limit came after those that run had started.
func runsWithoutLimit(g *overview.Gang) bool {
	return g.Independent && g.Placed > 0 && g.TimeLimit.Ends.IsZero()
}

func timeLimitCells(g *overview.Gang, now time.Time) (limit, left string) {
	switch {
	case g.TimeLimit == nil:
		return nothing, nothing
	case g.State.Ended() || runsWithoutLimit(g):
		return exact(g.TimeLimit.Limit.Duration), nothing
	}
	rest, unit := timeLeft(g.TimeLimit, now), time.Second
	if rest > 10*time.Minute {
		unit = time.Minute
	}
	return exact(g.TimeLimit.Limit.Duration), exact(rest.Truncate(unit))
}

func describeTimeLimit(g *overview.Gang, now time.Time) string {
	text, left := timeLimitCells(g, now)
	if g.Independent {
		text += " for each pod"
	}
	switch {
	case runsWithoutLimit(g):
		return text + " that has yet to start; those that run have none"
	case timeLeft(g.TimeLimit, now) == 0:
		return text + ", which has been reached"
	case !g.TimeLimit.Ends.IsZero():
		return fmt.Sprintf("%s; %s left, until %s", text, left, timestamp(g.TimeLimit.Ends.Time))
	case g.TimeLimit.Used.Duration > 0:
		return fmt.Sprintf("%s; %s left, and waiting takes none of it", text, left)
	}
	return text + ", from its start"
}

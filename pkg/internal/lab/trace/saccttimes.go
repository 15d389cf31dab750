package trace

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const (
	// earliestUnixTime is before Slurm was written. A smaller number is some other spelling of a date.
	earliestUnixTime = 1e9
	// noTimelimit is what Slurm stores for some jobs that have none.
	noTimelimit Seconds = 365 * 24 * 3600
)

// sacctBlanks are sacct's words for a time or a length of time that there is not.
var sacctBlanks = []string{"", "unknown", "none", "unlimited", "partition_limit", "invalid"}

func (r *row) blank(f field) bool { return slices.Contains(sacctBlanks, strings.ToLower(r.text(f))) }

// sacctClock reads the columns of times.
type sacctClock struct {
	dates dateParser
	// latest is the last moment that the rows so far tell of.
	latest Seconds
}

func (c *sacctClock) learn(t *table) {
	// The reading proper meets the same faults, and reports them in the order of their lines.
	_ = t.each(math.MaxInt, func(r *row) {
		for _, f := range sacctTimes {
			c.dates.learn(r.text(f), r.line)
		}
	})
}

// moment gives a Unix time, or Forever for one that has not come.
func (c *sacctClock) moment(r *row, f field) Seconds {
	if r.blank(f) {
		return Forever
	}
	number, err := parseNumber(r.text(f), r.table.separator)
	if err == nil && earliestUnixTime <= number && Seconds(number) <= MaxSeconds {
		return Seconds(number)
	}
	date, err := c.dates.parse(r.text(f))
	if errors.Is(err, errNotTime) {
		r.refuse(f, "is neither a Unix time nor a whole date such as 2025-03-31T14:05:00; "+sacctAdvice)
	} else if err != nil {
		r.refuse(f, err.Error())
	}
	return Seconds(date.UnixMilli()) / 1000
}

// read sets a run's times, and reports false if it never held anything.
func (c *sacctClock) read(r *row, job *run) (submit Seconds, ran bool) {
	submit, eligible := c.moment(r, fieldSubmit), c.moment(r, sacctEligible)
	start, end := c.moment(r, sacctStart), c.moment(r, sacctEnd)
	state := strings.ToUpper(r.text(sacctState))
	if r.table.has(sacctStart) && start == Forever || state == "PENDING" {
		return submit, false
	}
	// A job that is held, or that waits for another, is not yet the scheduler's to start.
	job.Submit = submit
	if eligible != Forever {
		job.Submit = min(eligible, start)
	}
	for _, moment := range []Seconds{job.Submit, start, end} {
		if moment != Forever {
			c.latest = max(c.latest, moment)
		}
	}
	job.start, job.unfinished = start, r.table.has(sacctEnd) && end == Forever || state == "RUNNING" || state == "SUSPENDED"
	// Elapsed is better than End less Start, which counts the time suspended and a change of the clocks.
	switch {
	case !r.blank(sacctElapsedRaw):
		job.Duration = r.seconds(sacctElapsedRaw, 0)
	case !r.blank(sacctElapsed):
		job.Duration = r.sacctSpan(sacctElapsed)
	case start == Forever:
		r.refuse(r.first([]field{sacctElapsedRaw, sacctElapsed}), "is no length of time, and there is no Start and End to go by")
	case end < start:
		r.refuse(sacctEnd, "is before the job's start, as when the clocks go back; "+sacctAdvice)
	default:
		job.Duration = end - start
	}
	if job.Submit == Forever && job.Duration > 0 {
		r.refuse(r.first(sacctArrivals), "is no time, though the job ran")
	}
	if limit := r.timelimit(); 0 < limit && limit < noTimelimit {
		job.Times = map[keys.Key]Seconds{keys.Runtime: limit}
	}
	return submit, job.Duration > 0
}

func (r *row) timelimit() Seconds {
	switch {
	case !r.blank(sacctTimelimitRaw):
		return 60 * r.seconds(sacctTimelimitRaw, 0)
	case !r.blank(sacctTimelimit):
		return r.sacctSpan(sacctTimelimit)
	}
	return 0
}

var sacctSpanParts = regexp.MustCompile(`^(?:(\d{1,5})-)?(?:(\d{1,5}):)?([0-5]?\d):([0-5]\d(?:\.\d+)?)$`)

func (r *row) sacctSpan(f field) (span Seconds) {
	parts := sacctSpanParts.FindStringSubmatch(r.text(f))
	if parts == nil {
		r.refuse(f, "is not a length of time such as 1-02:30:00, 02:30:00 or 30:00")
		return 0
	}
	for i, unit := range []float64{24 * 3600, 3600, 60, 1} {
		count, _ := strconv.ParseFloat(cmp.Or(parts[i+1], "0"), 64) // The pattern admits only numbers.
		span += Seconds(count * unit)
	}
	return span
}

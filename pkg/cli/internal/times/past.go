package times

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// Period is the time that a report is about. It does not include Until.
type Period struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// Length is negative if the period ends before it begins.
func (p Period) Length() time.Duration { return p.Until.Sub(p.Since) }

func (p Period) String() string { return "from " + Stamp(p.Since) + " to " + Stamp(p.Until) }

// Stamp writes a time for a report.
func Stamp(t time.Time) string { return t.Format(time.RFC3339) }

// PeriodFlags are --since and --until.
type PeriodFlags struct{ since, until string }

// NewPeriodFlags adds them, with that default for --since.
func NewPeriodFlags(flags *pflag.FlagSet, since string) *PeriodFlags {
	f := &PeriodFlags{}
	flags.StringVar(&f.since, "since", since, "start at `TIME`: so long ago, such as 30d or 12h, today, yesterday, a local date, or an RFC 3339 time")
	flags.StringVar(&f.until, "until", "now", "end at `TIME`; a date means the start of that day")
	return f
}

// Read ends a period now at the latest, so that this month can be asked for by its dates.
func (f *PeriodFlags) Read(now time.Time) (Period, error) {
	now = now.Truncate(time.Second)
	since, sinceErr := readPast("--since", f.since, now)
	until, untilErr := readPast("--until", f.until, now)
	return Period{since, moment.Earliest(until, now)}, cmp.Or(sinceErr, untilErr)
}

func readPast(flag, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	midnight := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	switch strings.ToLower(text) {
	case "now":
		return now, nil
	case "today":
		return midnight, nil
	case "yesterday":
		return midnight.AddDate(0, 0, -1), nil
	}
	if ago, ok := ReadDuration(strings.TrimSuffix(text, " ago")); ok {
		return now.Add(-ago.Abs()).Truncate(time.Second), nil
	}
	if t, ok := moment.ReadDate(text, now.Location()); ok {
		return t.Truncate(time.Second), nil
	}
	return now, fmt.Errorf("%s is %q; give a time ago, such as 30d, 2w or 1h30m, a date such as 2026-11-01, or an RFC 3339 time", flag, text)
}

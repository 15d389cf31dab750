// Package moment reads times as people type them, and compares times that may be unset.
package moment

import (
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// Earliest returns the first of the times that are set, or zero if none is.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Doubled doubles a duration so many times, up to a limit.
func Doubled(d time.Duration, times int, limit time.Duration) time.Duration {
	for ; times > 0 && d < limit; times-- {
		d *= 2
	}
	return min(d, limit)
}

// ReadDuration takes Go's fractions and Prometheus's days and weeks. It takes no "M", which may mean months.
func ReadDuration(text string) (time.Duration, bool) {
	if strings.Contains(text, "M") {
		return 0, false
	}
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if duration, err := time.ParseDuration(text); err == nil {
		return duration, true
	}
	duration, err := model.ParseDuration(text)
	return time.Duration(duration), err == nil
}

// layouts put the year first: the order of day and month in any other is a guess.
var layouts = []string{"2006-1-2T15:04:05", "2006-1-2T15:04", "2006-1-2"}

// ReadDate takes a date, with or without a time of day. One that gives no offset is in that zone.
func ReadDate(text string, zone *time.Location) (time.Time, bool) {
	text = strings.NewReplacer(" UTC", "Z", "/", "-").Replace(strings.ToUpper(strings.Join(strings.Fields(text), " ")))
	text = strings.ReplaceAll(strings.Replace(text, " ", "T", 1), " ", "")
	for _, layout := range layouts {
		for _, offset := range []string{"", "Z07:00", "Z0700"} {
			if t, err := time.ParseInLocation(layout+offset, text, zone); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

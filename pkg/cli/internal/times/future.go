// Package times reads the times that people type after flags, and writes them back.
package times

import (
	"regexp"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

var unitInWords = regexp.MustCompile(`(?i)(\d) *(?:(w)eeks?|(d)ays?|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?)\b`)

// ReadDuration also takes units in words, as in "2 days".
func ReadDuration(text string) (time.Duration, bool) {
	return moment.ReadDuration(unitInWords.ReplaceAllStringFunc(text, func(match string) string {
		return strings.ToLower(unitInWords.ReplaceAllString(match, "$1$2$3$4$5$6"))
	}))
}

// ReadFuture takes "now", a wait, a date, or the next time that a weekday or a time of day comes round.
// A time without a zone is in that of now. It may return a time that has passed.
func ReadFuture(text string, now time.Time) (time.Time, bool) {
	text = strings.Join(strings.Fields(text), " ")
	if strings.EqualFold(text, "now") {
		return now, true
	}
	if wait, ok := ReadDuration(strings.TrimPrefix(strings.TrimPrefix(text, "in "), "+")); ok {
		return now.Add(wait), true
	}
	if date, ok := moment.ReadDate(text, now.Location()); ok {
		return date, true
	}
	return readNext(strings.ToLower(text), now)
}

// dayAndClock has a day, a time of day and a zone, each of which may be missing.
var dayAndClock = regexp.MustCompile(`^([a-z]{3,})?,? ?(?:at )?(\d[\d:]* ?(?:am|pm)?)? ?(utc|z)?$`)

func readNext(text string, now time.Time) (time.Time, bool) {
	parts := dayAndClock.FindStringSubmatch(text)
	if parts == nil || parts[1]+parts[2] == "" {
		return time.Time{}, false
	}
	day := parts[1]
	clock, ok := readClock(parts[2])
	if !ok {
		return time.Time{}, false
	}
	if parts[3] != "" {
		now = now.UTC()
	}
	// Days are counted on the calendar, since one on which the clocks change has 23 or 25 hours.
	for days := range 8 {
		date := time.Date(now.Year(), now.Month(), now.Day()+days, 12, 0, 0, 0, now.Location())
		next := time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
		if day == "today" || day == "tomorrow" && days == 1 || next.After(now) && strings.HasPrefix(strings.ToLower(date.Weekday().String()), day) {
			return next, true
		}
	}
	return time.Time{}, false
}

// readClock takes no text as midnight.
func readClock(text string) (time.Time, bool) {
	for _, layout := range []string{"", "15:04", "15:04:05", "3pm", "3:04pm"} {
		if clock, err := time.Parse(layout, strings.ReplaceAll(text, " ", "")); err == nil {
			return clock, true
		}
	}
	return time.Time{}, false
}

// Describe writes a time so that a person can check it: with its weekday, and its zone by name and by offset.
func Describe(t time.Time) string {
	layout := "Mon 2006-01-02 15:04"
	if t.Second() != 0 {
		layout += ":05"
	}
	switch name, _ := t.Zone(); {
	case name == "UTC":
		return t.Format(layout + " MST")
	case name == "" || strings.ContainsAny(name, "+-"):
		return t.Format(layout + " -07:00")
	}
	return t.Format(layout + " MST (-07:00)")
}

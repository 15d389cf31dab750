package trace

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errNotNumber       = errors.New("is not a number")
	errAmbiguousNumber = errors.New("could hold a decimal mark or a thousands separator; write it without the separator, or with a fourth decimal")
	errNotTime         = errors.New("is neither seconds nor a date such as 2025-03-31 14:05:00")
	errAmbiguousDate   = errors.New("could have the day or the month first; write dates as 2025-03-31 14:05:00")
	errShortYear       = errors.New("could have the day or the year first; write dates as 2025-03-31 14:05:00")
)

var (
	plainNumber  = regexp.MustCompile(`^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?$`)
	oneGroup     = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([.,])\d{3}$`)
	groupedPoint = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([,'’ \x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	groupedComma = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([. \x{a0}\x{202f}]\d{3})+(,\d+)?$`)
	notPointed   = regexp.MustCompile(`[^-\d.]`)
	notCommaed   = regexp.MustCompile(`[^-\d,]`)
	yearLast     = regexp.MustCompile(`^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2})([ T].*)?$`)
	clockSpan    = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
)

// parseNumber accepts either decimal mark, and grouped thousands, wherever only one reading is possible.
func parseNumber(text string, separator rune) (float64, error) {
	// Spreadsheets separate cells with semicolons in the locales where a point groups thousands.
	if mark := oneGroup.FindStringSubmatch(text); mark != nil && (mark[1] == "," || separator == ';') {
		return 0, errAmbiguousNumber
	}
	switch {
	case plainNumber.MatchString(text):
	case groupedPoint.MatchString(text):
		text = notPointed.ReplaceAllString(text, "")
	case groupedComma.MatchString(text):
		text = notCommaed.ReplaceAllString(text, "")
	default:
		return 0, errNotNumber
	}
	value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil {
		return 0, errNotNumber
	}
	return value, nil
}

func formatNumber(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// parseSpan reads H:MM:SS or a Go duration. It leaves out 1:30, which could be hours or minutes.
func parseSpan(text string) (Seconds, bool) {
	span, err := time.ParseDuration(clockSpan.ReplaceAllString(text, "${1}h${2}m${3}s"))
	return Seconds(span.Seconds()), err == nil
}

var dateLayouts = func() (layouts []string) {
	for _, day := range []string{"2006-1-2", "2006/1/2", "2.1.2006", "2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006"} {
		for _, clock := range []string{" 15:04:05", "T15:04:05", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", ""} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
				layouts = append(layouts, day+clock+zone)
			}
		}
	}
	return append(layouts, time.ANSIC)
}()

// dateParser tries first the layout that last worked, since a file keeps to one.
type dateParser struct {
	last int
	// dayFirst and monthFirst are the first lines whose dates can be read only that way, or zero.
	dayFirst, monthFirst int
}

// learn notes whether a date settles the order of day and month. It must see the whole column before parse sees any.
func (p *dateParser) learn(text string, line int) {
	parts := yearLast.FindStringSubmatch(text)
	if parts == nil {
		return
	}
	switch first, second := isMonth(parts[1]), isMonth(parts[2]); {
	case first && !second && p.monthFirst == 0:
		p.monthFirst = line
	case second && !first && p.dayFirst == 0:
		p.dayFirst = line
	}
}

func isMonth(digits string) bool {
	number, err := strconv.Atoi(digits)
	return err == nil && number <= 12
}

// yearFirst rewrites a date that ends in its year, by the column's order. It leaves other text as it is.
func (p *dateParser) yearFirst(text string) (string, error) {
	parts := yearLast.FindStringSubmatch(text)
	if parts == nil {
		return text, nil
	}
	month, day, year, clock := parts[1], parts[2], parts[3], parts[4]
	switch {
	case p.dayFirst > 0 && p.monthFirst > 0:
		return "", fmt.Errorf("is in a column with the day first on line %d and the month first on line %d; write dates as 2025-03-31 14:05:00",
			p.dayFirst, p.monthFirst)
	case p.dayFirst > 0 && len(year) == 2:
		return "", errShortYear
	case p.dayFirst > 0:
		month, day = day, month
	case p.monthFirst == 0 && (len(year) == 2 || strings.TrimLeft(month, "0") != strings.TrimLeft(day, "0")):
		return "", errAmbiguousDate
	}
	if len(year) == 2 {
		year = "20" + year
	}
	return year + "-" + month + "-" + day + clock, nil
}

// parse takes a date with no zone as UTC.
func (p *dateParser) parse(text string) (time.Time, error) {
	text, err := p.yearFirst(text)
	if err != nil {
		return time.Time{}, err
	}
	for i := range dateLayouts {
		layout := (p.last + i) % len(dateLayouts)
		if date, err := time.Parse(dateLayouts[layout], text); err == nil {
			p.last = layout
			return date, nil
		}
	}
	return time.Time{}, errNotTime
}

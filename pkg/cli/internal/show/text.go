// Package show writes tables and kubectl's output formats, and keeps users' text from steering the terminal.
package show

import (
	"strconv"
	"strings"
	"unicode"
)

// Text makes a string safe for one line of a terminal. Control characters, and those that reorder or hide text, become escapes as in Go.
func Text(s string) string {
	var safe strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// Lines is Text, except that it keeps line breaks and tabs.
func Lines(s string) string {
	var safe strings.Builder
	for {
		at := strings.IndexAny(s, "\n\t")
		if at < 0 {
			return safe.String() + Text(s)
		}
		safe.WriteString(Text(s[:at]) + s[at:at+1])
		s = s[at+1:]
	}
}

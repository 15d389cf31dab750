// Package show writes tables and kubectl's output formats, and keeps users' text from steering the terminal.
package show

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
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

// Table is aligned as kubectl's are. Header may be nil.
type Table struct {
	Header []string
	Rows   [][]string
}

// Write passes every cell through Text.
func (t Table) Write(out io.Writer) error {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		for i, cell := range row {
			end := "\t"
			if i == len(row)-1 {
				end = "\n"
			}
			fmt.Fprint(w, Text(cell), end)
		}
	}
	_ = w.Flush() // A builder takes every write.
	var trimmed strings.Builder
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(out, trimmed.String())
	return err
}

package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// sacctFreeText are the columns in which users write what they like. sacct escapes neither bars nor line breaks.
var sacctFreeText = []string{
	"jobname", "comment", "admincomment", "systemcomment", "constraints", "extra", "submitline", "workdir", "stdin", "stdout", "stderr", "licenses", "container", "wckey",
}

// sacctLooks tell whether a cell can be in its right column.
var sacctLooks = func() map[field]*regexp.Regexp {
	looks := map[field]*regexp.Regexp{sacctState: regexp.MustCompile(`^[A-Z_]+( by \d+)?$`)}
	add := func(look *regexp.Regexp, fields ...field) {
		for _, f := range fields {
			looks[f] = look
		}
	}
	add(sacctJobID, sacctIDs...)
	add(regexp.MustCompile(`^(Unknown|None|\d{10}|.*\d:\d\d.*)$`), sacctTimes...)
	add(regexp.MustCompile(`^[\d:.-]+$`), sacctElapsed, sacctElapsedRaw)
	add(regexp.MustCompile(`^$|^[\w/:.-]+=\d`), sacctAllocTRES, sacctReqTRES)
	add(regexp.MustCompile(`^\d`), slices.Concat(sacctNodes, sacctCPUs)...)
	return looks
}()

// barredRows cuts the body as sacct -P and -p print it, with no quoting.
func (t *table) barredRows(yield func(*row) bool) {
	var free []int
	for _, column := range t.others {
		if slices.Contains(sacctFreeText, foldHeader(t.headers[column])) {
			free = append(free, column)
		}
	}
	var r *row
	number := t.headerLine
	for line := range strings.Lines(t.body) {
		number++
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "|")
		switch {
		// A row that stops in free text goes on in the next line.
		case r != nil && len(r.cells) < len(t.headers) && slices.Contains(free, len(r.cells)-1) && len(r.cells)+len(cells)-1 <= len(t.headers):
			r.cells = append(r.cells, cells[1:]...)
			continue
		case r != nil && !yield(r.rejoined(free)):
			return
		}
		r = nil
		if strings.TrimSpace(line) != "" {
			r = &row{table: t, line: number, cells: cells}
		}
	}
	if r != nil {
		yield(r.rejoined(free))
	}
}

// rejoined drops the pieces into which bars have cut a cell of free text, if it is clear which cells are left.
func (r *row) rejoined(free []int) *row {
	surplus := len(r.cells) - len(r.table.headers)
	if surplus <= 0 || len(free) == 0 {
		return r
	}
	var sound []*row
	for _, column := range free {
		try := &row{table: r.table, line: r.line, cells: slices.Concat(r.cells[:column+1], r.cells[column+1+surplus:])}
		if try.looksAligned() && (sound == nil || !try.readsAs(sound[0])) {
			sound = append(sound, try)
		}
	}
	if len(sound) == 1 {
		return sound[0]
	}
	r.failAt("", fmt.Errorf("the row has %d cells and the header has %d, and it is not clear which of them hold a bar; %s", len(r.cells), len(r.table.headers), sacctAdvice))
	return r
}

func (r *row) looksAligned() bool {
	for f := range r.table.columns {
		if look := sacctLooks[f]; look != nil && !look.MatchString(strings.TrimSpace(r.text(f))) {
			return false
		}
	}
	return true
}

func (r *row) readsAs(other *row) bool {
	for f := range r.table.columns {
		if r.text(f) != other.text(f) {
			return false
		}
	}
	return true
}

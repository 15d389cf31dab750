package smi

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// line is a line that is not blank, in upper case.
type line struct {
	number int
	text   string
}

func readLines(in io.Reader) ([]line, error) {
	all, err := capture.Lines(in, MaxFileBytes)
	if err != nil {
		return nil, err
	}
	var lines []line
	for _, l := range all {
		if strings.TrimFunc(l.Text, isGapOrComma) != "" {
			lines = append(lines, line{l.Number, strings.ToUpper(l.Text)})
		}
	}
	return withoutPrefix(lines), nil
}

// prefixedHeader matches the header as srun --label or pdsh prints it, or as a mail quotes it.
var prefixedHeader = regexp.MustCompile(`^(\s*(?:>[> ]*|[\w.-]+: ?))\s*GPU0\s`)

// withoutPrefix takes what stands before the header off every line that has it.
func withoutPrefix(lines []line) []line {
	header := slices.IndexFunc(lines, func(l line) bool { return prefixedHeader.MatchString(l.text) })
	if header < 0 {
		return lines
	}
	prefix := strings.TrimSpace(prefixedHeader.FindStringSubmatch(lines[header].text)[1])
	for i, l := range lines {
		if rest, found := strings.CutPrefix(strings.TrimLeft(l.text, " "), prefix); found {
			lines[i].text = strings.TrimPrefix(rest, " ")
		}
	}
	return slices.DeleteFunc(lines, func(l line) bool { return len(l.words()) == 0 })
}

func isGap(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`;|"`, r) }

func isGapOrComma(r rune) bool { return r == ',' || isGap(r) }

// words leaves out empty cells, because nvidia-smi pads with extra tabs. It splits lists such as 0-19,40-59.
func (l line) words() []string { return strings.FieldsFunc(l.text, isGapOrComma) }

// cells is like words, but keeps lists whole unless they stand unquoted among cells that commas part.
func (l line) cells(commas bool) ([]string, error) {
	text := l.text
	if commas {
		reader := csv.NewReader(strings.NewReader(text))
		reader.LazyQuotes, reader.TrimLeadingSpace = true, true
		record, err := reader.Read()
		if err != nil {
			return nil, err
		}
		text = strings.Join(record, " ")
	}
	var cells []string
	for cell := range strings.FieldsFuncSeq(text, isGap) {
		cell = strings.Trim(cell, ",")
		if cell != "" {
			cells = append(cells, cell)
		}
	}
	return cells, nil
}

package trace

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const (
	separators = ",;\t|"
	// headerWindow is how many lines may hold the header; those above it are a title.
	headerWindow = 50
	// readAheadBytes is more than a csv.Reader reads past the end of a row.
	readAheadBytes = 16 << 10
)

// field is what a column means, whatever its header calls it.
type field string

// schema describes one kind of table.
type schema struct {
	// fields maps each header that is understood, in the form that foldHeader gives, to its meaning.
	fields map[string]field
	// required lists the fields that a table with these columns must have.
	required func(has func(field) bool) []field
	// example is a header to show to a user whose file has none.
	example string
}

// table is a delimited file, positioned after its header.
type table struct {
	file       string
	separator  rune
	headerLine int
	headers    []string
	// quoted is set if the header has quotation marks.
	quoted  bool
	columns map[field]int
	// others are the named columns that the schema does not know.
	others []int
	// width is the fewest cells that a row may have: editors drop trailing empty ones.
	width int
	body  string
	// rows cuts the body up. A row that cannot be cut has its fault set.
	rows iter.Seq[*row]
}

var headerSpacing = strings.NewReplacer(" ", "_", "-", "_", "\u00a0", "_")

func foldHeader(header string) string {
	return headerSpacing.Replace(strings.TrimPrefix(strings.ToLower(header), keys.Prefix))
}

func newReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	// Trimming would swallow the empty cells between tabs.
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

func openTable(file, text string, s schema) (*table, error) {
	t := findHeader(file, text, s)
	if t.headers == nil {
		return nil, &Error{File: file, Err: fmt.Errorf("found no header such as %q, separated by commas, semicolons or tabs", s.example)}
	}
	return t, t.bind(s)
}

// findHeader takes as the header the line, and the separator, that name the most known columns. There may be none.
func findHeader(file, text string, s schema) *table {
	t, best := &table{file: file, columns: map[field]int{}}, 0
	t.rows = t.quotedRows
	for number, rest := 1, text; number <= headerWindow && rest != ""; number++ {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		for _, separator := range separators {
			cells, err := newReader(strings.NewReader(line), separator).Read()
			if err != nil {
				continue
			}
			known := 0
			for i := range cells {
				cells[i] = strings.TrimSpace(cells[i])
				if _, found := s.fields[foldHeader(cells[i])]; found {
					known++
				}
			}
			if known > best {
				best, t.separator, t.headerLine, t.headers, t.body = known, separator, number, cells, rest
				t.quoted = strings.Contains(line, `"`)
			}
		}
	}
	return t
}

func (t *table) bind(s schema) error {
	seen := map[field]string{}
	for i, header := range t.headers {
		if header == "" {
			continue
		}
		meaning, known := s.fields[foldHeader(header)]
		if known {
			t.columns[meaning] = i
		} else {
			meaning = field(foldHeader(header))
			t.others = append(t.others, i)
		}
		if earlier, found := seen[meaning]; found {
			return t.headerError(header, fmt.Errorf("means the same as column %q; keep one", earlier))
		}
		seen[meaning] = header
	}
	// A lone cell under a wider header is a note or a footer, never a record.
	t.width = min(2, len(seen))
	for _, f := range s.required(t.has) {
		if !t.has(f) {
			return t.headerError("", fmt.Errorf("the header has no column %q; a full one is %q", f, s.example))
		}
		t.width = max(t.width, t.columns[f]+1)
	}
	return nil
}

func (t *table) has(f field) bool {
	_, found := t.columns[f]
	return found
}

// ignored lists the headers that the schema does not know.
func (t *table) ignored() (headers []string) {
	for _, column := range t.others {
		headers = append(headers, t.headers[column])
	}
	return headers
}

func (t *table) headerError(column string, err error) error {
	return &Error{File: t.file, Line: t.headerLine, Column: column, Err: err}
}

func (t *table) quotedRows(yield func(*row) bool) {
	// Quotation marks carry a row over any number of lines, so the limit on lines does not bound it.
	body := &io.LimitedReader{R: strings.NewReader(t.body)}
	for reader := newReader(body, t.separator); ; {
		body.N = MaxLineBytes + readAheadBytes
		start := reader.InputOffset()
		cells, err := reader.Read()
		r := &row{table: t, cells: cells}
		if body.N == 0 {
			r.line = t.headerLine + 1 + strings.Count(t.body[:start], "\n")
			r.failAt("", fmt.Errorf("the row is longer than the limit of %d MiB; is a quotation mark not closed?", MaxLineBytes>>20))
			yield(r)
			return
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			r.line = t.headerLine + syntax.StartLine
			r.failAt(t.header(len(cells)), syntax.Err)
		} else if errors.Is(err, io.EOF) {
			return
		} else {
			line, _ := reader.FieldPos(0)
			r.line = t.headerLine + line
		}
		if !yield(r) {
			return
		}
	}
}

// checkCount refuses a table with too many rows before any takes up memory.
func (t *table) checkCount(limit int) error {
	if strings.Count(t.body, "\n") < limit {
		return nil
	}
	return t.each(limit, func(*row) {})
}

// each visits the rows that are not blank, and stops at the first that fails.
func (t *table) each(limit int, visit func(*row)) error {
	count := 0
	for r := range t.rows {
		if r.err != nil {
			return r.err
		}
		cells := r.cells
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		// A repeated header is what joining two exports leaves.
		if !slices.ContainsFunc(cells, filled) || slices.Equal(cells, t.headers) {
			continue
		}
		count++
		switch {
		case count > limit:
			r.failAt("", fmt.Errorf("more rows than the limit of %d", limit))
		case len(cells) < t.width:
			r.failAt(t.header(len(cells)), fmt.Errorf("missing: the row has %d cells and the header has %d", len(cells), len(t.headers)))
		case len(cells) > len(t.headers) && slices.ContainsFunc(cells[len(t.headers):], filled):
			r.failAt("", fmt.Errorf("the row has %d cells and the header has %d; quote any cell that holds %q", len(cells), len(t.headers), t.separator))
		default:
			visit(r)
		}
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

func (t *table) header(column int) string {
	if column < len(t.headers) {
		return t.headers[column]
	}
	return ""
}

func filled(cell string) bool { return cell != "" }

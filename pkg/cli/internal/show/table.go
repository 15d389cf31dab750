package show

import (
	"io"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// gutter is the space between two columns.
const gutter = 3

// Table is aligned as kubectl's are, in any script. Header may be nil.
type Table struct {
	Header []string
	Rows   [][]string
}

// Write passes every cell through Text. The last cell of a row widens no column.
func (t Table) Write(out io.Writer) error {
	var rows [][]string
	var widths []int
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		if len(row) == 0 {
			continue
		}
		cells := slices.Clone(row)
		for i := range cells {
			cells[i] = Text(cells[i])
		}
		rows, widths = append(rows, cells), append(widths, make([]int, max(0, len(cells)-len(widths)))...)
		for i, cell := range cells[:len(cells)-1] {
			widths[i] = max(widths[i], displayWidth(cell))
		}
	}
	var text strings.Builder
	for _, cells := range rows {
		for i, cell := range cells[:len(cells)-1] {
			cells[i] += strings.Repeat(" ", widths[i]+gutter-displayWidth(cell))
		}
		text.WriteString(strings.TrimRight(strings.Join(cells, ""), " ") + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// joiningJamo are the vowels and final consonants of decomposed Hangul, which are drawn within the syllable before them.
var joiningJamo = &unicode.RangeTable{R16: []unicode.Range16{{Lo: 0x1160, Hi: 0x11ff, Stride: 1}, {Lo: 0xd7b0, Hi: 0xd7ff, Stride: 1}}}

// displayWidth counts the columns that a terminal gives to text, as wcwidth(3) does. text/tabwriter counts one for each rune.
func displayWidth(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, joiningJamo):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

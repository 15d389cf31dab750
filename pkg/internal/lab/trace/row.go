package trace

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// row is one line of a table. It keeps its first fault, so that a reader can take every cell and check once.
type row struct {
	table *table
	line  int
	cells []string
	err   error
}

func (r *row) failAt(column string, err error) {
	if r.err == nil {
		r.err = &Error{File: r.table.file, Line: r.line, Column: column, Err: err}
	}
}

func (r *row) fail(f field, err error) {
	if r.table.has(f) {
		r.failAt(r.table.headers[r.table.columns[f]], err)
	} else {
		r.failAt("", err)
	}
}

// refuse records a complaint about a cell's value.
func (r *row) refuse(f field, complaint string) {
	r.fail(f, fmt.Errorf("%.80q %s", r.text(f), complaint))
}

func (r *row) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

// text is empty where the table lacks the column.
func (r *row) text(f field) string {
	if column, found := r.table.columns[f]; found {
		return r.cell(column)
	}
	return ""
}

func (r *row) require(f field) {
	if r.text(f) == "" {
		r.fail(f, errors.New("is empty"))
	}
}

var totalsLabel = regexp.MustCompile(`(?i)^((grand|sub) ?)?totals?:?$`)

// unique returns a name that no earlier row had. lines remembers where each value was seen.
func (r *row) unique(f field, lines map[string]int) string {
	r.require(f)
	value := r.text(f)
	if totalsLabel.MatchString(value) {
		r.refuse(f, "looks like a row of totals; remove the row, or use another name")
	}
	if line, found := lines[value]; found {
		r.refuse(f, fmt.Sprintf("is already on line %d", line))
	}
	lines[value] = r.line
	return value
}

func (r *row) number(f field, least, most, whenEmpty float64) float64 {
	if r.text(f) == "" {
		return whenEmpty
	}
	value, err := parseNumber(r.text(f), r.table.separator)
	if err != nil {
		r.refuse(f, err.Error())
		return whenEmpty
	}
	if value < least || value > most {
		r.refuse(f, fmt.Sprintf("is not between %.0f and %.0f", least, most))
		return whenEmpty
	}
	return value
}

func (r *row) integer(f field, least, most, whenEmpty int) int {
	value := r.number(f, float64(least), float64(most), float64(whenEmpty))
	if value != math.Trunc(value) {
		r.refuse(f, "is not a whole number")
	}
	return int(value)
}

func (r *row) seconds(f field, whenEmpty Seconds) Seconds {
	return Seconds(r.number(f, 0, float64(MaxSeconds), float64(whenEmpty)))
}

// span reads a length of time, which is Forever when empty.
func (r *row) span(f field) Seconds {
	if _, err := parseNumber(r.text(f), r.table.separator); r.text(f) == "" || !errors.Is(err, errNotNumber) {
		return r.seconds(f, Forever)
	}
	span, ok := parseSpan(r.text(f))
	if !ok {
		r.refuse(f, "is not a number of seconds, nor a time such as 1:30:00 or 1h30m")
	} else if span < 0 || span > MaxSeconds {
		r.refuse(f, fmt.Sprintf("is not between 0 and %.0f seconds", MaxSeconds))
	}
	return span
}

// quantity reads a Kubernetes quantity, which is zero when empty. unit is the suffix that the header implies, if any.
func (r *row) quantity(f field, unit string) resource.Quantity {
	text := r.text(f)
	if text == "" {
		return resource.Quantity{}
	}
	digits := strings.TrimRight(text, "mkKMGTPi")
	value, err := parseNumber(strings.TrimSpace(digits), r.table.separator)
	if errors.Is(err, errAmbiguousNumber) {
		r.refuse(f, err.Error())
	}
	quantity, unitErr := resource.ParseQuantity(formatNumber(value) + text[len(digits):] + unit)
	if err != nil || unitErr != nil || value < 0 || quantity.AsApproximateFloat64() > maxQuantity {
		r.refuse(f, "is not a quantity such as 500m, 16 or 64Gi")
		return resource.Quantity{}
	}
	return quantity
}

// maxQuantity keeps thousandths of a quantity within an int64.
const maxQuantity = 1 << 52

// leastMemory is more than a number of gigabytes or megabytes that lacks its unit.
const leastMemory = 4 << 20

// The fields that both tables have.
const (
	fieldName      field = "name"
	fieldGPUs      field = "gpus"
	fieldProduct   field = "product"
	fieldCPU       field = "cpu"
	fieldMemory    field = "memory"
	fieldCPUMilli  field = "cpu_milli"
	fieldMemoryMiB field = "memory_mib"
)

func (r *row) cpu() resource.Quantity {
	if r.text(fieldCPU) == "" {
		return r.quantity(fieldCPUMilli, "m")
	}
	return r.quantity(fieldCPU, "")
}

func (r *row) memory() resource.Quantity {
	if r.text(fieldMemory) == "" {
		return r.quantity(fieldMemoryMiB, "Mi")
	}
	memory := r.quantity(fieldMemory, "")
	if !memory.IsZero() && memory.Value() < leastMemory {
		r.refuse(fieldMemory, "is under 4Mi, since a bare number counts bytes; give a unit, as in 64Gi")
	}
	return memory
}

package history

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/cli/internal/ledger"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// listing is what both lists encode as.
type listing struct {
	times.Period
	Items    []ledger.Entry `json:"items"`
	GPUHours float64        `json:"gpuHours"`
	Notes    []string       `json:"notes,omitempty"`
}

// column is one of a table and of its CSV, which has them all. A row is of a gang, or of one of its attempts.
type column struct {
	// header is the table's. In lower case and with underscores it is the CSV's.
	header string
	// wide columns are in a table only with -o wide.
	wide bool
	cell func(ledger.Entry, ledger.Attempt) cell
}

// cell is for a person, and exact for a program. Both are empty where the column does not apply.
type cell struct{ short, exact string }

func text[T ~string](s T) cell { return cell{string(s), string(s)} }

func number(f float64) cell { return text(ledger.Number(f)) }

func hours(f float64) cell { return cell{fmt.Sprintf("%.2f", f), ledger.Number(f)} }

func date(t time.Time) cell {
	if t.IsZero() {
		return cell{}
	}
	return cell{t.Local().Format("2006-01-02T15:04"), times.Stamp(t.Local())}
}

func ofGang(header string, wide bool, of func(ledger.Entry) cell) column {
	return column{header, wide, func(e ledger.Entry, _ ledger.Attempt) cell { return of(e) }}
}

func ofAttempt(header string, wide bool, of func(ledger.Attempt) cell) column {
	return column{header, wide, func(_ ledger.Entry, a ledger.Attempt) cell { return of(a) }}
}

func identity(l *ledger.Ledger) []column {
	return []column{
		ofGang("NAMESPACE", l.Namespace != "", func(e ledger.Entry) cell { return text(e.Namespace) }),
		ofGang("NAME", false, func(e ledger.Entry) cell { return text(e.Name) }),
		ofGang("OBJECT", true, func(e ledger.Entry) cell { return text(e.Object) }),
		ofGang("USER", false, func(e ledger.Entry) cell { return text(e.User) }),
		ofGang("QUEUE", false, func(e ledger.Entry) cell { return text(e.Queue) }),
	}
}

func listGangs(l *ledger.Ledger, wide bool) show.Report {
	columns := append(identity(l),
		ofGang("PHASE", false, func(e ledger.Entry) cell { return text(e.Phase) }),
		ofGang("GPUS", false, func(e ledger.Entry) cell { return number(e.GPUs) }),
		ofGang("SUBMITTED", true, func(e ledger.Entry) cell { return date(e.Submitted) }),
		ofGang("START", false, func(e ledger.Entry) cell { return date(e.Start) }),
		ofGang("END", false, func(e ledger.Entry) cell { return date(e.End) }),
		ofGang("ATTEMPTS", false, func(e ledger.Entry) cell { return text(strconv.Itoa(e.CountAttempts())) }),
		ofGang("GPU-HOURS", false, func(e ledger.Entry) cell { return hours(e.GPUHours) }),
		ofGang("REASON", false, func(e ledger.Entry) cell { return text(e.Reason) }),
	)
	return list(l, l.Title("Gangs"), columns, wide, func(ledger.Entry) []ledger.Attempt { return make([]ledger.Attempt, 1) })
}

func listAttempts(l *ledger.Ledger, wide bool) show.Report {
	columns := append(identity(l),
		ofAttempt("ATTEMPT", false, numbering),
		ofAttempt("GPUS", false, func(a ledger.Attempt) cell {
			if a.Start.IsZero() {
				return cell{}
			}
			return number(a.GPUs)
		}),
		ofAttempt("START", false, func(a ledger.Attempt) cell { return date(a.Start) }),
		ofAttempt("END", false, func(a ledger.Attempt) cell { return date(a.End) }),
		ofAttempt("GPU-HOURS", false, func(a ledger.Attempt) cell { return hours(a.GPUHours) }),
		ofAttempt("ENDED", false, func(a ledger.Attempt) cell { return text(a.Ended) }),
		ofAttempt("FOR", true, func(a ledger.Attempt) cell { return text(a.For) }),
	)
	return list(l, l.Title("Attempts"), columns, wide, func(e ledger.Entry) []ledger.Attempt { return e.Attempts })
}

// numbering writes a range with dots, since a spreadsheet would take 1-5 for a date.
func numbering(a ledger.Attempt) cell {
	if a.First == a.Last {
		return text(strconv.Itoa(a.First))
	}
	return text(fmt.Sprint(a.First, "..", a.Last))
}

func list(l *ledger.Ledger, title string, columns []column, wide bool, rowsOf func(ledger.Entry) []ledger.Attempt) show.Report {
	value := &listing{Period: l.Period, Items: l.Entries, Notes: l.Notes}
	r := show.Report{Result: show.Result{Value: value}, Title: title, Notes: l.Notes}
	for _, c := range columns {
		r.CSV.Header = append(r.CSV.Header, strings.ToLower(strings.ReplaceAll(c.header, "-", "_")))
		if wide || !c.wide {
			r.Table.Header = append(r.Table.Header, c.header)
		}
	}
	for _, e := range l.Entries {
		r.Names, value.GPUHours = append(r.Names, "gang/"+e.Object), ledger.Round(value.GPUHours+e.GPUHours)
		for _, attempt := range rowsOf(e) {
			var row, record []string
			for _, c := range columns {
				written := c.cell(e, attempt)
				record = append(record, written.exact)
				if wide || !c.wide {
					row = append(row, cmp.Or(written.short, "-"))
				}
			}
			r.Table.Rows, r.CSV.Rows = append(r.Table.Rows, row), append(r.CSV.Rows, record)
		}
	}
	return r
}

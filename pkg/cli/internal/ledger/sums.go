package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// Dimension is something that gangs are summed by.
type Dimension string

// The dimensions.
const (
	ByUser      Dimension = "user"
	ByQueue     Dimension = "queue"
	ByNamespace Dimension = "namespace"
)

// Dimensions is the value of --by, in the order of the columns.
type Dimensions []Dimension

// ReadDimensions takes any case, and plurals.
func ReadDimensions(words []string) (by Dimensions, err error) {
	for _, word := range words {
		d := Dimension(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(word)), "s"))
		if d != ByUser && d != ByQueue && d != ByNamespace {
			return nil, fmt.Errorf("--by is %q; give user, queue or namespace, or several with commas", word)
		}
		if !slices.Contains(by, d) {
			by = append(by, d)
		}
	}
	return by, nil
}

// rollsUp reports whether departments get rows of their own.
func (by Dimensions) rollsUp() bool { return slices.Equal(by, Dimensions{ByQueue}) }

// Key has only the fields that are summed by.
type Key struct {
	User      string `json:"user,omitempty"`
	Queue     string `json:"queue,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

func (k *Key) field(d Dimension) *string {
	switch d {
	case ByUser:
		return &k.User
	case ByQueue:
		return &k.Queue
	}
	return &k.Namespace
}

func (k Key) cells(by Dimensions) (cells []string) {
	for _, d := range by {
		cells = append(cells, *k.field(d))
	}
	return cells
}

// Sum is of the gangs that share a key.
type Sum struct {
	Key
	Gangs    int     `json:"gangs"`
	Attempts int     `json:"attempts"`
	GPUHours float64 `json:"gpuHours"`
	// Cost is set if there is a price.
	Cost *float64 `json:"cost,omitempty"`
}

// summary is what a report of sums encodes as.
type summary struct {
	times.Period
	// Items count each gang once. Departments are the queues that have others below them, with those included.
	Items       []Sum    `json:"items"`
	Departments []Sum    `json:"departments,omitempty"`
	Total       Sum      `json:"total"`
	Notes       []string `json:"notes,omitempty"`
}

func sum(key Key, entries []Entry, price *float64) Sum {
	s := Sum{Key: key, Gangs: len(entries)}
	for _, e := range entries {
		s.Attempts, s.GPUHours = s.Attempts+e.CountAttempts(), s.GPUHours+e.GPUHours
	}
	s.GPUHours = Round(s.GPUHours)
	if price != nil {
		s.Cost = new(Round(s.GPUHours * *price))
	}
	return s
}

// groups has the entries by what they are summed by.
func (l *Ledger) groups() map[Key][]Entry {
	groups := map[Key][]Entry{}
	for _, e := range l.Entries {
		var key Key
		whole := Key{e.User, e.Queue, e.Namespace}
		for _, d := range l.By {
			*key.field(d) = *whole.field(d)
		}
		groups[key] = append(groups[key], e)
	}
	return groups
}

// Summarize reports the sums, with their cost if there is a price for a GPU-hour.
func (l *Ledger) Summarize(price *float64) show.Report {
	s := &summary{Period: l.Period, Items: []Sum{}, Total: sum(Key{}, l.Entries, price), Notes: l.Notes}
	for key, entries := range l.groups() {
		s.Items = append(s.Items, sum(key, entries, price))
	}
	slices.SortFunc(s.Items, func(a, b Sum) int { return slices.Compare(a.cells(l.By), b.cells(l.By)) })

	r := show.Report{Result: show.Result{Value: s}, Title: l.Title("Allocated GPU-hours"), Notes: l.Notes}
	for _, d := range l.By {
		r.Table.Header, r.CSV.Header = append(r.Table.Header, strings.ToUpper(string(d))), append(r.CSV.Header, string(d))
	}
	r.Table.Header = append(r.Table.Header, "GANGS", "ATTEMPTS", "GPU-HOURS", "SHARE")
	if price != nil {
		r.Table.Header = append(r.Table.Header, "COST")
	}
	r.CSV.Header = append(r.CSV.Header, "since", "until", "gangs", "attempts", "gpu_hours", "cost")
	for _, item := range s.Items {
		r.Names, r.CSV.Rows = append(r.Names, strings.Join(item.cells(l.By), "/")), append(r.CSV.Rows, l.record(item))
		r.Table.Rows = append(r.Table.Rows, s.row(item.cells(l.By), item))
	}
	if l.By.rollsUp() {
		r.Table.Rows = l.rollUp(s, price)
	}
	if len(s.Items) > 1 {
		labels := make([]string, len(l.By))
		labels[0] = "TOTAL"
		r.Table.Rows = append(r.Table.Rows, s.row(labels, s.Total))
	}
	return r
}

// rollUp adds the departments to the summary, and returns the rows of a tree in which each queue includes those below it.
func (l *Ledger) rollUp(s *summary, price *float64) (rows [][]string) {
	var queues []string
	within := map[string][]Entry{}
	for _, e := range l.Entries {
		queues = append(queues, e.Queue)
		for _, above := range l.tree.Path(e.Queue) {
			within[above] = append(within[above], e)
		}
	}
	for _, line := range l.tree.Outline(queues, l.Queues) {
		item := sum(Key{Queue: line.Name}, within[line.Name], price)
		rows = append(rows, s.row([]string{cmp.Or(line.Label, "-")}, item))
		if line.Department {
			s.Departments = append(s.Departments, item)
		}
	}
	return rows
}

func (s *summary) row(labels []string, item Sum) []string {
	share := "-"
	if s.Total.GPUHours > 0 {
		share = fmt.Sprintf("%.0f%%", 100*item.GPUHours/s.Total.GPUHours)
	}
	cells := slices.Concat(labels, []string{strconv.Itoa(item.Gangs), strconv.Itoa(item.Attempts), fmt.Sprintf("%.2f", item.GPUHours), share})
	if item.Cost != nil {
		cells = append(cells, fmt.Sprintf("%.2f", *item.Cost))
	}
	return cells
}

func (l *Ledger) record(item Sum) []string {
	var cost string
	if item.Cost != nil {
		cost = Number(*item.Cost)
	}
	return append(item.cells(l.By), times.Stamp(l.Since), times.Stamp(l.Until), strconv.Itoa(item.Gangs), strconv.Itoa(item.Attempts), Number(item.GPUHours), cost)
}

// Number writes all the digits, and no exponent.
func Number(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// Title says what a table covers.
func (l *Ledger) Title(what string) string {
	where := "all namespaces"
	if l.Namespace != "" {
		where = "namespace " + l.Namespace
	}
	return fmt.Sprintf("%s in %s, %s:", what, where, l.Period)
}

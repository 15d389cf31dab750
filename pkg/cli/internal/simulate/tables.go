package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/pkg/internal/lab/simulation"
)

// table has a column for each policy. The summary and the report show the same ones.
type table struct {
	Title   string
	Columns []string
	Rows    []row
}

type row struct {
	Label string
	Cells []string
}

// cell is a figure in words, or empty where there is none.
type cell func(*simulation.Figures) string

// add leaves out a row that no policy has a figure for, and shows blank for one that has none.
func (t *table) add(all results, label, blank string, of cell) {
	r, filled := row{Label: label}, false
	for i := range all {
		text := of(&all[i].figures)
		filled = filled || text != ""
		if text == "" {
			text = blank
		}
		r.Cells = append(r.Cells, text)
	}
	if filled {
		t.Rows = append(t.Rows, r)
	}
}

const (
	percent = "%.1f%%"
	hours   = "%.2f h"
	none    = "-"
)

func format(layout string, value *float64) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(layout, *value)
}

func nonzero(count int) string {
	if count == 0 {
		return ""
	}
	return strconv.Itoa(count)
}

func (all results) figuresTable() table {
	t := table{Columns: all.names()}
	type figures = *simulation.Figures
	count := func(label string, of func(figures) int) {
		t.add(all, label, "0", func(f figures) string { return nonzero(of(f)) })
	}
	number := func(label, layout string, of func(figures) *float64) {
		t.add(all, label, none, func(f figures) string { return format(layout, of(f)) })
	}
	wait := func(label string, of func(*simulation.Percentiles) float64) {
		t.add(all, label, none, func(f figures) string {
			if f.WaitH == nil {
				return ""
			}
			return fmt.Sprintf(hours, of(f.WaitH))
		})
	}
	count("Finished", func(f figures) int { return f.Finished })
	count("Running at the end", func(f figures) int { return f.Running })
	count("Dropped", func(f figures) int { return f.Dropped })
	count("Left waiting", func(f figures) int { return len(f.Stuck) })
	number("Peak allocation", percent, func(f figures) *float64 { return f.PeakAllocation })
	number("Goodput", percent, func(f figures) *float64 { return f.Goodput })
	number("Mean delay", hours, func(f figures) *float64 { return f.MeanDelayH })
	number(fmt.Sprintf("Mean delay from %d GPUs up", simulation.LargeGPUs), hours, func(f figures) *float64 { return f.LargeMeanDelayH })
	wait("Median wait", func(p *simulation.Percentiles) float64 { return p.P50 })
	wait("95th percentile wait", func(p *simulation.Percentiles) float64 { return p.P95 })
	wait("99th percentile wait", func(p *simulation.Percentiles) float64 { return p.P99 })
	wait("Longest wait", func(p *simulation.Percentiles) float64 { return p.Max })
	number("Multi-node time on the fewest switches", percent, func(f figures) *float64 { return f.Tight })
	number("Evictions per 100 jobs", "%.1f", func(f figures) *float64 { return f.EvictionsPer100 })
	count("Node faults", func(f figures) int { return f.Faults })
	count("Jobs interrupted by faults", func(f figures) int { return f.Interrupted })
	number(fmt.Sprintf("Productive time from %d GPUs up", simulation.LargeGPUs), percent, func(f figures) *float64 { return f.LargeProductive })
	return t
}

// teamsTable has no rows where there is only one team.
func (all results) teamsTable() table {
	t, teams := table{Title: "Mean delay by queue", Columns: all.names()}, slices.Sorted(maps.Keys(all[0].figures.TeamFinished))
	if len(teams) < 2 {
		return t
	}
	for _, team := range teams {
		t.add(all, team, none, func(f *simulation.Figures) string {
			var delay string
			if mean, found := f.TeamDelayH[team]; found {
				delay = fmt.Sprintf(hours, mean)
			}
			counts := fmt.Sprintf("%d finished", f.TeamFinished[team])
			if stuck := f.TeamStuck[team]; stuck > 0 {
				counts += fmt.Sprintf(", %d stuck", stuck)
			}
			return fmt.Sprintf("%s (%s)", cmp.Or(delay, none), counts)
		})
	}
	return t
}

// estimatesTable has only Muster's column, and no rows unless its starts were estimated.
func (all results) estimatesTable() table {
	t, a := table{Title: "Start estimates", Columns: all[:1].names()}, all[0].figures.Estimates
	if a == nil {
		return t
	}
	add := func(label, text string) {
		if text != "" {
			t.Rows = append(t.Rows, row{label, []string{text}})
		}
	}
	add("Jobs that waited", strconv.Itoa(a.Waited))
	add(fmt.Sprintf("Sampled, one in %d", a.Every), strconv.Itoa(a.Sampled))
	add("With no estimate", strconv.Itoa(a.Unknown))
	add("Started by the median", format(percent, a.ByMedian))
	add("Started by the 90th percentile", format(percent, a.ByP90))
	add("Mean error of the median", format(hours, a.MeanErrorH))
	add("Mean error of the queue's recent median", format(hours, a.GuessErrorH))
	add("Ratio of those errors", format("%.2f", a.ErrorRatio))
	return t
}

var resourceNames = map[simulation.Resource]string{simulation.GPU: "GPUs", simulation.CPU: "CPU", simulation.Memory: "memory"}

func (all results) planTable(g *goal) table {
	t := table{Title: "Plan for " + g.String(), Columns: all.names()}
	if !g.given() {
		return t
	}
	add := func(label, unmet string, of func(*simulation.Plan) string) {
		t.add(all, label, none, func(f *simulation.Figures) string {
			if !f.Plan.Met {
				return unmet
			}
			return of(f.Plan)
		})
	}
	add("Fewest nodes", "no size", func(p *simulation.Plan) string { return strconv.Itoa(p.Nodes) })
	add("GPUs", "", func(p *simulation.Plan) string { return strconv.Itoa(p.GPUs) })
	add(fmt.Sprintf("Wait at p%v", g.Percentile), "", func(p *simulation.Plan) string { return format(hours, p.WaitH) })
	add("Left waiting at any size", "", func(p *simulation.Plan) string { return nonzero(p.Stuck) })
	add("Runs out first", "", func(p *simulation.Plan) string { return resourceNames[p.RunsOutFirst] })
	for _, r := range []simulation.Resource{simulation.GPU, simulation.CPU, simulation.Memory} {
		add("Peak allocation of "+resourceNames[r], "", func(p *simulation.Plan) string { return fmt.Sprintf(percent, p.PeakAllocation[r]) })
	}
	return t
}

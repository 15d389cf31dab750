package simulate

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/lab/simulation"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

//go:embed report.html
var reportText string

// A plot is drawn on a grid of this size, which the page's viewBox repeats.
const steps, height = 160, 100

// maxTeamPlots keeps the page small. The table of delays still has every team.
const maxTeamPlots = 120

// baselineRules are for a reader who was sent the page, and has not seen the manual.
var baselineRules = map[simulation.Policy]string{
	simulation.Static: "each queue has nodes of its own",
	simulation.FIFO:   "jobs start strictly in order of submission",
	simulation.Greedy: "the oldest job that fits starts",
}

type page struct {
	Headline, Costs       string
	Files, Baselines      []string
	Stuck, Notes          []string
	Figures, Delays, Plan table
	Estimates             table
	Allocation, Waiting   []plot
	Teams                 []plot
	Unplotted             int
	Step                  string
}

// plot is one series with a frame to itself, so that nothing is told apart by colour.
type plot struct {
	Title, Note string
	// Top, Middle and End label the axes.
	Top, Middle, End string
	// Area and Rule are SVG paths. The rule is a quota.
	Area, Rule string
}

func (o *options) writeReport(out io.Writer, in *input, all results) error {
	s := in.Scenario
	layout, err := template.New("report").Parse(reportText)
	if err != nil {
		return err
	}
	quotas, err := simulation.Quotas(s)
	if err != nil {
		return err
	}
	// Every plot covers the longest run, and a step more to show what was left.
	length := trace.Seconds(1)
	for i := range all {
		length = max(length, (all[i].outcome.End-s.Jobs[0].Submit)*steps/(steps-1))
	}
	p := page{
		Headline: all.headline(), Costs: describe(s.Costs), Stuck: all.stuck(), Notes: in.notes, Step: span(length / steps),
		Figures: all.figuresTable(), Delays: all.teamsTable(), Plan: all.planTable(&o.goal), Estimates: all.estimatesTable(),
	}
	for _, path := range []string{o.nodes, o.jobs, o.queues, o.faults, o.config} {
		if path != "" {
			p.Files = append(p.Files, filepath.Base(path))
		}
	}
	for _, r := range all[1:] {
		p.Baselines = append(p.Baselines, fmt.Sprintf("Under %s, %s.", r.policy, baselineRules[r.policy]))
	}
	var timelines []simulation.Timeline
	var mostWaiting float64
	for i := range all {
		timelines = append(timelines, simulation.NewTimeline(s, all[i].outcome, length, steps))
		mostWaiting = max(mostWaiting, slices.Max(timelines[i].Waiting))
	}
	for i, t := range timelines {
		p.Allocation = append(p.Allocation, draw(string(all[i].policy), t.Allocated, max(1, float64(s.Fleet.GPUs())), length))
		p.Waiting = append(p.Waiting, draw(string(all[i].policy), t.Waiting, roundUp(mostWaiting), length))
	}
	shares := timelines[0].Teams
	teams := slices.SortedFunc(maps.Keys(shares), func(a, b string) int { return cmp.Or(cmp.Compare(mean(shares[b]), mean(shares[a])), cmp.Compare(a, b)) })
	p.Unplotted = max(0, len(teams)-maxTeamPlots)
	for _, team := range teams[:len(teams)-p.Unplotted] {
		top := roundUp(max(slices.Max(shares[team]), quotas[team]))
		drawn := draw(team, shares[team], top, length)
		if quota := quotas[team]; quota > 0 {
			drawn.Note, drawn.Rule = drawn.Note+", quota "+short(quota), fmt.Sprintf("M0 %dH%d", ordinate(quota, top), steps)
		}
		p.Teams = append(p.Teams, drawn)
	}
	return layout.Execute(out, p)
}

// describe states the assumptions that the figures rest on.
func describe(costs simulation.Costs) string {
	lost := "loses no work"
	if costs.CheckpointEvery > 0 {
		lost = "loses what it has done since its last save, which comes after each " + span(costs.CheckpointEvery) + " of work"
	}
	scattered := "runs no slower"
	if costs.Scatter > 0 {
		scattered = fmt.Sprintf("takes %.3g%% longer", 100*costs.Scatter)
	}
	return fmt.Sprintf("It is assumed that a job which is stopped takes %s to start again and %s, and that a job on more racks than it needs %s.",
		span(costs.Restart), lost, scattered)
}

func draw(title string, series simulation.Series, top float64, length trace.Seconds) plot {
	var area strings.Builder
	fmt.Fprintf(&area, "M0 %d", height)
	last := height
	for step, level := range series {
		if y := ordinate(level, top); y != last {
			fmt.Fprintf(&area, "H%dV%d", step, y)
			last = y
		}
	}
	fmt.Fprintf(&area, "H%dV%d", steps, height)
	return plot{Title: title, Note: "mean " + short(mean(series)), Top: short(top), Middle: span(length / 2), End: span(length), Area: area.String()}
}

func ordinate(level, top float64) int { return height - int(math.Round(height*level/top)) }

func mean(series simulation.Series) (sum float64) {
	for _, level := range series {
		sum += level
	}
	return sum / float64(len(series))
}

// roundUp gives an axis a top with one significant digit.
func roundUp(most float64) float64 {
	most = max(1, most-1e-6)
	unit := math.Pow(10, math.Floor(math.Log10(most)))
	return unit * math.Ceil(most/unit)
}

// short has one decimal at most.
func short(number float64) string {
	if number >= 100 {
		number = math.Round(number)
	}
	return strconv.FormatFloat(math.Round(number*10)/10, 'f', -1, 64)
}

func span(length trace.Seconds) string {
	for _, unit := range []struct {
		name   string
		length trace.Seconds
	}{{"days", 86400}, {"h", 3600}, {"min", 60}} {
		if length >= 2*unit.length {
			return short(float64(length/unit.length)) + " " + unit.name
		}
	}
	return fmt.Sprintf("%.3g s", float64(length))
}

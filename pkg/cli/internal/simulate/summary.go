package simulate

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

const maxListed = 10

// firstFew cuts a long list short. rest is a format for the number of items left out.
func firstFew(items []string, rest string) []string {
	if len(items) <= maxListed {
		return items
	}
	return append(items[:maxListed:maxListed], fmt.Sprintf(rest, len(items)-maxListed))
}

func (o *options) print(out io.Writer, in *input, all results) error {
	if o.output == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(all.document(in))
	}
	columns, teams := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), all.teamsTable()
	for i := range teams.Rows {
		teams.Rows[i].Label = strconv.Quote(teams.Rows[i].Label)
	}
	fmt.Fprintln(columns, all.headline())
	if o.scatterCost > 0 || o.checkpointEvery > 0 {
		fmt.Fprintln(columns, describe(in.Costs))
	}
	for _, t := range []table{all.figuresTable(), teams, all.estimatesTable(), all.planTable(&o.goal)} {
		if len(t.Rows) == 0 {
			continue
		}
		fmt.Fprintln(columns)
		if len(all) > 1 {
			fmt.Fprintf(columns, "%s\t%s\n", t.Title, strings.Join(t.Columns, "\t"))
		} else if t.Title != "" {
			fmt.Fprintln(columns, t.Title)
		}
		for _, r := range t.Rows {
			fmt.Fprintf(columns, "%s\t%s\n", r.Label, strings.Join(r.Cells, "\t"))
		}
	}
	if stuck := all.stuck(); len(stuck) > 0 {
		fmt.Fprintf(columns, "\nGoodput and delays leave these jobs out.\n%s\n", strings.Join(stuck, "\n"))
	}
	return columns.Flush()
}

func (all results) headline() string {
	f := &all[0].figures
	return fmt.Sprintf("Simulated: jobs %d, nodes %d, GPUs %d.", f.Jobs, f.Nodes, f.GPUs)
}

func (all results) names() (names []string) {
	for i := range all {
		names = append(names, string(all[i].policy))
	}
	return names
}

// stuck has a sentence for each of the first few jobs that each policy left waiting.
func (all results) stuck() (lines []string) {
	for i := range all {
		var under string
		if len(all) > 1 {
			under = " under " + string(all[i].policy)
		}
		for listed, stuck := range all[i].figures.Stuck {
			if listed == maxListed {
				lines = append(lines, fmt.Sprintf("-o json lists the other %d%s.", len(all[i].figures.Stuck)-listed, under))
				break
			}
			lines = append(lines, fmt.Sprintf("Job %q is left waiting%s: %s", stuck.Job, under, stuck.Reason))
		}
	}
	return lines
}

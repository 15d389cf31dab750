package replay

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Outline says in a line what the replay will do.
func (p *Plan) Outline() string {
	return fmt.Sprintf("%s (%s) over %s. At --speed %.10g that takes at least %s.",
		explain.Count(len(p.jobs), "job"), explain.Count(p.Pods(), "pod"), spell(p.span()), p.Speed, p.Speed.Real(p.span()).Round(time.Second))
}

// Describe writes what was understood from the files, with the first rows of each. Like a replay, it fails if a job
// can never fit.
func (p *Plan) Describe(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s with %s.\n", explain.Count(len(p.nodes), "node"), explain.Count(p.fleet.GPUs(), "GPU"))
	for _, level := range p.levels {
		fmt.Fprintf(table, "Level %s is the label %s.\n", cmp.Or(level.Alias, level.Label), level.Label)
	}
	usual, others := p.fleet.FabricLabels()
	for _, label := range usual {
		fmt.Fprintf(table, "The label %s is a level.\n", label)
	}
	for _, label := range others {
		fmt.Fprintf(table, "The label %s is a level for the jobs that name it.\n", label)
	}
	// Labels of the second kind often repeat the first under a shorter name.
	shown := usual
	if len(shown) == 0 {
		shown = others
	}
	rows := []string{}
	for i := range p.fleet.Nodes {
		node := &p.fleet.Nodes[i]
		domains := slices.Clone(node.Domains)
		for _, label := range shown {
			domains = append(domains, node.Labels[label])
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s\t%s",
			node.Name, node.GPUs(), node.Allocatable.Cpu(), node.Allocatable.Memory(), node.Product, p.machines[i].Mode, strings.Join(domains, "/")))
	}
	fmt.Fprintln(table, "\nNAME\tGPUS\tCPU\tMEMORY\tPRODUCT\tDEVICES\tFABRIC")
	printList(table, "", rows)

	fmt.Fprintf(table, "\n%s\n\nNAME\tSUBMIT\tDURATION\tPODS\tGPUS\tCPU\tMEMORY\tPRODUCT\tPRIORITY\tKEYS\n", p.Outline())
	rows = rows[:0]
	var obstacles []string
	for _, job := range p.jobs {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%g\t%s\t%s\t%s\t%d\t%s",
			job.Name, job.Submit, cmp.Or(job.Duration.String(), "for ever"), job.Pods, float64(job.GPUs)/float64(trace.GPU),
			&job.CPU, &job.Memory, joinProducts(job.Products), job.Priority, settingsOf(job.Job)))
		if job.obstacle != "" {
			obstacles = append(obstacles, fmt.Sprintf("%s can never fit: %s", job.Name, job.obstacle))
		}
	}
	printList(table, "", rows)
	printList(table, "", obstacles)
	if len(p.queues) > 0 {
		fmt.Fprintln(table, "\nQUEUE\tPARENT\tQUOTA\tLIMIT")
		rows = rows[:0]
		for _, queue := range p.queues {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", queue.Name, queue.Spec.Parent, joinAmounts(queue.Spec.Quota), joinAmounts(queue.Spec.Limit)))
		}
		printList(table, "", rows)
	}
	p.printUndeclared(table)
	p.printShares(table)
	if err := table.Flush(); err != nil || len(obstacles) == 0 {
		return err
	}
	return fmt.Errorf("%s can never fit", explain.Count(len(obstacles), "job"))
}

func joinAmounts(amounts map[v1alpha1.Resource]v1alpha1.Amount) string {
	var pairs []string
	for _, resource := range slices.Sorted(maps.Keys(amounts)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", resource, amounts[resource]))
	}
	return strings.Join(pairs, " ")
}

func settingsOf(job *trace.Job) string {
	values := map[keys.Key]string{}
	maps.Copy(values, job.Settings)
	for key, span := range job.Times {
		values[key] = span.String()
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, strings.TrimPrefix(string(key), keys.Prefix)+"="+values[key])
	}
	return strings.Join(pairs, " ")
}

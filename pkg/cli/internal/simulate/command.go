// Package simulate is muster simulate.
package simulate

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// maxScatterCost is low enough that a percentage, typed by mistake, is refused.
const maxScatterCost = 4

type options struct {
	nodes, jobs, queues string
	faults, config      string
	placements, report  string
	output, bounds      string
	policies            policies
	goal                goal
	restartCost         time.Duration
	checkpointEvery     time.Duration
	scatterCost         fraction
	drop, reportSaves   bool
	estimateEvery       int
}

// NewCommand returns muster simulate.
func NewCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "simulate --nodes FILE --jobs FILE",
		Short: "Run a trace through the scheduler's engine, on a virtual clock",
		Example: `  muster simulate --nodes nodes.csv --jobs jobs.csv --queues queues.yaml --policy static,greedy --report report.html
  muster simulate --nodes nodes.csv --jobs jobs.csv --queues queues.yaml --plan-for p95=1h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.nodes, "nodes", "", "`FILE` with a nodes table or the output of 'kubectl get nodes -o yaml'")
	flags.StringVar(&o.jobs, "jobs", "", "`FILE` with a jobs table or the output of 'sacct -P'")
	flags.StringVar(&o.queues, "queues", "", "`FILE` with Queue objects (default: each queue that a job names, with no quota)")
	flags.StringVar(&o.faults, "faults", "", "`FILE` with a JSON list of node faults to replay")
	flags.StringVar(&o.config, "config", "", "take Muster's arguments from the KubeSchedulerConfiguration in `FILE`")
	flags.Var(&o.policies, "policy", "show these `POLICIES` beside Muster: static, fifo or greedy, with commas between")
	flags.Var(&o.goal, "plan-for", "find the fewest nodes that keep a percentile of waiting within a bound: a `GOAL` such as p95=1h")
	flags.StringVar(&o.placements, "placements", "", "write where and when each pod ran to `FILE`, under the first --policy if there is one")
	flags.StringVar(&o.report, "report", "", "write the figures, with plots, to `FILE` as one HTML page")
	flags.StringVar(&o.bounds, "bounds", "", "fail if a figure is outside the min or max that `FILE` gives it")
	flags.StringVarP(&o.output, "output", "o", "text", "`FORMAT` of the figures: text or json")
	flags.DurationVar(&o.restartCost, "restart-cost", 5*time.Minute, "the time that an evicted or interrupted job takes to start again")
	flags.DurationVar(&o.checkpointEvery, "checkpoint-every", 0, "a job saves after each `DURATION` of work, such as 30m, and an eviction or a fault loses the rest (default: nothing is lost)")
	flags.BoolVar(&o.reportSaves, "report-saves", false, "with --checkpoint-every, each job tells Muster when it last saved")
	flags.Var(&o.scatterCost, "scatter-cost", "a multi-node job on more racks than it needs takes longer by this `FRACTION`, such as 0.15 or 15%")
	flags.BoolVar(&o.drop, "drop", false, "refuse a job that cannot start on arrival")
	flags.IntVar(&o.estimateEvery, "estimate-every", 0, "estimate the start of one in `N` of the jobs that wait, as the scheduler would, and report the accuracy")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	switch {
	case o.nodes == "" || o.jobs == "":
		return errors.New("--nodes and --jobs are both needed")
	case o.output != "text" && o.output != "json":
		return fmt.Errorf("--output is %q; it must be text or json", o.output)
	case o.restartCost < 0:
		return fmt.Errorf("--restart-cost is %s; it must not be negative", o.restartCost)
	case o.checkpointEvery != 0 && o.checkpointEvery < time.Second:
		return fmt.Errorf("--checkpoint-every is %s; give at least 1s, or 0 for jobs that lose nothing", o.checkpointEvery)
	case o.reportSaves && o.checkpointEvery == 0:
		return errors.New("--report-saves needs --checkpoint-every, which says when jobs save")
	case !(o.scatterCost >= 0 && o.scatterCost <= maxScatterCost):
		return fmt.Errorf("--scatter-cost is %v; it must be a fraction from 0 to %d, such as 0.15 for 15%%", o.scatterCost, maxScatterCost)
	case o.estimateEvery < 0:
		return fmt.Errorf("--estimate-every is %d; give 1 for every job that waits, or more for a sample", o.estimateEvery)
	case o.drop && o.estimateEvery > 0:
		return errors.New("--estimate-every is about the jobs that wait, and with --drop none does; give one of them")
	case o.drop && o.goal.given():
		return errors.New("--plan-for bounds waiting, and with --drop no job waits; give one of them")
	}
	if err := checkFiles(cmd); err != nil {
		return err
	}
	limits, err := loadBounds(o.bounds)
	if err != nil {
		return err
	}
	in, err := o.load(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	all, err := o.simulate(cmd, in.Scenario)
	if err != nil {
		return err
	}
	if o.faults != "" && all[0].figures.Faults == 0 {
		cmd.PrintErrln(in.note("No fault of %s struck a node during the run. Its event_time counts days from the first submission.", o.faults))
	}
	// Each output is tried, so that one which cannot be written loses no other.
	return errors.Join(
		o.print(cmd.OutOrStdout(), in, all),
		writeFile(o.placements, func(out io.Writer) error {
			return trace.WritePlacements(out, all.of(o.policies.first()).outcome.Placements)
		}),
		writeFile(o.report, func(out io.Writer) error { return o.writeReport(out, in, all) }),
		o.goal.unmet(all[0].figures.Plan),
		limits.check(all.document(in)),
	)
}

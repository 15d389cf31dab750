package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controllers"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/replay"
)

const (
	leastSpeed, mostSpeed = 1e-3, 1e9
	// ordinaryFile is narrowed by the user's umask.
	ordinaryFile fs.FileMode = 0o666
)

type replayFlags struct {
	clusterFlags
	jobs       string
	queues     string
	first      uint
	speed      float64
	placements string
	check      bool
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:     "replay --nodes FILE --jobs FILE",
		Short:   "Submit a trace as Jobs, with time compressed, and check what happens",
		Example: "  muster-sandbox replay --nodes nodes.csv --jobs jobs.csv --first 2000 --placements placements.csv",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	f.addTo(flags)
	f.addDevicesTo(flags)
	flags.Lookup("nodes").Usage = nodesUsage
	flags.StringVar(&f.jobs, "jobs", "", "`FILE` with a jobs table")
	flags.StringVar(&f.queues, "queues", "", "`FILE` with Queue objects in YAML, whose durations are compressed with the trace")
	flags.UintVar(&f.first, "first", 0, "replay only the `N` jobs submitted first")
	flags.Float64Var(&f.speed, "speed", 0, "`SECONDS` of the trace to a real second (default: chosen from the trace)")
	flags.StringVar(&f.placements, "placements", "", "write where and when each pod ran to `FILE`")
	flags.BoolVar(&f.check, "check", false, "only read the files, and print what was understood")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("nodes"), cmd.MarkFlagRequired("jobs")))
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command) error {
	fleet, plan, err := f.read(cmd)
	if err != nil {
		return err
	}
	if f.check {
		return plan.Describe(cmd.OutOrStdout())
	}
	if plan.Pods() > replay.MaxPods {
		return fmt.Errorf("%s has %d pods, and a replay holds at most %d; take fewer jobs with --first", f.jobs, plan.Pods(), replay.MaxPods)
	}
	if err := f.checkPlacements(); err != nil {
		return fmt.Errorf("--placements: %w", err)
	}
	options, err := f.options(fleet)
	if err != nil {
		return err
	}
	controllers.ShortenBackOff()
	cmd.PrintErrln(plan.Outline())
	cmd.PrintErrln(starting)
	var result *replay.Result
	if err := controlplane.Run(interruptible(cmd.Context()), options, func(ctx context.Context, cluster *controlplane.Cluster) (err error) {
		cmd.PrintErrf("%s To watch:\n%s\n", describe(cluster, fleet), exportLine(cluster))
		result, err = plan.Run(ctx, cluster, cmd.ErrOrStderr())
		return err
	}); err != nil {
		return err
	}
	cmd.PrintErrln()
	result.Print(cmd.OutOrStdout())
	if err := f.writePlacements(result); err != nil {
		return fmt.Errorf("--placements: %w", err)
	}
	if !result.Passed() {
		return errors.New("the replay failed a check")
	}
	return nil
}

func (f *replayFlags) read(cmd *cobra.Command) (*trace.Fleet, *replay.Plan, error) {
	if inRange := leastSpeed <= f.speed && f.speed <= mostSpeed; cmd.Flags().Changed("speed") && !inRange {
		return nil, nil, fmt.Errorf("--speed must be between %g and %.0f", leastSpeed, mostSpeed)
	}
	if cmd.Flags().Changed("first") && f.first == 0 {
		return nil, nil, errors.New("--first must be at least 1")
	}
	if f.nodes == "" {
		return nil, nil, errors.New("--nodes must name a file")
	}
	fleet, err := f.fleet()
	if err != nil {
		return nil, nil, err
	}
	if len(fleet.Nodes) == 0 {
		return nil, nil, fmt.Errorf("%s has no nodes", f.nodes)
	}
	workload, err := trace.LoadJobs(f.jobs, fleet)
	if err != nil {
		return nil, nil, err
	}
	jobs := workload.Jobs
	if len(jobs) == 0 {
		return nil, nil, fmt.Errorf("%s has no jobs", f.jobs)
	}
	if len(workload.Ignored) > 0 {
		cmd.PrintErrf("Ignoring these columns of %s: %s.\n", f.jobs, strings.Join(workload.Ignored, ", "))
	}
	if f.first > 0 {
		jobs = jobs[:min(f.first, uint(len(jobs)))]
	}
	var queues []trace.Queue
	if f.queues != "" {
		queues, err = trace.LoadQueues(f.queues)
		if err != nil {
			return nil, nil, err
		}
	}
	return fleet, replay.NewPlan(fleet, jobs, queues, objects.Speed(f.speed)), nil
}

// checkPlacements finds out now that the file can be written, and leaves it as it was.
func (f *replayFlags) checkPlacements() error {
	if f.placements == "" {
		return nil
	}
	existing, err := os.Stat(f.placements)
	if errors.Is(err, fs.ErrNotExist) {
		probe, err := os.OpenFile(f.placements, os.O_WRONLY|os.O_CREATE|os.O_EXCL, ordinaryFile)
		if err != nil {
			return err
		}
		return errors.Join(probe.Close(), os.Remove(f.placements))
	} else if err != nil {
		return err
	}
	for _, path := range []string{f.nodes, f.jobs, f.queues} {
		if input, err := os.Stat(path); err == nil && os.SameFile(input, existing) {
			return fmt.Errorf("%s is an input of this replay", f.placements)
		}
	}
	probe, err := os.OpenFile(f.placements, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return probe.Close()
}

// writePlacements keeps the evidence of a replay that failed a check, but never in place of an earlier file.
func (f *replayFlags) writePlacements(result *replay.Result) error {
	if f.placements == "" {
		return nil
	}
	if existing, err := os.Stat(f.placements); err == nil && existing.Size() > 0 && !result.Passed() {
		return fmt.Errorf("the replay failed a check, so %s is left as it was; name a new file to get this replay's placements", f.placements)
	}
	var table bytes.Buffer
	if err := trace.WritePlacements(&table, result.Placements()); err != nil {
		return err
	}
	return os.WriteFile(f.placements, table.Bytes(), ordinaryFile)
}

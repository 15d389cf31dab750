package simulate

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/simulation"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// input is what the files hold.
type input struct {
	simulation.Scenario
	// undeclared has the queues that only the jobs name. It is nil without --queues.
	undeclared []string
	// notes say what had to be assumed. The report repeats them, since its readers do not see standard error.
	notes     []string
	fromSlurm bool
}

// note adds one, and returns it.
func (in *input) note(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	in.notes = append(in.notes, text)
	return text
}

// load reads the files, and prints the notes even if one of them is refused.
func (o *options) load(stderr io.Writer) (*input, error) {
	costs := simulation.Costs{
		Restart: trace.Seconds(o.restartCost.Seconds()), CheckpointEvery: trace.Seconds(o.checkpointEvery.Seconds()), Scatter: float64(o.scatterCost),
	}
	in := &input{Scenario: simulation.Scenario{Costs: costs, ReportSaves: o.reportSaves, Drop: o.drop}}
	var err error
	in.Fleet, err = trace.LoadNodes(o.nodes)
	if err != nil {
		return nil, err
	}
	workload, err := trace.LoadJobs(o.jobs, in.Fleet)
	if err != nil {
		return nil, err
	}
	in.Jobs, in.fromSlurm = workload.Jobs, workload.FromSlurm
	if len(workload.Ignored) > 0 {
		in.note("Ignoring these columns of %s: %s.", o.jobs, strings.Join(workload.Ignored, ", "))
	}
	err = o.complete(in)
	for _, note := range in.notes {
		fmt.Fprintln(stderr, note)
	}
	// The tables' readers have printed their own.
	in.notes = slices.Concat(in.Fleet.Warnings, workload.Warnings, in.notes)
	return in, err
}

// complete checks the two tables, and adds the optional files.
func (o *options) complete(in *input) (err error) {
	// A failed export leaves only a header, on which most bounds would hold.
	switch {
	case len(in.Fleet.Nodes) == 0:
		return fmt.Errorf("%s has no nodes", o.nodes)
	case len(in.Jobs) == 0:
		return fmt.Errorf("%s has no jobs", o.jobs)
	}
	if err := simulation.CheckSize(in.Jobs); err != nil {
		return fmt.Errorf("%s: %w", o.jobs, err)
	}
	switch {
	case o.scatterCost == 0:
	case len(in.Fleet.Levels) == 0:
		in.note("--scatter-cost has no effect, since %s has no racks or other topology levels.", o.nodes)
	case simulation.Racks(in.Fleet) == len(in.Fleet.Nodes):
		in.note("--scatter-cost takes the last topology level of %s for the rack, and no two nodes share one. Leave out columns that are not levels.", o.nodes)
	}
	// A trace with shares comes from a cluster that has them.
	if slices.ContainsFunc(in.Jobs, func(job trace.Job) bool { return job.GPUs.IsShare() }) {
		if err := in.Fleet.DefaultDevices(hardware.Shared); err != nil {
			return err
		}
	}
	if o.config != "" {
		var notes []string
		in.Settings, notes, err = loadConfig(o.config)
		if err != nil {
			return err
		}
		for _, note := range notes {
			in.note("%s: %s", o.config, note)
		}
	}
	if o.faults != "" {
		faults, err := trace.LoadFaults(o.faults)
		if err != nil {
			return err
		}
		in.Faults = simulation.MapFaults(faults, in.Fleet)
		if in.Faults.UnknownServers > 0 {
			in.note("%s: %d of its servers are not in %s. They are taken to be those that failed out of %d, and each other node with GPUs stands for one of those.",
				o.faults, in.Faults.UnknownServers, o.nodes, in.Faults.Population)
		}
	}
	if o.queues != "" {
		return o.loadQueues(in)
	}
	return nil
}

// Package plan says what would become of a job, a booking or a change of queues.
//
// It reads the cluster once, and simulates the scheduler on that copy twice: with the files and without them.
// What differs is the files' doing.
package plan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"
	"k8s.io/utils/exec"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// The exit statuses, beside 0. The first is also that of an error.
const (
	statusFails  = 1
	statusEvicts = 2
	statusWaits  = 3
)

const maxAhead = 7 * 24 * time.Hour

type options struct {
	connection *genericclioptions.ConfigFlags
	paths      []string
	config     string
	ahead      time.Duration
}

// NewCommand returns the command.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	o := &options{connection: connection}
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Say whether a job would start, where, and whom it would evict",
		Long: `Say what would happen if the files were applied: whether their jobs would start, on which nodes, and whom they would
evict, or why they would wait. For a new or changed Queue, say what that would evict or start, and for a Booking
whether it would be accepted. It changes nothing.

The exit status is 0 if all would start now and nothing be evicted, 2 if all would start and something be evicted,
3 if a job would otherwise wait, and 1 on an error, or if a queue would be left at fault or a booking refused.`,
		Example: "  muster plan -f job.yaml\n  muster plan -f queues.yaml -f job.yaml -n vision\n  helm template ./chart | muster plan -f - -o json",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; name each file with -f", args[0])
			}
			return nil
		},
	}
	format := show.NewFormat(cmd)
	cmd.Flags().StringSliceVarP(&o.paths, "filename", "f", nil, "a `FILE` of YAML or JSON, a folder of them, or - for standard input; may be repeated")
	cmd.Flags().StringVar(&o.config, "config", "", "the scheduler's KubeSchedulerConfiguration `FILE`, in place of the cluster's ConfigMap "+survey.ConfigName)
	cmd.Flags().DurationVar(&o.ahead, "ahead", time.Hour, "how far to look ahead, for what happens only after a wait")
	_ = cmd.MarkFlagFilename("filename", extensions...) // The flag is there.
	connection.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch err := format.Check(); {
		case err != nil:
			return err
		case len(o.paths) == 0:
			return errors.New("name a file with -f, or standard input with -f -")
		case o.ahead < 0 || o.ahead > maxAhead:
			return fmt.Errorf("--ahead is %s; it must be from 0s to %.0fh", o.ahead, maxAhead.Hours())
		}
		// kube-scheduler's log is for those who run it. Its failures come back as errors and refusals.
		klog.SetLogger(klog.Logger{})
		namespace, insist, err := connection.ToRawKubeConfigLoader().Namespace()
		if err != nil {
			return err
		}
		files, err := readFiles(o.paths, cmd.InOrStdin(), namespace, insist)
		if err != nil {
			return err
		}
		answer, err := o.plan(cmd.Context(), files)
		if err != nil {
			return err
		}
		if err := answer.print(cmd.OutOrStdout(), format); err != nil || answer.status() == 0 {
			return err
		}
		cmd.SilenceErrors = true
		return exec.CodeExitError{Err: errors.New("the files would wait or evict"), Code: answer.status()}
	}
	return cmd
}

func (o *options) plan(ctx context.Context, files *files) (*report, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c, err := connect(ctx, o.connection)
	if err != nil {
		return nil, err
	}
	c.config, err = c.loadConfig(ctx, o.config)
	if err != nil {
		return nil, err
	}
	if err := c.read(ctx); err != nil {
		return nil, err
	}
	return c.plan(ctx, files, o.ahead)
}

func (c *cluster) plan(ctx context.Context, files *files, ahead time.Duration) (*report, error) {
	change, err := c.admit(ctx, files)
	if err != nil {
		return nil, err
	}
	// Objects have their times in whole seconds, and none may be younger than the files'.
	now := time.Now().Truncate(time.Second).Add(time.Second)
	with, err := c.simulate(ctx, change, now, now.Add(max(ahead, settle)))
	if err != nil {
		return nil, err
	}
	without, err := c.simulate(ctx, nil, now, with.end)
	if err != nil {
		return nil, err
	}
	c.noteTaints(change, with)
	r := compare(with, without, change)
	c.noteDistantBookings(r.Bookings, now.Add(ahead))
	r.Configuration, r.AheadSeconds, r.Notes = c.config.source, seconds(ahead.Seconds()), c.notes.list()
	return r, nil
}

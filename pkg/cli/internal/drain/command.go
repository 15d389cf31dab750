// Package drain is muster drain, which declares a node's maintenance. The scheduler does the evicting.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/nodes"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
)

type options struct {
	connection                  *genericclioptions.ConfigFlags
	selector, at, length        string
	cancel, force, dryRun, wait bool
	timeout                     time.Duration
}

// NewCommand returns muster drain.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	o := options{connection: connection}
	cmd := &cobra.Command{
		Use:   "drain NODE...",
		Short: "Move whole gangs off nodes, now or by a maintenance window",
		Long: "Move whole gangs off nodes, now or by a maintenance window.\n\n" +
			"Each gang gets its checkpoint notice, and goes whole unless it has only surplus there. With --at, only work\n" +
			"that will end in time starts on the nodes, and notices are timed so that they are empty by then.",
		Example: "  muster drain gpu-a1\n  muster drain -l example.com/rack=r7 --at '2030-01-31 22:00' --for 4h\n  muster drain gpu-a1 --cancel",
		RunE:    o.run,

		ValidArgsFunction: inspect.CompleteNodes(connection),
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.selector, "selector", "l", "", "drain the nodes whose labels match `SELECTOR`")
	flags.StringVar(&o.at, "at", "", "have the nodes empty by `TIME`: a local date and time, a weekday or a time of day, RFC 3339, or a wait such as 2h or 3d")
	flags.StringVar(&o.length, "for", "", "open the nodes again `DURATION` after the window begins")
	flags.BoolVar(&o.cancel, "cancel", false, "end or call off the maintenance, and withdraw any notice")
	flags.BoolVar(&o.force, "force", false, "go on even if a Job would fail of it, or pods that no controller recreates be lost")
	flags.BoolVar(&o.dryRun, "dry-run", false, "list the gangs on the nodes, and change nothing")
	flags.BoolVar(&o.wait, "wait", true, "without --at, wait until the gangs have left")
	flags.DurationVar(&o.timeout, "timeout", 0, "stop waiting after `DURATION`; the drain goes on")
	for _, other := range []string{"at", "for", "force", "dry-run"} {
		cmd.MarkFlagsMutuallyExclusive("cancel", other)
	}
	connection.AddFlags(flags)
	return cmd
}

func (o *options) run(cmd *cobra.Command, names []string) error {
	if len(names) == 0 && strings.TrimSpace(o.selector) == "" {
		return errors.New("name the nodes, or give --selector")
	}
	if cmd.Flags().Changed("at") && strings.TrimSpace(o.at) == "" { // As from a variable that is not set.
		return errors.New("--at is empty; leave it out to drain now")
	}
	window, err := readWindow(o.at, o.length, time.Now())
	if err != nil {
		return err
	}
	config, err := o.connection.ToRESTConfig()
	if err != nil {
		return err
	}
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1 // Requests go one at a time.
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	chosen, err := nodes.Choose(ctx, client, names, o.selector)
	if err != nil {
		return err
	}
	s := site{client, chosen}
	if o.cancel {
		return s.reopen(ctx, cmd.OutOrStdout())
	}
	return o.drain(ctx, s, window, cmd.OutOrStdout())
}

func (o *options) drain(ctx context.Context, s site, window maintenance.Window, out io.Writer) error {
	found, err := s.occupants(ctx)
	if err != nil {
		return err
	}
	switch lost, err := s.forecast(ctx, found, window, out); {
	case err != nil:
		return err
	case o.dryRun:
		_, err := fmt.Fprintf(out, "This is a dry run of maintenance %s: nothing was changed.\n", window)
		return err
	case len(lost) > 0 && !o.force:
		return fmt.Errorf("nothing was changed, since %s would not start again; --force drains all the same", strings.Join(lost, ", "))
	}
	if err := s.declare(ctx, window, out); err != nil || !o.wait || !window.From.Equal(maintenance.AtOnce) {
		return err
	}
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	return s.follow(ctx, out)
}

// site is the nodes that a command is about.
type site struct {
	client kubernetes.Interface
	nodes  []corev1.Node
}

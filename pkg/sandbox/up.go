package sandbox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/internal/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
)

const starting = "Starting a control plane on 127.0.0.1 ..."

func newUpCommand() *cobra.Command {
	var flags clusterFlags
	cmd := &cobra.Command{
		Use:     "up",
		Short:   "Start a cluster, and keep it until Ctrl-C",
		Example: "  muster-sandbox up --nodes nodes.csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			fleet, err := flags.fleet()
			if err != nil {
				return err
			}
			options, err := flags.options(fleet)
			if err != nil {
				return err
			}
			cmd.PrintErrln(starting)
			err = controlplane.Run(interruptible(cmd.Context()), options, func(ctx context.Context, cluster *controlplane.Cluster) error {
				cmd.PrintErrf("%s\nCtrl-C stops it and removes everything. In another terminal:\n\n", describe(cluster, fleet))
				fmt.Fprintln(cmd.OutOrStdout(), exportLine(cluster))
				<-ctx.Done()
				return ctx.Err()
			})
			if errors.Is(err, errInterrupted) {
				return nil
			}
			return err
		},
	}
	flags.addTo(cmd.Flags())
	return cmd
}

func describe(cluster *controlplane.Cluster, fleet *trace.Fleet) string {
	return fmt.Sprintf("Kubernetes %s is up, with %d simulated nodes and %d GPUs.", cluster.Version, len(fleet.Nodes), fleet.GPUs())
}

var shellSafe = regexp.MustCompile(`^[\w/.,:@%+=-]+$`)

func exportLine(cluster *controlplane.Cluster) string {
	path := cluster.Kubeconfig
	if !shellSafe.MatchString(path) {
		path = "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	}
	return "export KUBECONFIG=" + path
}

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/agents"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/exporter"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/fleets"
)

const starting = "Starting a control plane on 127.0.0.1 ..."

func newUpCommand() *cobra.Command {
	var (
		flags       clusterFlags
		speed       uint
		metricsPort uint16
	)
	cmd := &cobra.Command{
		Use:     "up",
		Short:   "Start a cluster, and keep it until Ctrl-C",
		Example: "  muster-sandbox up --nodes nodes.csv\n  muster-sandbox up --fleet gb200 --devices dra",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if speed < 1 || agents.Speed(speed) > agents.MaxSpeed {
				return fmt.Errorf("--agent-speed must be between 1 and %d", agents.MaxSpeed)
			}
			fleet, err := flags.fleet()
			if err != nil {
				return err
			}
			options, err := flags.options(fleet)
			if err != nil {
				return err
			}
			options.AgentSpeed = agents.Speed(speed)
			if metricsPort != 0 {
				options.Exporter, err = exporter.Listen(metricsPort)
				if err != nil {
					return fmt.Errorf("--metrics-port: %w", err)
				}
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
	flags.addDevicesTo(cmd.Flags())
	cmd.Flags().StringVar(&flags.builtIn, "fleet", "", "`NAME` of a built-in fleet: "+fleets.Names+" (default: "+fleets.Default+")")
	cmd.Flags().UintVar(&speed, "agent-speed", 1, "run the nodes' agents `N` times as fast: at 20, a pod is idle after 3s in place of 1m")
	cmd.Flags().Uint16Var(&metricsPort, "metrics-port", 0, "serve the agents' metrics, and at /targets a list of them and the scheduler for Prometheus, on this `PORT` of 127.0.0.1")
	return cmd
}

func describe(cluster *controlplane.Cluster, fleet *trace.Fleet) string {
	up := fmt.Sprintf("Kubernetes %s is up, with %d simulated nodes and %d GPUs.", cluster.Version, len(fleet.Nodes), fleet.GPUs())
	return strings.Join(append([]string{up}, cluster.Warnings...), "\n")
}

var shellSafe = regexp.MustCompile(`^[\w/.,:@%+=-]+$`)

func shellQuote(path string) string {
	if shellSafe.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

func exportLine(cluster *controlplane.Cluster) string {
	return "export KUBECONFIG=" + shellQuote(cluster.Kubeconfig)
}

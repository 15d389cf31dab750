package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/internal/view/dashboard"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controllers"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/demo"
)

const invitation = `
The cluster stays up until Ctrl-C, with its dashboard at %s
In another terminal:

%s
%s
`

func newDemoCommand() *cobra.Command {
	var (
		flags clusterFlags
		exit  bool
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a gang start whole, a team get its lent GPUs back, users take turns, a booking, and an idle notebook give way",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			fleet, err := flags.fleet()
			if err != nil {
				return err
			}
			story, err := demo.New(fleet)
			if err != nil {
				return err
			}
			options, err := flags.options(fleet)
			if err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			options.AgentSpeed = demo.AgentSpeed
			out, told := cmd.OutOrStdout(), false
			controllers.ShortenBackOff()
			cmd.PrintErrln(starting)
			err = controlplane.Run(interruptible(cmd.Context()), options, func(ctx context.Context, cluster *controlplane.Cluster) error {
				page, err := startDashboard(ctx, cluster)
				if err != nil {
					return err
				}
				fmt.Fprintf(out, "%s\nWatch it in the dashboard: %s\n", describe(cluster, fleet), page.URL)
				if err := story.Tell(ctx, cluster, out); err != nil || exit || os.Getenv("DEMO_EXIT") == "1" {
					return err
				}
				told = true
				fmt.Fprintf(out, invitation, page.URL, exportLine(cluster), commandsToTry(self))
				<-ctx.Done()
				return ctx.Err()
			})
			if told && errors.Is(err, errInterrupted) {
				return nil
			}
			return err
		},
	}
	flags.addTo(cmd.Flags())
	cmd.Flags().BoolVar(&exit, "exit", false, "stop after the story, as DEMO_EXIT=1 does")
	return cmd
}

// commandsToTry gives full paths, which hold in any working directory. A checkout and an archive both have manifests/
// beside bin/, but go install leaves only the programs.
func commandsToTry(self string) string {
	bin := filepath.Dir(self)
	muster, manifest := shellQuote(filepath.Join(bin, "muster")), filepath.Join(bin, "..", "manifests", "first.yaml")
	if _, err := os.Stat(manifest); err != nil {
		return muster + " status"
	}
	return fmt.Sprintf("%[1]s status\nkubectl apply -f %[2]s\n%[1]s why first", muster, shellQuote(manifest))
}

func startDashboard(ctx context.Context, cluster *controlplane.Cluster) (*dashboard.Dashboard, error) {
	connection := genericclioptions.NewConfigFlags(true)
	// What it caches of the API goes with the sandbox.
	connection.KubeConfig, connection.CacheDir = &cluster.Kubeconfig, new(filepath.Join(filepath.Dir(cluster.Kubeconfig), "cache"))
	return dashboard.Start(ctx, dashboard.Options{Connection: connection, Cluster: "sandbox, with simulated nodes"})
}

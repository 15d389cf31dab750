// Package dashboard is muster dashboard, which serves a live page of the cluster.
package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/internal/view/dashboard"
)

// NewCommand returns muster dashboard.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a live page of the fabric, queues, waiting gangs, bookings and evictions",
		Long: "Serve a live page of the fabric, queues, waiting gangs, bookings and evictions.\n\n" +
			"It prints the page's address, on 127.0.0.1, and runs until interrupted. It only reads, with your own rights,\n" +
			"and takes the pods of all namespaces unless --namespace names one.",
		Example: "  muster dashboard\n  muster dashboard --port 8080 --namespace vision",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			kubeconfig, err := connection.ToRawKubeConfigLoader().RawConfig()
			if err != nil {
				return err
			}
			page, err := dashboard.Start(ctx, dashboard.Options{
				Connection: connection, Namespace: *connection.Namespace, Port: port,
				Cluster: cmp.Or(*connection.APIServer, *connection.ClusterName, *connection.Context, kubeconfig.CurrentContext),
			})
			if errors.Is(err, syscall.EADDRINUSE) {
				return fmt.Errorf("port %d is in use; name another, or leave out --port for one that is free", port)
			} else if err != nil {
				return err
			}
			cmd.PrintErrln("The dashboard is up until Ctrl-C, at")
			fmt.Fprintln(cmd.OutOrStdout(), page.URL)
			return page.Wait()
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on `PORT` of 127.0.0.1 (default: any that is free)")
	connection.AddFlags(cmd.Flags())
	return cmd
}

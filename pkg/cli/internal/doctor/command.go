// Package doctor checks an installation. It first gathers facts with the user's own rights, and then judges them with no I/O.
package doctor

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// NewCommand returns muster doctor.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation and the GPU nodes, and say how to fix what is wrong",
		Long: "Check versions, rights, CRDs, admission policies, the scheduler, agents, node labels, GPU drivers, queues and the ways round their limits.\n\n" +
			"It changes nothing, and uses only your own rights. A check that those do not allow is shown as Unchecked.\n" +
			"The exit status is 1 if any finding is an Error.",
		Example: "  muster doctor\n  muster doctor -o json",
		Args:    cobra.NoArgs,
	}
	format := show.NewFormat(cmd)
	connection.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := format.Check(); err != nil {
			return err
		}
		config, err := connection.ToRESTConfig()
		if err != nil {
			return err
		}
		f, err := gather(cmd.Context(), config)
		if err != nil {
			return err
		}
		findings := examine(f)
		if format.Plain() {
			err = findings.write(cmd.OutOrStdout(), format.Wide())
		} else {
			err = format.Print(cmd.OutOrStdout(), show.Result{Names: findings.reasons(), Value: show.List[finding]{Items: findings}})
		}
		if n := findings.count(broken); err == nil && n > 0 {
			return fmt.Errorf("found %s", explain.Count(n, "error"))
		}
		return err
	}
	return cmd
}

// Package cli is the muster command.
package cli

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/cli/internal/book"
	"github.com/muster-scheduler/muster/pkg/cli/internal/control"
	"github.com/muster-scheduler/muster/pkg/cli/internal/dashboard"
	"github.com/muster-scheduler/muster/pkg/cli/internal/doctor"
	"github.com/muster-scheduler/muster/pkg/cli/internal/drain"
	"github.com/muster-scheduler/muster/pkg/cli/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/cli/internal/history"
	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/migrate"
	"github.com/muster-scheduler/muster/pkg/cli/internal/plan"
	"github.com/muster-scheduler/muster/pkg/cli/internal/prefetch"
	"github.com/muster-scheduler/muster/pkg/cli/internal/record"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/simulate"
	"github.com/muster-scheduler/muster/pkg/cli/internal/usage"
	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
)

// NewCommand returns the root command.
func NewCommand() *cobra.Command {
	// Each group is in the order in which a user needs it.
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:          "muster",
		Short:        "Work with Muster, a scheduler for GPU clusters",
		Version:      buildinfo.Version(),
		SilenceUsage: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	// Only the commands that reach a cluster take these flags.
	connection := newConnection()
	group("See how work and GPUs stand", append(inspect.NewCommands(connection), history.NewCommand(connection), usage.NewCommand(connection), dashboard.NewCommand(connection))...)
	group("Decide what runs when", append(control.NewCommands(connection), book.NewCommands(connection)...)...)
	group("Try a change first", plan.NewCommand(connection), simulate.NewCommand(), record.NewCommand(connection))
	group("Look after the cluster", doctor.NewCommand(connection), drain.NewCommand(connection), prefetch.NewCommand(connection))
	group("Bring in what you have", fabric.NewCommand(), migrate.NewCommand(connection))
	root.AddCommand(newOptionsTopic())
	walk(root, func(cmd *cobra.Command) {
		tidyConnectionFlags(cmd, connection)
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				if err := run(cmd, args); err != nil {
					return safeError{err}
				}
				return nil
			}
		}
	})
	return root
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

// safeError keeps the users' text that an error quotes from steering the terminal.
type safeError struct{ error }

func (e safeError) Error() string { return show.Lines(e.error.Error()) }

func (e safeError) Unwrap() error { return e.error }

var invocation = regexp.MustCompile(`(?m)(^ *|\| )muster `)

// Invoked returns the root command for a command line. kubectl runs it as kubectl-muster, and to complete a word as kubectl_complete-muster.
func Invoked(args []string) *cobra.Command {
	root := NewCommand()
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl_complete-muster":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	case "kubectl-muster":
		root.SetArgs(args[1:])
	default:
		root.SetArgs(args[1:])
		return root
	}
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl muster"}
	root.CompletionOptions.DisableDefaultCmd = true // kubectl's own script serves.
	walk(root, func(cmd *cobra.Command) {
		cmd.Example = invocation.ReplaceAllString(cmd.Example, "${1}kubectl muster ")
	})
	return root
}

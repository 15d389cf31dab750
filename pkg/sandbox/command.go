// Package sandbox is the muster-sandbox command: a real control plane on loopback, with simulated nodes.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/embedded"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/process"
)

var errInterrupted = errors.New("interrupted")

// NewCommand returns the root command. It must be the program's own, because the program runs itself for each server.
func NewCommand() *cobra.Command {
	root := newUpCommand()
	root.Use = "muster-sandbox"
	root.Short = "Try Muster on a real control plane with simulated GPU nodes"
	root.Long = root.Short + ".\nIt needs no cluster, container runtime or GPU. With no command it does what 'up' does."
	root.SilenceUsage = true
	// The Kubernetes packages put a --version of their own in the global flags, which this one hides.
	root.PersistentFlags().Bool("version", false, "print the version")
	root.Version = version()
	for _, cmd := range []*cobra.Command{newUpCommand(), newDemoCommand(), newReplayCommand()} {
		cmd.Version = root.Version
		root.AddCommand(cmd)
	}
	root.AddCommand(newStageCommand(), process.NewJanitorCommand())
	root.AddCommand(embedded.NewCommands()...)
	return root
}

func version() string {
	return fmt.Sprintf("%s, with Kubernetes %s", buildinfo.Version(), embedded.KubernetesVersion())
}

// interruptible ends the context, with the cause errInterrupted, on a signal to stop. Later signals are swallowed, so
// that an impatient second Ctrl-C does not cut the clean-up short.
func interruptible(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		cancel(errInterrupted)
	}()
	return ctx
}

// Package scheduler is the muster-scheduler command: kube-scheduler, with Muster's engine deciding.
package scheduler

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/term"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/driver"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/framework"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/observer"
)

// NewCommand returns the command, with any out-of-tree plugins. It changes process-wide state of kube-scheduler, so run only one.
func NewCommand(plugins ...Option) *cobra.Command {
	opts := options.NewOptions()
	var collector string
	cmd := &cobra.Command{
		Use: "muster-scheduler",
		Long: `muster-scheduler starts jobs whole or not at all, on the best-connected nodes.

It is kube-scheduler with Muster's plugins, takes the same flags and configuration file,
and runs beside the default scheduler under its own lease. Unless --config says otherwise
it serves pods whose schedulerName is muster or muster-spread.

After an uninstall, "muster-scheduler remove-taints" removes the taints that it left on nodes.`,
		Version: buildVersion(),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run(server.SetupSignalContext(), cmd, opts, collector, plugins)
		},
	}
	global := opts.Flags.FlagSet("global")
	globalflag.AddGlobalFlags(global, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	global.Bool("version", false, "Print the version and quit.")
	opts.Flags.FlagSet("tracing").StringVar(&collector, otlpFlag, "", "Send spans of each gang's wait, plan and bind to the OTLP gRPC collector at this `URL`, such as http://collector:4317.")
	for _, set := range opts.Flags.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	describeDefaults(cmd.Flags())
	width, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, width)
	cmd.AddCommand(newRemoveTaintsCommand(width))
	cmd.CompletionOptions.DisableDefaultCmd = true
	return cmd
}

func run(ctx context.Context, cmd *cobra.Command, opts *options.Options, collector string, plugins []Option) error {
	registry, err := newRegistry(plugins)
	if err != nil {
		return err
	}
	spans, err := startTracing(ctx, collector)
	if err != nil {
		return err
	}
	// Feature gates are fixed before anything is built, and they depend on the server.
	connection, err := preflight(opts)
	if err != nil {
		return err
	}
	if err := matchServer(ctx, cmd.Flags(), connection); err != nil {
		return err
	}
	if err := opts.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	if err := logsapi.ValidateAndApply(opts.Logs, utilfeature.DefaultFeatureGate); err != nil {
		return err
	}
	if err := checkGates(); err != nil {
		return err
	}
	profiles.InstallDefaults(opts.Deprecated.Kubeconfig)
	config, err := configure(ctx, opts)
	if err != nil {
		return err
	}
	awaitLease, err := fenceClients(ctx, config)
	if err != nil {
		return err
	}
	dog := watchLoop(ctx, config)
	completed := new(config.Complete())
	scheduler, err := framework.New(ctx, completed, registry)
	if err != nil {
		return err
	}
	if err := options.LogOrWriteConfig(klog.FromContext(ctx), opts.WriteConfigTo, &completed.ComponentConfig, scheduler.Effective); err != nil {
		return err
	}
	watcher := observer.New(time.Now, spans)
	legacyregistry.RawMustRegister(watcher)
	if err := driver.Attach(ctx, scheduler, watcher, dog, awaitLease); err != nil {
		return err
	}
	utilfeature.DefaultMutableFeatureGate.AddMetrics()
	opts.ComponentGlobalsRegistry.AddMetrics()
	// Without leader election, Run reports even a requested stop as an error.
	if err := app.Run(ctx, completed, scheduler.Upstream); ctx.Err() == nil {
		return err
	}
	return nil
}

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	for _, module := range info.Deps {
		if module.Path == "k8s.io/kubernetes" {
			return fmt.Sprintf("%s, on kube-scheduler %s", info.Main.Version, module.Version)
		}
	}
	return info.Main.Version
}

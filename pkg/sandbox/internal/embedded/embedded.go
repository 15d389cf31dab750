// Package embedded holds the upstream servers that the sandbox runs by executing itself. Each needs a process of its
// own, because feature gates, metrics and logging are global.
package embedded

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/cli"
	basecompatibility "k8s.io/component-base/compatibility"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// The hidden commands.
const (
	Etcd      = "run-etcd"
	APIServer = "run-kube-apiserver"
	Scheduler = "run-kube-scheduler"
)

// NewCommands returns the hidden commands.
func NewCommands() []*cobra.Command {
	return []*cobra.Command{
		{Use: Etcd, Hidden: true, Args: cobra.NoArgs, RunE: runEtcd},
		upstream(APIServer, apiserver.NewAPIServerCommand),
		upstream(Scheduler, func() *cobra.Command { return scheduler.NewSchedulerCommand() }),
	}
}

// upstream builds the real command only when it runs, since building it takes over the process's signals.
func upstream(name string, build func() *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			effective := linkedVersion{compatibility.DefaultBuildEffectiveVersion()}
			registry := compatibility.DefaultComponentGlobalsRegistry
			registry.Reset()
			if err := registry.Register(basecompatibility.DefaultKubeComponent, effective, feature.DefaultMutableFeatureGate); err != nil {
				return err
			}
			cmd := build()
			cmd.SetArgs(args)
			os.Exit(cli.Run(cmd))
			return nil
		},
	}
}

// linkedVersion reports the Kubernetes module that was linked in. Upstream learns its version from linker flags, which
// `go install` does not pass, and would otherwise report one that kubectl cannot parse.
type linkedVersion struct {
	basecompatibility.MutableEffectiveVersion
}

func (v linkedVersion) Info() *version.Info {
	info := v.MutableEffectiveVersion.Info()
	info.GitVersion, info.GitCommit = KubernetesVersion(), ""
	return info
}

// KubernetesVersion is the version of the embedded servers, such as v1.37.2.
func KubernetesVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				return module.Version
			}
		}
	}
	return "v" + compatibility.DefaultBuildEffectiveVersion().BinaryVersion().WithPatch(0).String()
}

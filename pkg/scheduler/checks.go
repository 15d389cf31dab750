package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
)

// preflight checks our plugins' arguments, which needs no cluster, and returns how to reach the cluster.
func preflight(opts *options.Options) (*rest.Config, error) {
	var file configv1.KubeSchedulerConfiguration
	if opts.ConfigFile != "" {
		text, err := os.ReadFile(opts.ConfigFile)
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(text, &file); err != nil {
			return nil, fmt.Errorf("%s: %w", opts.ConfigFile, err)
		}
	}
	for i, profile := range file.Profiles {
		for j, plugin := range profile.PluginConfig {
			if err := arguments.Configure(&arguments.Settings{}, plugin.Name, plugin.Args.Raw); err != nil {
				return nil, fmt.Errorf("%s: profiles[%d].pluginConfig[%d]: %w", opts.ConfigFile, i, j, err)
			}
		}
	}
	kubeconfig := cmp.Or(opts.Deprecated.Kubeconfig, file.ClientConnection.Kubeconfig)
	if kubeconfig == "" && opts.Master == "" {
		connection, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("this is not a pod, so give --kubeconfig")
		}
		return connection, err
	}
	return clientcmd.BuildConfigFromFlags(opts.Master, kubeconfig)
}

func checkGates() error {
	if utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		return fmt.Errorf("--feature-gates: %s must stay off, because Muster schedules gangs itself", features.GenericWorkload)
	}
	return nil
}

package simulate

import (
	"fmt"
	"io"
	"os"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/bounded"
)

const maxConfigBytes = 1 << 20

func loadConfig(path string) (settings *arguments.Settings, ignored []string, err error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer in.Close()
	if settings, ignored, err = readConfig(in); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return settings, ignored, nil
}

// readConfig checks every profile, and returns the settings of muster or of the only one, with the other plugins that it configures.
func readConfig(in io.Reader) (chosen *arguments.Settings, ignored []string, err error) {
	text, err := bounded.ReadAll(in, maxConfigBytes)
	if err != nil {
		return nil, nil, err
	}
	var file configv1.KubeSchedulerConfiguration
	err = yaml.UnmarshalStrict(text, &file)
	if kind := configv1.SchemeGroupVersion.WithKind("KubeSchedulerConfiguration"); (err == nil || file.Kind != "") && file.GroupVersionKind() != kind {
		err = fmt.Errorf("must have the kind %s and the apiVersion %s", kind.Kind, kind.GroupVersion())
	}
	if err != nil || len(file.Profiles) == 0 {
		return nil, nil, err
	}
	cluster := arguments.Cluster{Options: arguments.Defaults().Options}
	for i, profile := range file.Profiles {
		name, settings := ptr.Deref(profile.SchedulerName, keys.SchedulerName), arguments.Defaults()
		settings.Spread = name == keys.SpreadSchedulerName // Arguments of Topology replace this.
		var others []string
		for j, plugin := range profile.PluginConfig {
			switch {
			case slices.ContainsFunc(profile.PluginConfig[:j], func(c configv1.PluginConfig) bool { return c.Name == plugin.Name }):
				err = fmt.Errorf("%s is configured twice", plugin.Name)
			case plugin.Name == config.FairSharePlugin:
				err = cluster.Add(plugin.Args.Raw)
			case slices.Contains([]string{config.GangPlugin, config.TopologyPlugin, config.DevicesPlugin}, plugin.Name):
				err = arguments.Configure(&settings, plugin.Name, plugin.Args.Raw)
			default:
				others = append(others, plugin.Name)
			}
			if err != nil {
				return nil, nil, fmt.Errorf("profiles[%d].pluginConfig[%d]: %w", i, j, err)
			}
		}
		if name == keys.SchedulerName || len(file.Profiles) == 1 {
			chosen, ignored = &settings, others
		}
	}
	if chosen == nil {
		return nil, nil, fmt.Errorf("has %d profiles and none named %s; keep only the one to simulate", len(file.Profiles), keys.SchedulerName)
	}
	chosen.Options = cluster.Options
	return chosen, ignored, nil
}

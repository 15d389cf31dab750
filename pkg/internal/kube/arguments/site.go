package arguments

import (
	"fmt"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Site is the arguments that say how to read the nodes and the pods. Its zero value has the defaults.
type Site struct {
	// Levels are those that any profile names.
	Levels []fabric.Key
	Rates  currency.Rates
	// Profiles are the scheduler names that it states.
	Profiles []string
}

// ReadSite reads a KubeSchedulerConfiguration.
func ReadSite(text []byte) (site Site, err error) {
	var file configv1.KubeSchedulerConfiguration
	if err := yaml.UnmarshalStrict(text, &file); err != nil {
		return site, err
	}
	for i, profile := range file.Profiles {
		var own Settings
		for j, plugin := range profile.PluginConfig {
			if err := Configure(&own, plugin.Name, plugin.Args.Raw); err != nil {
				return Site{}, fmt.Errorf("profiles[%d].pluginConfig[%d]: %w", i, j, err)
			}
		}
		if profile.SchedulerName != nil {
			site.Profiles = append(site.Profiles, *profile.SchedulerName)
		}
		site.Levels = append(site.Levels, slices.DeleteFunc(own.Levels, func(k fabric.Key) bool { return slices.Contains(site.Levels, k) })...)
		if len(own.Rates.Resources)+len(own.Rates.Drivers) > 0 {
			site.Rates = own.Rates
		}
	}
	return site, nil
}

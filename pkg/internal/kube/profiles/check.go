package profiles

import (
	"fmt"
	"maps"
	"slices"

	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/apis/config"
)

// checkPlugins refuses what kube-scheduler would accept but would start gangs in part, or silently do nothing.
func checkPlugins(p *schedulerconfig.Plugins) error {
	everywhere := func(name string, points ...schedulerconfig.PluginSet) bool {
		return !slices.ContainsFunc(points, func(point schedulerconfig.PluginSet) bool { return weightAt(p, point, name) == 0 })
	}
	switch {
	case !everywhere(config.GangPlugin, p.PreFilter, p.Filter, p.Reserve, p.Permit, p.Bind):
		return fmt.Errorf("%s must be enabled at preFilter, filter, reserve, permit and bind, because it takes every pod to its planned node", config.GangPlugin)
	case !everywhere(config.DevicesPlugin, p.PreFilter, p.Filter, p.Reserve, p.PreBind):
		return fmt.Errorf("%s must be enabled at preFilter, filter, reserve and preBind, or pods would be bound without the devices that they claim", config.DevicesPlugin)
	case weightAt(p, p.Bind, names.DefaultBinder) > 0:
		return fmt.Errorf("%s must not be enabled, because %s binds", names.DefaultBinder, config.GangPlugin)
	case weightAt(p, p.PostFilter, names.DefaultPreemption) > 0:
		return fmt.Errorf("%s must not be enabled, because it would evict parts of gangs", names.DefaultPreemption)
	}
	all := points(p)
	for _, point := range slices.Sorted(maps.Keys(all)) {
		listed := slices.Concat(all[point].Enabled, all[point].Disabled)
		switch {
		case slices.ContainsFunc(listed, named(config.FairSharePlugin)):
			return fmt.Errorf("%s does not extend %s; enable or disable it under multiPoint", config.FairSharePlugin, point)
		case slices.ContainsFunc(listed, named(config.TopologyPlugin)) && point != "score":
			return fmt.Errorf("%s does not extend %s; enable or disable it under score or multiPoint", config.TopologyPlugin, point)
		}
	}
	return nil
}

// CheckNames refuses arguments for a plugin that is not built in, nor has the name of one of the others. That is a misspelling.
func CheckNames(written []schedulerconfig.KubeSchedulerProfile, others []string) error {
	for i, p := range written {
		for j, plugin := range p.PluginConfig {
			if !BuiltIn(plugin.Name) && !slices.Contains(others, plugin.Name) {
				return fmt.Errorf("profiles[%d].pluginConfig[%d].name: there is no plugin %q", i, j, plugin.Name)
			}
		}
	}
	return nil
}

package profiles

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
)

// points has a profile's extension points but for multiPoint, by their names in a file.
func points(p *schedulerconfig.Plugins) map[string]*schedulerconfig.PluginSet {
	return map[string]*schedulerconfig.PluginSet{
		"preEnqueue": &p.PreEnqueue, "queueSort": &p.QueueSort, "preFilter": &p.PreFilter, "filter": &p.Filter, "postFilter": &p.PostFilter,
		"preScore": &p.PreScore, "score": &p.Score, "reserve": &p.Reserve, "permit": &p.Permit, "preBind": &p.PreBind, "bind": &p.Bind, "postBind": &p.PostBind,
		"placementGenerate": &p.PlacementGenerate, "placementScore": &p.PlacementScore, "podGroupPostFilter": &p.PodGroupPostFilter,
	}
}

func named(name string) func(schedulerconfig.Plugin) bool {
	return func(p schedulerconfig.Plugin) bool { return p.Name == name }
}

// weightAt returns the weight of a plugin that extends the point, or 0 if it is not enabled there. It is kube-scheduler's rule.
func weightAt(p *schedulerconfig.Plugins, point schedulerconfig.PluginSet, name string) int32 {
	enabled := point.Enabled
	if !slices.ContainsFunc(point.Disabled, named(name)) && !slices.ContainsFunc(point.Disabled, named("*")) {
		enabled = slices.Concat(enabled, p.MultiPoint.Enabled)
	}
	if i := slices.IndexFunc(enabled, named(name)); i >= 0 {
		return max(1, enabled[i].Weight)
	}
	return 0
}

// enabled lists the plugins that a profile enables anywhere.
func enabled(p *schedulerconfig.Plugins) sets.Set[string] {
	all := sets.New(p.Names()...)
	for _, plugin := range p.MultiPoint.Enabled {
		all.Insert(plugin.Name)
	}
	return all
}

// builtIn is worked out late, because the registry reads the feature gates.
var builtIn = sync.OnceValue(func() sets.Set[string] {
	return sets.KeySet(intree.NewInTreeRegistry()).Insert(arguments.Names()...).Insert(config.ModelWeightsPlugin)
})

// BuiltIn reports whether a plugin is kube-scheduler's or Muster's.
func BuiltIn(plugin string) bool { return builtIn().Has(plugin) }

// OutOfTree lists the other plugins that a profile enables.
func OutOfTree(p schedulerconfig.KubeSchedulerProfile) []string {
	return slices.DeleteFunc(sets.List(enabled(p.Plugins)), BuiltIn)
}

// ForScheduling returns the profiles as kube-scheduler must get them. It would refuse Topology at score, where the planner applies it.
func ForScheduling(written []schedulerconfig.KubeSchedulerProfile) []schedulerconfig.KubeSchedulerProfile {
	var all []schedulerconfig.KubeSchedulerProfile
	for _, original := range written {
		p := original.DeepCopy()
		if enabled(p.Plugins).Has(config.TopologyPlugin) && !slices.ContainsFunc(p.Plugins.MultiPoint.Enabled, named(config.TopologyPlugin)) {
			p.Plugins.MultiPoint.Enabled = append(p.Plugins.MultiPoint.Enabled, schedulerconfig.Plugin{Name: config.TopologyPlugin})
		}
		p.Plugins.Score.Enabled = slices.DeleteFunc(p.Plugins.Score.Enabled, named(config.TopologyPlugin))
		all = append(all, *p)
	}
	return all
}

// ForPlanning is ForScheduling for a program that runs no scheduling cycle, and has no out-of-tree plugin.
func ForPlanning(written []schedulerconfig.KubeSchedulerProfile) []schedulerconfig.KubeSchedulerProfile {
	all := ForScheduling(written)
	for _, p := range all {
		for _, point := range points(p.Plugins) {
			point.Enabled = slices.DeleteFunc(point.Enabled, func(plugin schedulerconfig.Plugin) bool {
				return !BuiltIn(plugin.Name) || plugin.Name == config.GangPlugin || plugin.Name == config.DevicesPlugin
			})
		}
		multi := &p.Plugins.MultiPoint
		multi.Enabled = slices.DeleteFunc(multi.Enabled, func(plugin schedulerconfig.Plugin) bool {
			return !BuiltIn(plugin.Name) || plugin.Name == config.DevicesPlugin
		})
		multi.Enabled = append(multi.Enabled, schedulerconfig.Plugin{Name: config.DevicesPlugin})
		// kube-scheduler insists on one of each.
		p.Plugins.Bind, p.Plugins.QueueSort = only(names.DefaultBinder), only(names.PrioritySort)
	}
	return all
}

func only(plugin string) schedulerconfig.PluginSet {
	return schedulerconfig.PluginSet{Enabled: []schedulerconfig.Plugin{{Name: plugin}}, Disabled: []schedulerconfig.Plugin{{Name: "*"}}}
}

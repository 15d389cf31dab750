// Package profiles completes and checks kube-scheduler's configuration as Muster needs it, and gathers the engine's policy
// from the plugins that each profile enables.
package profiles

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstream "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// The defaults that differ from kube-scheduler's.
const (
	LeaseName = "muster-scheduler"
	// At upstream's 50 a second, a gang of 1,000 pods would be partly bound for 20 seconds.
	ClientQPS = 2000
)

// softRules carry a pod's own preferences. At ten times upstream's weights they outrank Topology's 1.
var softRules = map[string]int32{names.TaintToleration: 30, names.NodeAffinity: 20, names.PodTopologySpread: 20, names.InterPodAffinity: 20}

// rivalScores work against packing, and would have every node scored for every pod.
var rivalScores = []string{names.NodeResourcesFit, names.NodeResourcesBalancedAllocation, names.ImageLocality}

// InstallDefaults puts Muster's defaults ahead of kube-scheduler's, with or without a configuration
// file. A file then needs only what differs, and cannot take the default scheduler's lease by omission.
func InstallDefaults(kubeconfig string) {
	scheme.Scheme.AddTypeDefaultingFunc(&configv1.KubeSchedulerConfiguration{}, func(object any) {
		if c, ok := object.(*configv1.KubeSchedulerConfiguration); ok {
			c.ClientConnection.Kubeconfig = cmp.Or(kubeconfig, c.ClientConnection.Kubeconfig)
			setDefaults(c)
		}
	})
}

func setDefaults(c *configv1.KubeSchedulerConfiguration) {
	c.LeaderElection.ResourceName = cmp.Or(c.LeaderElection.ResourceName, LeaseName)
	c.ClientConnection.QPS = cmp.Or(c.ClientConnection.QPS, ClientQPS)
	c.ClientConnection.Burst = cmp.Or(c.ClientConnection.Burst, max(1, int32(c.ClientConnection.QPS)))
	if len(c.Profiles) == 0 {
		c.Profiles = []configv1.KubeSchedulerProfile{{SchedulerName: ptr.To(keys.SchedulerName)}, {SchedulerName: ptr.To(keys.SpreadSchedulerName)}}
	}
	if len(c.Profiles) == 1 && c.Profiles[0].SchedulerName == nil {
		c.Profiles[0].SchedulerName = ptr.To(keys.SchedulerName)
	}
	written := make([][]configv1.Plugin, len(c.Profiles))
	for i := range c.Profiles {
		setProfileDefaults(&c.Profiles[i])
		written[i] = c.Profiles[i].Plugins.MultiPoint.Enabled
	}
	upstream.SetObjectDefaults_KubeSchedulerConfiguration(c)
	for i, profile := range c.Profiles {
		for j, plugin := range profile.Plugins.MultiPoint.Enabled {
			if weight, soft := softRules[plugin.Name]; soft && !lists(written[i], plugin.Name) {
				profile.Plugins.MultiPoint.Enabled[j].Weight = &weight
			}
		}
	}
}

// setProfileDefaults leaves alone whatever the profile itself says of a plugin.
func setProfileDefaults(profile *configv1.KubeSchedulerProfile) {
	if profile.Plugins == nil {
		profile.Plugins = &configv1.Plugins{}
	}
	replaceDynamicResources(profile)
	all, score := &profile.Plugins.MultiPoint, &profile.Plugins.Score
	configured := func(plugin string) bool {
		return slices.ContainsFunc(profile.PluginConfig, func(c configv1.PluginConfig) bool { return c.Name == plugin })
	}
	for _, plugin := range rivalScores {
		if !mentions(all, plugin) && !mentions(score, plugin) && !configured(plugin) {
			score.Disabled = append(score.Disabled, configv1.Plugin{Name: plugin})
		}
	}
	for _, plugin := range []configv1.Plugin{
		{Name: config.GangPlugin}, {Name: config.TopologyPlugin, Weight: ptr.To[int32](1)}, {Name: config.DevicesPlugin}, {Name: config.FairSharePlugin},
		{Name: config.ModelWeightsPlugin, Weight: ptr.To[int32](2)}, // It outranks closeness where that spares over half of a gang's pods a pull.
	} {
		if !mentions(all, plugin.Name) {
			all.Enabled = append(all.Enabled, plugin)
		}
	}
	for _, plugin := range []string{names.DefaultPreemption, names.DefaultBinder, names.DynamicResources} {
		if !mentions(all, plugin) {
			all.Disabled = append(all.Disabled, configv1.Plugin{Name: plugin})
		}
	}
	// Upstream spreads the pods of every Deployment and StatefulSet unless told not to.
	if !configured(names.PodTopologySpread) {
		args := &configv1.PodTopologySpreadArgs{DefaultingType: configv1.ListDefaulting}
		args.SetGroupVersionKind(configv1.SchemeGroupVersion.WithKind("PodTopologySpreadArgs"))
		profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: names.PodTopologySpread, Args: runtime.RawExtension{Object: args}})
	}
	if !configured(config.TopologyPlugin) && ptr.Deref(profile.SchedulerName, "") == keys.SpreadSchedulerName {
		configure(profile, config.TopologyPlugin, "strategy", string(config.Spread))
	}
}

// replaceDynamicResources lets a profile go on naming the plugin that Devices stands in for.
func replaceDynamicResources(profile *configv1.KubeSchedulerProfile) {
	p := profile.Plugins
	for _, set := range []*configv1.PluginSet{&p.MultiPoint, &p.PreEnqueue, &p.PreFilter, &p.Filter, &p.PostFilter, &p.Score, &p.Reserve, &p.PreBind} {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(p configv1.Plugin) bool { return p.Name == names.DynamicResources })
	}
	stated := slices.ContainsFunc(profile.PluginConfig, func(c configv1.PluginConfig) bool { return c.Name == config.DevicesPlugin })
	for _, c := range profile.PluginConfig {
		if args, ok := c.Args.Object.(*configv1.DynamicResourcesArgs); ok && args.BindingTimeout != nil {
			if !stated {
				configure(profile, config.DevicesPlugin, "bindingTimeout", args.BindingTimeout.Duration.String())
			}
			args.BindingTimeout = nil // Upstream refuses to start with it on a cluster without binding conditions.
		}
	}
}

func configure(profile *configv1.KubeSchedulerProfile, plugin, field, value string) {
	args := &runtime.Unknown{Raw: fmt.Appendf(nil, "{%q:%q}", field, value), ContentType: runtime.ContentTypeJSON}
	profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: plugin, Args: runtime.RawExtension{Object: args}})
}

func mentions(set *configv1.PluginSet, plugin string) bool {
	return lists(set.Enabled, plugin) || lists(set.Disabled, plugin)
}

func lists(plugins []configv1.Plugin, name string) bool {
	return slices.ContainsFunc(plugins, func(p configv1.Plugin) bool { return p.Name == name })
}

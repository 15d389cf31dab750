package profiles

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// Set is the policy that the profiles of one scheduler come to.
type Set struct {
	// Options hold for the whole cluster. Each profile's Settings repeat them.
	Options  policy.Options
	Settings map[workload.Profile]arguments.Settings
	plugins  map[pluginKey]arguments.Plugin
}

type pluginKey struct{ profile, name string }

// Load checks profiles that have their defaults, and has each plugin that they enable supply its policy.
func Load(written []schedulerconfig.KubeSchedulerProfile) (*Set, error) {
	s := &Set{Settings: map[workload.Profile]arguments.Settings{}, plugins: map[pluginKey]arguments.Plugin{}}
	for i, p := range written {
		if err := checkPlugins(p.Plugins); err != nil {
			return nil, fmt.Errorf("profiles[%d].plugins: %w", i, err)
		}
		if err := s.add(p); err != nil {
			return nil, fmt.Errorf("profiles[%d].%w", i, err)
		}
	}
	if err := s.agree(written); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Set) add(p schedulerconfig.KubeSchedulerProfile) error {
	if args, at := argsOf(p, config.ModelWeightsPlugin); len(args) > 0 {
		return fmt.Errorf("pluginConfig[%d]: %s: it takes no arguments; give it a weight under plugins.score", at, config.ModelWeightsPlugin)
	}
	settings := arguments.Bare()
	for _, name := range arguments.Names() {
		args, at := argsOf(p, name)
		plugin, err := arguments.New(name, args)
		if err != nil {
			return fmt.Errorf("pluginConfig[%d]: %w", at, err)
		}
		if !enabled(p.Plugins).Has(name) {
			continue
		}
		s.plugins[pluginKey{p.SchedulerName, name}] = plugin
		plugin.ApplyPolicy(&settings)
		weight := weightAt(p.Plugins, p.Plugins.Score, name)
		if scorer, scores := plugin.(arguments.ScorePlugin); scores && weight > 0 {
			scorer.ApplyScore(&settings, weight)
		}
	}
	s.Settings[workload.Profile(p.SchedulerName)] = settings
	return nil
}

// agree settles what holds for the whole cluster. A profile that gives FairShare no arguments takes those of one that does.
func (s *Set) agree(written []schedulerconfig.KubeSchedulerProfile) error {
	var with, without, stating string
	for _, p := range written {
		options := s.Settings[workload.Profile(p.SchedulerName)].Options
		args, _ := argsOf(p, config.FairSharePlugin)
		switch {
		case s.Plugin(p.SchedulerName, config.FairSharePlugin) == nil:
			without, s.Options = p.SchedulerName, options
		case stating == "":
			with, s.Options = p.SchedulerName, options
			if len(args) > 0 {
				stating = p.SchedulerName
			}
		case len(args) > 0 && !equality.Semantic.DeepEqual(options, s.Options):
			return fmt.Errorf("the arguments of %s hold for the whole cluster, and two profiles give different ones: %s and %s", config.FairSharePlugin, stating, p.SchedulerName)
		}
		if with != "" && without != "" {
			return fmt.Errorf("%s holds for the whole cluster, and profile %s enables it while %s disables it; disable it in all or in none", config.FairSharePlugin, with, without)
		}
	}
	for name, settings := range s.Settings {
		settings.Options = s.Options
		s.Settings[name] = settings
	}
	return nil
}

// argsOf returns the JSON that kube-scheduler keeps for a plugin that it does not know, and its index in pluginConfig.
func argsOf(p schedulerconfig.KubeSchedulerProfile, plugin string) (args []byte, at int) {
	at = slices.IndexFunc(p.PluginConfig, func(c schedulerconfig.PluginConfig) bool { return c.Name == plugin })
	if at < 0 {
		return nil, at
	}
	if unknown, ok := p.PluginConfig[at].Args.(*runtime.Unknown); ok {
		return unknown.Raw, at
	}
	return nil, at
}

// Plugin returns one of a profile's plugins that supply policy, or nil if it is disabled.
func (s *Set) Plugin(profile, name string) arguments.Plugin {
	return s.plugins[pluginKey{profile, name}]
}

// Profiles returns the engine's part of each profile's settings.
func (s *Set) Profiles() map[workload.Profile]policy.Profile {
	all := map[workload.Profile]policy.Profile{}
	for name, settings := range s.Settings {
		all[name] = settings.Profile
	}
	return all
}

// Fields lists the paths that any profile reads of an owner or a group of that kind.
func (s *Set) Fields(of schema.GroupKind) (paths [][]string) {
	for _, settings := range s.Settings {
		paths = append(paths, settings.Kinds.Fields(of)...)
	}
	return paths
}

// Derive works out what a pod's owners and markers add to it, by the kinds of its profile.
func (s *Set) Derive(pod *corev1.Pod, store kinds.Store) (kinds.Result, error) {
	return s.Settings[workload.Profile(pod.Spec.SchedulerName)].Kinds.Derive(pod, func(ref kinds.Reference) (*kinds.Object, error) {
		if s.Options.Quotaless && ref.Group == v1alpha1.Queues.Group { // Then no queue is missed.
			return &kinds.Object{}, nil
		}
		return store(ref)
	})
}

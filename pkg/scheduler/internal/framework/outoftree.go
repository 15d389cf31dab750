package framework

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// IndependentPlugin is scheduler.IndependentPlugin, which has the contract.
type IndependentPlugin interface {
	fwk.Plugin
	EquivalenceClass(pod *corev1.Pod) (class string, ok bool)
}

// outOfTreePlugin is one profile's instance of a plugin that is neither kube-scheduler's nor Muster's.
type outOfTreePlugin struct {
	fwk.Plugin
	// coupling is what the planner must assume of a pod to which the plugin gives no class. It is Independent if planning never calls the plugin.
	coupling workload.Coupling
	// guards is set if it can delay or refuse a pod that is reserved.
	guards bool
}

// outOfTree has those plugins by profile, in the order of their names.
type outOfTree map[string][]*outOfTreePlugin

// recording returns a factory that notes each instance, which kube-scheduler would keep to itself.
func (o outOfTree) recording(factory frameworkruntime.PluginFactory) frameworkruntime.PluginFactory {
	return func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		plugin, err := factory(ctx, args, handle)
		if err == nil {
			o[handle.ProfileName()] = append(o[handle.ProfileName()], &outOfTreePlugin{Plugin: plugin})
		}
		return plugin, err
	}
}

// inspect works out from its extension points what each plugin of a profile can do, and refuses those that would have no effect or break a gang.
func (o outOfTree) inspect(profile string, enabled *schedulerconfig.Plugins) error {
	slices.SortFunc(o[profile], func(a, b *outOfTreePlugin) int { return strings.Compare(a.Name(), b.Name()) })
	for _, plugin := range o[profile] {
		at := func(points ...schedulerconfig.PluginSet) bool {
			return slices.ContainsFunc(points, func(point schedulerconfig.PluginSet) bool {
				return slices.ContainsFunc(point.Enabled, func(p schedulerconfig.Plugin) bool { return p.Name == plugin.Name() })
			})
		}
		switch {
		case at(enabled.Bind):
			return fmt.Errorf("%s must be disabled at bind, because %s binds", plugin.Name(), config.GangPlugin)
		case at(enabled.PreEnqueue, enabled.QueueSort):
			return fmt.Errorf("%s must be disabled at preEnqueue and queueSort, which never run because Muster keeps its own queue; preFilter can keep a pod waiting", plugin.Name())
		case at(enabled.Score):
			plugin.coupling = workload.ByScores
		case at(enabled.PreFilter, enabled.Filter, enabled.Reserve):
			plugin.coupling = workload.ByFilters
		}
		plugin.guards = at(enabled.Permit, enabled.PreBind)
	}
	return nil
}

func (o outOfTree) guards(profile workload.Profile) bool {
	return slices.ContainsFunc(o[string(profile)], func(p *outOfTreePlugin) bool { return p.guards })
}

// traits asks the plugins of a pod's profile which shortcuts hold for it.
func (o outOfTree) traits(pod *corev1.Pod) (traits workload.OutOfTree) {
	var classes []string
	for _, plugin := range o[pod.Spec.SchedulerName] {
		if plugin.coupling == workload.Independent {
			continue
		}
		class, ok := "", false
		if independent, is := plugin.Plugin.(IndependentPlugin); is {
			class, ok = independent.EquivalenceClass(pod)
		}
		if !ok {
			class, traits.Coupling = "", max(traits.Coupling, plugin.coupling)
		}
		classes = append(classes, class)
	}
	if len(classes) > 0 {
		hash := fnv.New64a()
		fmt.Fprintf(hash, "%q %q", pod.Spec.SchedulerName, classes)
		traits.Class = workload.Class(hash.Sum64())
	}
	return traits
}

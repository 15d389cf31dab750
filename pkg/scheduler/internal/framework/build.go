package framework

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
)

// New makes kube-scheduler with Muster's plugins and the others. It is the second half of kube-scheduler's app.Setup:
// compare the two when Kubernetes is upgraded.
func New(ctx context.Context, c *appconfig.CompletedConfig, others frameworkruntime.Registry) (*Scheduler, error) {
	file := &c.ComponentConfig
	if err := profiles.CheckNames(file.Profiles, slices.Collect(maps.Keys(others))); err != nil {
		return nil, err
	}
	policy, err := profiles.Load(file.Profiles)
	if err != nil {
		return nil, err
	}
	s := &Scheduler{Policy: policy, snapshot: schedulercache.NewEmptySnapshot(), cycles: newCycles(), outOfTree: outOfTree{}}
	registry, err := s.registry(others)
	if err != nil {
		return nil, err
	}
	s.Upstream, err = scheduler.New(ctx, c.Client, c.InformerFactory, c.DynInformerFactory,
		func(name string) events.EventRecorderLogger { return c.EventBroadcaster.NewRecorder(name) },
		scheduler.WithComponentConfigVersion(file.APIVersion),
		scheduler.WithKubeConfig(c.KubeConfig),
		scheduler.WithProfiles(profiles.ForScheduling(file.Profiles)...),
		scheduler.WithPercentageOfNodesToScore(file.PercentageOfNodesToScore),
		scheduler.WithFrameworkOutOfTreeRegistry(registry),
		scheduler.WithPodMaxBackoffSeconds(file.PodMaxBackoffSeconds),
		scheduler.WithPodInitialBackoffSeconds(file.PodInitialBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(c.PodMaxInUnschedulablePodsDuration),
		scheduler.WithExtenders(file.Extenders...),
		scheduler.WithParallelism(file.Parallelism),
		scheduler.WithNodeInfoSnapshot(s.snapshot),
		scheduler.WithBuildFrameworkCapturer(func(built schedulerconfig.KubeSchedulerProfile) {
			built.Plugins = file.Profiles[len(s.Effective)].Plugins
			s.Effective = append(s.Effective, built)
		}),
	)
	if err != nil {
		return nil, err
	}
	for i, profile := range file.Profiles {
		built := s.Upstream.Profiles[profile.SchedulerName]
		s.Handle = built
		if err := s.outOfTree.inspect(profile.SchedulerName, built.ListPlugins()); err != nil {
			return nil, fmt.Errorf("profiles[%d].plugins: %w", i, err)
		}
	}
	return s, nil
}

func (s *Scheduler) registry(others frameworkruntime.Registry) (frameworkruntime.Registry, error) {
	registry := rules.Registry(s.Policy)
	registry[config.GangPlugin] = func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		return &Gang{Plugin: s.Policy.Plugin(handle.ProfileName(), config.GangPlugin), handle: handle, cycles: s.cycles}, nil
	}
	registry[config.DevicesPlugin] = func(ctx context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		timeout := s.Policy.Settings[workload.Profile(handle.ProfileName())].BindingTimeout
		return newDevices(ctx, s.Policy.Plugin(handle.ProfileName(), config.DevicesPlugin), handle, s.cycles, timeout)
	}
	for name, factory := range others {
		if profiles.BuiltIn(name) {
			return nil, fmt.Errorf("the out-of-tree plugin %s has the name of one that is built in", name)
		}
		registry[name] = s.outOfTree.recording(factory)
	}
	return registry, nil
}

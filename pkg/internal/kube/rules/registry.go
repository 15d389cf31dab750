package rules

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

// Registry has Muster's plugins as far as planning needs them. The scheduler replaces Gang and Devices
// with plugins that also take pods through their scheduling cycles.
func Registry(policy *profiles.Set) frameworkruntime.Registry {
	registry := frameworkruntime.Registry{
		config.ModelWeightsPlugin: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			return &ModelWeights{spread: policy.Settings[workload.Profile(handle.ProfileName())].Spread}, nil
		},
	}
	for _, name := range arguments.Names() {
		registry[name] = func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
			plugin := policy.Plugin(handle.ProfileName(), name)
			if name == config.DevicesPlugin {
				return deviceWatch{plugin}, nil
			}
			return plugin, nil
		}
	}
	return registry
}

// deviceWatch has kube-scheduler keep its caches of devices up, and wait for them at start-up.
type deviceWatch struct{ arguments.Plugin }

// PreEnqueue is here because kube-scheduler takes events only from a plugin that could refuse a pod.
func (deviceWatch) PreEnqueue(context.Context, *corev1.Pod) *fwk.Status { return nil }

func (deviceWatch) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return DeviceEvents(), nil
}

// DeviceEvents are all changes to claims, slices and classes.
func DeviceEvents() []fwk.ClusterEventWithHint {
	var events []fwk.ClusterEventWithHint
	for _, resource := range []fwk.EventResource{fwk.ResourceClaim, fwk.ResourceSlice, fwk.DeviceClass} {
		events = append(events, fwk.ClusterEventWithHint{Event: fwk.ClusterEvent{Resource: resource, ActionType: fwk.All}})
	}
	return events
}

// DeviceFeatures returns the parts of DRA that the feature gates turn on.
func DeviceFeatures() dra.Features {
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	return dra.Features{Features: dynamicresources.AllocatorFeatures(gates), ExtendedResources: gates.EnableDRAExtendedResource}
}

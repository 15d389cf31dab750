package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/framework"
)

// Option adds to the registry of plugins. It is kube-scheduler's own type, so options written for that work here.
type Option = app.Option

// WithPlugin registers an out-of-tree plugin, for a profile to enable. Its factory gets the arguments under pluginConfig.
//
// Muster plans a whole gang before any pod enters a scheduling cycle. So PreFilter, Filter, PreScore, Score, Reserve and
// Unreserve are also called for placements that are only being considered, which IsPlanning tells apart. In the cycle
// itself the pod has one node, and is not scored. No member binds until Permit and PreBind have passed for all.
func WithPlugin(name string, factory frameworkruntime.PluginFactory) Option {
	return app.WithPlugin(name, factory)
}

// IndependentPlugin is an optional interface, by which a plugin lets the planner ask about one pod and apply the
// answer to others. Without it, each pod is asked about by itself, with the members planned before it in the snapshot.
type IndependentPlugin interface {
	fwk.Plugin

	// EquivalenceClass returns equal strings for pods that the plugin filters and scores alike on every node. It thereby
	// promises that its answers do not depend on where other pods are. It returns false for a pod of which that
	// is not so. The result must follow from the pod alone.
	EquivalenceClass(pod *corev1.Pod) (class string, ok bool)
}

var _ framework.IndependentPlugin = IndependentPlugin(nil)

// IsPlanning reports whether a call is a question from the planner. Unreserve then follows each Reserve,
// and a plugin should change nothing outside its own memory.
func IsPlanning(state fwk.CycleState) bool { return rules.IsTrial(state) }

func newRegistry(options []Option) (frameworkruntime.Registry, error) {
	registry := frameworkruntime.Registry{}
	for _, option := range options {
		if err := option(registry); err != nil {
			return nil, err
		}
	}
	return registry, nil
}

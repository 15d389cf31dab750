package engine

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/membership"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// hooks are the few calls that go from a part up to those that use it.
type hooks struct{ engine *Engine }

var (
	_ disruption.Observer = hooks{}
	_ membership.Pods     = hooks{}
)

// Evicting implements disruption.Observer.
func (h hooks) Evicting(e *disruption.Eviction) {
	h.engine.recovery.Evicting(e)
	h.engine.idle.Evicting(e)
}

// Evicted implements disruption.Observer.
func (h hooks) Evicted(e *disruption.Eviction, pods []*state.Pod) {
	h.engine.status.Evicted(e.Gang, e.Explain(), pods)
	for _, p := range pods {
		h.engine.controls.PodLeaving(p, e.Cause.Reason())
	}
	h.engine.members.RemovePlaceholders(pods, false)
}

// SetPod implements membership.Pods.
func (h hooks) SetPod(p *workload.Pod) { h.engine.setPod(p) }

// RemovePod implements membership.Pods.
func (h hooks) RemovePod(uid types.UID) { h.engine.removePod(uid) }

// Regrouped implements membership.Pods.
func (h hooks) Regrouped(p *state.Pod) { h.engine.backOffs.Inherit(p) }

func (h hooks) mayStart(g *state.Gang) bool { return h.engine.admission.PolicyGate(g) == nil }

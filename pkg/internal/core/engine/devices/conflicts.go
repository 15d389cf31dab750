package devices

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// PodBound has the pod's node searched for conflicts.
func (cs *Claims) PodBound(p *state.Pod) {
	if p.Devices != nil {
		cs.reallocated.Insert(p.Node)
	}
}

// Conflict is nil unless the pod must go because another has one of its devices too.
func (cs *Claims) Conflict(p *state.Pod) *explain.DeviceConflict { return users.Of(p).conflict }

// FindConflicts looks for devices that two claims have, on the nodes where a pod with devices has been bound.
// Nothing in Kubernetes stops two schedulers from allocating one device at the same moment, and the kubelet starts both pods.
func (cs *Claims) FindConflicts() {
	for _, node := range sets.List(cs.reallocated) {
		cs.findConflictsOn(node)
	}
	clear(cs.reallocated)
}

func (cs *Claims) findConflictsOn(node types.NodeName) {
	type use struct {
		pod   *workload.Pod
		claim dra.ClaimID
	}
	uses := map[structured.DeviceID]use{}
	for _, p := range slices.SortedFunc(maps.Keys(cs.store.PodsOn(node)), compareRights) {
		if p.State != state.Bound || p.IsPlaceholder() {
			continue
		}
		for _, allocation := range p.Devices.All() {
			for device := range allocation.Exclusive() {
				switch first, taken := uses[device]; {
				case !taken:
					uses[device] = use{p.Info, allocation.Claim}
				case first.claim != allocation.Claim && p.Gang != nil && cs.Conflict(p) == nil:
					other := types.NamespacedName{Namespace: first.pod.Namespace, Name: first.pod.Name}
					users.Of(p).conflict = &explain.DeviceConflict{Pod: p.Info.Name, Node: node, Device: device.String(), Other: other}
					cs.store.ReconcileSoon(p.Gang)
				}
			}
		}
	}
}

// compareRights puts first the pod that keeps a device: another scheduler's before ours, and the older of ours.
func compareRights(a, b *state.Pod) int {
	if (a.Gang == nil) != (b.Gang == nil) {
		return state.FirstIf(a.Gang == nil)
	}
	return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Info.UID, b.Info.UID))
}

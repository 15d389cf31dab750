package coexistence

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

// scaleDown decides which nodes autoscalers must not remove, though they may be empty.
type scaleDown struct {
	// holds counts those on each node that want it to stay.
	holds map[types.NodeName]int
	// blocked has the nodes of which the driver has been told so, and changed those to judge again.
	blocked, changed sets.Set[types.NodeName]
}

func newScaleDown() scaleDown {
	return scaleDown{holds: map[types.NodeName]int{}, blocked: sets.New[types.NodeName](), changed: sets.New[types.NodeName]()}
}

// CountScaleDownBlock adds holds that want a node to stay, or with a negative number takes them off.
func (o *Others) CountScaleDownBlock(node types.NodeName, times int) {
	if o.store.Options.TaintHeldNodes {
		o.scaleDown.holds[node] += times
		o.scaleDown.changed.Insert(node)
	}
}

// SettleScaleDown tells the driver of the nodes that have gained their first such hold in this Step, or lost their last.
func (o *Others) SettleScaleDown() {
	s := &o.scaleDown
	if len(s.changed) == 0 {
		return
	}
	for _, node := range sets.List(s.changed) {
		held := s.holds[node] > 0
		if held != s.blocked.Has(node) {
			o.store.Emit(action.BlockScaleDown{Node: node, Blocked: held})
		}
		if held {
			s.blocked.Insert(node)
		} else {
			s.blocked.Delete(node)
			delete(s.holds, node)
		}
	}
	clear(s.changed)
}

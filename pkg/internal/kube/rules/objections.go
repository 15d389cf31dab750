package rules

import (
	"cmp"
	"slices"
	"strings"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

var (
	// generalFilters look only at what a pod's class sums up, and at the node.
	generalFilters = []string{names.NodeResourcesFit, names.NodeAffinity, names.TaintToleration, names.NodeUnschedulable}
	volumeFilters  = []string{names.VolumeBinding, names.VolumeZone, names.VolumeRestrictions, names.NodeVolumeLimits}
)

// objection reads a plugin's status. Kind is how far a rejection reaches at the extension point that gave it.
func (r *Rules) objection(pod *workload.Pod, status *fwk.Status, kind planner.ObjectionKind) *planner.Objection {
	if status.IsSuccess() {
		return nil
	}
	switch plugin := status.Plugin(); {
	case !status.IsRejected():
		return &planner.Objection{Kind: planner.Failure, Reason: status.Message()}
	case plugin == names.NodeResourcesFit:
		return &planner.Objection{Kind: planner.Full, Reason: status.Message(), General: true}
	case plugin != "" && !profiles.BuiltIn(plugin):
		r.outOfTreeRefused = true
		return &planner.Objection{Kind: kind, Reason: Describe(status), General: !pod.Traits.Individual()}
	default:
		return &planner.Objection{
			Kind: kind, Reason: status.Message(),
			General:   slices.Contains(generalFilters, plugin),
			ToVolumes: kind == planner.NotThisNode && slices.Contains(volumeFilters, plugin),
		}
	}
}

// Describe gives the message of a status. It names an out-of-tree plugin, whose words the reader will not find in any manual.
func Describe(status *fwk.Status) string {
	if plugin := status.Plugin(); plugin != "" && !profiles.BuiltIn(plugin) {
		return cmp.Or(status.Message(), "node(s) were refused") + " (plugin " + plugin + ")"
	}
	return status.Message()
}

// notNamed is the objection to a node that PreFilter has left out.
func (t *trial) notNamed(pod *workload.Pod) *planner.Objection {
	if len(t.narrowedBy) == 0 {
		return &planner.Objection{Reason: "node(s) were not among those that the pod or its volumes name", ToVolumes: true}
	}
	return &planner.Objection{Reason: "node(s) were not among those that plugin " + strings.Join(t.narrowedBy, " and ") + " allows", ToVolumes: !pod.Traits.Individual()}
}

// TakeOutOfTreeRefusal reports whether an out-of-tree plugin has objected since the last call.
func (r *Rules) TakeOutOfTreeRefusal() bool {
	refused := r.outOfTreeRefused
	r.outOfTreeRefused = false
	return refused
}

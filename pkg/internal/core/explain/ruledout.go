package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
)

// The codes of the rules that close nodes to a pod.
const (
	// NodesFiltered stands for all the rules that are not the engine's own.
	NodesFiltered       v1alpha1.WaitCode = "NodesFiltered"
	NodesUnreachable    v1alpha1.WaitCode = "NodesUnreachable"
	NodesBackedOff      v1alpha1.WaitCode = "NodesBackedOff"
	NodesDrained        v1alpha1.WaitCode = "NodesDrained"
	NodesDueMaintenance v1alpha1.WaitCode = "NodesDueMaintenance"
	NodesBooked         v1alpha1.WaitCode = "NodesBooked"
)

// The engine's own reasons to rule a node out, worded as kube-scheduler's filters word theirs.
const (
	Unreachable          = "node(s) were unreachable"
	RejectedWorkloads    = "node(s) were backed off after rejecting several workloads"
	RejectedOneOfItsPods = "node(s) were backed off after rejecting one of its pods"
)

// InMaintenance is the reason for a node whose window has begun.
func InMaintenance(window maintenance.Window) string {
	if window.Until.IsZero() {
		return "node(s) were drained for maintenance"
	}
	return "node(s) were drained for maintenance until " + window.Until.Format(time.RFC3339)
}

// DueMaintenance is the reason for a node whose window would begin before the pod has ended.
func DueMaintenance(window maintenance.Window) string {
	return fmt.Sprintf("node(s) had maintenance %s, and took only work whose %s ends by then", window, keys.Runtime)
}

// RuledOut counts nodes by the reason for which they would not do.
type RuledOut map[string]v1alpha1.RuledOut

// Add counts one node. An empty code is NodesFiltered.
func (t RuledOut) Add(code v1alpha1.WaitCode, reason string, node types.NodeName) {
	count := t[reason]
	count.Code, count.Reason = cmp.Or(code, NodesFiltered), reason
	count.Nodes++
	if count.Example == "" || string(node) < count.Example {
		count.Example = string(node)
	}
	t[reason] = count
}

func (t RuledOut) words(r *report) string {
	if len(t) == 0 {
		return ""
	}
	commonest := slices.SortedFunc(maps.Values(t), func(a, b v1alpha1.RuledOut) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason))
	})
	r.RuledOut = commonest[:min(len(commonest), maxListed)]
	var texts []string
	for _, count := range r.RuledOut {
		texts = append(texts, fmt.Sprintf("%d %s", count.Nodes, count.Reason))
	}
	return "; ruled out: " + strings.Join(texts, ", ")
}

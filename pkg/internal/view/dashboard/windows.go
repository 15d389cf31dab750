package dashboard

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// window is the nodes that have one maintenance window.
type window struct {
	// Start is zero for a drain that began at once, and End for one that lasts until it is cancelled.
	Start time.Time        `json:"start,omitzero"`
	End   time.Time        `json:"end,omitzero"`
	Nodes []types.NodeName `json:"nodes"`
	GPUs  overview.GPUs    `json:"gpus"`
}

// newWindows has the earliest first.
func newWindows(nodes []overview.Node) (windows []window) {
	index := map[maintenance.Window]int{}
	for i := range nodes {
		node := &nodes[i]
		if node.DrainAt.IsZero() {
			continue
		}
		key := maintenance.Window{From: node.DrainAt.UTC(), Until: node.DrainUntil.UTC()}
		if key.From.Equal(maintenance.AtOnce) {
			key.From = time.Time{}
		}
		at, found := index[key]
		if !found {
			at, windows = len(windows), append(windows, window{Start: key.From, End: key.Until})
			index[key] = at
		}
		windows[at].Nodes, windows[at].GPUs = append(windows[at].Nodes, node.Name), windows[at].GPUs.Plus(node.Capacity)
	}
	slices.SortFunc(windows, func(a, b window) int { return cmp.Or(a.Start.Compare(b.Start), a.End.Compare(b.End)) })
	return windows
}

package engine

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Preload offers a node's or a pod's event before the first Step, so that the first Step has less to do. It reports whether
// it has taken the event in. If not, the first Step must bring how that node or pod stands then.
//
// It takes only what calls for no decision: healthy nodes, and other schedulers' pods that take room and no GPU.
// Those are most of a cluster, and it hardly matters when the engine hears of them.
func (e *Engine) Preload(now time.Time, ev event.Event) (taken bool) {
	e.store.Now = now
	switch ev := ev.(type) {
	case event.NodeGone, event.PodGone:
		taken = true
	case event.NodeSet:
		taken = ev.Readiness.State == event.Ready && ev.Maintenance == maintenance.Window{} && ev.MaintenanceFault == ""
	case event.PodSet:
		taken = e.onlyTakesRoom(ev.Pod)
		if !taken {
			e.apply(event.PodGone{UID: ev.Pod.UID}) // It may have been taken in before.
		}
	}
	if taken {
		e.apply(ev)
		e.nodes.RecountUnusable()
	}
	return taken
}

func (e *Engine) onlyTakesRoom(p *workload.Pod) bool {
	return p.Profile == "" && p.Node != "" && !p.Leaving && len(p.Claims) == 0 && e.store.Cluster.Face().Worth(p.Requests) == 0
}

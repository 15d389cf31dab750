package observer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// maxLots bounds what is kept of a node whose freed GPUs go to another scheduler's pods.
const maxLots = 64

// freed has the GPUs that pods have given up on each node and Muster has not given out again, oldest first.
type freed map[types.NodeName][]lot

type lot struct {
	gpus currency.Milli
	at   time.Time
}

func (f freed) add(node types.NodeName, gpus currency.Milli, now time.Time) {
	if gpus > 0 {
		f[node] = append(f[node], lot{gpus, now})
		f[node] = slices.Delete(f[node], 0, max(0, len(f[node])-maxLots))
	}
}

// take gives out the GPUs that were freed last, since those are what a pod that waited was waiting for.
func (f freed) take(node types.NodeName, gpus currency.Milli, taken func(lot)) {
	lots := f[node]
	for gpus > 0 && len(lots) > 0 {
		last := &lots[len(lots)-1]
		part := min(gpus, last.gpus)
		taken(lot{part, last.at})
		gpus, last.gpus = gpus-part, last.gpus-part
		if last.gpus == 0 {
			lots = lots[:len(lots)-1]
		}
	}
	f[node] = lots
	if len(lots) == 0 {
		delete(f, node)
	}
}

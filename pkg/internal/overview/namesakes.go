package overview

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// separateNamesakes shows a second workload that has a running gang's name as the gang of its own that it is to the scheduler.
// Bound pods have that in their marks. A waiting pod goes with the bound pods of its owner, or else apart if its Job is a gang by itself.
func separateNamesakes(pods []*pod) {
	byOwner, running := map[types.UID]workload.GangID{}, map[workload.GangID]*pod{}
	for _, p := range pods {
		if p.holds() && p.Owner.UID != "" {
			byOwner[p.Owner.UID], running[p.Gang.Declared()] = p.Gang, p
		}
	}
	for _, p := range pods {
		other := running[p.Gang]
		if p.Node != "" || other == nil {
			continue
		}
		switch own, found := byOwner[p.Owner.UID]; {
		case found && own.Declared() == p.Gang:
			p.Gang = own
		case p.Owner.IsJob() && p.Origin.UID == p.Owner.UID && p.Role == other.Role && p.Size > 1 && p.Origin.Pods == p.Size:
			p.Gang = p.Gang.Split(string(p.Origin.UID))
		}
	}
}

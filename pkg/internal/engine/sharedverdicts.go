package engine

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// commonVolumes reports false if the pods of a demand differ in their volumes.
func (d *demand) commonVolumes() (workload.Volumes, bool) {
	volumes := d.Pods[0].Pod.Volumes()
	return volumes, !slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Volumes() != volumes })
}

// sharedVerdict returns another gang's verdict that holds for this one too, if there is one, and the plea that it is filed under.
func (e *Engine) sharedVerdict(g *gang, key plea) (*verdict, plea) {
	known := e.verdicts[key]
	if g.demand.Pods[0].Pod.Traits.Coupling == workload.Independent {
		return known, key
	}
	if volumes, common := g.demand.commonVolumes(); known == nil && common {
		key.volumes = volumes
		return e.verdicts[key], key
	}
	if known == nil || e.lacksVolume(g.demand) {
		return nil, key
	}
	return known, key
}

// lacksVolume reports whether a pod could go nowhere, as when its volume claim does not exist. That is a verdict of its own.
func (e *Engine) lacksVolume(d *demand) bool {
	spots := e.cluster.Tree(d.Levels, d.Topology).Root().Spots
	return len(spots) == 0 || slices.ContainsFunc(d.Pods, func(m planner.Member) bool {
		objection := e.metered.Check(m.Pod, spots[0].Node.Name)
		return objection != nil && objection.Kind >= planner.NoNode
	})
}

// widestPlea returns the plea of the gangs for which the turn that has just ended would have gone alike. It reports false if there are none.
// Where no volume was in the way, it does not matter which they have.
func (e *Engine) widestPlea(g *gang, key plea) (plea, bool) {
	switch heard := e.metered.heard; {
	case g.demand.Pods[0].Pod.Traits.Coupling == workload.Independent:
		return key, true
	case heard.toPod:
		return key, false
	case heard.toVolumes:
		volumes, common := g.demand.commonVolumes()
		key.volumes = volumes
		return key, common
	}
	return key, true
}

// volumesChanged has the gangs with volumes in a namespace, or in any, tried again each by itself. Other verdicts and all quotes stand.
func (e *Engine) volumesChanged(namespace string) {
	var affected, reserved bool
	for _, lane := range e.line.lanes {
		for _, g := range lane.waiting {
			if (namespace == "" || g.id.Namespace == namespace) && slices.ContainsFunc(g.candidates, hasVolumes) {
				e.line.summon(g)
				affected, reserved = true, reserved || lane.head == g
			}
		}
	}
	if reserved {
		e.replanSoon(refreshAfter)
	}
	if affected {
		e.roomGrew()
		// The rules' own caches may hear of the change after we do.
		e.recheckAt = earliest(e.recheckAt, e.now.Add(refreshAfter))
	}
}

func hasVolumes(p *pod) bool { return p.Volumes() != workload.Volumes{} }

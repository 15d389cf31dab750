package engine

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
)

// anchorRollout chooses the required domain for a new revision that has yet to start. Its first pods would fit almost any, and the
// rest must follow them. That is the old revision's domain, unless the update needs a spare node that only another has.
// It returns when to choose again, or zero.
func (e *Engine) anchorRollout(g *gang) (again time.Time) {
	g.anchors = nil
	level := g.spec.Topology.Required
	if !g.rolling || level == "" || len(g.candidates) == 0 || len(g.holders) > 0 || e.unknownLevel(g.spec.Topology) != "" {
		return time.Time{}
	}
	first := g.candidates[0]
	tree := e.cluster.Tree(e.profiles[g.spec.Profile].Levels, fabric.Constraints{Required: level})
	depth, gauge := tree.Depth(level), tree.Gauge(cluster.Need{Shape: first.Shape, Requests: first.Requests, Devices: first.Devices})
	// freed counts, by domain, the room that the old revision will leave.
	freed := map[*cluster.Domain]int{}
	var staying int
	for q := range first.workload.pods {
		spot := tree.Spot(q.node)
		if spot != nil && otherRevision(first, q) {
			freed[spot.At(depth)]++
			if q.state != leaving {
				staying++
			}
		}
	}
	var old, others []*cluster.Domain
	for _, domain := range tree.Layers[depth] {
		free := gauge.Slots(domain)
		switch {
		case !domain.Labelled || free+freed[domain] < g.stated.Size:
		case freed[domain] > 0 && (free > 0 || staying < first.origin.Pods):
			old = append(old, domain)
		case freed[domain] == 0:
			others = append(others, domain)
		}
	}
	choices := slices.Concat(old, others)
	if len(choices) == 0 {
		// Wherever the first pods went, the rest could not follow. In the old domain they can at least evict, or wait.
		choices = slices.DeleteFunc(slices.Clone(tree.Layers[depth]), func(domain *cluster.Domain) bool { return freed[domain] == 0 })
	}
	if len(choices) == 0 {
		return time.Time{}
	}
	// Free room says nothing of taints and selectors, so each domain gets a turn. The old one has as long as its pods take to stop.
	turn := int(e.now.Sub(first.Created) / recheckEvery)
	if len(old) > 0 && staying < first.origin.Pods && freed[old[0]] > staying {
		turn = 0
	}
	g.anchors = []planner.Anchor{{Node: choices[max(0, turn)%len(choices)].Spots[0].Node.Name}}
	return e.now.Add(anchorAgainAfter)
}

// anchorAgainAfter is how soon room that has come free elsewhere is noticed.
const anchorAgainAfter = 10 * time.Second

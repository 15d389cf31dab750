package placement

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// RequestReplacements returns a request for pods like some that have nodes.
func (pl *Placer) RequestReplacements(g *state.Gang, going, staying []*state.Pod) planner.Request {
	request := pl.Terms(g)
	request.Pods, request.Placed = pl.claims.Replacements(going), anchors(staying)
	pl.requireClique(g, &request, staying)
	return request
}

// PlaceReplacements finds free room for pods like those that go, beside those that stay. It returns nil if there is none.
func (pl *Placer) PlaceReplacements(g *state.Gang, going, staying []*state.Pod) []planner.Assignment {
	request := pl.RequestReplacements(g, going, staying)
	defer planner.Vacate(pl.store.Cluster, pl.rules, state.Assignments(going))()
	assignments, _ := planner.Place(pl.store.Cluster, pl.rules, request)
	return assignments
}

// PlaceCopies finds free room for one more pod like each of some members, which keep their own. It returns nil if there is none.
func (pl *Placer) PlaceCopies(g *state.Gang, models []*state.Pod) []planner.Assignment {
	request := pl.Terms(g)
	request.Pods, request.Placed = pl.claims.Replacements(models), anchors(g.Placed)
	for i, p := range models {
		if p.Segment != nil { // The pod that is missing may be of any segment.
			request.Pods[i].Subgroup = p.Segment.Parent
		}
	}
	pl.requireClique(g, &request, g.Placed)
	// The rules answer only for a pod that is out of their snapshot.
	for _, p := range models {
		pl.rules.Remove(p.Info, p.Node)
	}
	assignments, _ := planner.Place(pl.store.Cluster, pl.rules, request)
	for _, p := range models {
		pl.rules.Restore(p.Info, p.Node)
	}
	return assignments
}

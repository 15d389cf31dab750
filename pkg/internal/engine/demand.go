package engine

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// demand is a request that a gang could make.
type demand struct {
	planner.Request
	cost share.Amounts
	bulk bulk
	// atFace is set if the cost is the same on any nodes, and haggled if it is that on the cheapest.
	atFace, haggled bool
	quoteRound      int
	// product, if set, confines pods that would take any.
	product currency.Product
	// crowded is nil unless the pods may exclude each other. It has what is known of that on an emptied cluster.
	crowded map[fabric.Constraints]crowdedAnswer
	// shape is equal for demands that would fit the same empty clusters.
	shape signature
	// signature is empty unless other gangs with the same one must get the same refusal, where no volume is in the way.
	signature signature
}

type signature string

// ask returns what the gang wants next out of those candidates, or nil if they are too few.
func (e *Engine) ask(g *gang, candidates []*pod, stride int) *demand {
	numbered := g.segments()
	var chosen sets.Set[*pod]
	if g.turn.surplus {
		chosen = someSurplus(candidates, numbered, stride)
	} else {
		chosen = g.minimum(candidates)
	}
	if len(chosen) == 0 {
		return nil
	}
	d := &demand{Request: e.terms(g), atFace: true, quoteRound: e.quoteRound}
	for _, p := range candidates {
		if member := (planner.Member{Pod: p.Pod, Segment: numbered[p], GPUs: e.quote(p.Pod).gpus()}); chosen.Has(p) {
			d.Pods, d.atFace = append(d.Pods, member), d.atFace && e.cluster.AtFace(p.Devices)
		} else if !g.turn.surplus {
			d.Spare = append(d.Spare, member)
		}
	}
	for _, p := range g.holders {
		d.Placed = append(d.Placed, planner.Anchor{Node: p.node, Segment: numbered[p]})
	}
	d.Placed = append(d.Placed, g.anchors...)
	if e.needsClique(g, d) {
		d.Topology.Required = fabric.Clique
	}
	d.cost = e.quoted(g, d.sign(len(g.candidates)))
	d.bulk = bulkOf(d)
	if slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Traits.Coupling >= workload.ByFilters }) {
		d.crowded = map[fabric.Constraints]crowdedAnswer{}
	}
	return d
}

// terms is the part of a request that is the same whichever of the gang's pods it is for.
func (e *Engine) terms(g *gang) planner.Request {
	request := planner.Request{Policy: e.profiles[g.spec.Profile].Policy, Topology: g.spec.Topology, Mix: &e.mix}
	if g.spec.Links == workload.LinksRequired {
		request.Links = gpu.Required
	}
	return request
}

// needsClique reports whether the pods are to reach each other over NVLink, and one clique is large
// enough for that. A node has one channel for it, and so takes one such pod.
func (e *Engine) needsClique(g *gang, d *demand) bool {
	if g.spec.Size < 2 || d.Topology.Required != "" || d.Topology.Segment != "" || !e.cluster.HasLabel(fabric.Clique) ||
		slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return !m.Pod.Devices.MultiNode() }) {
		return false
	}
	tree := e.cluster.Tree(d.Levels, fabric.Constraints{Required: fabric.Clique})
	return slices.ContainsFunc(tree.Layers[tree.Depth(fabric.Clique)], func(clique *cluster.Domain) bool {
		return clique.Labelled && len(clique.Spots) >= g.spec.Size
	})
}

// sign sets the signatures, and returns the pods.
func (d *demand) sign(candidates int) []*workload.Pod {
	var text strings.Builder
	first, pods := d.Pods[0].Pod, make([]*workload.Pod, len(d.Pods))
	fmt.Fprint(&text, first.Profile, d.Topology, d.Links, len(d.Pods))
	alike := true
	for i, member := range d.Pods {
		pods[i] = member.Pod
		if i == 0 || member.Segment != d.Pods[i-1].Segment || member.Pod.Traits.Class != pods[i-1].Traits.Class {
			fmt.Fprint(&text, " ", i, member.Segment, member.Pod.Traits.Class)
		}
		alike = alike && member.Pod.Traits.Class == first.Traits.Class && !member.Pod.Polite
	}
	d.shape = signature(text.String())
	// Messages about mixed pods name one, affinity and ports depend on the pod itself, and spare pods may stand in.
	if alike && first.Traits.Coupling <= workload.ByVolumes && len(d.Placed) == 0 && len(d.Pods) == candidates {
		d.signature = d.shape
	}
	return pods
}

package placement

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Demand is a request that a gang could make.
type Demand struct {
	planner.Request
	Cost quota.Amounts
	Bulk Bulk
	// Product, if set, confines pods that would take any.
	Product currency.Product
	// Class is empty unless other gangs with the same one must get the same refusal, where no volume is in the way.
	Class string
	// Family is set with it, and leaves out their CPU and memory. Where one is refused, so are those of its family that ask for no less.
	Family string

	// shape is equal for demands that would fit the same empty clusters.
	shape string
	// atFace is set if the cost is the same on any nodes, and cheapest if it is that on the cheapest.
	atFace, cheapest bool
	// estimatedAt is the version of the rules for which the cost holds.
	estimatedAt int
	// crowded is nil unless the pods may exclude each other. It has what is known of that on an emptied cluster.
	crowded map[fabric.Constraints]crowdedAnswer
}

// Bulk is the pods of a demand that are like its largest. It is empty where a count of GPUs says nothing of their room.
type Bulk struct {
	planner.Member
	Pods int
}

func bulkOf(d *Demand) (b Bulk) {
	if !d.atFace {
		return b
	}
	for _, m := range d.Pods {
		switch {
		case m.GPUs > b.GPUs:
			b = Bulk{m, 1}
		case b.Pods > 0 && m.Pod.Shape == b.Pod.Shape:
			b.Pods++
		}
	}
	return b
}

// Demand is what the gang asks for next. It is nil until UpdateDemand has got that far.
func (pl *Placer) Demand(g *state.Gang) *Demand { return gangRecords.Of(g).demand }

// Wants is the cost of all the pending pods of a gang that has a demand.
func (pl *Placer) Wants(g *state.Gang) quota.Amounts { return gangRecords.Of(g).wants }

// Ask returns a demand for the gang's minimum or, once it has that, for up to stride pods of its surplus.
func (pl *Placer) Ask(g *state.Gang, stride int) *Demand { return pl.askAmong(g, g.Pending, stride) }

// AskAgain replaces the gang's demand.
func (pl *Placer) AskAgain(g *state.Gang) {
	r := gangRecords.Of(g)
	r.demand, r.wants = pl.Ask(g, r.stride), pl.Estimate(g, state.Infos(g.Pending))
}

// askAmong returns nil if those of the pending pods are too few.
func (pl *Placer) askAmong(g *state.Gang, pending []*state.Pod, stride int) *Demand {
	var chosen state.PodSet
	if g.Turn.Surplus {
		chosen = someSurplus(pending, stride)
	} else {
		chosen = minimum(g, pending)
	}
	if len(chosen) == 0 {
		return nil
	}
	d := &Demand{Request: pl.Terms(g), atFace: true, estimatedAt: pl.store.Versions.Rules}
	for _, p := range pending {
		member := planner.Member{Pod: p.Info, Position: p.Position, GPUs: pl.estimate(p.Info).GPUs()}
		switch {
		case chosen.Has(p):
			d.Pods, d.atFace = append(d.Pods, member), d.atFace && pl.store.Cluster.AtFace(p.Info.Devices)
		case !g.Turn.Surplus:
			d.Spare = append(d.Spare, member)
		}
	}
	d.Placed = append(anchors(g.Placed), pl.members.Anchors(g)...)
	pl.requireClique(g, &d.Request, g.Placed)
	d.Cost, d.Bulk = pl.Estimate(g, d.sign(len(g.Pending))), bulkOf(d)
	if slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Traits.Coupling >= workload.ByFilters }) {
		d.crowded = map[fabric.Constraints]crowdedAnswer{}
	}
	return d
}

func anchors(placed []*state.Pod) (anchors []planner.Anchor) {
	for _, p := range placed {
		anchors = append(anchors, planner.Anchor{Node: p.Node, Position: p.Position})
	}
	return anchors
}

// Terms is the part of a request that is the same whichever of the gang's pods it is for.
func (pl *Placer) Terms(g *state.Gang) planner.Request {
	request := planner.Request{Policy: pl.store.ProfileOf(g).Policy, Topology: g.Topology, Even: g.Spec.Split == workload.SplitEven, Mix: &pl.store.Mix}
	if g.Spec.Links == workload.LinksRequired {
		request.Links = dra.Required
	}
	return request
}

// usualSignature is enough bytes for that of a gang of alike pods.
const usualSignature = 128

// sign sets the shape, the class and the family, and returns the pods.
func (d *Demand) sign(pending int) []*workload.Pod {
	var text strings.Builder
	first, pods := d.Pods[0].Pod, make([]*workload.Pod, len(d.Pods))
	text.Grow(usualSignature)
	text.WriteString(string(first.Profile))
	fmt.Fprint(&text, " ", d.Topology, d.Links, len(d.Pods))
	alike := true
	var subgroups subgroupNumbers
	classes := make([]byte, 0, usualSignature)
	for i, member := range d.Pods {
		pods[i] = member.Pod
		if i == 0 || member.Position != d.Pods[i-1].Position || member.Pod.Traits.Class != pods[i-1].Traits.Class {
			fmt.Fprint(&text, " ", i, member.Exempt)
			text.Write(strconv.AppendUint(make([]byte, 0, 16), uint64(member.Pod.Traits.Family()), 16))
			subgroups.write(&text, member.Subgroup)
			classes = strconv.AppendUint(append(classes, ' '), uint64(member.Pod.Traits.Class), 16)
		}
		alike = alike && member.Pod.Traits.Class == first.Traits.Class && !member.Pod.NeverPreempts
	}
	family := text.Len()
	text.Write(classes)
	d.shape = text.String()
	// Messages about mixed pods name one, affinity and ports depend on the pod itself, and spare pods may stand in.
	if alike && first.Traits.Coupling <= workload.ByVolumes && len(d.Placed) == 0 && len(d.Pods) == pending {
		d.Class, d.Family = d.shape, d.shape[:family]
	}
	return pods
}

// subgroupNumbers numbers subgroups in the order in which they are met, so that alike gangs get the same numbers.
type subgroupNumbers map[*planner.Subgroup]int

func (numbers *subgroupNumbers) write(text *strings.Builder, innermost *planner.Subgroup) {
	for s := range innermost.Outwards() {
		if *numbers == nil {
			*numbers = subgroupNumbers{}
		}
		if (*numbers)[s] == 0 {
			(*numbers)[s] = len(*numbers) + 1
		}
		fmt.Fprintf(text, "/%d %q %s %s", (*numbers)[s], s.Name, s.Required, s.Preferred)
	}
}

// WithoutPlaceholders returns a demand for the real pods of the gang's, or nil if there are none.
func (pl *Placer) WithoutPlaceholders(g *state.Gang) *Demand {
	own := &Demand{Request: pl.Demand(g).Request, estimatedAt: pl.store.Versions.Rules}
	own.Pods = slices.DeleteFunc(slices.Clone(own.Pods), func(m planner.Member) bool { return m.Pod.Like != nil })
	own.Spare = nil
	if len(own.Pods) == 0 {
		return nil
	}
	own.Cost = pl.Estimate(g, own.sign(len(g.Pending)))
	return own
}

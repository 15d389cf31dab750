package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// UpdateDemand works out what the gang asks for, and whether it could ever start. If it could, its pending pods are added to
// its queue's demand. If the budget runs out first, the queue's demand stays as it was, and the gang may have none.
func (pl *Placer) UpdateDemand(g *state.Gang) {
	store, r := pl.store, gangRecords.Of(g)
	if store.Options.SearchBudget > 0 && !pl.estimateWithinBudget(g) {
		return
	}
	if d := r.demand; d == nil || d.estimatedAt != store.Versions.Rules && (!d.atFace || !store.Cluster.AtFace(nil)) {
		skipOptions(g, 0)
		pl.AskAgain(g)
	}
	if d := r.demand; !d.atFace && !d.cheapest && len(store.Excesses(g, d.Cost, quota.Now)) > 0 {
		pl.lowerEstimates(d.Pods)
		pl.AskAgain(g)
		r.demand.cheapest = true
	}
	least := r.demand
	if g.Turn.Surplus && len(least.Pods) > 1 {
		least = pl.Ask(g, 1)
	}
	fits := pl.fitsEmptied(least, least.Topology)
	if !fits && store.Meter.Exhausted() {
		return
	}
	ask := store.Ask(g, least.Cost)
	g.Wait.Fits, g.Wait.Possible = fits, fits && ask.Queue != nil && store.Queues.Ever(ask)
	if fits && !g.Wait.Possible && ask.Queue != nil && r.skippedOptions == 0 {
		if skipped := pl.optionsNeverAllowed(g, least); skipped > 0 {
			skipOptions(g, skipped)
			pl.AskAgain(g)
			pl.UpdateDemand(g)
			return
		}
	}
	if !g.Wait.Possible {
		pl.books.SetDemand(g, nil)
		pl.halveLatePodsIfThatHelps(g)
		return
	}
	pl.books.SetDemand(g, r.wants)
	for _, member := range r.demand.Pods {
		pl.AddToMix(store.Pod(member.Pod.UID), member.GPUs)
	}
}

// estimateWithinBudget evaluates the selectors of the gang's claims and gets its estimates, as far as the budget goes.
// It reports whether that is all done. What is done is kept, and so each turn gets further.
func (pl *Placer) estimateWithinBudget(g *state.Gang) (done bool) {
	for i, p := range g.Pending {
		if i > 0 && p.Info.Traits.Class == g.Pending[i-1].Info.Traits.Class && p.Info.Devices == nil {
			continue
		}
		prepared := p.Info.Devices.Prepare()
		if !prepared || pl.store.Meter.Exhausted() {
			return false
		}
		pl.estimate(p.Info)
	}
	return true
}

// halveLatePodsIfThatHelps is for a gang that could never start, and would otherwise wait for ever.
// If its own pods could not start either, as in a pool with no nodes yet, there is nothing to gain.
func (pl *Placer) halveLatePodsIfThatHelps(g *state.Gang) {
	if !pl.members.LatePodsDispensable(g) || g.AwaitsReconcile() {
		return
	}
	own, ask := pl.WithoutPlaceholders(g), pl.store.Ask(g, pl.Estimate(g, state.RealInfos(g.Pending)))
	if own != nil && ask.Queue != nil && pl.store.Queues.Ever(ask) && pl.fitsEmptied(own, own.Topology) {
		pl.members.HalveLatePods(g)
	}
}

// LevelMayCome reports whether a topology level that no node has may come with nodes that the gang needs anyway, as when its pool has scaled to zero.
func (pl *Placer) LevelMayCome(g *state.Gang) bool {
	loose := *pl.Demand(g)
	loose.Pods = slices.Clone(loose.Pods)
	for i := range loose.Pods {
		loose.Pods[i].Subgroup = nil
	}
	return g.Topology.Known(loose.Levels) && !pl.fitsEmptied(&loose, fabric.Constraints{}) && pl.overLimit(g, &loose, loose.Cost) == nil
}

type fitKey struct {
	shape    string
	topology fabric.Constraints
}

// crowdedAnswer holds until the rules change, as estimates do.
type crowdedAnswer struct {
	crowded bool
	version int
}

// fitsEmptied reports whether the demand could start, under those constraints, if all of Muster's other work ended.
// It is also false if the budget runs out.
func (pl *Placer) fitsEmptied(d *Demand, topology fabric.Constraints) bool {
	pl.dropStale()
	request := planner.Request{Policy: planner.Policy{Levels: d.Levels}, Topology: topology, Links: d.Links, Pods: d.Pods}
	key, lasting := fitKey{d.shape, topology}, planner.Lasting{Rules: pl.metered}
	fits, known := pl.fits[key]
	if !known && pl.store.UnknownLevel(topology) == nil {
		alike := request
		alike.Pods = oneOfEachClass(d.Pods)
		_, refusal := planner.Place(pl.store.Emptied, lasting, alike)
		if refusal != nil && refusal.Cause == planner.Unfinished {
			return false
		}
		fits = refusal == nil
	}
	if !known {
		pl.fits[key] = fits
	}
	if !fits || d.crowded == nil {
		return fits
	}
	// Demands of one shape may differ in this, by their labels or ports.
	answer, known := d.crowded[topology]
	if !known || answer.version != pl.store.Versions.Rules {
		answer = crowdedAnswer{planner.Crowded(pl.store.Emptied, lasting, request), pl.store.Versions.Rules}
		if pl.store.Meter.Exhausted() {
			return false
		}
		d.crowded[topology] = answer
	}
	return !answer.crowded
}

// oneOfEachClass has one pod stand for its neighbours of the same class, which saves a PreFilter for each. Lasting rules cannot tell them apart.
func oneOfEachClass(members []planner.Member) []planner.Member {
	members = slices.Clone(members)
	for i := 1; i < len(members); i++ {
		if pod, before := members[i].Pod, members[i-1].Pod; pod.Devices == nil && pod.Traits.Class == before.Traits.Class {
			members[i].Pod = before
		}
	}
	return members
}

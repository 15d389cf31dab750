package admission

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// A turn is skipped only where its answer is known, and that is always the last refusal of the gang or of its equivalence class.
// Such a refusal stands while nothing has changed, or while a count of GPUs shows that the changes cannot be enough.

// class is a gang's equivalence class, as far as it is known before its turn.
type class struct {
	key           queueing.ClassKey
	circumstances queueing.Circumstances
}

// classOf is nil for a gang that is like no other.
func (a *Admitter) classOf(g *state.Gang, own []*holds.Hold) *class {
	parts := &a.parts
	d := parts.Placer.Demand(g)
	if d.Class == "" || len(own)+len(parts.BackOffs.FailedNodes(g))+parts.Members.Placeholders(g) > 0 {
		return nil
	}
	if ban, _ := parts.Preemption.Ban(g); ban != nil {
		return nil
	}
	key := queueing.ClassKey{
		Pods: d.Class, Queue: g.Queue, Priority: g.Turn.Priority, Preempting: g.PreemptingPriority(),
		Preemptible: g.Spec.Preemptible, Horizon: parts.Nodes.Horizon(g),
	}
	if parts.Bookings.Any() {
		key.Horizon, key.Notice, key.Grace = g.Runtime(g.Members), g.Spec.CheckpointTimeout.Duration, g.Grace()
	}
	if a.store.Queues.UserMatters(a.store.Ask(g, d.Cost)) && !parts.Placer.OverUserLimit(g) {
		key.User = g.User
	}
	return &class{
		key,
		queueing.Circumstances{Backfills: len(a.reservations.Backfillable(g)), QuotaOverdue: a.store.QuotaOverdue(g), HoldsOut: parts.Placer.HoldOut(g, d).Level != ""},
	}
}

// classRefusal returns another gang's refusal that holds for this one too, or nil. It narrows the class if that refusal was about volumes.
func (a *Admitter) classRefusal(g *state.Gang, c *class) *state.Refusal {
	if c == nil || a.parts.Placer.OverUserLimit(g) {
		return nil
	}
	d, known := a.parts.Placer.Demand(g), a.parts.Line.ClassRefusal(c.key, c.circumstances)
	if d.Pods[0].Pod.Traits.Coupling == workload.Independent {
		return known
	}
	if known != nil {
		if a.parts.Placer.LacksVolume(d) { // That is a refusal of its own.
			return nil
		}
		return known
	}
	narrow := c.withVolumes(d)
	if narrow == nil {
		return nil
	}
	known = a.parts.Line.ClassRefusal(narrow.key, narrow.circumstances)
	if known != nil {
		*c = *narrow
	}
	return known
}

// groupKey is the one under which a gang of the class is parked. That is its family's, so that a backlog in which no two gangs
// have the same CPU and memory costs no more than one of alike gangs. It is its own where asking for less can be a disadvantage,
// as it is for a gang that holds out for a leaf, or where a bound tells them apart.
func (a *Admitter) groupKey(g *state.Gang, c *class) queueing.ClassKey {
	key := c.key
	if !c.circumstances.HoldsOut && a.store.Queues.CountsOnlyGPUs(g.Queue) {
		key.Pods = a.parts.Placer.Demand(g).Family
	}
	return key
}

// withVolumes narrows the class to the gangs with the same volumes. It is nil if the pods of the demand differ in theirs.
func (c class) withVolumes(d *placement.Demand) *class {
	c.key.Volumes = d.Pods[0].Pod.Volumes()
	if slices.ContainsFunc(d.Pods, func(m planner.Member) bool { return m.Pod.Volumes() != c.key.Volumes }) {
		return nil
	}
	return &c
}

// classAfterTurn returns the gangs for which the turn that has just ended would have gone alike, or nil if there are none.
// Where no volume was in the way, it does not matter which they have.
func (a *Admitter) classAfterTurn(g *state.Gang, c *class, refusal *state.Refusal) *class {
	d, heard := a.parts.Placer.Demand(g), a.parts.Placer.TakeObjections()
	switch {
	case c == nil || !refusal.General || a.parts.Ledger.Nomination(g) != nil:
		return nil
	case refusal.Obstacle.Code() == explain.OverUserLimit && !a.parts.Placer.OverUserLimit(g): // Its nodes cost more than was estimated.
		return nil
	case d.Pods[0].Pod.Traits.Coupling == workload.Independent:
		return c
	case heard.ToPod:
		return nil
	case heard.ToVolumes:
		return c.withVolumes(d)
	}
	return c
}

// stillLacksRoom reports whether a gang that was refused for lack of room would surely be so again.
// It costs a small part of a turn, and nearly every turn of a waiting gang ends that way.
func (a *Admitter) stillLacksRoom(g *state.Gang) bool {
	if !a.parts.Line.LacksOnlyRoom(g) || !a.countDecides(g) {
		return false
	}
	ask := a.store.Ask(g, a.parts.Placer.Demand(g).Cost)
	if ask.Queue == nil || a.store.Queues.Confines(ask) {
		return false
	}
	rights := a.store.Queues.Rights(ask)
	withinQuota := rights.Owed()
	// A turn must start or stop its reclaimWithin. And a gang within its quota may cancel other preemptions.
	if withinQuota == g.Wait.WithinQuotaSince.IsZero() || withinQuota && len(a.parts.Ledger.All(holds.Nomination)) > 0 {
		return false
	}
	a.parts.Line.RetryBy(a.store.Future(a.store.QuotaDueAt(g)))
	return !a.parts.Preemption.MightFit(g, rights, func() *cluster.Reclaimable { return a.openReservations(g, withinQuota) })
}

// countDecides reports whether a count of GPUs covers every way in which the gang could get room.
func (a *Admitter) countDecides(g *state.Gang) bool {
	ledger, d := a.parts.Ledger, a.parts.Placer.Demand(g)
	alikePods := d != nil && d.Bulk.Pods > 0 && len(d.Pods) >= len(g.Pending)
	if !alikePods || a.store.Options.Consolidate || a.parts.Bookings.HasRoom(g.Queue) {
		return false
	}
	mayUseHolds := ledger.Nomination(g) != nil || len(ledger.Replacements(g))+len(ledger.All(holds.Move)) > 0 ||
		len(ledger.Yielding(holds.Nomination, g, false)) > 0
	return !mayUseHolds && !a.parts.Preemption.MaySwap(g)
}

// openReservations counts the reserved room that the gang may use.
func (a *Admitter) openReservations(g *state.Gang, withinQuota bool) *cluster.Reclaimable {
	open := a.store.Cluster.Reclaimable()
	for _, h := range a.parts.Ledger.All(holds.Reservation) {
		if h.Gang != g && !a.parts.Ledger.Yields(h, g, withinQuota) && !a.reservations.MayBackfill(g, h) {
			continue
		}
		for name, gpus := range h.Nodes() {
			if node := a.store.Cluster.Node(name); node != nil {
				open.Add(node, gpus)
			}
		}
	}
	return open
}

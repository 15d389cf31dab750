package recovery

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// markAfter spares the writes for a gang that is repaired at once, or that is being deleted pod by pod.
const markAfter = time.Second

// repair keeps a gang from staying partly placed. It reports whether it has changed the members or the minimum.
func (m *Manager) repair(g *state.Gang) (changed bool) {
	r := gangRecords.Of(g)
	m.updateKeptRoom(g)
	m.members.MarkDeletedSuccesses(g)
	defer m.markRepairBy(g)
	// To evict the new revision of a rolling update would only take more of the service down.
	exempt := m.disruption.Paused() || g.UnderNotice() || m.members.Rolling(g)
	if exempt || len(g.Placed) == 0 {
		g.RepairBy, r.stalledAt = time.Time{}, time.Time{}
		return len(g.Placed) == 0 && m.members.EndRunIfOver(g)
	}
	if confirmed, stalled := m.checkBinds(g); stalled {
		m.giveUp(g, confirmed)
		return true
	}
	switch {
	case g.PartlyPlaced() && g.RepairBy.IsZero():
		m.beginRepair(g)
	case !g.PartlyPlaced() && g.Binding == 0: // A member that never binds must not put the deadline off.
		g.RepairBy, r.brokenAt = time.Time{}, time.Time{}
		m.backOffs.Whole(g)
	}
	m.allowForJobBackOff(g)
	if !m.store.Passed(g.RepairBy) {
		return false
	}
	if g.Binding > 0 { // The binds in flight decide.
		g.RepairBy = m.store.Now.Add(queueing.FirstBackOff)
		return false
	}
	if stoppedBy := m.replacedMembersStopBy(g); !stoppedBy.IsZero() {
		g.RepairBy = stoppedBy
		return false
	}
	wholeWithout := m.members.GiveUpLatePods(g)
	if wholeWithout {
		g.RepairBy = time.Time{}
	} else {
		m.giveUp(g, state.Count{Spec: &g.Spec, Present: g.Present})
	}
	return true
}

func (m *Manager) beginRepair(g *state.Gang) {
	r, now, timeout := gangRecords.Of(g), m.store.Now, m.store.ProfileOf(g).RepairTimeout
	g.RepairBy = now.Add(timeout)
	r.markAt, r.brokenAt, r.postponed = now.Add(markAfter), now, false
	for _, p := range g.Placed {
		if marked := podRecords.Of(p).repairBy; marked != nil { // However late this leader is, it gets a moment to try.
			g.RepairBy = moment.Earliest(g.RepairBy, moment.Latest(*marked, now.Add(disruption.AdoptWithin)))
			r.brokenAt = moment.Earliest(r.brokenAt, marked.Add(-timeout))
		}
	}
}

// checkBinds reports whether the gang is partly bound by binds that hang, as on a volume that does not come, and if so how it stands without those.
// The time runs from the last progress, since a large gang's binds may rightly take longer.
func (m *Manager) checkBinds(g *state.Gang) (confirmed state.Count, stalled bool) {
	r := gangRecords.Of(g)
	r.stalledAt = time.Time{}
	if g.Binding == 0 {
		return confirmed, false
	}
	r.stalledAt = m.store.Future(r.progress.Add(m.store.ProfileOf(g).RepairTimeout))
	if !r.stalledAt.IsZero() || g.Binding == len(state.RealInfos(g.Placed)) {
		return confirmed, false
	}
	confirmed = g.Without(func(p *state.Pod) bool { return p.State == state.Binding })
	return confirmed, confirmed.Shortfall() > 0
}

// replacedMembersStopBy is when the members that a Deployment or a StatefulSet is replacing will have stopped, or zero.
// Until then their replacements may have no room, or not exist, and the gang has no chance of being repaired.
func (m *Manager) replacedMembersStopBy(g *state.Gang) (by time.Time) {
	for _, p := range g.Members {
		if p.State == state.Terminating && p.Node != "" && !p.Evicted && p.Info.Owner.Serves() {
			by = moment.Latest(by, p.OverdueAt)
		}
	}
	return m.store.Future(by)
}

// giveUp evicts what there is of a gang, so that it has no GPUs while it waits.
func (m *Manager) giveUp(g *state.Gang, count state.Count) {
	present := count.Present.Total()
	cause := explain.RepairTimedOut{Present: present, Minimum: present + count.Shortfall(), Timeout: m.store.ProfileOf(g).RepairTimeout}
	m.disruption.Request(&disruption.Eviction{Gang: g, Pods: g.Placed, Whole: true, Cause: cause})
}

// markRepairBy keeps the deadline on one bound member, or leaders that come and go could put it off for ever.
func (m *Manager) markRepairBy(g *state.Gang) {
	r := gangRecords.Of(g)
	mark := func(p *state.Pod, by time.Time) {
		m.store.Emit(action.Mark{Pod: p.Info, Marks: workload.Marks{Rank: workload.NoRank, RepairBy: &by}})
	}
	marked := state.Select(g.Placed, func(p *state.Pod) bool { return podRecords.Of(p).repairBy != nil })
	if g.RepairBy.IsZero() {
		r.markAt = time.Time{}
		// An orphan may be of an eviction that the last leader had begun. The deadline then stands.
		if len(marked) == 0 || slices.ContainsFunc(g.Placed, m.disruption.Orphans().Has) {
			return
		}
		for _, p := range state.Select(marked, func(p *state.Pod) bool { return p.State == state.Bound }) {
			podRecords.Of(p).repairBy = nil
			mark(p, time.Time{})
		}
		return
	}
	r.markAt = m.store.Future(r.markAt)
	if carrier := g.MarkCarrier(); r.markAt.IsZero() && len(marked) == 0 && carrier != nil {
		podRecords.Of(carrier).repairBy = new(g.RepairBy)
		mark(carrier, g.RepairBy)
	}
}

// repairReplicas evicts what is left of a surplus replica that could not be made whole in time. It reports whether it did.
// While the gang is below its minimum, the repair of the whole gang decides.
func (m *Manager) repairReplicas(g *state.Gang) bool {
	r := gangRecords.Of(g)
	before := r.replicaRepairBy
	r.replicaRepairBy = nil
	if len(g.Replicas) == 0 || m.disruption.Paused() || g.Shortfall() > 0 || g.UnderNotice() {
		return false
	}
	var evictions []*disruption.Eviction
	timeout := m.store.ProfileOf(g).RepairTimeout
	r.replicaRepairBy = map[state.ReplicaID]time.Time{}
	for _, replica := range g.Replicas {
		if !replica.PartlyPlaced() {
			continue
		}
		by := cmp.Or(before[replica.ID], m.store.Now.Add(timeout))
		r.replicaRepairBy[replica.ID] = by
		if m.store.Passed(by) && g.Binding == 0 {
			cause := explain.RepairTimedOut{Present: len(replica.Placed), Minimum: replica.Size, Timeout: timeout, Replica: true}
			evictions = append(evictions, &disruption.Eviction{Gang: g, Pods: replica.Placed, Cause: cause})
		}
	}
	m.disruption.Request(evictions...)
	return len(evictions) > 0
}

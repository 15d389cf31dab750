// Package recovery looks after the gangs that have started. It finds the members that must go for a fault or for maintenance,
// keeps room for their replacements, and gives up a gang that cannot be made whole in time.
package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/membership"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Manager keeps no state but that of each gang and pod.
type Manager struct {
	store      *state.Store
	claims     *devices.Claims
	nodes      *nodehealth.Nodes
	bookings   *booking.Bookings
	ledger     *holds.Ledger
	backOffs   *backoff.Tracker
	disruption *disruption.Controller
	members    *membership.Members
	placer     *placement.Placer
}

// Parts are those that a Manager works with.
type Parts struct {
	Claims     *devices.Claims
	Nodes      *nodehealth.Nodes
	Bookings   *booking.Bookings
	Ledger     *holds.Ledger
	BackOffs   *backoff.Tracker
	Disruption *disruption.Controller
	Members    *membership.Members
	Placer     *placement.Placer
}

// gangRecord is what this package knows of a gang.
type gangRecord struct {
	// seen is set once this leader has reconciled the gang.
	seen bool
	// brokenAt is when it fell below its minimum. postponed is set while its RepairBy has been put off for a Job's back-off.
	brokenAt  time.Time
	postponed bool
	// jobFailures counts, by Job, the members that have failed since that Job's last success.
	jobFailures map[types.UID]jobFailures
	// markAt is when its RepairBy is written down for the next leader. It is zero once that has come.
	markAt time.Time
	// progress is when a bind was last ordered or seen, and stalledAt when those that are left are given up.
	progress, stalledAt time.Time
	// checkOwnerAt is when the controller of a gang that has lost every member is next looked up.
	checkOwnerAt time.Time
	// replicaRepairBy has, for each surplus replica that is partly placed, when it is given up.
	replicaRepairBy map[state.ReplicaID]time.Time
	// findNoticesAt is when the noticeFinders must be asked again.
	findNoticesAt time.Time
	// drainBlocked is what was last said to keep it on a drained node.
	drainBlocked explain.DrainBlocked
}

// podRecord is what this package knows of a pod.
type podRecord struct {
	// lost is set once the pod has been given up with its node, and preempted once another scheduler has chosen it as a victim.
	lost, preempted bool
	// jobFailures is the count of the pod's Job.
	jobFailures int
	// repairBy is the gang's, on the member whose marks have it.
	repairBy *time.Time
}

var (
	gangRecords = state.NewGangKey[gangRecord]()
	podRecords  = state.NewPodKey[podRecord]()
)

// New returns a manager.
func New(store *state.Store, parts Parts) *Manager {
	return &Manager{
		store: store, claims: parts.Claims, nodes: parts.Nodes, bookings: parts.Bookings, ledger: parts.Ledger,
		backOffs: parts.BackOffs, disruption: parts.Disruption, members: parts.Members, placer: parts.Placer,
	}
}

// Check is for a gang that is being reconciled. It reports whether it has changed the members, which must then be counted again.
func (m *Manager) Check(g *state.Gang) (changed bool) {
	if !m.disruption.Paused() {
		for _, find := range faultFinders {
			if evictions := find(m, g); len(evictions) > 0 {
				m.disruption.Request(evictions...)
				return evictions[0].Done()
			}
		}
	}
	return m.repairReplicas(g) || m.repair(g)
}

// NextDeadline is when time alone next gives Check or GiveNotices something to do.
func (m *Manager) NextDeadline(g *state.Gang) time.Time {
	r, future := gangRecords.Of(g), m.store.Future
	next := moment.Earliest(g.RepairBy, r.markAt, r.stalledAt, r.checkOwnerAt, r.findNoticesAt)
	if kept := m.ledger.Replacements(g); len(kept) > 0 {
		next = moment.Earliest(next, kept[0].Until)
	}
	for _, by := range r.replicaRepairBy {
		next = moment.Earliest(next, future(by))
	}
	timeout := m.backOffs.ReadyTimeout(g)
	for _, p := range g.Placed {
		next = moment.Earliest(next, future(m.backOffs.StartDeadline(p, timeout)))
	}
	return next
}

// Placed is for each placement of a gang.
func (m *Manager) Placed(g *state.Gang) { gangRecords.Of(g).progress = m.store.Now }

// BindSeen is for each of its binds. It reports whether the gang has a timer for the binds that are left.
func (m *Manager) BindSeen(g *state.Gang) (awaitsOthers bool) {
	r := gangRecords.Of(g)
	r.progress = m.store.Now
	return g.Binding > 0 && !r.stalledAt.IsZero()
}

// Adopt takes up the marks of a pod that an earlier leader bound.
func (m *Manager) Adopt(p *state.Pod, marks workload.Marks) {
	podRecords.Of(p).repairBy = marks.RepairBy
}

// PodChanged takes in a member's latest state. It reports, once, that another scheduler is taking its room.
func (m *Manager) PodChanged(p *state.Pod, latest *workload.Pod) (preempted bool) {
	r := podRecords.Of(p)
	r.jobFailures = latest.JobFailures
	preempted = latest.Preemption != "" && !r.preempted && p.Node != ""
	r.preempted = r.preempted || preempted
	return preempted
}

// Preempted reports whether PodChanged has said so.
func (m *Manager) Preempted(p *state.Pod) bool { return podRecords.Of(p).preempted }

// PodGone is for a member that still has its node, if it had one.
func (m *Manager) PodGone(p *state.Pod) {
	switch {
	case p.Evicted || podRecords.Of(p).preempted:
	case p.UnderNotice(): // It has answered its notice by exiting.
		m.backOffs.Evicted(p.Gang, []*state.Pod{p}, backoff.BackOff{})
	default:
		m.KeepRoomOf(p)
	}
	m.NoteFailure(p)
}

// PodSucceeded is for a member that has done its part, and so needs no replacement.
func (m *Manager) PodSucceeded(g *state.Gang, pod *workload.Pod) {
	delete(gangRecords.Of(g).jobFailures, pod.Owner.UID)
	m.ledger.RemoveReplacements(g, func(h *holds.Hold) bool { return h.Replaces.Info.UID == pod.UID })
}

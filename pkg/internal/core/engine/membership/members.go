// Package membership decides which pods make up a gang, and how many of them must start together.
//
// That is simple for one Job. The rest of this package is for gangs of several workloads, two jobs with one gang name,
// rolling updates, members that have already succeeded, and pods that are created only once others run.
package membership

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// arrivalsSettle outlasts the gaps between a controller's batches of pods. A required domain is chosen
// once, so it should not be chosen for the first few pods of an elastic gang. Nor should one workload
// give its size to a gang that another is about to join.
const arrivalsSettle = 250 * time.Millisecond

// Members has what is known of the workloads behind the gangs.
type Members struct {
	store  *state.Store
	claims *devices.Claims
	pods   Pods

	workloads workloadIndex
	// jobs has the Jobs that name each gang, whether or not they have pods.
	jobs map[workload.GangID]map[types.UID]event.JobSeen
	// succeeded has the gang of each PodSucceeded that still stands.
	succeeded map[types.UID]*state.Gang
	// kin has the pods that run alone, and count toward a gang.
	kin state.PodIndex[workload.GangID]
	// recounting has, for each Job that is about to hear of a success, until when its new pods wait.
	recounting map[types.UID]time.Time
	// restored has the runs that an earlier leader has published.
	restored         map[restoredKey]*restoredRun
	placeholdersMade int
	// tiered is set once any gang has named a tier, which depends on the nodes.
	tiered bool
}

// Pods is how this package has the engine create and remove placeholders, and move a pod to another gang.
type Pods interface {
	SetPod(*workload.Pod)
	RemovePod(types.UID)
	// Regrouped is for a pending pod that has just joined another gang.
	Regrouped(*state.Pod)
}

// gangRecord is what this package knows of a gang.
type gangRecord struct {
	// fault is why the members' keys are invalid, if they are.
	fault error
	// settledAt is when no more members are expected.
	settledAt time.Time
	// missingRole is nil unless the gang waits for one before its first start. roleBy is when that wait ends by itself.
	missingRole explain.Fact
	roleBy      time.Time
	// missingSubgroups is nil unless the gang's minimum counts subgroups, and too few have any pod.
	missingSubgroups explain.Fact

	run  run
	late latePods
	// rejoin is zero unless the gang was split off from another, and may go back.
	rejoin  rejoin
	rollout rollout
}

// podRecord is what this package knows of a pod. Unlike its Info, it follows changes to the pod's owners.
type podRecord struct {
	roster   *workload.Roster
	finished int
	origin   workload.Origin
	peer     *workload.Late
	replica  workload.Replica
	kin      workload.Kin
	// workload is nil for a pod that the workload index has no use for.
	workload *workloadState
	// placeholder is nil for a real pod.
	placeholder *placeholder
	// replanned is set once the placeholders that share a claim with the pod have been placed again for its sake.
	replanned bool
}

var (
	gangRecords = state.NewGangKey[gangRecord]()
	podRecords  = state.NewPodKey[podRecord]()
)

func originOf(p *state.Pod) *workload.Origin { return &podRecords.Of(p).origin }
func workloadOf(p *state.Pod) *workloadState { return podRecords.Of(p).workload }

// New returns one that knows of no workloads.
func New(store *state.Store, claims *devices.Claims, pods Pods) *Members {
	m := &Members{
		store: store, claims: claims, pods: pods, workloads: newWorkloadIndex(),
		jobs: map[workload.GangID]map[types.UID]event.JobSeen{}, succeeded: map[types.UID]*state.Gang{},
		kin: state.PodIndex[workload.GangID]{}, recounting: map[types.UID]time.Time{}, restored: map[restoredKey]*restoredRun{},
	}
	store.Timers.Every(time.Minute, m.sweepWorkloads)
	return m
}

// Add makes a new pod of Muster's a member of its gang.
func (m *Members) Add(p *state.Pod) {
	*originOf(p) = p.Info.Origin
	m.join(p)
	m.inherit(p)
}

func (m *Members) join(p *state.Pod) {
	info := p.Info
	m.store.RuntimesDeclared = m.store.RuntimesDeclared || info.Runtime.Duration+info.Lifetime > 0
	p.Gang = m.store.EnsureGang(info.Gang)
	p.Gang.Members = append(p.Gang.Members, p)
	m.addToWorkload(p)
	r := gangRecords.Of(p.Gang)
	if info.Owner.UID != "" && info.Node == "" && (info.RequiresTopology() || info.Roster != nil && info.Scope == "") && !r.run.started {
		r.settledAt = m.store.Now.Add(arrivalsSettle)
	}
	m.store.ReconcileSoon(p.Gang)
}

// inherit gives a gang what its new member's controller is known to have done before.
func (m *Members) inherit(p *state.Pod) {
	if p.IsPlaceholder() {
		return
	}
	if r := gangRecords.Of(p.Gang); p.Info.Node == "" {
		r.settledAt = moment.Latest(r.settledAt, m.recounting[p.Info.Owner.UID])
	}
	m.resumeRun(p)
}

// Replace takes in an edit to a pending pod, which may put it in another gang.
func (m *Members) Replace(p *state.Pod, latest *workload.Pod) {
	p.Info, *originOf(p) = latest, latest.Origin
	m.claims.Unequip(p)
	if p.Gang.ID != latest.Gang || workloadOf(p) != m.ensureWorkload(latest) {
		m.store.ReconcileSoon(p.Gang)
		m.removeFromWorkload(p)
		m.join(p)
	}
	m.store.ReconcileSoon(p.Gang)
}

// FollowOwners takes in a change to a member's workload. What was last known stands once that cannot be read.
func (m *Members) FollowOwners(p *state.Pod, latest *workload.Pod) {
	if r := podRecords.Of(p); latest.Gang == p.Info.Gang {
		origin := r.origin
		if latest.Origin.UID == origin.UID && (latest.Origin.Pods > 0 || origin.Pods == 0) {
			origin = latest.Origin
		}
		if !r.roster.Same(latest.Roster) || r.finished != latest.Finished || origin != r.origin || latest.Replica != r.replica {
			m.store.ReconcileSoon(p.Gang)
		}
		r.roster, r.finished, r.origin, r.peer, r.replica = latest.Roster, latest.Finished, origin, latest.Peer, latest.Replica
	}
	m.setKin(p, latest.Kin)
}

// Bound is for a member that has been seen on its node.
func (m *Members) Bound(p *state.Pod) {
	workloadOf(p).assignTo(p.Gang.ID, *originOf(p))
	m.reconcileOtherRevisions(p)
}

// BindFailed is for a member that is pending again.
func (m *Members) BindFailed(p *state.Pod) { podRecords.Of(p).replanned = false }

// Remove is for a member that has gone, and has given up its room.
func (m *Members) Remove(p *state.Pod) {
	m.setKin(p, workload.Kin{})
	m.removePlaceholderClaims(p)
	m.removeFromWorkload(p)
}

// Count sorts a gang's members into its lists, and returns those that are not terminating. It is the first step of reconciling.
func (m *Members) Count(g *state.Gang) (live []*state.Pod) {
	slices.SortFunc(g.Members, state.CompareRanks)
	// A pod that is relabelled away and back between two counts is listed twice.
	g.Members = slices.DeleteFunc(slices.Compact(g.Members), func(p *state.Pod) bool { return p.State == state.Gone || p.Gang != g })
	g.Placed, g.Pending, g.Incomplete, g.Gated, g.Binding = nil, nil, nil, 0, 0
	if len(g.Members) == 0 {
		g.Since = time.Time{} // Otherwise it outlasts the pods that set it, so that an evicted gang keeps its place.
	}
	live = slices.Grow(live, len(g.Members))
	for _, p := range g.Members {
		switch {
		case p.State == state.Terminating:
			continue
		case p.Placed():
			g.Placed = append(g.Placed, p)
		case p.Info.Gated:
			g.Gated++
		default:
			g.Pending = append(g.Pending, p)
		}
		if p.State == state.Binding {
			g.Binding++
		}
		live, g.Since = append(live, p), moment.Earliest(g.Since, p.Since)
	}
	return live
}

// Assemble works out the gang's spec, and how much of it is present. It reports whether it has changed the members instead, which must then be counted again.
func (m *Members) Assemble(g *state.Gang, live []*state.Pod) (changed bool) {
	r := gangRecords.Of(g)
	m.countSuccesses(g, live)
	for _, p := range g.Placed {
		g.Present[p.Info.Role]++
	}
	changed = m.separate(g, live)
	if changed {
		return true
	}
	r.fault = agree(g, live)
	model, roster := m.allowForRollout(g, live)
	changed = m.expectLatePods(g, live, model, roster)
	if changed {
		return true
	}
	countBranches(g, live)
	groupReplicas(g)
	later := groupSurplusBranches(g)
	r.missingRole, r.roleBy = m.awaitRoles(g, live)
	m.setAsideIncomplete(g, later)
	r.fault = cmp.Or(r.fault, m.position(g))
	m.anchorRollout(g)
	if len(g.Placed) > 0 {
		r.run.endAt = time.Time{}
	}
	return false
}

// agree sets the gang's spec. What its placed members agreed on stands for the whole run, so a faulty
// newcomer neither breaks a running gang nor shields a broken one.
func agree(g *state.Gang, live []*state.Pod) (fault error) {
	agreed := &gangRecords.Of(g).run.agreed
	before := *agreed
	*agreed, _ = workload.Agree(before, state.RealInfos(g.Placed))
	if before.Size == 0 {
		before = *agreed
	}
	g.Spec, fault = workload.Agree(*agreed, state.RealInfos(live))
	if len(g.Placed) > 0 {
		// A key that the gang started without stays unset, or a new pod could make it safe from eviction.
		for _, spec := range []*workload.Spec{agreed, &g.Spec} {
			spec.Preemptible, spec.Runtime, spec.CheckpointTimeout = before.Preemptible, before.Runtime, before.CheckpointTimeout
			spec.TimeLimit, spec.User = before.TimeLimit, before.User
		}
	}
	if first := withRoster(live); first != nil && fault == nil {
		roster := rosterOf(first)
		g.Spec.Follow(roster)
		if agreed.Derived {
			agreed.Follow(roster)
		}
		other := state.Find(live, func(p *state.Pod) bool {
			revisions := workloadOf(p) == workloadOf(first) && originOf(p).Revision.Name != ""
			return rosterOf(p) != nil && rosterOf(p).Of != roster.Of && !revisions
		})
		if other != nil && g.Spec.Derived {
			fault = fmt.Errorf(`pods %s and %s are of different workloads, so it needs %s; or set %s to "true" for a gang of each`,
				first.Info.Name, other.Info.Name, keys.GangSize, keys.Gang)
		}
	}
	g.Stated = g.Spec
	return cmp.Or(fault, g.Spec.Check())
}

func rosterOf(p *state.Pod) *workload.Roster { return podRecords.Of(p).roster }

// withRoster returns the first of the pods that has a roster, or nil.
func withRoster(pods []*state.Pod) *state.Pod {
	return state.Find(pods, func(p *state.Pod) bool { return rosterOf(p) != nil })
}

// Fault says why the gang's keys are invalid, if they are.
func (m *Members) Fault(g *state.Gang) error { return gangRecords.Of(g).fault }

// Settling reports whether more members are expected at any moment.
func (m *Members) Settling(g *state.Gang) bool { return gangRecords.Of(g).settledAt.After(m.store.Now) }

// AnyTiered reports whether any gang's topology depends on which levels the nodes have.
func (m *Members) AnyTiered() bool { return m.tiered }

// Missing says which pods must still be created before the gang can start. It is nil if there are none.
func (m *Members) Missing(g *state.Gang) explain.Fact {
	if missing := gangRecords.Of(g).missingSubgroups; missing != nil {
		return missing
	}
	exist := maps.Clone(g.Present)
	for _, p := range g.Pending {
		exist[p.Info.Role]++
	}
	uncounted := explain.Uncounted{Gated: g.Gated, InIncompleteReplicas: len(g.Incomplete)}
	if exist.Total() < g.Spec.Size {
		return explain.MissingPods{Exist: exist.Total(), Minimum: g.Spec.Size, Uncounted: uncounted}
	}
	if len(g.Spec.RoleSizes) == 0 {
		return gangRecords.Of(g).missingRole
	}
	for _, role := range slices.Sorted(maps.Keys(g.Spec.RoleSizes)) {
		switch size := g.Spec.RoleSizes[role]; {
		case exist[role] < size:
			return explain.MissingPods{Exist: exist[role], Minimum: size, Role: role, Uncounted: uncounted}
		case len(exist) == 1 && size < g.Spec.Size && g.Shortfall() > 0:
			// The pods of the other role tell us of it when they come.
			return explain.OnlyOneRole{Role: role, RoleSize: size, Minimum: g.Spec.Size, Uncounted: uncounted}
		}
	}
	return gangRecords.Of(g).missingRole
}

// NextDeadline is when time alone next changes the gang's members or its minimum.
func (m *Members) NextDeadline(g *state.Gang) time.Time {
	r, future := gangRecords.Of(g), m.store.Future
	return moment.Earliest(future(r.settledAt), r.roleBy, r.run.endAt, r.late.lapseAt, future(m.lateRoomDueAt(g)), future(r.rejoin.at), r.rollout.anchorAgainAt)
}

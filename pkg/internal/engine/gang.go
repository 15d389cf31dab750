package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

type gang struct {
	id workload.GangID
	// members may list pods that have left since the last review.
	members []*pod
	touched bool
	// since is the gang's age. It outlasts the pods that set it, so a released gang keeps its place.
	since time.Time

	census
	successes
	repair
	position
	claimant
	waiter
	expectation
	tenure tenure
	offer  offer
	// idle is set while the gang may be evicted for that.
	idle, unassessed bool
	// detained is what was last said to keep the gang on a node that is drained.
	detained string

	// rejoin is zero unless the gang was split off from another, and may go back.
	rejoin rejoin
	// rolling is set while the gang is the latest revision of a workload whose older pods still have nodes.
	rolling bool
	// anchors stand for members in the required domain that has been chosen for such a revision.
	anchors []planner.Anchor
	// partialUntil has, for each surplus replica that is partly bound, when it is given up.
	partialUntil map[replicaID]time.Time

	queue share.Name
	// wants is the cost of all the waiting pods. waiting is what of it counts as demand, in waitingIn.
	wants, waiting share.Amounts
	waitingIn      share.Name

	// unconfirmed counts the members that are binding.
	unconfirmed int
	// demand is what the gang last asked for. It stands until the next review.
	demand *demand
	// stride caps how much surplus the next attempt asks for. 0 is no cap.
	stride int
	// skippedChoices counts the first options of its claims that its queue could never afford.
	skippedChoices int
	// said is the last refusal, to the pods that wait now.
	said  string
	order nodeOrder

	// settledAt is when no more members are expected.
	settledAt time.Time

	// These follow from attempts that failed or were costly.
	notBefore time.Time
	backoff   time.Duration
	avoid     sets.Set[types.NodeName]
	setback   string
	binds     bindFailures
}

// census is the gang as its last review found it.
type census struct {
	// holders have a node, and candidates could be given one. Both are in rank order.
	holders, candidates []*pod
	gated               int
	// incomplete pods wait for the rest of their replica to be created, and are no candidates until then.
	incomplete []*pod
	replicas   []*replica
	// missingRole says which role the gang waits for before its first start, if any.
	missingRole string
	// stated is what the members and their workload ask for. spec adds the late pods, and has labels in place of tiers.
	stated, spec workload.Spec
	// present counts the members that make up the minimum: holders, and those that have succeeded.
	present workload.Headcount
}

func (e *Engine) gang(id workload.GangID) *gang {
	g := e.gangs[id]
	if g == nil {
		g = &gang{id: id, avoid: sets.New[types.NodeName]()}
		e.gangs[id] = g
	}
	return g
}

// remedies are tried in this order on a gang under review. Each reports whether it has changed the members, and the review then begins again.
var remedies = []func(*Engine, *gang) bool{
	(*Engine).evictLost, (*Engine).evacuate, (*Engine).evictConflicts, (*Engine).evictStuck, (*Engine).evictCrashing,
	(*Engine).releasePartialReplicas, (*Engine).tend,
}

// review takes stock of a gang after news, and puts it in line if it has something to ask for.
func (e *Engine) review(g *gang) {
	e.line.remove(g)
	e.cancelOrder(g)
	live := g.count()
	if len(g.candidates) == 0 {
		g.order = nodeOrder{}
	}
	e.equip(g)
	g.present = e.countSuccesses(g, live)
	for _, p := range g.holders {
		g.present[p.Role]++
	}
	moved := e.separate(g, live)
	if moved {
		e.review(g)
		return
	}
	fault := g.agree(live)
	first, roster := e.allowForRollout(g, live)
	if e.expect(g, live, first, roster) {
		e.review(g)
		return
	}
	g.groupReplicas()
	var roleBy time.Time
	g.missingRole, roleBy = e.awaitRoles(g, live)
	g.setAsideIncomplete()
	if g.spec.Topology.Tiered() {
		g.spec.Topology = g.spec.Topology.Resolve(e.cluster.Tree(e.profiles[g.spec.Profile].Levels, fabric.Constraints{}).Levels)
		e.tiered = true
	}
	g.queue = e.queueOf(g)
	anchorAt, drainAt := e.anchorRollout(g), e.drain(g)
	e.guardMinimum(g)
	var overdueAt time.Time
	for _, p := range g.members {
		if e.rebill(p); p.state == bound {
			e.observe(p, currency.Milli(p.cost[share.GPU]))
		}
		overdueAt = earliest(overdueAt, e.ahead(p.overdueAt))
	}
	for _, remedy := range remedies {
		changed := remedy(e, g)
		if changed {
			e.review(g)
			return
		}
	}
	e.recordSuccesses(g)
	e.relist(g)
	e.alarms.set(g, earliest(g.nextDeadline(), e.ahead(g.notBefore), e.ahead(g.settledAt), overdueAt, drainAt, g.lapseAt, e.assess(g),
		e.banOn(g).until, e.retryAt(g), e.nextStartDeadline(g), e.nextReplicaDeadline(g), e.ahead(g.rejoin.at), roleBy, e.ahead(e.lateRoomDueAt(g)), anchorAt))
	if e.mayAsk(g, fault) {
		e.line.add(g, g.shortfall())
		e.countDemand(g)
	} else if len(g.candidates) == 0 || g.said != "" {
		e.setWaiting(g, nil)
	}
	if c := g.claim; c != nil && (!e.stillWanted(g, c.holds, c.assignments) || g.with(c.assignments).shortfall() > 0) {
		e.dropClaim(g)
	}
	if r := g.reservation; r != nil && !e.stillWanted(g, r.holds, r.assignments) || g.lane == nil {
		g.blocked = ""
		e.dropReservation(g)
	}
	if len(g.members)+len(g.succeeded)+len(g.holds) == 0 && !g.running {
		e.alarms.set(g, time.Time{})
		if e.gangs[g.id] == g { // A claim that lapses touches victims that have gone, and may have a successor.
			delete(e.gangs, g.id)
		}
	}
}

// mayAsk reports whether the gang should be in line. If not, and its pods would wonder why, it tells them.
func (e *Engine) mayAsk(g *gang, fault error) bool {
	if len(g.candidates) == 0 {
		if len(g.incomplete) > 0 {
			e.refuse(g, reasons.WaitingForMembers, g.describeIncomplete())
		}
		return false
	}
	missing := g.shortfall()
	// A queue's fault must not cost a running gang its repair.
	closed := e.tree.Admit(g.queue, g.id.Namespace, e.namespaces[g.id.Namespace])
	switch {
	case g.outdated():
		e.refuse(g, reasons.WaitingForTermination, fmt.Sprintf("%s starts again once the pods of its last revision have gone", g.id))
	case fault != nil:
		e.refuse(g, reasons.InvalidGang, fmt.Sprintf("%s is invalid: %v", g.id, fault))
	case closed != nil && (missing == 0 || !g.admitted()):
		e.refuse(g, reasons.InvalidQueue, fmt.Sprintf("%s cannot be queued: %v", g.id, closed))
	case g.absentees() != "" && g.unfenced() != nil:
		e.refuse(g, reasons.NeedsFencing, describeFencing(g.unfenced()))
	case g.absentees() != "":
		e.refuse(g, reasons.WaitingForMembers, fmt.Sprintf("%s %s%s", g.id, g.absentees(), g.namesakeNote()))
	case g.noticed():
		e.refuse(g, reasons.Blocked, fmt.Sprintf("%s is under notice of eviction, and takes no more pods until that is over", g.id))
	case e.benched(g):
		e.refuse(g, reasons.Blocked, fmt.Sprintf("%s was released as idle, and stays out until %s; delete this pod to have the next start at once", g.id, e.probationEnds(g).UTC().Format(time.RFC3339)))
	case !e.retryAt(g).IsZero():
		e.refuse(g, reasons.BackingOff, e.describeBackOff(g))
	case e.stopping(g) != nil:
		e.refuse(g, reasons.WaitingForTermination, fmt.Sprintf("%s starts again once its evicted pods have stopped, since they may still be saving their work", g.id))
	case g.settledAt.After(e.now):
	case g.notBefore.After(e.now):
		if g.setback != "" {
			e.refuse(g, reasons.SchedulerError, g.setback)
		}
	case missing > 0 && g.unconfirmed > 0:
		// Those members may be called back yet. Completing the gang now could start only a part of it.
	default:
		return true
	}
	return false
}

// queueOf is fixed by the gang's first Place.
func (e *Engine) queueOf(g *gang) share.Name {
	name, fallback := g.spec.Queue, e.namespaceQueue(g.id.Namespace)
	if e.options.Quotaless {
		return fallback
	}
	// A pod that was created on its node never passed the queue's selector.
	if len(g.holders) > 0 && g.holders[0].createdOnNode() && e.tree.Tenant(g.id.Namespace, e.namespaces[g.id.Namespace]).Refusal(name) != nil {
		return fallback
	}
	return cmp.Or(name, fallback)
}

// agree works out the gang's spec. What its holders agreed on stands for the whole run, so a faulty
// newcomer neither breaks a running gang nor shields a broken one.
func (g *gang) agree(live []*pod) (fault error) {
	before := g.agreed
	if g.agreed, _ = workload.Agree(before, actualPods(g.holders)); before.Size == 0 {
		before = g.agreed
	}
	g.spec, fault = workload.Agree(g.agreed, actualPods(live))
	if len(g.holders) > 0 {
		// A key that the gang started without stays unset, or a new pod could make it safe from eviction.
		for _, spec := range []*workload.Spec{&g.agreed, &g.spec} {
			spec.Preemptible, spec.Runtime, spec.CheckpointTimeout = before.Preemptible, before.Runtime, before.CheckpointTimeout
		}
	}
	if first := rosterOf(live); first != nil && fault == nil {
		if g.spec.Follow(first.roster); g.agreed.Derived {
			g.agreed.Follow(first.roster)
		}
		other := slices.IndexFunc(live, func(p *pod) bool {
			revisions := p.workload == first.workload && p.origin.Revision.Name != ""
			return p.roster != nil && p.roster.Of != first.roster.Of && !revisions
		})
		if other >= 0 && g.spec.Derived {
			fault = fmt.Errorf(`pods %s and %s are of different workloads, so it needs %s; or set %s to "true" for a gang of each`, first.Name, live[other].Name, keys.GangSize, keys.Gang)
		}
	}
	g.stated = g.spec
	return cmp.Or(fault, g.spec.Check())
}

// count sorts the members into the census, and returns those that are not leaving.
func (g *gang) count() (live []*pod) {
	slices.SortFunc(g.members, func(a, b *pod) int { return workload.CompareRanks(a.Pod, b.Pod) })
	// A pod that is relabelled away and back between reviews is listed twice.
	g.members = slices.DeleteFunc(slices.Compact(g.members), func(p *pod) bool { return p.state == gone || p.gang != g })
	g.holders, g.candidates, g.gated, g.unconfirmed = nil, nil, 0, 0
	g.demand, g.said, g.incomplete = nil, "", nil
	if len(g.members) == 0 {
		g.since = time.Time{}
	}
	for _, p := range g.members {
		switch {
		case p.state == leaving:
			continue
		case p.holdsNode():
			g.holders = append(g.holders, p)
		case p.Gated:
			g.gated++
		default:
			g.candidates = append(g.candidates, p)
		}
		if p.state == binding {
			g.unconfirmed++
		}
		live, g.since = append(live, p), earliest(g.since, p.since)
	}
	return live
}

// member is how a message that begins with the gang refers to one of its pods.
func (g *gang) member(p *pod) string {
	if g.id.Lone != "" {
		return "it"
	}
	return "pod " + p.Name
}

// waitingSince starts the waits that end by themselves, such as that for a reservation. The replacement of a pod that is
// scheduled by itself takes over only its place in line, or each evicted pod would at once evict another.
func (g *gang) waitingSince() time.Time {
	if g.id.Lone != "" && len(g.members) > 0 {
		return g.members[0].Created
	}
	return g.since
}

// returned reports whether the gang is such a replacement, and so stands ahead of gangs that have waited longer.
func (g *gang) returned() bool { return g.since.Before(g.waitingSince()) }

// ahead returns the time if it is still to come, or else zero.
func (e *Engine) ahead(t time.Time) time.Time {
	if t.After(e.now) {
		return t
	}
	return time.Time{}
}

// shortfall counts the pods that the gang needs to reach its size and that of each role.
func (c *census) shortfall() int {
	var byRole int
	for role, size := range c.spec.RoleSizes {
		byRole += max(0, size-c.present[role])
	}
	return max(byRole, c.spec.Size-c.present.Total())
}

// without is the count as it would stand once the holders that are picked had left.
func (c *census) without(picked func(*pod) bool) *census {
	rest := &census{spec: c.spec, present: maps.Clone(c.present)}
	for _, p := range c.holders {
		if picked(p) {
			rest.present[p.Role]--
		}
	}
	return rest
}

// with is the count as it would stand once those pods had joined.
func (c *census) with(assignments []planner.Assignment) *census {
	more := &census{spec: c.spec, present: maps.Clone(c.present)}
	for _, a := range assignments {
		more.present[a.Pod.Role]++
	}
	return more
}

// absentees says which pods must still be created before the gang can start, if any.
func (c *census) absentees() string {
	exist := maps.Clone(c.present)
	for _, p := range c.candidates {
		exist[p.Role]++
	}
	var gates string
	if c.gated > 0 {
		gates = fmt.Sprintf(", not counting %d with scheduling gates", c.gated)
	}
	if len(c.incomplete) > 0 {
		gates += fmt.Sprintf(", not counting %d whose replica lacks pods", len(c.incomplete))
	}
	if exist.Total() < c.spec.Size {
		return fmt.Sprintf("has %d of its %d pods%s", exist.Total(), c.spec.Size, gates)
	}
	for _, role := range slices.Sorted(maps.Keys(c.spec.RoleSizes)) {
		switch size := c.spec.RoleSizes[role]; {
		case exist[role] < size && role == "":
			return fmt.Sprintf("has %d of its %d pods%s", exist[role], size, gates)
		case exist[role] < size:
			return fmt.Sprintf("has %d of its %d pods of role %s%s", exist[role], size, role, gates)
		case len(exist) == 1 && size < c.spec.Size && c.shortfall() > 0:
			// A role that is only a part of the gang implies another, whose pods tell us of it when they come.
			return fmt.Sprintf("has only pods of role %s, which makes up %d of its %d%s", role, size, c.spec.Size, gates)
		}
	}
	return c.missingRole
}

func (e *Engine) refuse(g *gang, reason reasons.Reason, message string) {
	if e.releaseClaims(g, reason); message != g.said {
		g.said = message
		refusal := Refuse{Gang: g.id, Pods: append(actualPods(g.candidates), podsOf(g.incomplete)...), Reason: reason, Message: message, CarryOver: e.carryOverOf(g)}
		if e.cancelOrder(g); reason == reasons.Unschedulable {
			refusal = e.ration(g, refusal)
		}
		e.actions = append(e.actions, refusal)
	}
}

func podsOf(pods []*pod) []*workload.Pod {
	plain := make([]*workload.Pod, len(pods))
	for i, p := range pods {
		plain[i] = p.Pod
	}
	return plain
}

package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// replacementWait outlasts the longest back-off of a Job.
const replacementWait = 10 * time.Minute

// recordAfter spares the writes for a gang that is repaired at once, or that is being deleted pod by pod.
const recordAfter = time.Second

// repair is the state of a gang that has started and is below its minimum.
type repair struct {
	// holds keep the room of lost members, the first to expire first.
	holds []hold
	// releaseAt is when the gang is given up, unless it is whole by then. It fell below its minimum at brokenAt.
	releaseAt, brokenAt time.Time
	// tended is set from the gang's first review by this process.
	tended bool
	// postponed is set while releaseAt has been put off for a Job's back-off.
	postponed   bool
	jobBackOffs jobBackOffs
	// recordAt is when that is written down for the next leader. It is zero once it has come.
	recordAt time.Time
	// progress is when a bind was last ordered or seen, and stalledAt when those left are given up.
	progress, stalledAt time.Time
	// endAt is when a run that has lost its last member stops waiting for a replacement.
	endAt time.Time
	// askAt is when the controller of a gang that has lost every member is next looked up.
	askAt time.Time
}

func (r *repair) nextDeadline() time.Time {
	var expiry time.Time
	if len(r.holds) > 0 {
		expiry = r.holds[0].until
	}
	return earliest(expiry, r.releaseAt, r.recordAt, r.stalledAt, r.endAt, r.askAt)
}

// keepRoom holds the room that a member is about to give up. The review that follows in the same
// Step drops the hold unless the gang turns out to need it.
func (e *Engine) keepRoom(p *pod) {
	if p.gang != nil && p.node != "" && p.gang.id.Lone == "" && e.succeeded[p.UID] == nil {
		h := hold{node: p.node, load: p.assignment().Load(), queue: p.bill.queue, ledger: share.Promised, cost: e.relief(p), of: p, until: e.now.Add(e.profiles[p.Profile].KeepRoomFor)}
		h.pinned, h.forEviction = p.gang.spec.Preemptible == workload.Never, p.gang.binds.evictedFor
		e.keep(p.gang, h)
	}
}

// keepRoomAgain is for a gang that this process finds below its minimum. The room that an earlier leader kept is not stored,
// so free room is held for pods like the survivors, before any other gang has a turn.
func (e *Engine) keepRoomAgain(g *gang, profile Profile) {
	absent, exist := g.shortfall()-len(g.candidates), maps.Clone(g.present)
	for _, p := range g.candidates {
		exist[p.Role]++
	}
	lacking := func(p *pod) bool { return len(g.spec.RoleSizes) == 0 || exist[p.Role] < g.spec.RoleSizes[p.Role] }
	var models []*pod
	for _, p := range slices.Backward(g.holders) {
		if len(models) < absent && p.state == bound && lacking(p) {
			models = append(models, p)
			exist[p.Role]++
		}
	}
	if len(models) == 0 || profile.KeepRoomFor == 0 || e.unknownLevel(g.spec.Topology) != "" {
		return
	}
	request := e.terms(g)
	request.Pods = e.replacements(models, nil)
	for _, p := range g.holders {
		request.Placed = append(request.Placed, planner.Anchor{Node: p.node})
	}
	// The rules answer for the replacement of a pod that is out of their snapshot. The pod keeps its room.
	for _, p := range models {
		e.rules.Remove(p.Pod, p.node)
	}
	assignments, _ := planner.Place(e.cluster, e.rules, request)
	for _, p := range models {
		e.rules.Restore(p.Pod, p.node)
	}
	holds := e.holdsFor(g, share.Promised, assignments)
	for i, h := range holds {
		h.of, h.until, h.forEviction = e.pods[assignments[i].Pod.UID], e.now.Add(profile.KeepRoomFor), false
		e.keep(g, h)
	}
}

func (e *Engine) keep(g *gang, h hold) {
	at := len(g.holds)
	for at > 0 && g.holds[at-1].until.After(h.until) {
		at--
	}
	g.holds = slices.Insert(g.holds, at, h)
	e.lay(h)
}

func (e *Engine) dropHolds(g *gang, drop func(hold) bool) {
	g.holds = slices.DeleteFunc(g.holds, func(h hold) bool {
		if drop(h) {
			e.lift(h)
			e.roomGrew()
		}
		return drop(h)
	})
	if len(g.holds) == 0 {
		delete(e.backingOff, g)
	}
}

// tend keeps a gang from staying partly bound. It reports whether the census must be taken again.
func (e *Engine) tend(g *gang) (changed bool) {
	profile, missing := e.profiles[g.spec.Profile], g.shortfall()
	broken := missing > 0 && len(g.holders) > 0

	// A controller may restart the whole gang, so its room is kept even with no member left.
	restarting := func(h hold) bool { return len(g.holders) == 0 && h.of.state == gone && h.of.Owner.UID != "" }
	retrying := func(h hold) bool { return h.of.state == waiting && missing > 0 && g.binds.keepsRoom() }
	// A gang under notice is short of pods because it is being evicted, and their room is its claimant's.
	if broken && !g.tended && !g.noticed() {
		e.keepRoomAgain(g, profile)
	}
	g.tended = true
	e.keepRoomThroughBackOff(g, profile)
	e.handOverRoom(g)
	e.dropHolds(g, func(h hold) bool {
		return !broken && !restarting(h) && !retrying(h) && !g.awaitsReplacement(h.of) || !h.until.After(e.now)
	})
	e.checkOwner(g)
	e.recordDeleted(g)
	defer e.recordDeadline(g)
	// Releasing the new revision of a rolling update would only take more of the service down.
	if e.paused || g.noticed() || g.rolling {
		g.releaseAt, g.stalledAt = time.Time{}, time.Time{}
		return len(g.holders) == 0 && e.settleRun(g, profile)
	}
	if e.stalled(g, profile) {
		e.release(g, profile)
		return true
	}

	switch {
	case len(g.holders) == 0:
		g.releaseAt = time.Time{}
		return e.settleRun(g, profile)
	case !broken && g.unconfirmed == 0:
		// Not before the binds are seen: a member that never binds must not put the deadline off.
		g.releaseAt, g.brokenAt, g.binds.evictedFor = time.Time{}, time.Time{}, false
		if len(g.candidates) == 0 {
			g.backoff, g.setback, g.binds = 0, "", bindFailures{}
			clear(g.avoid)
		}
	case broken && g.releaseAt.IsZero():
		g.releaseAt, g.recordAt = e.now.Add(profile.RepairTimeout), e.now.Add(recordAfter)
		g.brokenAt, g.postponed = e.now, false
		for _, p := range g.holders {
			if p.releaseBy != nil { // However late this leader is, it gets a moment to try.
				g.releaseAt = earliest(g.releaseAt, latest(*p.releaseBy, e.now.Add(adoptWithin)))
				g.brokenAt = earliest(g.brokenAt, p.releaseBy.Add(-profile.RepairTimeout))
			}
		}
	}
	e.postponeRelease(g, profile)
	g.endAt = time.Time{}
	switch {
	case g.releaseAt.IsZero() || g.releaseAt.After(e.now):
		return false
	case g.unconfirmed > 0:
		g.releaseAt = e.now.Add(firstRetry) // The binds in flight decide.
		return false
	case !e.replacedBy(g).IsZero():
		g.releaseAt = e.replacedBy(g)
		return false
	}
	if !e.lapse(g) {
		e.release(g, profile)
	}
	return true
}

// recordDeadline keeps releaseAt on one bound member, or leaders that come and go could put it off for ever.
func (e *Engine) recordDeadline(g *gang) {
	write := func(p *pod, by time.Time) {
		e.actions = append(e.actions, Mark{p.Pod, workload.Marks{Rank: workload.NoRank, ReleaseBy: &by}})
	}
	if g.releaseAt.IsZero() {
		g.recordAt = time.Time{}
		// An orphan may be of a release that the last leader had begun. The deadline then stands.
		orphan := func(p *pod) bool { _, is := e.orphans[p]; return is }
		for _, p := range g.holders {
			if p.releaseBy != nil && p.state == bound && !slices.ContainsFunc(g.holders, orphan) {
				p.releaseBy = nil
				write(p, time.Time{})
			}
		}
		return
	}
	if g.recordAt = e.ahead(g.recordAt); !g.recordAt.IsZero() || slices.ContainsFunc(g.holders, func(p *pod) bool { return p.releaseBy != nil }) {
		return
	}
	if p := g.firstBound(); p != nil {
		p.releaseBy = new(g.releaseAt)
		write(p, g.releaseAt)
	}
}

// firstBound returns a member that can carry a mark, or nil.
func (g *gang) firstBound() *pod {
	if i := slices.IndexFunc(g.holders, func(p *pod) bool { return p.state == bound && !p.isPlaceholder() }); i >= 0 {
		return g.holders[i]
	}
	return nil
}

// checkOwnerEvery allows for a Job that is marked as failed a little after its pods are.
const checkOwnerEvery = 2 * time.Second

func (e *Engine) checkOwner(g *gang) {
	switch {
	case len(g.holds) == 0 || len(g.holders) > 0 || g.holds[0].of.state == waiting:
		g.askAt = time.Time{}
	case !g.askAt.After(e.now):
		g.askAt = e.now.Add(checkOwnerEvery)
		e.actions = append(e.actions, CheckOwner{g.id, cmp.Or(g.holds[0].of.Workload, g.holds[0].of.Owner)})
	}
}

// noticed reports whether some of the gang is to be evicted. It then neither grows nor is repaired.
func (g *gang) noticed() bool {
	return slices.ContainsFunc(g.holders, func(p *pod) bool { return p.doom != nil || !p.notice.IsZero() })
}

// stalled reports whether the gang is partly bound by binds that hang, as on a volume that does not come.
// The time runs from the last progress, since a large gang's binds may rightly take longer.
func (e *Engine) stalled(g *gang, profile Profile) bool {
	if g.stalledAt = g.progress.Add(profile.RepairTimeout); g.unconfirmed > 0 && g.stalledAt.After(e.now) {
		return false
	}
	g.stalledAt = time.Time{}
	if g.unconfirmed == 0 || g.unconfirmed == len(actualPods(g.holders)) {
		return false
	}
	confirmed := g.without(func(p *pod) bool { return p.state == binding })
	if confirmed.shortfall() > 0 {
		g.present = confirmed.present
	}
	return g.shortfall() > 0
}

// settleRun ends the run of a gang that has no member on a node, unless the run has successes and
// the remaining members exist or may yet be recreated. It reports whether it did.
func (e *Engine) settleRun(g *gang, profile Profile) (ended bool) {
	stays := func(p *pod) bool { return p.state == waiting && g.owners.Has(p.Owner) }
	switch finished := g.present.Total(); {
	case !g.running:
		return false
	case finished > 0 && slices.ContainsFunc(g.members, stays):
		g.endAt = time.Time{}
		return false
	case finished > 0 && g.shortfall() > 0 && len(g.candidates)+g.gated == 0:
		// New bare pods cannot be told from replacements, so their run is soon over.
		wait := replacementWait
		if g.owners.Has(workload.Owner{}) {
			if wait = profile.KeepRoomFor; finished == g.deleted.Total() {
				break
			}
		}
		if g.endAt.IsZero() {
			g.endAt = e.now.Add(wait)
		}
		if g.endAt.After(e.now) {
			return false
		}
	}
	g.endAt = time.Time{}
	g.endRun()
	return true
}

// release evicts what there is of a gang, so that it holds nothing while it waits.
func (e *Engine) release(g *gang, profile Profile) {
	present := g.present.Total()
	message := fmt.Sprintf("%s is released: it has %d of the %d pods that it needs, and could not be made whole in %s",
		g.id, present, present+g.shortfall(), profile.RepairTimeout)
	e.evict(&eviction{gang: g, pods: g.holders, reason: reasons.GangIncomplete, message: message})
}

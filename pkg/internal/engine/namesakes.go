package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Workloads that state one gang name may be the parts of one gang, or two submissions of the same job. The second
// submission would be surplus to the first, and start a pod at a time. So it is split off into a gang of its own,
// which has the same name and another scope. The marks of bound pods keep that scope for the next leader.

const (
	// submittedWithin is the longest gap between the creation of workloads that count as submitted together. Those times count whole seconds.
	submittedWithin = 2 * time.Second
	// rejoinAfter is how long a workload that may be a late part of a running gang waits for the rest of a second one.
	rejoinAfter = 5 * time.Second
)

// rejoin is where a gang that was split off goes back to, unless its other workloads have come by then.
type rejoin struct {
	gang workload.GangID
	at   time.Time
}

// part is what one workload has in a gang.
type part struct {
	workload *workloadState
	pods     []*pod
	// size and roleSizes are what its pods say of the gang. derived is set where the size is that of their roster.
	size      int
	roleSizes workload.Headcount
	derived   bool
	// count is how many pods it has, or is about to have.
	count   workload.Headcount
	created time.Time
	// running is set if it has had pods on nodes in the gang's run.
	running bool
}

func (p *part) bare() bool { return p.pods[0].origin.UID == "" }

// sizesItself reports whether the workload names the gang and states no size, so that its own counts unless another states one.
func (p *part) sizesItself() bool { return p.derived && p.pods[0].Scope.Declared() == "" }

// whole reports whether the workload is a gang without any other.
func (p *part) whole() bool {
	for role, size := range p.roleSizes {
		if p.count[role] < size {
			return false
		}
	}
	return p.size > 0 && p.count.Total() >= p.size && (len(p.roleSizes) != 1 || p.roleSizes.Total() >= p.size)
}

// parts sorts the gang's pods by workload: those that run first, and then the oldest.
func (g *gang) parts(live []*pod) []*part {
	byWorkload := map[*workloadState]*part{}
	var parts []*part
	for _, p := range live {
		if p.isPlaceholder() {
			continue
		}
		own := byWorkload[p.workload]
		if own == nil {
			own = &part{workload: p.workload, count: workload.Headcount{}, roleSizes: workload.Headcount{}}
			byWorkload[p.workload], parts = own, append(parts, own)
		}
		own.pods, own.created = append(own.pods, p), earliest(own.created, cmp.Or(p.origin.Created, p.Created))
		own.running = own.running || p.holdsNode() || g.running && p.origin.UID != "" && g.owners.Has(p.Owner)
		own.count[p.Role]++
		own.size = cmp.Or(own.size, p.Size)
		own.derived = own.derived || p.Derived
		maps.Copy(own.roleSizes, p.RoleSizes)
	}
	for _, own := range parts {
		first := own.pods[0]
		own.count[first.Role] += max(0, first.origin.Pods-len(own.pods))
		if own.size == 0 && first.roster != nil {
			own.size, own.derived = first.roster.Size, true
			maps.Copy(own.roleSizes, first.roster.RoleSizes)
		}
	}
	slices.SortStableFunc(parts, func(a, b *part) int {
		if a.running != b.running {
			return firstIf(a.running)
		}
		return a.created.Compare(b.created)
	})
	return parts
}

// assembly is the workloads that have been found to make up one gang.
type assembly struct {
	census
	parts int
	// created is when the last was created, and started when the first pod was bound, if any has been.
	created, started time.Time
	// sizedBy is set while the gang's size is only that of one workload.
	sizedBy *part
}

func newAssembly() *assembly {
	return &assembly{census: census{present: workload.Headcount{}, spec: workload.Spec{RoleSizes: workload.Headcount{}}}}
}

func (a *assembly) add(p *part) {
	switch {
	case a.spec.Size == 0 && p.sizesItself():
		a.spec.Size, a.sizedBy = p.size, p
	case p.size > 0 && !p.sizesItself() && (a.spec.Size == 0 || a.sizedBy != nil):
		a.spec.Size, a.sizedBy = p.size, nil
	}
	maps.Copy(a.spec.RoleSizes, p.roleSizes)
	for role, count := range p.count {
		a.present[role] += count
	}
	a.parts, a.created = a.parts+1, latest(a.created, p.created)
	for _, member := range p.pods {
		if member.holdsNode() {
			a.started = earliest(a.started, member.started)
		}
	}
}

func (a *assembly) complete() bool { return a.spec.Size > 0 && a.shortfall() == 0 }

func (a *assembly) submittedWith(p *part) bool { return p.created.Sub(a.created) <= submittedWithin }

// lacksRoleOf reports whether the workload brings a role that the gang does not have yet.
func (a *assembly) lacksRoleOf(p *part) bool {
	for role := range p.count {
		if role != "" && a.present[role] == 0 {
			return true
		}
	}
	return false
}

// fate is what becomes of a workload that names a gang in which it has not run.
type fate int

const (
	joins fate = iota
	// standsAlone is a gang by itself, and goesNext a part of the next gang of that name.
	standsAlone
	goesNext
)

// judge decides for a workload. accepted is set if an earlier review has let it join.
func (a *assembly) judge(p *part, running, accepted bool) fate {
	otherSize := p.size != a.spec.Size && p.size > 0 && a.spec.Size > 0 && !p.derived && a.sizedBy == nil
	switch {
	case p.bare():
		// Only their size tells bare pods from surplus.
		if running && otherSize && a.complete() {
			return standsAlone
		}
		return joins
	case p.sizesItself() && a.sizedBy != nil:
		if running {
			return standsAlone
		}
		return joins
	case otherSize && p.whole():
		return standsAlone
	case !p.sizesItself() && p.size <= 1 && a.spec.Size <= 1, a.lacksRoleOf(p):
		return joins
	case !p.sizesItself() && p.whole() && (a.complete() || running && p.count.Total() == p.size):
		return standsAlone
	case !a.complete() || accepted || a.sizedBy != nil:
		return joins
	case a.submittedWith(p) && (!running || !p.created.Add(time.Second).After(a.started)):
		return joins
	}
	return goesNext
}

// separate moves the waiting pods that belong to another gang of this name. It reports whether the census must be taken again.
func (e *Engine) separate(g *gang, live []*pod) (changed bool) {
	if g.id.Lone != "" || len(live) == len(g.holders) {
		g.rejoin = rejoin{}
		return false
	}
	return e.followWorkloads(g, live) || e.splitRevisions(g, live) || e.splitNamesakes(g, live)
}

// followWorkloads is for a new leader, which may hear of a waiting pod before it hears where that pod's workload runs.
func (e *Engine) followWorkloads(g *gang, live []*pod) (changed bool) {
	for _, p := range live {
		to := p.workload.assignedGang(p.Pod)
		if p.state == waiting && to != g.id {
			e.reassign([]*pod{p}, to)
			changed = true
		}
	}
	return changed
}

func (e *Engine) splitNamesakes(g *gang, live []*pod) (changed bool) {
	next := e.gangs[e.workloads.incomplete[g.id.Declared()]]
	if next == g || next != nil && next.running {
		next = nil
	}
	several := slices.ContainsFunc(live, func(p *pod) bool { return p.workload != live[0].workload })
	if !several && next == nil && g.rejoin.at.IsZero() {
		return false
	}
	parts := g.parts(live)
	if len(parts) == 0 {
		return false
	}
	running, own, following := parts[0].running, newAssembly(), next.assembly()
	if running {
		maps.Copy(own.present, g.without(func(*pod) bool { return true }).present) // Those that have succeeded.
	}
	for _, p := range parts {
		accepted, outcome := p.workload.assigned == g.id, joins
		switch {
		case p.running:
		case own.parts > 0:
			outcome = own.judge(p, running, accepted)
		case next != nil && !following.complete() && !accepted && !p.bare() && !p.whole() && p.size == following.spec.Size:
			outcome = goesNext // The gang that the others were split off from has ended since.
		}
		to := g.id.Split(string(p.workload.id.uid))
		if outcome == goesNext && next != nil && (!following.complete() || following.submittedWith(p)) {
			to = next.id
		}
		if outcome == joins || to == g.id {
			own.add(p)
			if len(parts) > 1 && !p.bare() {
				p.workload.noteAssigned(g.id, p.pods[0].origin)
			}
			continue
		}
		e.reassign(p.pods, to)
		changed = true
		if outcome == standsAlone {
			continue
		}
		if next == nil || next.id != to {
			next, following = e.gangs[to], newAssembly()
			next.rejoin = rejoin{g.id, e.now.Add(rejoinAfter)}
			e.workloads.incomplete[g.id.Declared()] = to
		}
		following.add(p)
		// More replicas of a service, or a Job that came just too late for the start, may be all that is to come.
		if !running || !own.submittedWith(p) && !p.pods[0].Owner.Serves() {
			next.rejoin = rejoin{}
		}
	}
	return changed || e.goBack(g, own, parts)
}

// assembly is that of all the gang's waiting workloads. The gang may be nil.
func (g *gang) assembly() *assembly {
	a := newAssembly()
	if g == nil {
		return a
	}
	members := slices.DeleteFunc(slices.Clone(g.members), func(p *pod) bool { return p.state != waiting || p.gang != g })
	for _, p := range g.parts(members) {
		a.add(p)
	}
	return a
}

// goBack makes the workloads of a gang that nothing has completed surplus to the one that they were split off from.
func (e *Engine) goBack(g *gang, own *assembly, parts []*part) (changed bool) {
	if g.rejoin.at.IsZero() || g.rejoin.at.After(e.now) {
		return false
	}
	first := e.gangs[g.rejoin.gang]
	g.rejoin = rejoin{}
	if g.running || own.complete() || first == nil || own.spec.Size != 0 && own.spec.Size != first.stated.Size {
		return false
	}
	for _, p := range parts {
		e.reassign(p.pods, first.id)
	}
	return true
}

// namesakeNote explains why a gang lacks members while more pods have its name.
func (g *gang) namesakeNote() string {
	if g.id == g.id.Declared() || g.running {
		return ""
	}
	return "; the pods of an earlier workload or revision with this gang name are a gang of their own"
}

package membership

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Workloads that state one gang name may be the parts of one gang, or two submissions of the same job. The second
// submission would be surplus to the first, and start a pod at a time. So it is split off into a gang of its own,
// which has the same name and another scope. The marks of bound pods keep that scope for the next leader.

// rejoinAfter is how long a workload that may be a late part of a running gang waits for the rest of a second one.
const rejoinAfter = 5 * time.Second

// rejoin is where a gang that was split off goes back to, unless its other workloads have come by then.
type rejoin struct {
	gang workload.GangID
	at   time.Time
}

// separate moves the pending pods that belong to another gang of this name. It reports whether there were any.
func (m *Members) separate(g *state.Gang, live []*state.Pod) (changed bool) {
	if g.ID.Lone != "" || len(live) == len(g.Placed) {
		gangRecords.Of(g).rejoin = rejoin{}
		return false
	}
	return m.followWorkloads(g, live) || m.splitRevisions(g, live) || m.splitNamesakes(g, live)
}

// followWorkloads is for a new leader, which may hear of a pending pod before it hears where that pod's workload runs.
func (m *Members) followWorkloads(g *state.Gang, live []*state.Pod) (changed bool) {
	for _, p := range live {
		if to := workloadOf(p).gangFor(p.Info); p.State == state.Pending && to != g.ID {
			m.reassign([]*state.Pod{p}, to)
			changed = true
		}
	}
	return changed
}

func (m *Members) splitNamesakes(g *state.Gang, live []*state.Pod) (changed bool) {
	next := m.store.Gang(m.workloads.incomplete[g.ID.Declared()])
	if next == g || next != nil && m.InRun(next) {
		next = nil
	}
	several := slices.ContainsFunc(live, func(p *state.Pod) bool { return workloadOf(p) != workloadOf(live[0]) })
	if !several && next == nil && gangRecords.Of(g).rejoin.at.IsZero() {
		return false
	}
	parts := partsOf(g, live)
	if len(parts) == 0 {
		return false
	}
	running, own, following := parts[0].running, newAssembly(), pendingAssembly(next)
	if running {
		maps.Copy(own.present, g.Succeeded())
	}
	for _, p := range parts {
		accepted, belongs := p.workload.assigned == g.ID, thisGang
		switch {
		case p.running:
		case own.parts > 0:
			belongs = own.judge(p, running, accepted)
		case next != nil && !following.complete() && !accepted && !p.bare() && !p.whole() && p.size == following.spec.Size:
			belongs = nextGang // The gang that the others were split off from has ended since.
		}
		to := g.ID.Split(string(p.workload.id.uid))
		if belongs == nextGang && next != nil && (!following.complete() || following.submittedWith(p)) {
			to = next.ID
		}
		if belongs == thisGang || to == g.ID {
			own.add(p)
			if len(parts) > 1 && !p.bare() {
				p.workload.assignTo(g.ID, *originOf(p.pods[0]))
			}
			continue
		}
		m.reassign(p.pods, to)
		changed = true
		if belongs == ownGang {
			continue
		}
		if next == nil || next.ID != to {
			next, following = m.store.Gang(to), newAssembly()
			gangRecords.Of(next).rejoin = rejoin{g.ID, m.store.Now.Add(rejoinAfter)}
			m.workloads.incomplete[g.ID.Declared()] = to
		}
		following.add(p)
		// More replicas of a service, or a Job that came just too late for the start, may be all that is to come.
		if !running || !own.submittedWith(p) && !p.pods[0].Info.Owner.Serves() {
			gangRecords.Of(next).rejoin = rejoin{}
		}
	}
	return changed || m.goBack(g, own, parts)
}

// goBack makes the workloads of a gang that nothing has completed surplus to the one that they were split off from.
func (m *Members) goBack(g *state.Gang, own *assembly, parts []*part) (changed bool) {
	r := gangRecords.Of(g)
	if !m.store.Passed(r.rejoin.at) {
		return false
	}
	first := m.store.Gang(r.rejoin.gang)
	r.rejoin = rejoin{}
	if r.run.started || own.complete() || first == nil || own.spec.Size != 0 && own.spec.Size != first.Stated.Size {
		return false
	}
	for _, p := range parts {
		m.reassign(p.pods, first.ID)
	}
	return true
}

// SplitOff reports whether the gang has yet to start, and has the name of another.
func (m *Members) SplitOff(g *state.Gang) bool { return g.ID != g.ID.Declared() && !m.InRun(g) }

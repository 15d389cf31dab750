package membership

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// latePods is the state of a gang some of whose pods are created only once others run.
//
// A placeholder stands in for each. It is a member that exists only in the engine: it is planned, charged and evicted like
// any other, and no action names it. When the real pod comes, the placeholder goes, and the pod takes its room as a repair.
// Nothing of this is stored. A new leader makes the placeholders again, and they go first, as a repair too.
type latePods struct {
	placeholders int
	// met is set once the late pods all have nodes, and lapsed once they have been given up. lapseAt is when that happens.
	met, lapsed bool
	lapseAt     time.Time
	// halvings counts the times that their room has been halved, because the gang could never have had it all.
	halvings int
	// startedWithout is the pod that was let start with no room held for them.
	startedWithout *state.Pod
	// amounts are those that the gang started with. Growing later must not pass the line as a repair.
	amounts map[workload.Role]int64
}

func lateOf(g *state.Gang) *latePods { return &gangRecords.Of(g).late }

// Placeholders counts the gang's.
func (m *Members) Placeholders(g *state.Gang) int { return lateOf(g).placeholders }

// expectLatePods raises the gang's minimum by its late pods, and gives it a placeholder for each that has yet to come.
// The roster may be nil. It reports whether it has added or removed any placeholder.
func (m *Members) expectLatePods(g *state.Gang, live []*state.Pod, model *state.Pod, roster *workload.Roster) (changed bool) {
	l := lateOf(g)
	if roster == nil {
		*l = latePods{}
		return m.RemovePlaceholders(live, false)
	}
	var started, asked time.Time
	for _, p := range live {
		switch {
		case p.IsPlaceholder():
		case p.Placed():
			started = moment.Latest(started, p.Started)
		default:
			asked = moment.Latest(asked, p.Info.Created)
		}
	}
	lates := l.capped(roster, started)
	changed = m.RemovePlaceholders(stalePlaceholders(live, lates, started.IsZero()), false) || m.RemovePlaceholders(m.takePlannedAhead(live), true)
	if changed {
		return true
	}
	// Replacements come one after another, as the first pods did.
	replacing := l.met && !roster.Dispensable && !asked.IsZero() && lacksLatePods(g, lates, live)
	over := m.updateLapse(g, started, asked, replacing)

	raised, unmet := g.Spec, 0
	raised.RoleSizes = maps.Clone(raised.RoleSizes)
	l.placeholders = 0
	for _, late := range lates {
		come, missing := countLatePods(g, late, live)
		unmet += missing
		if l.met {
			come += missing
		}
		if over {
			missing = 0
		}
		changed = m.setPlaceholders(g, model, late, live, missing) || changed
		l.placeholders += missing
		raiseRole(&raised, late.Role, come+missing)
	}
	whole := state.Count{Spec: &raised, Present: g.Present}.Shortfall() == 0
	switch {
	case changed:
	case unmet == 0 && whole && !started.IsZero():
		l.met, l.lapsed, l.lapseAt = true, false, time.Time{}
	case over && !l.met:
		l.lapsed = true
	}
	awaited, essential := !l.lapsed && !l.met, !roster.Dispensable && (l.met || unmet == 0)
	if awaited || essential {
		g.Spec = raised
	}
	return changed
}

// updateLapse sets when the late pods are given up. It reports whether no room is to be held for them any more.
func (m *Members) updateLapse(g *state.Gang, started, asked time.Time, replacing bool) (over bool) {
	l, holdFor := lateOf(g), m.store.ProfileOf(g).HoldRoomFor
	l.lapseAt = time.Time{}
	if started.IsZero() {
		l.met = false
		l.lapsed = holdFor == 0 || m.StartedWithoutLateRoom(g)
		return l.lapsed
	}
	if replacing {
		l.met, l.lapsed = false, holdFor == 0
	}
	if replacing || !l.met && !l.lapsed {
		l.lapseAt = m.store.Future(moment.Latest(started, asked).Add(holdFor))
	}
	return l.met || l.lapsed || l.lapseAt.IsZero()
}

func raiseRole(spec *workload.Spec, role workload.Role, size int) {
	more := size - spec.RoleSizes[role]
	if more <= 0 {
		return
	}
	if spec.RoleSizes == nil {
		spec.RoleSizes = map[workload.Role]int{}
	}
	spec.RoleSizes[role] += more
	spec.Size += more
}

// capped returns the late roles, none larger than when the gang started.
func (l *latePods) capped(roster *workload.Roster, started time.Time) []workload.Late {
	if started.IsZero() || l.amounts == nil {
		l.amounts = map[workload.Role]int64{}
		for _, late := range roster.Late {
			l.amounts[late.Role] = late.Amount
		}
	}
	lates := slices.Clone(roster.Late)
	for i, late := range lates {
		lates[i].Amount = min(late.Amount, l.amounts[late.Role])
		l.amounts[late.Role] = lates[i].Amount
	}
	return lates
}

func lacksLatePods(g *state.Gang, lates []workload.Late, live []*state.Pod) bool {
	return slices.ContainsFunc(lates, func(late workload.Late) bool {
		_, missing := countLatePods(g, late, live)
		return missing > 0
	})
}

// countLatePods counts the pods of a late role that are there, as far as they were expected, and those that are not.
func countLatePods(g *state.Gang, late workload.Late, live []*state.Pod) (come, missing int) {
	each, left := late.Each(), late.Amount>>lateOf(g).halvings
	if late.Resource == corev1.ResourcePods {
		come = min(g.Succeeded()[late.Role], int(left))
		left -= int64(come)
	}
	for _, p := range live {
		if p.Info.Role == late.Role && !p.IsPlaceholder() && !p.Info.Gated && left > 0 {
			come, left = come+1, left-p.Info.Requests[late.Resource]
		}
	}
	if left <= 0 || each <= 0 {
		return come, 0
	}
	return come, int(min((left+each-1)/each, keys.MaxGangSize))
}

// GiveUpLatePods does so, if that is all that keeps a gang from being whole. It reports whether it did.
func (m *Members) GiveUpLatePods(g *state.Gang) bool {
	l, actual := lateOf(g), g.Without((*state.Pod).IsPlaceholder)
	actual.Spec = &g.Stated
	if l.met || l.lapseAt.IsZero() || actual.Shortfall() > 0 {
		return false
	}
	l.lapsed = true
	return true
}

// LatePodsDispensable reports whether a gang that has yet to start has late pods, and could run without them.
func (m *Members) LatePodsDispensable(g *state.Gang) bool {
	first := withRoster(g.Pending)
	return m.Placeholders(g) > 0 && len(g.Placed) == 0 && first != nil && rosterOf(first).Dispensable
}

// HalveLatePods has the gang hold room for half as many.
func (m *Members) HalveLatePods(g *state.Gang) {
	lateOf(g).halvings++
	m.store.ReconcileSoon(g)
}

// lateRoomDueAt is when a gang has waited long enough for its late pods' room. It is zero unless it waits for that.
func (m *Members) lateRoomDueAt(g *state.Gang) time.Time {
	if m.Placeholders(g) == 0 || len(g.Placed) > 0 {
		return time.Time{}
	}
	if first := withRoster(g.Pending); first != nil {
		return first.Info.Created.Add(m.store.ProfileOf(g).HoldRoomFor)
	}
	return time.Time{}
}

// LateRoomOverdue reports whether that time has come.
func (m *Members) LateRoomOverdue(g *state.Gang) bool { return m.store.Passed(m.lateRoomDueAt(g)) }

// StartWithoutLateRoom takes the placeholders from a gang of which LatePodsDispensable is true.
func (m *Members) StartWithoutLateRoom(g *state.Gang) {
	lateOf(g).startedWithout = withRoster(g.Pending)
	m.store.ReconcileSoon(g)
}

// StartedWithoutLateRoom is true from then until its late pods have nodes.
func (m *Members) StartedWithoutLateRoom(g *state.Gang) bool {
	l := lateOf(g)
	p := l.startedWithout
	return p != nil && p.Gang == g && p.State < state.Terminating && !l.met
}

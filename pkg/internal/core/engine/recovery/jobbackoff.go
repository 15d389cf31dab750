package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// This file works out when a gang's Jobs will replace the members that have failed. No field of a Job says so.

// jobBackOffMargin is the time allowed for the new pods to be created once the back-off is over.
const jobBackOffMargin = 15 * time.Second

type jobFailures struct {
	count int
	last  time.Time
}

func (f jobFailures) replacedBy() time.Time {
	if f.count == 0 {
		return time.Time{}
	}
	return f.last.Add(moment.Doubled(backoff.FirstJobBackOff, f.count-1, backoff.LongestJobBackOff) + jobBackOffMargin)
}

// NoteFailure is for a member that is about to be terminating or gone. A pod that comes twice counts the first time.
func (m *Manager) NoteFailure(p *state.Pod) {
	byMuster := p.Evicted || !p.Notice.IsZero()
	if byMuster || !p.Info.Owner.IsJob() || p.IsPlaceholder() || !m.members.InRun(p.Gang) || m.members.HasSucceeded(p.Info.UID) {
		return
	}
	r := gangRecords.Of(p.Gang)
	if r.jobFailures == nil {
		r.jobFailures = map[types.UID]jobFailures{}
	}
	f := r.jobFailures[p.Info.Owner.UID]
	if p.State != state.Terminating {
		f.count++
	}
	f.last = m.store.Now
	r.jobFailures[p.Info.Owner.UID] = f
}

// jobBackOffEnds is when the pods that a broken gang lacks will have been created. It is zero unless a Job is holding them back.
// A Job's own count, which the survivors give, covers the failures from before this leader. They are taken to have happened when the gang broke.
func (m *Manager) jobBackOffEnds(g *state.Gang) (by time.Time) {
	r := gangRecords.Of(g)
	if len(g.Placed) == 0 || r.brokenAt.IsZero() || m.members.Missing(g) == nil {
		return by
	}
	for _, f := range r.jobFailures {
		by = moment.Latest(by, f.replacedBy())
	}
	for _, p := range g.Placed {
		reported := jobFailures{podRecords.Of(p).jobFailures, moment.Latest(r.brokenAt, r.jobFailures[p.Info.Owner.UID].last)}
		by = moment.Latest(by, reported.replacedBy())
	}
	return m.store.Future(by)
}

// allowForJobBackOff keeps the survivors while a Job backs off. Their own replacements would be held back just as long.
// Once the pods have come, the repair gets its usual time.
func (m *Manager) allowForJobBackOff(g *state.Gang) {
	switch r := gangRecords.Of(g); {
	case g.RepairBy.IsZero():
	case r.postponed && m.members.Missing(g) == nil:
		g.RepairBy, r.postponed = m.store.Now.Add(m.store.ProfileOf(g).RepairTimeout), false
	case m.store.Passed(g.RepairBy):
		if until := m.jobBackOffEnds(g); !until.IsZero() {
			g.RepairBy, r.postponed = until, true
		}
	}
}

// extendThroughJobBackOff renews the holds of lost members, or the survivors would have waited for nothing.
func (m *Manager) extendThroughJobBackOff(g *state.Gang) {
	if m.ledger.Replacements(g)[0].Until.After(m.store.Now) || m.store.ProfileOf(g).KeepRoomFor == 0 {
		return
	}
	if until := m.jobBackOffEnds(g); !until.IsZero() {
		m.ledger.ExtendReplacements(g, until)
	}
}

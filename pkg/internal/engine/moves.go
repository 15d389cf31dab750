package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// move is the room that waits for the replacements of a consolidated gang.
type move struct {
	holds []hold
	// A lone pod's replacement is another gang, so it is known by its controller.
	gang  workload.GangID
	owner workload.Owner
	// until is zero before the eviction is done.
	until time.Time
	// askAt is when the controller is next looked up. It is zero until the eviction is done.
	askAt time.Time
	// eviction is what makes the replacements. Until it is done, the room is nobody's to take.
	eviction *eviction
}

func (e *Engine) addMove(ev *eviction) {
	m, first := ev.move, ev.pods[0]
	m.gang, m.owner, m.eviction = ev.gang.id, first.Owner, ev
	e.moves = append(e.moves, m)
	e.lay(m.holds...)
}

func (e *Engine) moveOf(g *gang) *move {
	for _, m := range e.moves {
		sibling := m.gang.Lone != "" && g.id.Lone != "" && len(g.candidates) > 0 && m.owner == g.candidates[0].Owner
		if m.eviction.done && (m.gang == g.id || sibling) {
			return m
		}
	}
	return nil
}

func (e *Engine) dropMove(m *move) {
	if i := slices.Index(e.moves, m); i >= 0 {
		e.moves = slices.Delete(e.moves, i, i+1)
		e.lift(m.holds...)
		e.roomGrew()
	}
}

// expireMoves returns when the next one runs out, or its controller is to be looked up. One that is alive has had its chance by then.
func (e *Engine) expireMoves() (next time.Time) {
	for _, m := range slices.Clone(e.moves) {
		if !m.eviction.done {
			continue // It stands for as long as its claim.
		}
		next = earliest(next, e.ahead(m.until))
		if !m.until.After(e.now) {
			e.dropMove(m)
		} else {
			first := m.eviction.pods[0]
			if m.askAt.IsZero() {
				m.askAt = e.now.Add(first.Grace + checkOwnerEvery)
			} else if !m.askAt.After(e.now) {
				m.askAt = e.now.Add(checkOwnerEvery)
				e.actions = append(e.actions, CheckOwner{m.gang, cmp.Or(first.Workload, first.Owner)})
			}
			next = earliest(next, m.askAt)
		}
	}
	return next
}

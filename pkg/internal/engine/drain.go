package engine

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// summons is the part of a gang that must leave for maintenance.
type summons struct {
	pods []*pod
	// node is the one whose window comes first.
	node types.NodeName
	// by is when the pods must be deleted, to be gone in time. It is zero once the window has begun.
	by time.Time
}

// drain gives, changes or withdraws a gang's notice to leave for maintenance. It returns when to look again.
func (e *Engine) drain(g *gang) (again time.Time) {
	current := e.releaseOf(g)
	if len(e.windows) == 0 && (current == nil || current.reason != reasons.Drained) {
		g.detained = ""
		return time.Time{}
	}
	s, again := e.summon(g)
	if current != nil && current.reason == reasons.Drained {
		if slices.Equal(current.pods, s.pods) && current.latest.Equal(s.by) && !e.paused {
			return again
		}
		e.dropRelease(current)
	}
	if len(s.pods) == 0 || g.unconfirmed > 0 { // The last bind brings another review.
		g.detained = ""
		return again
	}
	// A claimant whose time is up goes first, or it would wait out the drain's notice.
	due := func(p *pod) bool {
		return p.doom != nil && (p.doom.pastBudgets || !p.doom.by.IsZero()) && !p.doom.by.After(e.now)
	}
	if slices.ContainsFunc(g.holders, due) {
		return e.now.Add(refreshAfter)
	}
	if obstacle := e.detention(s.pods); obstacle != "" {
		if g.detained != obstacle {
			g.detained = obstacle
			e.actions = append(e.actions, NodeNews{s.node, reasons.DrainBlocked, fmt.Sprintf("%s stays: %s", g.id.Qualified(), obstacle)})
		}
		return earliest(again, e.now.Add(refreshAfter))
	}
	// The drain takes over from any other eviction. A claimant then finds these pods leaving anyway.
	e.dropRelease(e.releaseOf(g))
	for _, p := range g.holders {
		if p.doom != nil {
			e.dropClaim(p.doom.claimant)
		}
	}
	ev := &eviction{gang: g, pods: s.pods, whole: len(s.pods) == len(g.holders), reason: reasons.Drained, latest: s.by,
		message: fmt.Sprintf("%s leaves node %s, which is drained for maintenance", g.id, s.node)}
	if window := e.windows[s.node]; !window.From.Equal(maintenance.AtOnce) {
		ev.message += " " + window.String()
	}
	e.releases, g.detained = append(e.releases, ev), ""
	e.doom(ev, nil)
	return again
}

// detention says what keeps the pods from being evicted. Pods under notice have been counted against their budgets.
func (e *Engine) detention(pods []*pod) string {
	switch {
	case e.paused:
		return "evictions are paused"
	case !e.budgetsAllow(slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return p.doom != nil || !p.notice.IsZero() })):
		return fmt.Sprintf("a disruption budget does not allow for its %d pod(s) to go together", len(pods))
	}
	return ""
}

// summon finds the pods that are due notice: the surplus on such nodes if that is all, or else the whole gang.
func (e *Engine) summon(g *gang) (s summons, again time.Time) {
	var grace time.Duration
	for _, p := range g.holders {
		grace = max(grace, p.Grace)
	}
	due, numbered := sets.New[piece](), g.segments()
	runtime := g.runtime(g.holders)
	for _, p := range g.holders {
		window, found := e.windows[p.node]
		if !found || p.isPlaceholder() {
			continue
		}
		noticeAt := window.From.Add(-grace - g.spec.CheckpointTimeout.Duration)
		if window.Spares(p.started, runtime) { // It is taken at its word until it overruns.
			noticeAt = latest(noticeAt, p.started.Add(runtime))
		}
		if noticeAt.After(e.now) {
			again = earliest(again, noticeAt)
			continue
		}
		if s.node == "" || window.From.Before(e.windows[s.node].From) {
			s.node = p.node
		}
		if !window.Begun(e.now) {
			s.by = earliest(s.by, window.From.Add(-grace))
		}
		due.Insert(g.pieceOf(p, numbered))
	}
	if len(due) == 0 {
		return s, again
	}
	goes := func(p *pod) bool { return due.Has(g.pieceOf(p, numbered)) }
	if s.pods = slices.Clone(g.holders); g.without(goes).shortfall() == 0 {
		s.pods = slices.DeleteFunc(s.pods, func(p *pod) bool { return !goes(p) })
	}
	return s, again
}

// relocate holds free room for the replacements of a gang that is about to be drained whole. That is done
// last, so that no room stands empty through a long notice.
func (e *Engine) relocate(ev *eviction) {
	g, pods := ev.gang, slices.DeleteFunc(slices.Clone(ev.pods), func(p *pod) bool { return p.state != bound || p.isPlaceholder() })
	if !ev.whole || len(pods) == 0 || pods[0].Owner.UID == "" {
		return
	}
	if assignments := e.placeReplacements(g, pods, nil); assignments != nil {
		ev.move = &move{holds: e.holdsFor(g, share.Promised, assignments)}
		e.addMove(ev)
		// A Job that has lost several pods backs off for longer than the room of one is kept.
		ev.move.until = e.now.Add(pods[0].Grace + e.profiles[g.spec.Profile].RepairTimeout)
	}
}

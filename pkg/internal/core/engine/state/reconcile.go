package state

import (
	"iter"
	"maps"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Gang returns nil for one that is unknown.
func (s *Store) Gang(id workload.GangID) *Gang { return s.gangs[id] }

// Gangs yields every gang, in no order.
func (s *Store) Gangs() iter.Seq[*Gang] { return maps.Values(s.gangs) }

// EnsureGang returns the gang, which it creates if need be.
func (s *Store) EnsureGang(id workload.GangID) *Gang {
	g := s.gangs[id]
	if g == nil {
		g = &Gang{ID: id, phase: v1alpha1.GangIncomplete}
		g.reconcile.timer = s.Timers.NewFunc(func() { s.ReconcileSoon(g) })
		s.gangs[id] = g
	}
	return g
}

// RemoveGang may be called again for a gang that has gone, and then leaves a newer one with that ID alone.
func (s *Store) RemoveGang(g *Gang) {
	g.reconcile.timer.Stop()
	if s.gangs[g.ID] == g {
		delete(s.gangs, g.ID)
	}
}

// reconcileState says when a gang is next reconciled, and whether its status is out of date.
type reconcileState struct {
	soon, statusChanged bool
	timer               *timers.Timer
}

// ReconcileSoon has a gang reconciled before any gang has another turn. It ignores nil.
func (s *Store) ReconcileSoon(g *Gang) {
	if g != nil && !g.reconcile.soon {
		g.reconcile.soon = true
		s.toReconcile = append(s.toReconcile, g)
	}
}

// AwaitsReconcile reports whether the gang has changed since it was last reconciled.
func (g *Gang) AwaitsReconcile() bool { return g.reconcile.soon }

// ReconcileAt replaces the time at which the gang is reconciled though nothing has happened to it. Zero is never.
func (g *Gang) ReconcileAt(at time.Time) { g.reconcile.timer.Set(at) }

// ReconcileBy brings that time forward. It ignores zero.
func (g *Gang) ReconcileBy(at time.Time) { g.reconcile.timer.SetBy(at) }

// AnyToReconcile reports whether any gang awaits that.
func (s *Store) AnyToReconcile() bool { return len(s.toReconcile) > 0 }

// ReconcileEach calls the function for the gangs that await it now. Any that it adds are left for the next call.
func (s *Store) ReconcileEach(reconcile func(*Gang)) {
	gangs := s.toReconcile
	s.toReconcile = nil
	for _, g := range gangs {
		g.reconcile.soon = false
		reconcile(g)
	}
}

// StatusChanged has a gang's published status brought up to date. To reconcile it does that too. It ignores nil.
func (s *Store) StatusChanged(g *Gang) {
	if g != nil && s.Options.PublishGangs && !g.reconcile.statusChanged {
		g.reconcile.statusChanged = true
		s.statusChanged = append(s.statusChanged, g)
	}
}

// TakeStatusChanged returns the gangs for which that has been called since the last time.
func (s *Store) TakeStatusChanged() []*Gang {
	gangs := s.statusChanged
	s.statusChanged = nil
	for _, g := range gangs {
		g.reconcile.statusChanged = false
	}
	return gangs
}

package nodehealth

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// Window returns a node's maintenance. Its From is zero if there is none.
func (ns *Nodes) Window(name types.NodeName) maintenance.Window { return ns.windows[name] }

// AnyWindows reports whether any node's maintenance has begun or is to come.
func (ns *Nodes) AnyWindows() bool { return len(ns.windows) > 0 }

// Horizon is the part of a gang that decides which windows it would end before. It is 0 where none is declared.
func (ns *Nodes) Horizon(g *state.Gang) time.Duration {
	if len(ns.windows) == 0 {
		return 0
	}
	return g.Runtime(g.Members)
}

func (ns *Nodes) setWindow(name types.NodeName, window maintenance.Window) {
	if !window.Stands(ns.store.Now) {
		window = maintenance.Window{}
	}
	if window == ns.windows[name] {
		return
	}
	if window.From.IsZero() {
		delete(ns.windows, name)
	} else {
		ns.windows[name] = window
	}
	ns.windowChanged(name)
}

func (ns *Nodes) windowChanged(name types.NodeName) {
	ns.unusable.stale.Insert(name)
	window := ns.windows[name]
	ns.windowEdge.SetBy(moment.Earliest(ns.store.Future(window.From), window.Until))
	ns.reconcileGangsOn(name)
	ns.line.RulesChanged()
}

func (ns *Nodes) advanceWindows() {
	if !ns.windowEdge.Expired(ns.store.Now) {
		return
	}
	ns.windowEdge.Stop()
	for _, name := range slices.Sorted(maps.Keys(ns.windows)) {
		if !ns.windows[name].Stands(ns.store.Now) {
			delete(ns.windows, name)
		}
		ns.windowChanged(name)
	}
}

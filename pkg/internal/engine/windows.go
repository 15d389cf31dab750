package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// setWindow takes in a node's maintenance. news is nil for a node that is gone.
func (e *Engine) setWindow(name types.NodeName, old, news *NodeSet) {
	var window maintenance.Window
	if news != nil {
		if window = news.Maintenance; news.MaintenanceFault != "" && (old == nil || old.MaintenanceFault != news.MaintenanceFault) {
			e.actions = append(e.actions, NodeNews{name, reasons.DrainIgnored, "The node is not drained: " + news.MaintenanceFault})
		}
	}
	if !window.Stands(e.now) {
		window = maintenance.Window{}
	}
	if window == e.windows[name] {
		return
	}
	if e.windows[name] = window; window.From.IsZero() {
		delete(e.windows, name)
	}
	e.windowChanged(name)
}

func (e *Engine) windowChanged(name types.NodeName) {
	e.unusable.nodeChanged(name)
	window := e.windows[name]
	e.windowsAt = earliest(e.windowsAt, e.ahead(window.From), window.Until)
	for p := range e.podsOn[name] {
		e.touch(p.gang)
	}
	e.rulesChanged()
}

// turnWindows acts on the windows that have begun or ended.
func (e *Engine) turnWindows() {
	if e.windowsAt.IsZero() || e.windowsAt.After(e.now) {
		return
	}
	e.windowsAt = time.Time{}
	for _, name := range slices.Sorted(maps.Keys(e.windows)) {
		if !e.windows[name].Stands(e.now) {
			delete(e.windows, name)
		}
		e.windowChanged(name)
	}
}

// horizon is the part of a gang that decides which windows it would end before. It is 0 where none is declared.
func (e *Engine) horizon(g *gang) time.Duration {
	if len(e.windows) == 0 {
		return 0
	}
	return g.runtime(g.members)
}

// tooLate returns the nodes where the gang would no longer end in time once the work on them had been evicted.
func (e *Engine) tooLate(g *gang) func(*cluster.Node) bool {
	runtime := e.horizon(g)
	return func(node *cluster.Node) bool {
		window, found := e.windows[node.Name]
		if !found || !window.Spares(e.now, runtime) {
			return false // The rules keep it off such a node, and say why.
		}
		for p := range e.podsOn[node.Name] {
			if p.gang == nil {
				continue
			}
			notice := p.gang.spec.CheckpointTimeout.Duration
			if p.gang.queue != g.queue {
				notice = min(notice, e.tree.Leaf(g.queue).ReclaimWithin)
			}
			if !window.Spares(e.now.Add(notice+p.Grace), runtime) {
				return true
			}
		}
		return false
	}
}

// mendsBy reports whether the gang is being repaired, and must end or leave by then wherever its new members go.
func (e *Engine) mendsBy(g *gang, deadline time.Time) bool {
	if len(g.holders) == 0 || g.shortfall() == 0 {
		return false
	}
	ends := g.tenure.ends
	for _, p := range g.holders {
		ends = earliest(ends, e.windows[p.node].From)
	}
	for _, h := range g.holds {
		ends = earliest(ends, e.windows[h.node].From)
	}
	return !ends.IsZero() && !ends.After(deadline)
}

// timedRules are the driver's rules, that a node must be fit to run pods, and that work must end before a node's maintenance.
type timedRules struct {
	planner.Rules
	engine *Engine
}

// objection is General because a plea has the gang's horizon in it.
func (r timedRules) objection(pod *workload.Pod, node types.NodeName) *planner.Objection {
	e := r.engine
	if objection := e.healthObjection(pod, node); objection != nil {
		return objection
	}
	window, found := e.windows[node]
	switch {
	case !found:
		return nil
	case window.Begun(e.now) && window.Until.IsZero():
		return &planner.Objection{General: true, Reason: "node(s) were drained for maintenance"}
	case window.Begun(e.now):
		return &planner.Objection{General: true, Reason: "node(s) were drained for maintenance until " + window.Until.Format(time.RFC3339)}
	}
	if g := e.pods[pod.UID].gang; window.Spares(e.now, e.horizon(g)) || e.mendsBy(g, window.From) {
		return nil
	}
	return &planner.Objection{General: true, Reason: fmt.Sprintf("node(s) had maintenance %s, and took only work whose %s ends by then", window, keys.Runtime)}
}

func (r timedRules) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	if objection := r.objection(pod, node); objection != nil {
		return objection
	}
	return r.Rules.Check(pod, node)
}

func (r timedRules) Assume(pod *workload.Pod, node types.NodeName) (undo func(), objection *planner.Objection) {
	if objection := r.objection(pod, node); objection != nil {
		return nil, objection
	}
	return r.Rules.Assume(pod, node)
}

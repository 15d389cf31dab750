package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// The effort of kube-scheduler's plugins.
const (
	costOfFilter   = 3 * time.Microsecond
	costOfCoupling = 3 * time.Microsecond
	costOfScore    = 8 * time.Microsecond
	// costOfUpdate is for adding a pod to the plugins' snapshot, or taking one out.
	costOfUpdate = 5 * time.Microsecond
	// The first question about a pod, and the first after an update, takes a PreFilter.
	// For affinity and spread, that goes through every node and pod.
	costOfPreFilter  = 20 * time.Microsecond
	preFilterPerNode = 400 * time.Nanosecond
	preFilterPerPod  = 100 * time.Nanosecond
)

// meteredRules count the effort of each question to the driver's rules, and note how far the objections reach.
type meteredRules struct {
	planner.Rules
	engine *Engine
	// prepared is the pod that was last asked about, unless there has been an update since.
	prepared *workload.Pod
	heard    objections
}

// objections says which kinds have been made, besides those that hold for a whole class.
type objections struct{ toVolumes, toPod bool }

func (e *Engine) costOfPreparing(pod *workload.Pod) time.Duration {
	if pod.Traits.Coupling < workload.ByFilters {
		return costOfPreFilter
	}
	return costOfPreFilter + time.Duration(len(e.machines))*preFilterPerNode + time.Duration(len(e.pods))*preFilterPerPod
}

func (r *meteredRules) ask(pod *workload.Pod, nodes int) {
	cost := costOfFilter
	if pod.Traits.Coupling != workload.Independent {
		cost += costOfCoupling
	}
	cost *= time.Duration(nodes)
	if r.prepared != pod {
		r.prepared, cost = pod, cost+r.engine.costOfPreparing(pod)
	}
	r.engine.meter.Spend(cost)
}

func (r *meteredRules) update() {
	r.prepared = nil
	r.engine.meter.Spend(costOfUpdate)
}

func (r *meteredRules) hear(objection *planner.Objection) {
	switch {
	case objection == nil || objection.General:
	case objection.ToVolumes:
		r.heard.toVolumes = true
	default:
		r.heard.toPod = true
	}
}

func (r *meteredRules) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	r.ask(pod, 1)
	objection := r.Rules.Check(pod, node)
	r.hear(objection)
	return objection
}

func (r *meteredRules) Assume(pod *workload.Pod, node types.NodeName) (func(), *planner.Objection) {
	r.ask(pod, 1)
	undo, objection := r.Rules.Assume(pod, node)
	r.hear(objection)
	if objection != nil {
		return nil, objection
	}
	r.update()
	return func() {
		r.update()
		undo()
	}, nil
}

func (r *meteredRules) Remove(pod *workload.Pod, node types.NodeName) {
	r.update()
	r.Rules.Remove(pod, node)
}

func (r *meteredRules) Restore(pod *workload.Pod, node types.NodeName) {
	r.update()
	r.Rules.Restore(pod, node)
}

func (r *meteredRules) Exclusions(pod *workload.Pod) []planner.Exclusion {
	r.engine.meter.Spend(costOfFilter)
	return r.Rules.Exclusions(pod)
}

// Score has no opinion once the meter is exhausted. Scores only rank, so the gang is placed without them.
func (r *meteredRules) Score(pod *workload.Pod, nodes []types.NodeName) planner.Scores {
	if r.engine.meter.Exhausted() {
		return planner.Scores{}
	}
	r.ask(pod, len(nodes))
	r.engine.meter.Spend(time.Duration(len(nodes)) * costOfScore)
	return r.Rules.Score(pod, nodes)
}

package placement

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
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

const (
	// The budget of an ordinary turn grows by Options.SearchBudget for so many nodes beyond the first as many, and for so many pods.
	nodesPerBudget, podsPerBudget = 1000, 1500
	// passesToPlace and passesToEvict are how often a search may go through all the gang's pods.
	passesToPlace, passesToEvict = 4, 256
	// Beyond passesToPlace, the ceiling is from leastCeiling up to mostCeiling and mostCeilingPerPod for each pod.
	leastCeiling, mostCeiling, mostCeilingPerPod = time.Second, 5 * time.Second, time.Millisecond
)

// Allowance bounds the searches for a gang, by its size and the cluster's.
func (pl *Placer) Allowance(g *state.Gang) queueing.Allowance {
	var pass time.Duration // That is the effort of asking the rules once about each pod.
	for _, p := range g.Pending {
		pass += pl.costOfPreparing(p.Info) + costOfFilter + 2*costOfUpdate
	}
	unit, pods := pl.store.Options.SearchBudget, len(g.Pending)
	ordinary := unit*time.Duration(max(pl.nodes.Count(), nodesPerBudget))/nodesPerBudget + unit*time.Duration(pods)/podsPerBudget
	return queueing.Allowance{
		Ordinary: ordinary,
		Least:    passesToPlace * pass,
		Ceiling:  ordinary + passesToPlace*pass + min(leastCeiling+passesToEvict*pass, mostCeiling+time.Duration(pods)*mostCeilingPerPod),
	}
}

func (pl *Placer) costOfPreparing(pod *workload.Pod) time.Duration {
	if pod.Traits.Coupling < workload.ByFilters {
		return costOfPreFilter
	}
	return costOfPreFilter + time.Duration(pl.nodes.Count())*preFilterPerNode + time.Duration(pl.store.PodCount())*preFilterPerPod
}

// meteredRules count the effort of each question to the driver's rules, and note how far the objections reach.
type meteredRules struct {
	planner.Rules
	placer *Placer
	// prepared is the pod that was last asked about, unless there has been an update since.
	prepared *workload.Pod
	heard    Objections
}

// Objections says which kinds have been made, besides those that hold for a whole class of pods.
type Objections struct{ ToVolumes, ToPod bool }

// BeginStep is for each Step, before which the driver resets its rules.
func (pl *Placer) BeginStep() { pl.metered.prepared = nil }

// TakeObjections returns those that have been made since it was last called.
func (pl *Placer) TakeObjections() Objections {
	heard := pl.metered.heard
	pl.metered.heard = Objections{}
	return heard
}

// LacksVolume reports whether a pod could go nowhere, as when its volume claim does not exist.
func (pl *Placer) LacksVolume(d *Demand) bool {
	hosts := pl.store.Cluster.Tree(d.Levels, d.Topology).Root().Hosts
	return len(hosts) == 0 || slices.ContainsFunc(d.Pods, func(m planner.Member) bool {
		objection := pl.metered.Check(m.Pod, hosts[0].Node.Name)
		return objection != nil && objection.Kind >= planner.NoNode
	})
}

func (r *meteredRules) spend(cost time.Duration) { r.placer.store.Meter.Spend(cost) }

func (r *meteredRules) ask(pod *workload.Pod, nodes int) {
	cost := costOfFilter
	if pod.Traits.Coupling != workload.Independent {
		cost += costOfCoupling
	}
	cost *= time.Duration(nodes)
	if r.prepared != pod {
		r.prepared, cost = pod, cost+r.placer.costOfPreparing(pod)
	}
	r.spend(cost)
}

func (r *meteredRules) update() {
	r.prepared = nil
	r.spend(costOfUpdate)
}

func (r *meteredRules) hear(objection *planner.Objection) {
	switch {
	case objection == nil || objection.General:
	case objection.ToVolumes:
		r.heard.ToVolumes = true
	default:
		r.heard.ToPod = true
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
	r.spend(costOfFilter)
	return r.Rules.Exclusions(pod)
}

// Score has no opinion once the meter is exhausted. Scores only rank, so the gang is placed without them.
func (r *meteredRules) Score(pod *workload.Pod, nodes []types.NodeName) planner.Scores {
	if r.placer.store.Meter.Exhausted() {
		return planner.Scores{}
	}
	r.ask(pod, len(nodes))
	r.spend(time.Duration(len(nodes)) * costOfScore)
	return r.Rules.Score(pod, nodes)
}

package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// testRules knows taints, node selectors, volumes named after their node, anti-affinity within a gang, and one score for each node.
type testRules struct {
	world     *world
	tainted   map[types.NodeName]bool
	liked     map[types.NodeName]int64
	closeness int64
	// veto objects to every pod, if set.
	veto *planner.Objection
	// exclusions are those of every coupled pod. Without them, anti-affinity is left to the search.
	exclusions []planner.Exclusion
	assumed    []action.Binding
	removed    int
}

func (r *testRules) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	if r.veto != nil {
		return r.veto
	}
	if r.tainted[node] {
		return &planner.Objection{Reason: "node(s) were tainted", General: true}
	}
	spec := cmp.Or(pod.Like, r.world.pods[pod.Name]).Spec
	for label, value := range spec.NodeSelector {
		if r.world.nodes[node].Labels[label] != value {
			return &planner.Objection{Reason: "node(s) were not selected", General: true}
		}
	}
	if len(spec.Volumes) > 0 && spec.Volumes[0].Name != string(node) {
		return &planner.Objection{Reason: "node(s) lacked the volume", ToVolumes: true}
	}
	if spec.Affinity == nil {
		return nil
	}
	others := r.world.where(pod.Gang.Name)
	for _, b := range slices.Concat(r.assumed, r.world.binds) {
		if b.Pod.Gang == pod.Gang {
			others = append(others, string(b.Node))
		}
	}
	level := spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey
	if slices.ContainsFunc(others, func(other string) bool { return r.world.domain(other, level) == r.world.domain(string(node), level) }) {
		return &planner.Objection{Reason: "node(s) were too near a sibling"}
	}
	return nil
}

func (r *testRules) Assume(pod *workload.Pod, node types.NodeName) (func(), *planner.Objection) {
	if objection := r.Check(pod, node); objection != nil {
		return nil, objection
	}
	before := len(r.assumed)
	r.assumed = append(r.assumed, action.Binding{Pod: pod, Node: node})
	return func() {
		if len(r.assumed) != before+1 {
			r.world.t.Fatalf("%s is undone out of order", pod.Name)
		}
		r.assumed = r.assumed[:before]
	}, nil
}

func (r *testRules) Exclusions(*workload.Pod) []planner.Exclusion { return r.exclusions }

func (r *testRules) Content(*workload.Pod, types.NodeName) bool { return len(r.liked) == 0 }

func (r *testRules) Score(pod *workload.Pod, nodes []types.NodeName) planner.Scores {
	scores := planner.Scores{ByNode: map[types.NodeName]int64{}, Closeness: r.closeness}
	for _, node := range nodes {
		if r.Check(pod, node) == nil {
			scores.ByNode[node] = r.liked[node]
		}
	}
	return scores
}

func (r *testRules) Remove(*workload.Pod, types.NodeName)  { r.removed++ }
func (r *testRules) Restore(*workload.Pod, types.NodeName) { r.removed-- }

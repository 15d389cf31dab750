package planner_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

func needOf(count int, gpus int64, topology fabric.Constraints) explain.Need {
	need := explain.Need{Resource: gpu, Sizes: []explain.PodSize{{Pods: count, Each: gpus}}, Several: count > 1, Within: topology.Required}
	for _, level := range topology.SubgroupsRequire.Keys() {
		need.Subgroups = append(need.Subgroups, explain.SubgroupLevel{Level: level})
	}
	return need
}

func TestARefusalNamesItsObstacle(t *testing.T) {
	anywhere, inOneRack, segmentsInRacks := fabric.Constraints{}, fabric.Constraints{Required: rack}, fabric.Constraints{SubgroupsRequire: fabric.KeySet(rack)}
	for name, tc := range map[string]struct {
		nodes     []nodeSpec
		pods      []podSpec
		topology  fabric.Constraints
		links     dra.Links
		objection *planner.Objection
		want      explain.Fact
	}{
		"there are no nodes": {pods: pods(1, 1), want: explain.PodTooLarge{Need: needOf(1, 1, anywhere), NoNodes: true}},
		"a pod is larger than any node": {
			nodes: nodes("a", "b"), pods: pods(1, 9), want: explain.PodTooLarge{Need: needOf(1, 9, anywhere), Largest: 8},
		},
		"too few GPUs are free": {
			nodes: []nodeSpec{node("a"), node("b").using(3)}, pods: pods(2, 8), want: explain.NotEnough{Need: needOf(2, 8, anywhere), Free: 13},
		},
		"the GPUs of a node that is ruled out do not count as free": {
			nodes: []nodeSpec{node("a"), node("b").tainted()}, pods: pods(2, 8),
			want: explain.NotEnough{Need: needOf(2, 8, anywhere), Free: 8, RuledOut: explain.RuledOut{"had a taint": {Nodes: 1}}},
		},
		"enough GPUs are free, but in pieces": {
			nodes: []nodeSpec{node("a"), node("b").using(4), node("c").using(4)}, pods: pods(2, 8),
			want: explain.TooFewFit{Need: needOf(2, 8, anywhere), Fit: 1, Pods: 2},
		},
		"the best rack has room for only some": {
			nodes: nodes("r1/a", "r2/b", "r2/c"), pods: pods(3, 8), topology: inOneRack,
			want: explain.TooFewFit{Need: needOf(3, 8, inOneRack), Fit: 2, Pods: 3},
		},
		"only whole segments count": {
			nodes: nodes("r1/a", "r1/b", "r1/c", "r2/d"), pods: inPairs(pods(4, 8)), topology: segmentsInRacks,
			want: explain.TooFewFit{Need: needOf(4, 8, segmentsInRacks), Fit: 2, Pods: 4, SegmentSize: 2},
		},
		"nodes with the GPUs lack the CPU": {
			nodes: nodes("a", "b"), pods: slices.Repeat([]podSpec{{gpus: 1, cores: 10}}, 3),
			want: explain.TooFewFit{
				Need: needOf(3, 1, anywhere), Fit: 2, Pods: 3, Short: []explain.ShortOnNodes{{Resource: corev1.ResourceCPU, Nodes: 2}},
			},
		},
		"more pods want a port than there are nodes": {
			nodes: nodes("a", "b"), pods: withHostPort(pods(3, 1)),
			want: explain.PodsExcludeEachOther{Need: needOf(3, 1, anywhere), Port: "8080", Pods: 3, Places: 2},
		},
		"no node would cure an objection": {
			nodes: nodes("a"), pods: pods(1, 1), objection: &planner.Objection{Kind: planner.NoNode, Reason: "no such volume"},
			want: explain.PodBlocked{Pod: "p0", Reason: "no such volume"},
		},
		"a plugin fails": {
			nodes: nodes("a"), pods: pods(1, 1), objection: &planner.Objection{Kind: planner.Failure, Reason: "timed out"},
			want: explain.PluginFailed{Pod: "p0", Reason: "timed out"},
		},
		"no node says how its GPUs are linked": {nodes: nodes("a"), pods: pods(1, 2), links: dra.Required, want: explain.LinksUnknown{}},
	} {
		t.Run(name, func(t *testing.T) {
			f, r := newFixture(t, tc.nodes...), request(tc.pods, tc.topology)
			f.rules.objection, r.Links = tc.objection, tc.links
			_, refusal := f.place(r)
			if refusal == nil {
				t.Fatal("the gang was placed")
			}
			sameCount := cmp.Comparer(func(a, b v1alpha1.RuledOut) bool { return a.Nodes == b.Nodes })
			if diff := cmp.Diff(tc.want, refusal.Obstacle, cmpopts.EquateEmpty(), sameCount); diff != "" {
				t.Errorf("obstacle (-want +got):\n%s", diff)
			}
		})
	}
}

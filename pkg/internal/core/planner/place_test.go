package planner_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

func TestPlace(t *testing.T) {
	for name, tc := range map[string]struct {
		nodes    []nodeSpec
		pods     []podSpec
		topology fabric.Constraints
		adjust   func(*planner.Request)
		// want has each pod's node in rank order, and is empty for a refusal.
		want string
	}{
		"a pod takes the fullest node that fits": {
			nodes: []nodeSpec{node("a"), node("b").using(7), node("c").using(5), node("d").using(2)},
			pods:  pods(1, 2), want: "c",
		},
		"a gang uses as few nodes as it can": {
			nodes: []nodeSpec{node("r1/a").using(4), node("r1/b").using(4), node("r1/c")},
			pods:  pods(2, 4), want: "c c",
		},
		"a gang that does not fit whole gets nothing": {
			nodes: nodes("a", "b"), pods: pods(3, 8),
		},
		"free GPUs on different nodes do not serve one pod": {
			nodes: []nodeSpec{node("a").using(4), node("b").using(4)}, pods: pods(1, 8),
		},
		"CPU limits a node as GPUs do": {
			nodes: nodes("r1/a", "r1/b"), pods: []podSpec{{gpus: 1, cores: 10}, {gpus: 1, cores: 10}}, want: "a b",
		},
		"a gang stays in one rack without asking": {
			nodes: nodes("r1/a", "r2/b", "r2/c"), pods: pods(2, 8), want: "b c",
		},
		"a gang leaves the larger rack for a larger gang": {
			nodes: nodes("r1/a", "r1/b", "r1/c", "r2/d", "r2/e"), pods: pods(2, 8), want: "d e",
		},
		"one spine fewer outweighs more racks": {
			nodes: nodes("s1/r1/a", "s1/r1/b", "s2/r2/c", "s2/r3/d", "s2/r4/e"), pods: pods(3, 8), want: "c d e",
		},
		"a preferred level outweighs the wider one": {
			nodes:    nodes("s1/r1/a", "s1/r1/b", "s2/r2/c", "s2/r3/d", "s2/r4/e", "s2/r5/f", "s3/r6/g", "s3/r6/h"),
			pods:     pods(4, 8),
			topology: fabric.Constraints{Preferred: rack}, want: "a b g h",
		},
		"a required rack refuses room in two": {
			nodes: nodes("r1/a", "r2/b"), pods: pods(2, 8), topology: fabric.Constraints{Required: rack},
		},
		"a node without the required label is in no rack": {
			nodes: []nodeSpec{node("a"), node("r1/b").using(1)}, pods: pods(1, 8), topology: fabric.Constraints{Required: rack},
		},
		"racks of one name under two spines are two racks": {
			nodes: nodes("s1/r1/a", "s2/r1/b"), pods: pods(2, 8), topology: fabric.Constraints{Required: rack},
		},
		"each segment stays in a rack": {
			nodes: nodes("r1/a", "r1/b", "r1/c", "r2/d", "r3/e", "r3/f"),
			pods:  inPairs(pods(4, 8)),
			want:  "a b e f",
		},
		"segments refuse room that would split one": {
			nodes: nodes("r1/a", "r1/b", "r1/c", "r2/d"), pods: inPairs(pods(4, 8)),
		},
		"a new member joins the rack of those that are placed": {
			nodes:  []nodeSpec{node("r1/a").using(4), node("r2/b").using(8), node("r2/c")},
			pods:   pods(1, 4),
			adjust: func(r *planner.Request) { r.Placed = []planner.Anchor{{Node: "b"}} }, want: "c",
		},
		"a new member may not leave the required rack of those that are placed": {
			nodes: []nodeSpec{node("r1/a"), node("r2/b").using(8)},
			pods:  pods(1, 4), topology: fabric.Constraints{Required: rack},
			adjust: func(r *planner.Request) { r.Placed = []planner.Anchor{{Node: "b"}} },
		},
		"a gang goes where its spare pods would fit too": {
			nodes: nodes("r1/a", "r2/b", "r2/c"), pods: pods(1, 8),
			adjust: func(r *planner.Request) { r.Spare = members("spare", pods(1, 8)) }, want: "b",
		},
		"spare pods that fit nowhere do not hold the gang back": {
			nodes: nodes("a"), pods: pods(1, 8),
			adjust: func(r *planner.Request) { r.Spare = members("spare", pods(1, 8)) }, want: "a",
		},
		"spreading keeps a replica out of the others' rack": {
			nodes: []nodeSpec{node("r1/a").using(1), node("r1/b"), node("r2/c")}, pods: pods(1, 1),
			adjust: func(r *planner.Request) { r.Spread, r.Replicas = true, names("a") }, want: "c",
		},
		"each node that is avoided stays ruled out": {
			nodes: nodes("a", "b", "c"), pods: pods(1, 8),
			adjust: func(r *planner.Request) { *r = r.Avoiding(named("a")).Avoiding(named("b")) }, want: "c",
		},
		"a node that the rules object to is passed over": {
			nodes: []nodeSpec{node("a").using(6).tainted(), node("b")}, pods: pods(1, 2), want: "b",
		},
		"pods that exclude each other get a node each": {
			nodes: nodes("r1/a", "r1/b", "r1/c"), pods: withHostPort(pods(3, 1)), want: "a b c",
		},
		"pods of two sizes fill the nodes exactly": {
			nodes: []nodeSpec{node("r1/a").using(2), node("r1/b").using(3)}, pods: slices.Concat(pods(1, 5), pods(2, 3)), want: "b a a",
		},
		"a pod without GPUs leaves the gang's rack for a node without GPUs": {
			nodes: []nodeSpec{node("r1/a"), node("r2/b").withoutGPUs()}, pods: pods(1, 0),
			adjust: func(r *planner.Request) { r.Placed = []planner.Anchor{{Node: "a"}} }, want: "b",
		},
		"pods without GPUs overflow to GPU nodes": {
			nodes: []nodeSpec{node("a"), node("b").withoutGPUs()}, pods: []podSpec{{cores: 10}, {cores: 10}}, want: "b a",
		},
		"another plugin's score outweighs packing": {
			nodes: []nodeSpec{node("a").using(6), node("b").scoring(1)}, pods: pods(1, 2), want: "b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(tc.pods, tc.topology)
			if tc.adjust != nil {
				tc.adjust(&r)
			}
			assignments, _ := newFixture(t, tc.nodes...).place(r)
			if diff := cmp.Diff(names(tc.want), nodesOf(r, assignments)); diff != "" {
				t.Errorf("nodes (-want +got):\n%s", diff)
			}
		})
	}
}

func named(name string) func(*cluster.Node) bool {
	return func(node *cluster.Node) bool { return string(node.Name) == name }
}

func TestScoresSplitAGangOnlyIfTheyOutweighCloseness(t *testing.T) {
	for closeness, want := range map[int64]string{9: "c d", 10: "a b"} {
		f := newFixture(t, node("r1/a"), node("r1/b"), node("r2/c").scoring(10), node("r3/d").scoring(10))
		f.rules.closeness = closeness
		r := request(pods(2, 8), fabric.Constraints{})
		assignments, _ := f.place(r)
		if diff := cmp.Diff(names(want), nodesOf(r, assignments)); diff != "" {
			t.Errorf("nodes where closeness is worth %d (-want +got):\n%s", closeness, diff)
		}
	}
}

func TestARefusalHasItsCauseAndPod(t *testing.T) {
	type refusal struct {
		Cause              planner.Cause
		Pod                string
		General, Unoffered bool
	}
	for name, tc := range map[string]struct {
		nodes     []nodeSpec
		pods      []podSpec
		links     dra.Links
		objection *planner.Objection
		budget    time.Duration
		want      refusal
	}{
		"too little room holds for any gang like it": {
			nodes: nodes("a"), pods: pods(2, 8), want: refusal{Cause: planner.NoRoom, Pod: "p0", General: true},
		},
		"the pod that fits no node is blamed": {
			nodes: nodes("a", "b", "c"), pods: slices.Concat(pods(1, 1), pods(1, 9)),
			want: refusal{Cause: planner.NoRoom, Pod: "p1", General: true},
		},
		"no node offers the resource": {
			nodes: []nodeSpec{node("a").withoutGPUs()}, pods: pods(1, 1),
			want: refusal{Cause: planner.NoRoom, Pod: "p0", General: true, Unoffered: true},
		},
		"a port in use says nothing of other gangs": {
			nodes: nodes("a"), pods: withHostPort(pods(2, 1)), want: refusal{Cause: planner.NoRoom, Pod: "p0"},
		},
		"an objection that no node would cure blocks the gang": {
			nodes: nodes("a"), pods: pods(1, 1), objection: &planner.Objection{Kind: planner.NoNode},
			want: refusal{Cause: planner.Blocked, Pod: "p0"},
		},
		"such an objection is found even where there is no room": {
			nodes: []nodeSpec{node("a").using(8)}, pods: withHostPort(pods(1, 1)), objection: &planner.Objection{Kind: planner.NoNode},
			want: refusal{Cause: planner.Blocked, Pod: "p0"},
		},
		"rules that cannot be evaluated are a failure": {
			nodes: nodes("a"), pods: pods(1, 1), objection: &planner.Objection{Kind: planner.Failure},
			want: refusal{Cause: planner.Failed, Pod: "p0"},
		},
		"NVLink is required and no node says how its GPUs are linked": {
			nodes: nodes("a"), pods: pods(1, 2), links: dra.Required, want: refusal{Cause: planner.Blocked, Pod: "p0", General: true},
		},
		"a spent budget proves nothing": {
			nodes: nodes("a"), pods: pods(1, 1), budget: time.Nanosecond, want: refusal{Cause: planner.Unfinished, Pod: "p0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tc.nodes...)
			f.rules.objection = tc.objection
			f.cluster.Meter().Limit(effort.Budget{Search: tc.budget, Ceiling: tc.budget})
			r := request(tc.pods, fabric.Constraints{})
			r.Links = tc.links
			_, got := f.place(r)
			if got == nil {
				t.Fatal("the gang was placed")
			}
			if diff := cmp.Diff(tc.want, refusal{got.Cause, got.Pod.Name, got.General, got.Unoffered}); diff != "" {
				t.Errorf("refusal (-want +got):\n%s", diff)
			}
		})
	}
}

func TestVerify(t *testing.T) {
	for name, tc := range map[string]struct {
		// change happens after the plan, and returns the pods to leave out of account.
		change func(*fixture) []planner.Assignment
		want   string
	}{
		"a plan holds while nothing changes": {func(*fixture) []planner.Assignment { return nil }, "a b"},
		"its room is taken":                  {func(f *fixture) []planner.Assignment { f.run("new", podSpec{gpus: 5}, "b"); return nil }, ""},
		"its port is taken": {
			func(f *fixture) []planner.Assignment { f.run("new", podSpec{hostPort: true}, "b"); return nil }, "",
		},
		"what took its room and port is to go": {
			func(f *fixture) []planner.Assignment { return f.run("new", podSpec{gpus: 5, hostPort: true}, "b") }, "a b",
		},
		"its node is gone": {
			func(f *fixture) []planner.Assignment { f.cluster.RemoveNode("b"); f.nodes = f.nodes[:1]; return nil }, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, r := newFixture(t, nodes("r1/a", "r1/b", "r1/c")...), request(withHostPort(pods(2, 4)), fabric.Constraints{})
			plan, _ := f.place(r)
			without := tc.change(f)
			before := f.state()
			got := planner.Verify(f.cluster, f.rules, dra.Best, plan, without)
			f.expectState(before)
			if diff := cmp.Diff(names(tc.want), nodesOf(r, got)); diff != "" {
				t.Errorf("nodes (-want +got):\n%s", diff)
			}
		})
	}
}

func TestLastingRulesKeepTaintsAndForgetOtherPods(t *testing.T) {
	f := newFixture(t, node("a").using(6).tainted(), node("b"))
	f.run("server", podSpec{hostPort: true}, "b")
	r := request(withHostPort(pods(1, 1)), fabric.Constraints{})
	assignments, _ := planner.Place(f.cluster, planner.Lasting{Rules: f.rules}, r)
	if diff := cmp.Diff(names("b"), nodesOf(r, assignments)); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
}

func TestCrowded(t *testing.T) {
	for name, tc := range map[string]struct {
		pods     []podSpec
		topology fabric.Constraints
		want     bool
	}{
		"a usable node for each port":         {pods: withHostPort(pods(3, 1))},
		"more ports than usable nodes":        {pods: withHostPort(pods(4, 1)), want: true},
		"more ports than any rack has nodes":  {pods: withHostPort(pods(3, 1)), topology: fabric.Constraints{Required: rack}, want: true},
		"a mere lack of room is not crowding": {pods: pods(9, 8)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, node("r1/a"), node("r1/b"), node("r2/c"), node("r2/d").tainted())
			if got := planner.Crowded(f.cluster, planner.Lasting{Rules: f.rules}, request(tc.pods, tc.topology)); got != tc.want {
				t.Errorf("Crowded = %v, want %v", got, tc.want)
			}
		})
	}
}

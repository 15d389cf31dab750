package planner_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// gangSpec is a running gang with one pod on each of some nodes. It may be evicted, unless it is leaving anyway.
type gangSpec struct {
	name, on          string
	gpus, priority    int64
	hostPort, leaving bool
}

// outcome has the victims in order of name, and each pod's node in rank order.
type outcome struct{ Victims, Nodes string }

func outcomeOf(r planner.Request, eviction *planner.Eviction) (o outcome) {
	if eviction == nil {
		return o
	}
	var victims, nodes []string
	for _, v := range eviction.Victims {
		victims = append(victims, v.Pods[0].Pod.Gang.Name)
	}
	slices.Sort(victims)
	for _, node := range nodesOf(r, eviction.Assignments) {
		nodes = append(nodes, string(node))
	}
	return outcome{strings.Join(victims, " "), strings.Join(nodes, " ")}
}

func TestPreempt(t *testing.T) {
	acrossRacks := []gangSpec{{name: "w", on: "a", gpus: 1}, {name: "x", on: "b", gpus: 8}, {name: "y", on: "c", gpus: 2}}
	for name, tc := range map[string]struct {
		nodes    []nodeSpec
		running  []gangSpec
		pool     fakePool
		pods     []podSpec
		topology fabric.Constraints
		want     outcome
	}{
		"nobody goes where there is room": {
			nodes: nodes("a", "b"), running: []gangSpec{{name: "x", on: "a", gpus: 8}},
			pods: pods(1, 8), want: outcome{Nodes: "b"},
		},
		"nobody goes where pods that are leaving make the room": {
			nodes: nodes("a", "b"), running: []gangSpec{{name: "x", on: "a", gpus: 1}, {name: "y", on: "b", gpus: 8, leaving: true}},
			pods: pods(1, 8), want: outcome{Nodes: "b"},
		},
		"nobody goes where all of them would not be enough": {
			nodes: []nodeSpec{node("a"), node("b").using(1)}, running: []gangSpec{{name: "x", on: "a b", gpus: 7}},
			pods: pods(2, 8),
		},
		"the victim with the fewest GPUs goes": {
			nodes: nodes("a", "b"), running: []gangSpec{{name: "x", on: "a", gpus: 4}, {name: "y", on: "b", gpus: 2}},
			pods: pods(1, 8), want: outcome{"y", "b"},
		},
		"a lower priority goes first, whatever its size": {
			nodes:   nodes("a", "b"),
			running: []gangSpec{{name: "w", on: "a", gpus: 1, priority: 1}, {name: "x", on: "b", gpus: 4}, {name: "y", on: "b", gpus: 4}},
			pods:    pods(1, 8), want: outcome{"x y", "b"},
		},
		"a gang's pods on other nodes count toward its damage": {
			nodes: nodes("a", "b", "c"), running: []gangSpec{{name: "x", on: "a b", gpus: 3}, {name: "y", on: "c", gpus: 4}},
			pods: pods(1, 8), want: outcome{"y", "c"},
		},
		"a cheap victim is spared if a dearer one must go and is enough": {
			nodes: nodes("a"), running: []gangSpec{{name: "x", on: "a", gpus: 2}, {name: "y", on: "a", gpus: 6}},
			pods: pods(1, 6), want: outcome{"y", "a"},
		},
		"no room is made on a node that the rules object to": {
			nodes: []nodeSpec{node("a").tainted(), node("b")}, running: []gangSpec{{name: "x", on: "a", gpus: 1}, {name: "y", on: "b", gpus: 8}},
			pods: pods(1, 8), want: outcome{"y", "b"},
		},
		"a victim goes for its port alone": {
			nodes: nodes("a"), running: []gangSpec{{name: "x", on: "a", gpus: 1}, {name: "y", on: "a", gpus: 2, hostPort: true}},
			pods: withHostPort(pods(1, 1)), want: outcome{"y", "a"},
		},
		"room is made in the required rack that costs least": {
			nodes: nodes("r1/a", "r1/b", "r2/c", "r2/d"), running: append([]gangSpec{{name: "z", on: "d", gpus: 3}}, acrossRacks...),
			pods: pods(2, 8), topology: fabric.Constraints{Required: rack}, want: outcome{"y z", "c d"},
		},
		"room is made for a whole segment": {
			nodes: nodes("r1/a", "r1/b", "r2/c"), running: acrossRacks,
			pods: inPairs(pods(2, 8)), want: outcome{"w x", "a b"},
		},
		"a gang is split if the pool minds the damage of one rack": {
			nodes: nodes("r1/a", "r1/b", "r2/c"), running: acrossRacks,
			pods: pods(2, 8), want: outcome{"w y", "a c"},
		},
		"a gang gets one rack if the pool accepts the damage": {
			nodes: nodes("r1/a", "r1/b", "r2/c"), running: acrossRacks, pool: fakePool{acceptsAnyDamage: true},
			pods: pods(2, 8), want: outcome{"w x", "a b"},
		},
		"nobody goes where the pool allows too little": {
			nodes: nodes("a"), running: []gangSpec{{name: "x", on: "a", gpus: 4}, {name: "y", on: "a", gpus: 4}}, pool: fakePool{maxGPUs: 7},
			pods: pods(1, 8),
		},
		"dearer victims go where the cheapest would use up what the pool allows": {
			nodes:   nodes("r1/a", "r1/b", "r1/c"),
			running: []gangSpec{{name: "x", on: "a", gpus: 3}, {name: "y", on: "b c", gpus: 2, priority: 1}}, pool: fakePool{maxGPUs: 4},
			pods: pods(2, 8), want: outcome{"y", "b c"},
		},
		"a victim goes for a limit although there is room": {
			nodes: nodes("a"), running: []gangSpec{{name: "x", on: "a", gpus: 1}, {name: "y", on: "a", gpus: 2}}, pool: fakePool{minGPUs: 2},
			pods: pods(1, 2), want: outcome{"y", "a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tc.nodes...)
			f.pool.maxGPUs, f.pool.minGPUs, f.pool.acceptsAnyDamage = tc.pool.maxGPUs, tc.pool.minGPUs, tc.pool.acceptsAnyDamage
			var leaving []planner.Assignment
			for _, g := range tc.running {
				gang := f.run(g.name, podSpec{gpus: g.gpus, hostPort: g.hostPort}, names(g.on)...)
				if g.leaving {
					leaving = append(leaving, gang...)
				} else {
					f.allowEviction(gang, g.priority)
				}
			}
			r := request(tc.pods, tc.topology)
			for search, searchName := range searches {
				if diff := cmp.Diff(tc.want, outcomeOf(r, f.preempt(r, leaving, search))); diff != "" {
					t.Errorf("%s search (-want +got):\n%s", searchName, diff)
				}
			}
		})
	}
}

var searches = map[planner.Search]string{planner.Quick: "quick", planner.Thorough: "thorough", planner.Rough: "rough"}

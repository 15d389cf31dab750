package simulation

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func TestPlanFindsTheFewestNodes(t *testing.T) {
	// Ten jobs of an hour arrive together.
	burst := func(cells string) string {
		jobs := "name,submit,duration,gpus,pods,cpu,memory,product,gang,gang-size\n"
		for i := range 10 {
			jobs += fmt.Sprintf("j%d,0,3600,%s\n", i, cells)
		}
		return jobs
	}
	for name, c := range map[string]struct {
		nodes int
		jobs  string
		goal  Goal
		want  string
	}{
		"growing":           {2, burst("8,1"), Goal{100, 0}, "true 10 gpu 0"},
		"shrinking":         {30, burst("8,1"), Goal{100, 3600}, "true 5 gpu 0"},
		"a percentile":      {30, burst("8,1"), Goal{70, 0}, "true 7 gpu 0"},
		"short of CPU":      {2, burst("1,1,64"), Goal{100, 0}, "true 5 cpu 0"},
		"short of memory":   {2, burst("1,1,1,2Ti"), Goal{100, 0}, "true 10 memory 0"},
		"a rare large job":  {2, burst("1,1") + "large,9000,1,8,6\n", Goal{50, 0}, "true 6 gpu 0"},
		"a job beyond help": {2, burst("8,1") + "odd,0,1,1,1,,,T4\n", Goal{100, 0}, "true 10 gpu 1"},
		"a late member":     {2, burst("1,1,,,,g,11") + "late,7200,1,1,1,,,,g,11\n", Goal{50, 3600}, "false 16 gpu 0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario(t, "name,gpus\na,8\n", c.jobs)
			s.Fleet = fleetOf(c.nodes)
			outcome, err := Run(t.Context(), s, func(int) {})
			if err != nil {
				t.Fatal(err)
			}
			plan, err := PlanFor(t.Context(), s, outcome, c.goal, func([]int) {})
			if err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprintf("%v %d %s %d", plan.Met, plan.Nodes, plan.RunsOutFirst, plan.Stuck); got != c.want {
				t.Errorf("the plan is %s, and not %s", got, c.want)
			}
		})
	}
}

func TestTheSearchEndsOnAnEdgeHoweverManySizesItTriesAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		meets := rapid.SliceOfN(rapid.Bool(), 65, 65).Draw(t, "meets")
		s := search{given: rapid.IntRange(1, 64).Draw(t, "given"), largest: 64}
		answer := func(atOnce int) (size, rounds int) {
			for metBy := map[int]bool{}; ; rounds++ {
				if size, done := s.next(metBy); done {
					return size, rounds
				}
				for _, size := range s.ahead(metBy, atOnce) {
					metBy[size] = meets[size]
				}
			}
		}
		size, rounds := answer(1)
		meets[0] = false
		if meets[size] && meets[size-1] || !meets[size] && size != s.largest || rounds > 12 {
			t.Fatalf("it ends on %d after %d rounds", size, rounds)
		}
		if other, fewer := answer(maxTrials); other != size || fewer > (rounds+2)/3 {
			t.Fatalf("it ends on %d after %d rounds, and alone on %d after %d", other, fewer, size, rounds)
		}
	})
}

func TestAResizedFleetKeepsItsProportions(t *testing.T) {
	s := scenario(t, "name,gpus,rack\na,8,x\nb,8,x\nc,8,y\nd,8,y\ne,2,z\nf,2,z\n", "name,submit,duration,gpus\n", "q quota: {gpu: 12, cpu: 50%}")
	s.Faults = MapFaults([]trace.Fault{{Node: "a", Start: 10, End: 100}}, s.Fleet)
	grown := s.resized(9)
	var nodes []string
	for _, n := range grown.Fleet.Nodes[5:] {
		nodes = append(nodes, string(n.Name)+"@"+n.Domains[0])
	}
	if got := strings.Join(nodes, " "); got != "f@z a--copy-1@x--copy-1 b--copy-1@x--copy-1 e--copy-1@z--copy-1" {
		t.Errorf("the last nodes are %s", got)
	}
	if diff := cmp.Diff(map[v1alpha1.Resource]v1alpha1.Amount{"gpu": "18.000", "cpu": "50%"}, grown.Queues[0].Spec.Quota); diff != "" {
		t.Error(diff)
	}
	if faults := grown.Faults.byNode["a--copy-1"]; len(faults) != 1 || faults[0].Start == 10 || s.Queues[0].Spec.Quota["gpu"] != "12" {
		t.Errorf("the copy's faults are %v, and the first quota %v", faults, s.Queues[0].Spec.Quota)
	}
}

func TestTheTimelineHasTheMeanOfEachStep(t *testing.T) {
	s := scenario(t, "name,gpus\na,4\n", "name,queue,submit,duration,gpus\nfirst,x,100,15,4\nsecond,y,100,,2\nnever,y,120,1,4\n")
	s.Policy = FIFO
	outcome, err := Run(t.Context(), s, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	want := Timeline{Allocated: Series{4, 3, 2, 2}, Waiting: Series{1, 0.5, 1, 1}, Teams: map[string]Series{"x": {4, 2, 0, 0}, "y": {0, 1, 2, 2}}}
	if diff := cmp.Diff(want, NewTimeline(s, outcome, 40, 4)); diff != "" {
		t.Error(diff)
	}
}

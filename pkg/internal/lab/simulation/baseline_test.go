package simulation

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func TestGreedyLetsASmallJobPassAndFIFODoesNot(t *testing.T) {
	s := scenario(t, "name,gpus\na,2\n", "name,submit,duration,gpus,pods\nhuge,0,1,2,2\nfirst,0,10,1,1\nbig,1,10,2,1\nsmall,2,20,1,1\n")
	s.Policy = Greedy
	run(t, s, "first,0,a,0,0,10", "small,0,a,1,2,22", "big,0,a,0|1,22,32")
	s.Policy = FIFO
	if got := run(t, s, "first,0,a,0,0,10", "big,0,a,0|1,10,20", "small,0,a,0,20,40"); len(got.Stuck) != 1 || got.Stuck[0].Job != "huge" {
		t.Errorf("left waiting: %v", got.Stuck)
	}
	s.Drop = true
	if run(t, s, "first,0,a,0,0,10", "small,0,a,1,2,22").Dropped != 2 {
		t.Error("two jobs must be dropped")
	}
}

func TestABaselineHonoursAllThatANodeLacks(t *testing.T) {
	s := scenario(t, "name,gpus,cpu,memory,product,devices\ncordoned,1,8,8Gi,T4,\nlean,1,1,1Gi,T4,\nroomy,2,8,8Gi,T4,\nshared,3,8,8Gi,A10,shared\n",
		"name,submit,duration,gpus,cpu,memory,product\ncpu,0,,1,2,,\nmemory,0,,1,,2Gi,\nproduct,0,,1,,,A10\nmost,0,,0.7,,,\nhalf,0,,0.5,,,\nrest,0,,0.3,,,\nany,0,,1,,,\nlate,0,,1,,,\n")
	s.Policy, s.Fleet.Nodes[0].Unschedulable = Greedy, true
	got := run(t, s, "cpu,0,roomy,0,0,", "memory,0,roomy,1,0,", "product,0,shared,0,0,", "most,0,shared,1,0,", "half,0,shared,2,0,", "rest,0,shared,1,0,", "any,0,lean,0,0,")
	if len(got.Stuck) != 1 {
		t.Errorf("left waiting: %v", got.Stuck)
	}
}

func TestStaticGivesEachQueueWholeNodes(t *testing.T) {
	for name, c := range map[string]struct {
		queues []string
		// want has the nodes of x, y and z.
		want string
	}{
		"no quotas":             {nil, "ad b c"},
		"in the file's order":   {[]string{"z quota: {gpu: 50%}", "x quota: {gpu: 8}"}, "c d ab"},
		"the rest stays idle":   {[]string{"x quota: {gpu: 8}", "y quota: {gpu: 8}", "z quota: {gpu: 8}"}, "a b c"},
		"rounded up":            {[]string{"x quota: {gpu: 14}", "y quota: {gpu: 17}", "z quota: {gpu: 1}"}, "a bc d"},
		"scaled down":           {[]string{"x quota: {gpu: 32}", "y quota: {gpu: 32}"}, "ab cd "},
		"by product":            {[]string{"x quota: {gpu: 8}", "y quota: {gpu/T4: 8}"}, "a d bc"},
		"sharing a parent's":    {[]string{"org quota: {gpu: 24}", "x parent: org, quota: {gpu: 8}", "y parent: org", "z parent: org"}, "c ab ab"},
		"a queue that is quiet": {[]string{"quiet quota: {gpu: 8}"}, "b c d"},
	} {
		t.Run(name, func(t *testing.T) {
			jobs := "name,queue,submit,duration,gpus\n"
			for i, team := range []string{"x", "y", "z"} {
				for _, n := range "1234" {
					jobs += team + string(n) + "," + team + "," + trace.Seconds(100*i).String() + ",1,8\n"
				}
			}
			s := scenario(t, "name,gpus,product\na,8,H100\nb,8,H100\nc,8,H100\nd,8,T4\n", jobs, c.queues...)
			s.Policy = Static
			outcome, err := Run(t.Context(), s, func(int) {})
			if err != nil {
				t.Fatal(err)
			}
			used := make([]string, 3)
			for _, p := range outcome.Placements {
				if team := p.Job[0] - 'x'; !strings.Contains(used[team], string(p.Node)) {
					used[team] += string(p.Node)
				}
			}
			if diff := cmp.Diff(c.want, strings.Join(used, " ")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestStaticLeavesAJobLargerThanItsTeamsNodesWaiting(t *testing.T) {
	s := scenario(t, "name,gpus\na,1\nb,1\n", "name,queue,submit,duration,gpus\nwide,x,0,1,2\nfine,x,0,1,1\n", "x quota: {gpu: 1}")
	s.Policy = Static
	if got := run(t, s, "fine,0,a,0,0,1"); len(got.Stuck) != 1 || !strings.Contains(got.Stuck[0].Reason, `the nodes of queue "x" (1 GPUs)`) {
		t.Errorf("left waiting: %v", got.Stuck)
	}
}

func TestStaticKeepsTheNodesOfAQueueWithNoQuotaTogether(t *testing.T) {
	s := scenario(t, "name,gpus,rack\na,8,r1\nb,8,r1\nc,8,r2\nd,8,r2\n", "name,queue,submit,duration,pods,gpus\nx,x,0,1,2,8\ny,y,0,1,2,8\n")
	s.Policy = Static
	outcome, err := Run(t.Context(), s, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	if tight := *Measure(s, outcome).Tight; tight != 100 {
		t.Errorf("%v%% of the time was spent in one rack", tight)
	}
}

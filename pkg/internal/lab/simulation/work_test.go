package simulation

import (
	"math"
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

const twoRacks = "name,gpus,rack\na,2,x\nb,2,x\nc,2,y\nd,2,y\n"

func TestAJobOnMoreRacksThanItNeedsTakesLongerUnderEveryPolicy(t *testing.T) {
	// The T4s are in different racks, so a job that insists on them needs both.
	const nodes = "name,gpus,product,rack\na,2,T4,x\nb,2,A10,x\nc,2,T4,y\nd,2,L4,y\n"
	const header = "name,submit,duration,gpus,pods,product\n"
	for _, policy := range []Policy{Muster, Greedy, FIFO, Static} {
		measure := func(jobs string, want ...string) Figures {
			s := scenario(t, nodes, header+jobs)
			s.Policy, s.Costs.Scatter = policy, 0.15
			return run(t, s, want...)
		}
		scattered := measure("p,0,,2,1,A10\nq,0,,2,1,L4\nj,1,1000,2,2,\n", "p,0,b,0|1,0,", "q,0,d,0|1,0,", "j,0,a,0|1,1,1151", "j,1,c,0|1,1,1151")
		if *scattered.Tight != 0 || math.Abs(*scattered.MeanDelayH*hour-150) > 0.01 {
			t.Errorf("under %s, tight is %v and the delay %v h", policy, *scattered.Tight, *scattered.MeanDelayH)
		}
		measure("j,0,1000,2,2,T4\n", "j,0,a,0|1,0,1000", "j,1,c,0|1,0,1000")
	}
}

func TestSmallPodsNeedOnlyTheRacksThatWouldHoldThem(t *testing.T) {
	s := scenario(t, twoRacks, "name,submit,duration,gpus,pods\nj,0,1,1,4\nk,0,1,1,5\n")
	leaves := newLeaves(s.Fleet)
	if !leaves.scattered(&s.Jobs[0], []trace.NodeName{"a", "b", "c", "d"}) {
		t.Error("four pods that one rack would hold do not count as scattered over two")
	}
	if leaves.scattered(&s.Jobs[1], []trace.NodeName{"a", "a", "b", "c", "d"}) {
		t.Error("five pods that need two racks count as scattered")
	}
}

func TestAnElasticJobSlowsOnlyWhileItIsScattered(t *testing.T) {
	s := scenario(t, "name,gpus,product,rack\na,2,T4,x\nb,2,A10,x\nc,2,L4,y\n",
		"name,submit,duration,gpus,pods,gang-size,product\np,0,,2,1,,A10\nq,0,400,2,1,,L4\nj,1,1399,2,2,1,\n")
	s.Costs.Scatter = 0.5
	// The first pod does 1,000 s of its work beside the second, which does the other 399 s alone.
	run(t, s, "p,0,b,0|1,0,", "q,0,c,0|1,0,400", "j,0,a,0|1,1,1900", "j,1,c,0|1,400,2299")
}

func TestAnEvictionLosesTheWorkSinceTheLastSave(t *testing.T) {
	s := scenario(t, "name,gpus\na,1\n", "name,submit,duration,gpus,priority\nlow,0,5000,1,0\nfirst,2500,100,1,1\nsecond,4700,100,1,1\n")
	s.Costs.CheckpointEvery = 1800
	// The second run spends 300 s on its restart, and ends just as it saves.
	run(t, s, "low,0,a,0,0,2500", "first,0,a,0,2500,2600", "low,0,a,0,2600,4700", "second,0,a,0,4700,4800", "low,0,a,0,4800,6500")
}

func TestAFaultLosesUnsavedWorkAndLowersTheProductiveShare(t *testing.T) {
	for _, policy := range []Policy{Muster, Greedy} {
		s := scenario(t, "name,gpus\na,32\n", "name,submit,duration,gpus\nlarge,0,4000,32\n")
		s.Policy, s.Costs.CheckpointEvery = policy, 1800
		outcome, err := Run(t.Context(), s, func(int) {})
		if err != nil || Measure(s, outcome).LargeProductive != nil {
			t.Errorf("under %s, there is a productive share without faults, or the error %v", policy, err)
		}
		s.Faults = MapFaults([]trace.Fault{{Node: "a", Start: 2000, End: 2500}}, s.Fleet)
		outcome, err = Run(t.Context(), s, func(int) {})
		if err != nil {
			t.Fatal(err)
		}
		// 200 s are lost, the node is down for 500, and the restart takes 300.
		if got := *Measure(s, outcome).LargeProductive; math.Abs(got-80) > 1e-6 {
			t.Errorf("under %s, %v%% of the time was productive", policy, got)
		}
	}
}

func TestJobsThatReportTheirSavesLoseLess(t *testing.T) {
	// At 3,700 s the older job has just saved, and the younger has 1,700 s at stake.
	const jobs = "name,submit,duration,gpus,priority\nold,0,9000,1,0\nyoung,2000,9000,1,0\nurgent,3700,100,1,1\n"
	for reports, victim := range map[bool]int{false: 1, true: 0} {
		s := scenario(t, "name,gpus\na,2\n", jobs)
		s.Costs.CheckpointEvery, s.ReportSaves = 1800, reports
		outcome, err := Run(t.Context(), s, func(int) {})
		if err != nil || outcome.Results[victim].Evictions != 1 {
			t.Errorf("where reporting is %t, the results are %+v and %v", reports, outcome.Results, err)
		}
	}
}

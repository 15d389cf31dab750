package simulation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func TestAFailedGangIsRepairedAheadOfOtherWork(t *testing.T) {
	s := scenario(t, "name,gpus,product\na,1,X\nb,1,X\nc,1,Y\n", "name,submit,duration,gpus,pods,product,priority\nbrief,0,1060,1,1,Y,\ngang,0,5000,1,2,,\nurgent,1050,10,1,1,Y,\n")
	s.Faults = MapFaults([]trace.Fault{{Node: "b", Start: 1000, End: trace.Forever}}, s.Fleet)
	got := run(t, s, "brief,0,c,0,0,1060", "gang,0,a,0,0,1000", "gang,1,b,0,0,1000", "gang,0,a,0,1060,5360", "gang,1,c,0,1060,5360", "urgent,0,c,0,5360,5370")
	if got.Faults != 1 || got.Interrupted != 1 || *got.EvictionsPer100 != 0 {
		t.Errorf("the figures are %+v", got)
	}
}

func TestEveryPolicyWaitsOutOverlappingFaultsAndFeelsOneOfNoLength(t *testing.T) {
	s := scenario(t, "name,gpus\na,1\nb,1\n", "name,submit,duration,gpus,pods\ngang,50,5000,1,2\n")
	s.Faults = MapFaults([]trace.Fault{{Node: "b", Start: 1000, End: 3000}, {Node: "b", Start: 1500, End: 2000}, {Node: "a", Start: 4000, End: 4000}, {Node: "a", Start: 1e6, End: 2e6}}, s.Fleet)
	for _, s.Policy = range []Policy{Muster, Static, FIFO, Greedy} {
		got := run(t, s, "gang,0,a,0,50,1050", "gang,1,b,0,50,1050", "gang,0,a,0,3050,4050", "gang,1,b,0,3050,4050", "gang,0,a,0,4050,7650", "gang,1,b,0,4050,7650")
		if got.Faults != 3 || got.Interrupted != 1 || *got.EvictionsPer100 != 0 || got.WaitH.Max != 2000.0/3600 {
			t.Errorf("the figures of %s are %+v", s.Policy, got)
		}
	}
}

func TestAJobOfOnePodKeepsItsPlaceInLineAfterAFault(t *testing.T) {
	s := scenario(t, "name,gpus\na,1\n", "name,submit,duration,gpus\nfirst,0,500,1\nsecond,10,50,1\n")
	s.Faults = MapFaults([]trace.Fault{{Node: "a", Start: 100, End: 200}}, s.Fleet)
	run(t, s, "first,0,a,0,0,100", "first,0,a,0,200,900", "second,0,a,0,900,950")
}

func TestAnElasticJobLosesOnlyThePodThatFailed(t *testing.T) {
	s := scenario(t, "name,gpus\na,1\nb,1\n", "name,submit,duration,gpus,pods,gang-size\nelastic,0,5000,1,2,1\n")
	s.Faults = MapFaults([]trace.Fault{{Node: "b", Start: 1000, End: 2000}}, s.Fleet)
	run(t, s, "elastic,0,a,0,0,5000", "elastic,1,b,0,0,1000", "elastic,1,b,0,2000,6300")
}

func fleetOf(nodes int) *trace.Fleet {
	fleet := &trace.Fleet{}
	for i := range nodes {
		fleet.Nodes = append(fleet.Nodes, trace.NewNode(trace.NodeName(fmt.Sprint("n", i)), 8))
	}
	return fleet
}

func TestUnknownServersFailAtTheirOwnRateOnAFleetOfAnySize(t *testing.T) {
	const servers = 4000
	random := rand.New(rand.NewPCG(1, 2))
	var faults []trace.Fault
	for server := range servers {
		for rate, at := 1.5*random.ExpFloat64(), 0.0; ; {
			at += random.ExpFloat64() / rate
			if at > 1 {
				break
			}
			faults = append(faults, trace.Fault{Node: trace.NodeName(fmt.Sprint("s", server)), Start: trace.Seconds(at * 1e7), End: trace.Seconds(at*1e7 + 100)})
		}
	}
	for _, nodes := range []int{80, 4000, 10_000} {
		var count int
		starts := map[trace.Seconds]bool{}
		for _, record := range MapFaults(faults, fleetOf(nodes)).byNode {
			for _, fault := range record {
				count, starts[fault.Start] = count+1, true
			}
		}
		if ratio := float64(count*servers) / float64(nodes*len(faults)); math.Abs(ratio-1) > 0.15 || len(starts) != count {
			t.Errorf("%d nodes fail at %.2f times the rate, %d times at %d moments", nodes, ratio, count, len(starts))
		}
	}
}

func TestAFewUnknownServersGetANodeEachThatNoFaultNames(t *testing.T) {
	got := MapFaults([]trace.Fault{{Node: "n2", Start: 1}, {Node: "x", Start: 2}, {Node: "y", Start: 3}}, fleetOf(7)).byNode
	if len(got) != 3 || len(got["n2"]) != 1 || got["n2"][0].Start != 1 {
		t.Errorf("the faults are %v", got)
	}
}

func TestGangsOfEveryFormOutliveFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		jobs := "name,submit,duration,queue,gpus,pods,gang-size,checkpoint-timeout,gang\n"
		for i := range rapid.IntRange(1, 8).Draw(t, "gangs") {
			cells := fmt.Sprintf("%d,%d,%s", rapid.IntRange(0, 500).Draw(t, "submit"), rapid.IntRange(1, 2000).Draw(t, "duration"), rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"))
			form := rapid.SampledFrom([]string{"0.5,1,,", "0.5,3,,", "1,4,2,", "2,2,,60", "1,2,,"}).Draw(t, "form")
			jobs += fmt.Sprintf("j%d,%s,%s,g%[1]d\n", i, cells, form)
			if form == "1,2,," {
				jobs += fmt.Sprintf("leader%d,%s,2,1,,,g%[1]d\n", i, cells)
			}
		}
		s := scenario(t, "name,gpus,devices\nn0,2,shared\nn1,2,shared\nn2,2,shared\n", jobs, "a quota: {gpu: 4}")
		s.Faults = MapFaults(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) trace.Fault {
			start := trace.Seconds(rapid.IntRange(0, 30).Draw(t, "start") * 50)
			return trace.Fault{Node: s.Fleet.Nodes[rapid.IntRange(0, 2).Draw(t, "node")].Name, Start: start, End: start + rapid.SampledFrom([]trace.Seconds{0, 50, 1e6}).Draw(t, "length")}
		}), 1, 6).Draw(t, "faults"), s.Fleet)
		outcome, err := Run(t.Context(), s, func(int) {})
		if err != nil {
			t.Fatal(err)
		}
		if got := Measure(s, outcome); got.Finished != len(s.Jobs) {
			t.Fatalf("of\n%s%d finished, and these are left waiting: %v", jobs, got.Finished, got.Stuck)
		}
	})
}

package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// tester is what *testing.T and *rapid.T have in common.
type tester interface {
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

func scenario(t tester, nodes, jobs string, queues ...string) Scenario {
	fleet, err := trace.ReadNodes("nodes", strings.NewReader(nodes))
	if err != nil {
		t.Fatal(err)
	}
	workload, err := trace.ReadJobs("jobs", strings.NewReader(jobs), fleet)
	if err != nil {
		t.Fatal(err)
	}
	var documents string
	for _, queue := range queues {
		name, spec, _ := strings.Cut(queue, " ")
		documents += fmt.Sprintf("---\n{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %q}, spec: {%s}}\n", name, spec)
	}
	s := Scenario{Fleet: fleet, Jobs: workload.Jobs, Costs: Costs{Restart: 300}}
	s.Queues, err = trace.ReadQueues("queues", strings.NewReader(documents+"\n# end\n"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func run(t *testing.T, s Scenario, want ...string) Figures {
	t.Helper()
	outcome, err := Run(t.Context(), s, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := trace.WritePlacements(&table, outcome.Placements); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, strings.Fields(table.String())[1:]); diff != "" {
		t.Errorf("the placements differ:\n%s", diff)
	}
	return Measure(s, outcome)
}

func TestAnEvictedJobKeepsItsProgressAndPaysToRestart(t *testing.T) {
	s := scenario(t, "name,gpus,rack\na,1,x\nb,1,y\n", "name,queue,submit,duration,gpus,pods\nlent,borrower,1000,3600,1,2\nown,lender,1600,1200,1,1\n", "lender quota: {gpu: 2}")
	got := run(t, s, "lent,0,a,0,1000,1600", "lent,1,b,0,1000,1600", "own,0,a,0,1600,2800", "lent,0,a,0,2800,6100", "lent,1,b,0,2800,6100")
	want := Figures{
		Nodes: 2, GPUs: 2, Jobs: 2, Finished: 2, Stuck: []Stuck{},
		PeakAllocation: new(100.0), Goodput: new(100 * 8400.0 / 10200), Tight: new(100.0), EvictionsPer100: new(50.0),
		MeanDelayH: new(750.0 / 3600), TeamDelayH: map[string]float64{"borrower": 1500.0 / 3600, "lender": 0},
		TeamFinished: map[string]int{"borrower": 1, "lender": 1}, TeamStuck: map[string]int{"borrower": 0, "lender": 0},
		WaitH: &Percentiles{0, 1.0 / 3, 1.0 / 3, 1.0 / 3, 1.0 / 3},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestAJobThatCanNeverFitIsReportedAndTheRunGoesOn(t *testing.T) {
	s := scenario(t, "name,gpus,product\na,2,T4\nb,2,A10\n", "name,submit,duration,gpus,pods,product\nhuge,0,9,2,3,\nodd,0,9,1,1,V100\nfine,5,9,1,1,A10\nserver,5,,1,1,T4\n")
	got := run(t, s, "fine,0,b,0,5,14", "server,0,a,0,5,")
	if got.Finished != 1 || got.Running != 1 || len(got.Stuck) != 2 ||
		!strings.Contains(got.Stuck[0].Reason, "needs 6 GPUs (3 × 2)") || !strings.Contains(got.Stuck[1].Reason, "had another product") {
		t.Errorf("the figures are %+v", got)
	}
}

func TestSharesFillAGPUAndWhatDoesNotFitIsDropped(t *testing.T) {
	s := scenario(t, "name,gpus\na,2\n", "name,submit,duration,gpus\nhalf,0,,0.5\nwhole,1,,1\nbig,2,,0.6\nrest,3,,0.5\n")
	s.Drop = true
	if s.Fleet.DefaultDevices(hardware.Shared) != nil {
		t.Fatal("the devices cannot be shared")
	}
	if got := run(t, s, "half,0,a,0,0,", "whole,0,a,1,1,", "rest,0,a,0,3,"); got.Dropped != 1 || *got.PeakAllocation != 100 {
		t.Errorf("the figures are %+v", got)
	}
}

func TestAQueueThatCannotBeReadIsNamed(t *testing.T) {
	_, err := Run(t.Context(), scenario(t, "name\na\n", "name,submit,duration,gpus\nj,0,1,1\n", "q quota: {gpus: 1}"), func(int) {})
	if !strings.HasPrefix(fmt.Sprint(err), `queues, document 1: quota names "gpus"`) {
		t.Errorf("the error is %v", err)
	}
}

func TestALikeJobGetsThePodThatReadingItWouldGive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		jobs := "name,submit,duration,gpus,pods,cpu,product,priority,queue,gang,gang-size,runtime\n"
		for i := range 12 {
			jobs += fmt.Sprintf("Job %d,0,%d,%s\n", i, i, rapid.SampledFrom([]string{
				"1,1,,,,,,,", "1,2,,,,,,,", "0.5,1,,,,,,,", "1,1,2,,,,,,", "1,1,,T4,,,,,", "1,1,,,5,,,,", "1,1,,,,q,,,", "1,1,,,,,g,,", "1,2,,,,,,1,", "1,1,,,,,,,60",
			}).Draw(t, "kind"))
		}
		m := newModels(scenario(t, "name,gpus,product,devices\na,8,T4,shared\n", jobs))
		for i := range m.jobs {
			if got, want := m.model(i), *m.read(i); !reflect.DeepEqual(got, want) {
				t.Fatalf("job %d has\n%+v, and not\n%+v", i, got, want)
			}
		}
	})
}

func TestEveryJobDoesAllItsWorkOnSoundGPUsOfItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		jobs := "name,queue,submit,duration,gpus,pods,priority,checkpoint-timeout,runtime\n"
		// Few kinds of job, and many of them, so that lines grow long.
		for i := range rapid.IntRange(1, 120).Draw(t, "jobs") {
			duration := rapid.SampledFrom([]int{1, 400, 5000}).Draw(t, "duration")
			jobs += fmt.Sprintf("j%d,%s,%d,%d,%s,%s\n", i, rapid.SampledFrom([]string{"a", "a", "b", "c"}).Draw(t, "queue"), rapid.IntRange(0, 3000).Draw(t, "submit"), duration,
				rapid.SampledFrom([]string{"1,1", "4,1", "4,1", "4,2", "2,3"}).Draw(t, "shape"), rapid.SampledFrom([]string{"0,,", "0,,", "0,,", "1,,", "0,60,", "0,,5000"}).Draw(t, "terms"))
		}
		s := scenario(t, "name,gpus,rack\na,4,x\nb,4,x\nc,4,y\n", jobs, "a quota: {gpu: 4}", "b quota: {gpu: 8}, limit: {gpu: 8}")
		s.Policy = rapid.SampledFrom([]Policy{Muster, Muster, Muster, FIFO, Greedy}).Draw(t, "policy")
		s.Costs.CheckpointEvery = rapid.SampledFrom([]trace.Seconds{0, 333.3}).Draw(t, "checkpointEvery")
		s.Costs.Scatter = rapid.SampledFrom([]float64{0, 0.15}).Draw(t, "scatter")
		if rapid.Bool().Draw(t, "faulty") {
			s.Faults = MapFaults(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) trace.Fault {
				// The half second keeps faults off the moments at which most jobs start.
				start := trace.Seconds(rapid.IntRange(0, 8000).Draw(t, "start")) + 0.5
				return trace.Fault{Node: rapid.SampledFrom([]trace.NodeName{"a", "b", "c"}).Draw(t, "node"), Start: start, End: start + rapid.SampledFrom([]trace.Seconds{0, 20, 3000}).Draw(t, "length")}
			}), 1, 6).Draw(t, "faults"), s.Fleet)
		}
		outcome, err := Run(t.Context(), s, func(int) {})
		if err != nil {
			t.Fatal(err)
		}
		for i, job := range s.Jobs {
			runs := slices.DeleteFunc(slices.Clone(outcome.Placements), func(p trace.Placement) bool { return p.Job != job.Name })
			var done, overhead trace.Seconds
			for pods := range slices.Chunk(runs, job.Pods) {
				if slices.ContainsFunc(pods, func(p trace.Placement) bool {
					return p.Start != pods[0].Start || p.End != pods[0].End || p.Start < job.Submit || len(p.GPUs) != job.GPUs.Devices()
				}) {
					t.Fatalf("%s runs as %v", job.Name, pods)
				}
				// Rack x would hold any of the jobs, and c is the only node outside it.
				pace, onC := trace.Seconds(1), func(p trace.Placement) bool { return p.Node == "c" }
				if slices.ContainsFunc(pods, onC) && slices.ContainsFunc(pods, func(p trace.Placement) bool { return !onC(p) }) {
					pace += trace.Seconds(s.Costs.Scatter)
				}
				done, overhead = s.Costs.saved(done)+max(0, pods[0].End-pods[0].Start-overhead)/pace, s.Costs.Restart
			}
			if done < job.Duration-0.01 || done > job.Duration+0.01 || len(runs) != job.Pods*(1+outcome.Results[i].Evictions+outcome.Results[i].Interruptions) {
				t.Fatalf("%s did %v of its %v seconds, in %v: %+v", job.Name, done, job.Duration, runs, outcome.Results[i])
			}
		}
		for i, a := range outcome.Placements {
			for _, fault := range s.Faults.byNode[a.Node] {
				if origin := s.Jobs[0].Submit; a.Start < origin+fault.End && origin+fault.Start < a.End {
					t.Fatalf("%v runs through %v", a, fault)
				}
			}
			for _, b := range outcome.Placements[:i] {
				if a.Node == b.Node && a.Start < min(a.End, b.End) && slices.ContainsFunc(a.GPUs, func(gpu int) bool { return slices.Contains(b.GPUs, gpu) }) {
					t.Fatalf("%v and %v overlap", a, b)
				}
			}
		}
	})
}

package simulation

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// bursts has two queues submit sweeps in turn, each larger than the cluster.
func bursts(t *testing.T) Scenario {
	random := rand.New(rand.NewPCG(1, 1))
	var jobs strings.Builder
	jobs.WriteString("name,queue,user,submit,duration,gpus\n")
	for burst := range 12 {
		for i := range 10 + random.IntN(30) {
			fmt.Fprintf(&jobs, "j%d-%d,q%d,u%d,%d,%d,4\n", burst, i, burst%2, burst%3, burst*30_000+i*60, 3000+random.IntN(1200))
		}
	}
	s := scenario(t, "name,gpus,product\na,8,H100\nb,8,H100\n", jobs.String(), "q0 quota: {gpu: 8}", "q1 quota: {gpu: 8}")
	s.EstimateEvery = 5
	return s
}

func outcomeOf(t *testing.T, s Scenario) *Outcome {
	t.Helper()
	outcome, err := Run(t.Context(), s, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func TestEstimatesBeatThePlainGuessAndChangeNoDecision(t *testing.T) {
	for name, devices := range map[string]hardware.Mode{"a device plugin": hardware.Plugin, "DRA": hardware.Shared} {
		s := bursts(t)
		if err := s.Fleet.DefaultDevices(devices); err != nil {
			t.Fatal(err)
		}
		outcome := outcomeOf(t, s)
		a := Measure(s, outcome).Estimates
		// Nothing has ended when the first burst comes.
		if a.Sampled != (a.Waited+2)/5 || a.Unknown == 0 || a.Unknown > 8 || *a.ByP90 < 85 || *a.ErrorRatio > 0.3 {
			t.Errorf("with %s, the accuracy is %+v, with %.0f%% by the 90th percentile and a ratio of %.2f", name, a, *a.ByP90, *a.ErrorRatio)
		}
		s.EstimateEvery = 0
		if plain := outcomeOf(t, s); !reflect.DeepEqual(plain.Placements, outcome.Placements) || Measure(s, plain).Estimates != nil {
			t.Errorf("with %s, a run without estimates differs", name)
		}
	}
}

func TestAnEstimateKnowsNothingOfTheFuture(t *testing.T) {
	s := bursts(t)
	whole := outcomeOf(t, s)
	middle := whole.estimates[len(whole.estimates)/2]
	s.Jobs = s.Jobs[:middle.job+1]
	for i := range s.Jobs {
		if whole.Results[i].End > s.Jobs[middle.job].Submit {
			s.Jobs[i].Duration += trace.Seconds(100 * hour)
		}
	}
	if cut := outcomeOf(t, s).estimates; !middle.known || !reflect.DeepEqual(cut, whole.estimates[:len(whole.estimates)/2+1]) {
		t.Errorf("with another future, the estimates are %+v, and the last should be %+v", cut, middle)
	}
}

func TestUsersTakeTurns(t *testing.T) {
	s := scenario(t, "name,gpus\na,1\n", "name,user,submit,duration,gpus\nfirst,ann,0,10,1\nsecond,ann,1,10,1\nother,bo,2,10,1\n")
	run(t, s, "first,0,a,0,0,10", "other,0,a,0,10,20", "second,0,a,0,20,30")
}

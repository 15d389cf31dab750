package estimate

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

type waits = map[string]time.Duration

const hour = time.Hour

func TestThereIsNoEstimateWithoutGround(t *testing.T) {
	r := newRig(t, 1)
	r.submit(job{name: "a-running", gpus: 8, takes: hour}, job{name: "next", gpus: 8, takes: hour})
	r.expect(0, waits{"next": unknown})

	r.pass(2 * hour)
	r.teach(job{gpus: 8, takes: hour})
	r.queue("paused", "hold: true")
	r.submit(job{name: "b-running", gpus: 8}, job{name: "held", gpus: 8}, job{name: "huge", pods: 2, gpus: 8}, job{name: "paused", gpus: 8, keys: "queue: paused"})
	r.pass(time.Minute)
	r.expect(0.2, waits{"held": hour, "huge": unknown, "paused": unknown})
	if r.objects["held"].Status.ExpectedStart == nil {
		t.Fatal("the estimate is not published")
	}
	r.Send(event.GangEdited{Name: types.NamespacedName{Namespace: "team", Name: "held"}, Generation: 2, Spec: v1alpha1.GangSpec{Hold: true}})
	r.pass(2 * time.Second)
	if start := r.objects["held"].Status.ExpectedStart; start != nil {
		t.Errorf("a held gang still shows %v", start)
	}
	r.expect(0, waits{"held": unknown})
}

func TestAWaitThatARunCannotSeeHasNoEstimate(t *testing.T) {
	r := newRig(t, 1)
	r.queue("default", "maxPriority: 1")
	r.Send(event.DisruptionBudgetSet{Namespace: "team", Name: "all", Selector: labels.Everything()})
	r.submit(job{name: "a", gpus: 8, keys: "runtime: 5h"})
	r.submit(job{name: "urgent", gpus: 8})
	r.pass(time.Second)
	r.Send(event.GangEdited{Name: types.NamespacedName{Namespace: "team", Name: "urgent"}, Generation: 2, Spec: v1alpha1.GangSpec{Priority: new(int32(1))}})
	r.pass(5 * time.Minute)
	if !r.started["urgent"].IsZero() {
		t.Fatal("the disruption budget has not kept it waiting")
	}
	r.expect(0, waits{"urgent": unknown})
}

func TestRunTimesAreLearnedForEachUserAndGoByAge(t *testing.T) {
	r := newRig(t, 1)
	for range 4 {
		r.teach(job{gpus: 8, keys: "user: quick", takes: hour})
		r.teach(job{gpus: 8, keys: "user: slow", takes: 10 * hour})
	}
	r.pass(3 * day) // So that no more such jobs are expected.
	r.submit(job{name: "running", gpus: 8, keys: "user: slow"})
	r.pass(6 * hour)
	r.submit(job{name: "a", gpus: 8, keys: "user: quick"}, job{name: "b", gpus: 8, keys: "user: quick"})
	r.expect(0.25, waits{"a": 4 * hour, "b": 5 * hour})
}

func TestANewLeaderRelearnsFromGangObjects(t *testing.T) {
	for name, owner := range map[string]string{"jobs": "", "a sweep": "sweep"} {
		t.Run(name, func(t *testing.T) {
			old := newRig(t, 1)
			old.teach(job{owner: owner, gpus: 1, takes: 3 * hour})
			old.pass(time.Minute)
			r := newRig(t, 1)
			r.pass(30 * day)
			r.estimator.Relearn(slices.Collect(maps.Values(old.objects)), r.Now())
			r.submit(job{name: "a", gpus: 8}, job{name: "b", gpus: 8})
			r.expect(0.2, waits{"b": 3 * hour})
		})
	}
}

// In these, limits and declared run times leave nothing to learn, so the estimate is exact.
func TestAForwardRunKeepsWhatPeopleHaveDecided(t *testing.T) {
	const anHour = "time-limit: 1h"
	for name, play := range map[string]func(*rig){
		"what is left of a queue's time limit": func(r *rig) {
			r.queue("default", "defaultTimeLimit: 3h")
			r.submit(job{name: "a", gpus: 8}, job{name: "b", gpus: 8, keys: "runtime: 30m"}, job{name: "c", gpus: 8})
			r.pass(hour)
			r.expect(0, waits{"b": 2 * hour, "c": 150 * time.Minute})
		},
		"the priority that counts": func(r *rig) {
			r.submit(job{name: "a", gpus: 8, keys: anHour}, job{name: "b", gpus: 8, keys: anHour}, job{name: "c", gpus: 8, keys: anHour})
			r.pass(time.Second)
			r.Send(event.GangEdited{Name: types.NamespacedName{Namespace: "team", Name: "b"}, Generation: 2, Spec: v1alpha1.GangSpec{Priority: new(int32(-1))}})
			r.expect(0, waits{"c": hour, "b": 2 * hour})
		},
		"a raised priority that may evict nobody": func(r *rig) {
			r.submit(job{name: "a", gpus: 8, keys: anHour}, job{name: "b", gpus: 8, keys: anHour}, job{name: "c", gpus: 8, keys: anHour})
			r.pass(time.Second)
			r.Send(event.GangEdited{Name: types.NamespacedName{Namespace: "team", Name: "c"}, Generation: 2, Spec: v1alpha1.GangSpec{Priority: new(int32(1))}})
			r.expect(0, waits{"c": hour, "b": 2 * hour})
		},
		"the users' recent use": func(r *rig) {
			r.submit(job{name: "before", gpus: 8, keys: "user: heavy", takes: 5 * hour})
			r.pass(5 * hour)
			r.submit(job{name: "a", gpus: 8, keys: anHour})
			r.submit(job{name: "b", gpus: 8, keys: anHour + ", user: heavy"}, job{name: "c", gpus: 8, keys: anHour + ", user: light"})
			r.expect(0, waits{"c": hour, "b": 2 * hour})
		},
		"a spent budget": func(r *rig) {
			r.queue("spent", "quota: {gpu: 8}, budget: {gpuHours: 8, period: Month}")
			r.submit(job{name: "before", gpus: 8, keys: "queue: spent", takes: 2 * hour})
			r.pass(2 * hour)
			r.submit(job{name: "a", gpus: 8, keys: anHour}, job{name: "b", gpus: 8, keys: anHour + ", queue: spent"})
			r.expect(0, waits{"b": hour})
		},
		"a booking": func(r *rig) {
			r.queue("booker", "")
			r.submit(job{name: "a", gpus: 8, keys: "runtime: 20h"})
			r.submit(job{name: "b", gpus: 8, keys: "queue: booker"})
			spec := v1alpha1.BookingSpec{Queue: "booker", Pods: 1, GPUs: 8, Start: metav1.NewTime(epoch.Add(5 * hour)), Duration: metav1.Duration{Duration: hour}}
			r.Send(event.BookingSet{Booking: &v1alpha1.Booking{ObjectMeta: metav1.ObjectMeta{Name: "deadline", Generation: 1}, Spec: spec}})
			r.expect(0, waits{"b": 5 * hour})
		},
		"room that is reserved": func(r *rig) {
			r.queue("other", "")
			r.submit(job{name: "a", gpus: 4, keys: "runtime: 2h"}, job{name: "big", gpus: 8, keys: anHour})
			r.pass(hour)
			r.queue("default", "quota: {gpu: 8}")
			r.submit(job{name: "small", gpus: 4, keys: "queue: other"})
			r.expect(0, waits{"big": hour, "small": 2 * hour})
		},
		"paused evictions": func(r *rig) {
			r.queue("owner", "quota: {gpu: 8}")
			r.Send(event.Paused(true))
			r.submit(job{name: "a", gpus: 8, keys: "runtime: 2h"})
			r.submit(job{name: "b", gpus: 8, keys: "queue: owner"})
			r.expect(0, waits{"b": 2 * hour})
		},
		"the nodes that a pod selects": func(r *rig) {
			r.Send(event.NodeSet{Name: "n1", Allocatable: capacity.Resources{"pods": 110, "nvidia.com/gpu": 8}})
			r.estimator = New(func(*workload.Pod) func(*event.NodeSet) bool {
				return func(node *event.NodeSet) bool { return node.Name == r.pods["long/0"].Node }
			})
			r.submit(job{name: "long", gpus: 8, keys: "runtime: 4h"}, job{name: "short", gpus: 8, keys: anHour})
			r.submit(job{name: "picky", gpus: 8})
			r.expect(0, waits{"picky": 4 * hour})
		},
	} {
		t.Run(name, func(t *testing.T) { play(newRig(t, 1)) })
	}
}

func TestWorkThatComesEveryDayIsExpected(t *testing.T) {
	r := newRig(t, 1)
	r.queue("owner", "quota: {gpu: 8}")
	for i := range 3 {
		r.pass(12 * hour)
		r.submit(job{name: fmt.Sprint("daily", i), gpus: 8, keys: "queue: owner, runtime: 6h", takes: 6 * hour})
		r.pass(12 * hour)
	}
	r.submit(job{name: "a", gpus: 8, keys: "runtime: 15h"}, job{name: "b", gpus: 8})
	if waits, _ := r.publish(0); waits["b"] < 16*hour {
		t.Errorf("b is to wait only %s, though the owner will take its GPUs back at noon", waits["b"])
	}
}

func TestAnEvictedJobIsOneJob(t *testing.T) {
	for pods := 1; pods <= 2; pods++ {
		r := newRig(t, pods)
		r.queue("owner", "quota: {gpu: 100%}")
		r.submit(job{name: "lent", pods: pods, gpus: 8, takes: 2 * hour})
		r.pass(hour)
		r.submit(job{name: "own", gpus: 8, keys: "queue: owner", takes: 5 * hour})
		r.pass(10 * hour)
		ended := r.engine.Snapshot().Ended
		if len(ended) != 2 || ended[0].Ran != 3*hour || !ended[0].Started.Equal(epoch) || ended[1].Ran != 5*hour {
			t.Errorf("with %d pods, the jobs that ended are %+v", pods, ended)
		}
	}
}

func TestASweepShowsItsNextStartAndWritesAreFew(t *testing.T) {
	r := newRig(t, 1)
	r.queue("other", "")
	for i := range 30 {
		r.submit(job{name: fmt.Sprintf("a%02d", i), owner: "sweep", gpus: 8, keys: "runtime: 1h"})
	}
	for i := range 30 {
		r.submit(job{name: fmt.Sprintf("b%02d", i), gpus: 8, keys: "runtime: 1h"})
	}
	r.submit(job{name: "z", gpus: 8, keys: "runtime: 1h, queue: other"})
	r.pass(time.Second)
	waits, _ := r.publish(2)
	if start := r.objects["sweep"].Status.ExpectedStart; start == nil || start.Median.Sub(epoch.Add(waits["a01"])).Abs() > 5*time.Second {
		t.Errorf("the sweep shows %v, and its next pod waits %s", start, waits["a01"])
	}
	if r.objects["z"].Status.ExpectedStart == nil {
		t.Error("one queue's backlog has kept another's estimate from being written")
	}
	for _, want := range []int{20, 10, 0} {
		r.pass(time.Minute)
		if _, changes := r.publish(20); changes != want {
			t.Errorf("a round has made %d changes, and not %d", changes, want)
		}
	}
}

func TestALongBacklogIsThinnedAndKeepsItsLength(t *testing.T) {
	r := newRig(t, 1)
	jobs := make([]job, 1600)
	for i := range jobs {
		jobs[i] = job{name: fmt.Sprintf("j%04d", i), gpus: 1, keys: "runtime: 5m"}
	}
	r.submit(jobs...)
	r.expect(0.03, waits{"j0100": hour, "j0800": 500 * time.Minute, "j1599": 995 * time.Minute})

	thinned, taken := thinning{exact: mostExact}, 0
	for covered := 0; covered < 1_000_000; taken++ {
		covered += thinned.take(1)
	}
	if taken > 12*mostExact {
		t.Errorf("a run takes %d of a million jobs", taken)
	}
}

func randomJobs(t *rapid.T, r *rig, keysOf func(takes time.Duration) string) {
	for i := range rapid.IntRange(3, 25).Draw(t, "jobs") {
		takes := time.Duration(rapid.IntRange(1, 200).Draw(t, "minutes")) * time.Minute
		size := rapid.SampledFrom([]job{{gpus: 1}, {gpus: 4}, {gpus: 8}, {pods: 2, gpus: 8}}).Draw(t, "size")
		r.submit(job{name: fmt.Sprint("j", i), pods: size.pods, gpus: size.gpus, takes: takes, keys: keysOf(takes)})
		r.pass(time.Duration(rapid.IntRange(1, 600).Draw(t, "seconds")) * time.Second)
	}
}

// Whole nodes and one user leave no tie that a new engine could break in another way. Of two users it might choose the other:
// it works out their recent use afresh, where the old one goes by what that was when they last started or ended something.
func TestWithTrueRunTimesTheEstimateIsWhatHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, rapid.IntRange(1, 3).Draw(t, "nodes"))
		for i := range rapid.IntRange(4, 12).Draw(t, "jobs") {
			takes := time.Duration(rapid.IntRange(10, 100).Draw(t, "minutes")) * time.Minute
			r.submit(job{name: fmt.Sprint("j", i), gpus: 8, takes: takes, keys: rapid.SampledFrom([]string{"runtime: ", "time-limit: "}).Draw(t, "key") + takes.String()})
			r.pass(7 * time.Second)
		}
		s := r.engine.Snapshot()
		starts := r.estimator.Estimate(t.Context(), s, all)
		r.pass(2 * day)
		for _, w := range s.Waiting {
			if got := starts[w.ID].Median.Time; !got.Equal(r.started[w.ID.Name]) {
				t.Fatalf("%s was to start at %s, and started at %s", w.ID, got, r.started[w.ID.Name])
			}
		}
	})
}

func TestEstimatesAreOrderedAndRepeatable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 2)
		r.queue("a", "quota: {gpu: 8}")
		r.queue("b", "quota: {gpu: 8}, perUserLimit: {gpu: 8}")
		r.teach(job{gpus: 4, takes: hour})
		randomJobs(t, r, func(takes time.Duration) string {
			return rapid.SampledFrom([]string{"queue: a", "queue: b, user: x", "queue: b", "time-limit: 1h", "runtime: " + takes.String(), "checkpoint-timeout: 5m"}).Draw(t, "keys")
		})
		s := r.engine.Snapshot()
		starts := New(nil).Estimate(t.Context(), s, all)
		slices.Reverse(s.Waiting)
		slices.Reverse(s.Running)
		slices.Reverse(s.Nodes)
		if again := New(nil).Estimate(t.Context(), s, all); !reflect.DeepEqual(starts, again) {
			t.Fatalf("one snapshot has given both %v and %v", starts, again)
		}
		for id, start := range starts {
			if start.Median.Time.Before(s.Now) || !start.P90.IsZero() && start.P90.Before(&start.Median) {
				t.Fatalf("at %s, %s has %v", s.Now, id, start)
			}
		}
		// The simulator's figures hold for the scheduler only if it makes no difference how many are wanted.
		for _, w := range s.Waiting[:min(1, len(s.Waiting))] {
			if alone := New(nil).Estimate(t.Context(), s, func(job *journal.Job) bool { return job == w.Job }); alone[w.ID] != starts[w.ID] {
				t.Fatalf("%s has %v alone, and %v with the others", w.ID, alone[w.ID], starts[w.ID])
			}
		}
	})
}

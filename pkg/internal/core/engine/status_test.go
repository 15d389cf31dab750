package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/status"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// gangStatus lets the object catch up first.
func (w *world) gangStatus(name string) v1alpha1.GangStatus {
	w.run(publishedWithin)
	return w.published[types.NamespacedName{Namespace: "team", Name: name}]
}

// expectGang takes the phase, the reason if there is one, and then how each attempt has ended, with "-" for one that goes on.
func (w *world) expectGang(name, want string) {
	w.t.Helper()
	s := w.gangStatus(name)
	var ends []string
	for _, attempt := range s.Attempts {
		if attempt.End.IsZero() {
			attempt.Ended = "-"
		}
		ends = append(ends, string(attempt.Ended))
	}
	if got := strings.Join(strings.Fields(fmt.Sprint(s.Phase, " ", s.Reason, " ", ends)), " "); got != want {
		w.t.Fatalf("Gang %s is %q, want %q", name, got, want)
	}
}

// runContainers plays the kubelets of a gang's bound pods.
func (w *world) runContainers(gang string) {
	w.run(0)
	for _, pod := range w.members(gang) {
		if holdsNode(pod) {
			pod.Status.Phase = corev1.PodRunning
			w.announce(pod)
		}
	}
}

func (w *world) gangNames() (names []string) {
	w.run(publishedWithin)
	for name := range w.published {
		names = append(names, name.Name)
	}
	slices.Sort(names)
	return names
}

func TestAGangObjectFollowsAJobToItsEnd(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.occupy(8, "n0")
	w.submit(job("j", 1, 8).size(2))
	w.expectGang("j", "Incomplete MissingPods []")
	if s := w.gangStatus("j"); s.GPUs.Pending != 8 || s.Demand != (v1alpha1.GangDemand{}) || s.Pods.Minimum != 2 {
		t.Fatalf("an incomplete gang has %+v, %+v and %+v", s.GPUs, s.Demand, s.Pods)
	}
	w.submit(job("j", 1, 8).size(2).from(1))
	w.expectGang("j", "Queued NotEnoughGPUs []")
	if waiting := w.gangStatus("j").Waiting; waiting.Needed != "16" || waiting.Free != "8" || waiting.Message != w.why["j"].Message {
		t.Fatalf("it waits with %+v, and its pods say %q", waiting, w.why["j"].Message)
	}
	w.remove("on-n0")
	w.expectGang("j", "Starting [-]")
	w.runContainers("j")
	w.expectGang("j", "Running [-]")
	w.succeed("j-0")
	w.expectGang("j", "Running [-]")
	w.succeed("j-1")
	w.expectGang("j", "Succeeded [Succeeded]")
	if s := w.gangStatus("j"); s.GPUs.Total != 16 || s.Pods.Succeeded != 2 || s.Queue != "default" {
		t.Fatalf("what is left of it is %+v", s)
	}
}

func TestAnEvictionIsOnRecordLongAfterItsPods(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("night", 2, 8).with(keys.CheckpointTimeout, "1m"))
	w.submit(job("urgent", 2, 8).priority(9))
	w.expectGang("night", "Evicting Preempted [-]")
	w.expectGang("urgent", "Preempting WaitingForVictims []")
	w.run(time.Minute)
	w.expectGang("urgent", "Starting [-]")
	w.run(status.KeepFor - time.Hour)
	w.crash()
	w.expectGang("night", "Failed Preempted [Preempted]")
	s := w.gangStatus("night")
	if len(s.Evictions) != 1 || s.Evictions[0].For != "team/urgent" || s.Evictions[0].Count != 2 || !slices.Equal(s.Evictions[0].Nodes, []string{"n0", "n1"}) {
		t.Fatalf("its evictions are %+v", s.Evictions)
	}
	w.run(time.Hour)
	if names := w.gangNames(); !slices.Equal(names, []string{"urgent"}) {
		t.Fatalf("after a week there are %v", names)
	}
}

func TestAttemptsAreCountedAndTheLastOnesKept(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.recreates, w.ownersLive = true, true
	w.submit(job("j", 1, 8).ownedBy("job"))
	for i := range 12 {
		w.run(time.Minute)
		urgent := job(fmt.Sprint("urgent", i), 1, 8).priority(9)
		w.submit(urgent)
		w.run(time.Minute)
		w.remove(urgent.name + "-0")
		if i == 5 {
			w.publishAndCrash()
		}
	}
	w.expectGang("j", "Starting ["+strings.Repeat("Preempted ", 9)+"-]")
	if s := w.gangStatus("j"); s.Totals.Attempts != 13 || s.Totals.Evictions != 12 || s.Evictions[9].For != "team/urgent11" {
		t.Fatalf("it has %+v, and was last evicted for %s", s.Totals, s.Evictions[9].For)
	}
}

func TestAnAttemptHasItsOwnGPUsBeforeItsBindsAreConfirmed(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	expectWhileBinding := func(want ...float64) {
		t.Helper()
		w.step() // The gang is placed.
		w.step() // Its record takes that in.
		w.now = w.now.Add(publishedWithin)
		w.step()
		var got []float64
		for _, attempt := range w.published[types.NamespacedName{Namespace: "team", Name: "j"}].Attempts {
			got = append(got, attempt.GPUs)
		}
		if len(w.binds) != 1 || !slices.Equal(got, want) {
			t.Errorf("with %d binds to make, its attempts have %v GPUs, want 1 bind and %v", len(w.binds), got, want)
		}
	}
	w.createPods(job("j", 1, 8).size(1).ownedBy("job"))
	expectWhileBinding(8)

	w.submit(job("j", 1, 4).size(1).ownedBy("job").from(1))
	w.remove("j-0")
	w.occupy(8, "n0")
	w.run(time.Minute)
	w.remove("on-n0")
	expectWhileBinding(8, 4)
}

func TestAGangWithNoPodsEndsWhenItsWorkloadDoes(t *testing.T) {
	for outcome, want := range map[v1alpha1.GangPhase]string{
		v1alpha1.GangSucceeded: "Succeeded [Succeeded]", v1alpha1.GangFailed: "Failed Failed [Failed]", "": "Failed Deleted [Deleted]",
		v1alpha1.GangSuspended: "Suspended [Suspended]",
	} {
		w := newWorld(t).fleet(1, 1, 1)
		w.submit(job("j", 2, 4).ownedBy("job"))
		w.remove("j-0", "j-1")
		w.run(time.Minute)
		w.expectGang("j", "Incomplete AwaitingNewPods [Deleted]")
		w.outcomes["job"] = outcome
		w.run(time.Minute)
		w.expectGang("j", want)
	}
}

// suspend is what a controller does when its workload, whose UID is job, is suspended.
func (w *world) suspend(pods ...string) {
	w.outcomes["job"] = v1alpha1.GangSuspended
	w.remove(pods...)
	w.run(time.Minute)
}

func (w *world) editWorkload() {
	w.events = append(w.events, event.WorkloadEdited{UID: "job"})
	w.run(10 * time.Second)
}

func TestASuspendedGangBeginsAgainUnderAnyLeader(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 2, 4).ownedBy("job"))
	w.suspend("j-0", "j-1")
	w.publishAndCrash()
	w.run(time.Hour)
	w.expectGang("j", "Suspended [Suspended]")
	delete(w.outcomes, "job")
	w.submit(job("j", 2, 4).ownedBy("job"))
	w.expectGang("j", "Starting [Suspended -]")
}

func TestASuspendedGangEndsWhenItsWorkloadIsDeleted(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 2, 4).ownedBy("job"))
	w.suspend("j-0", "j-1")
	w.publishAndCrash()
	w.run(time.Hour)
	w.outcomes["job"] = ""
	w.editWorkload()
	w.expectGang("j", "Failed Deleted [Suspended]")
}

func TestASuspendedGangThatWasDeletedWhileNobodyLedIsClosed(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 2, 4).ownedBy("job"))
	w.suspend("j-0", "j-1")
	w.outcomes["job"] = ""
	w.crash()
	w.run(time.Minute)
	w.expectGang("j", "Failed Deleted [Suspended]")
}

func TestAResumedGangWaitsForItsPods(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 2, 4).ownedBy("job"))
	w.suspend("j-0", "j-1")
	w.editWorkload()
	w.expectGang("j", "Suspended [Suspended]")
	delete(w.outcomes, "job")
	w.editWorkload()
	w.expectGang("j", "Incomplete AwaitingNewPods [Suspended]")
}

func TestASuspensionDoesNotHideAFailure(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 1, 4).ownedBy("job"))
	w.events = append(w.events, event.PodCrashed{Pod: workload.Member(w.pods["j-0"]), Crash: workload.Crash{Container: "main", ExitCode: 1}})
	w.remove("j-0")
	w.run(5 * time.Second)
	w.suspend()
	w.expectGang("j", "Suspended [Failed]")
}

func TestASweepThatIsSuspendedHalfwayHasNotSucceeded(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("sweep", 2, 1).without(keys.Gang).without(keys.GangSize).ownedBy("job"))
	w.succeed("sweep-0")
	w.run(time.Minute)
	w.remove("sweep-1")
	w.run(10 * time.Second) // The answer about the Job is slow to come.
	w.suspend()
	w.expectGang("sweep", "Suspended [Suspended]")
	w.outcomes["job"] = ""
	w.editWorkload()
	w.expectGang("sweep", "Failed Deleted [Suspended]")
}

func TestAJobThatIsSuspendedBetweenTwoPodsHasNotSucceeded(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("steps", 1, 1).without(keys.Gang).without(keys.GangSize).ownedBy("job"))
	w.succeed("steps-0")
	w.suspend()
	w.expectGang("steps", "Suspended [Succeeded]")
}

func TestWorkThatEndedWhileNobodyLedIsClosed(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("done", 1, 8), job("deleted", 1, 8))
	w.run(publishedWithin)
	w.succeed("done-0")
	w.remove("deleted-0")
	w.crash()
	w.expectGang("done", "Succeeded [Succeeded]")
	w.expectGang("deleted", "Failed Deleted [Deleted]")
}

func TestARerunTakesTheNameAndLeavesTheHistory(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("nightly", 1, 8).ownedBy("monday"))
	w.succeed("nightly-0")
	w.run(time.Minute)
	w.remove("nightly-0")
	w.submit(job("nightly", 1, 8).ownedBy("tuesday"))
	w.expectGang("nightly", "Starting [-]")
	names := w.gangNames()
	if len(names) != 2 {
		t.Fatalf("there are %v", names)
	}
	w.crash()
	w.expectGang("nightly", "Starting [-]")
	w.expectGang(names[1], "Succeeded [Succeeded]")
}

func TestASweepIsOneObject(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("sweep", 200, 1).without(keys.Gang).without(keys.GangSize).ownedBy("job"))
	w.runContainers("sweep")
	if names := w.gangNames(); !slices.Equal(names, []string{"sweep"}) {
		t.Fatalf("there are %v", names)
	}
	s := w.gangStatus("sweep")
	if s.Phase != v1alpha1.GangRunning || s.Pods.Placed != 16 || s.Pods.Pending != 184 || s.Demand != (v1alpha1.GangDemand{GPUs: 184, Gangs: 184}) {
		t.Fatalf("it is %s, with %+v and %+v", s.Phase, s.Pods, s.Demand)
	}
}

func TestAnyGangNameGivesAValidObjectName(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	for i, name := range []string{"Train_A", "train-a", "train_a", "___"} {
		w.submit(job(fmt.Sprint("j", i), 1, 1).with(keys.Gang, name))
	}
	names := w.gangNames()
	if len(names) != 4 || slices.ContainsFunc(names, func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) > 0 }) {
		t.Fatalf("the objects are %v", names)
	}
}

func TestEndedGangsAreCapped(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("lasting", 1, 1))
	for i := range status.MostEndedInNamespace + 2 {
		name := fmt.Sprint("j", i)
		w.submit(job(name, 1, 1))
		w.remove(name + "-0")
		w.run(publishedWithin)
	}
	names := w.gangNames()
	if len(names) != status.MostEndedInNamespace+1 || slices.Contains(names, "j1") || !slices.Contains(names, "j2") || !slices.Contains(names, "lasting") {
		t.Fatalf("%d objects are kept, from %v on", len(names), names[:3])
	}
}

func TestAgeInLineOutlastsTheLeader(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.recreates, w.ownersLive = true, true
	w.submit(job("old", 1, 8).ownedBy("job"))
	w.run(time.Minute)
	w.submit(job("young", 1, 8))
	w.run(time.Minute)
	w.submit(job("urgent", 1, 8).priority(9))
	w.publishAndCrash()
	w.remove("urgent-0")
	w.run(time.Second)
	w.expectRunning("old=1 young=0")
}

// Whatever happens, the objects come to agree with the pods, and a new leader changes none of their history.
func TestGangObjectsAgreeWithThePods(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).fleet(1, 1, 3)
		var gangs []string
		anyPod := func(t *rapid.T, eligible func(string) bool) string {
			pods := slices.DeleteFunc(slices.Sorted(maps.Keys(w.pods)), func(name string) bool { return !eligible(name) })
			if len(pods) == 0 {
				t.Skip("no such pod")
			}
			return rapid.SampledFrom(pods).Draw(t, "pod")
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				gangs = append(gangs, fmt.Sprint("g", len(gangs)))
				pods, priority := rapid.IntRange(1, 3).Draw(t, "pods"), rapid.Int32Range(0, 2).Draw(t, "priority")
				w.submit(job(gangs[len(gangs)-1], pods, 4).size(rapid.IntRange(1, 3).Draw(t, "size")).priority(priority))
			},
			"delete":  func(t *rapid.T) { w.remove(anyPod(t, func(string) bool { return true })) },
			"succeed": func(t *rapid.T) { w.succeed(anyPod(t, func(name string) bool { return holdsNode(w.pods[name]) })) },
			"wait":    func(*rapid.T) { w.run(time.Minute) },
			"new leader": func(t *rapid.T) {
				before := maps.Clone(w.published)
				w.crash()
				w.run(publishedWithin)
				for name, was := range before {
					if is := w.published[name]; is.Totals.Attempts < was.Totals.Attempts || is.Totals.Evictions < was.Totals.Evictions || was.Phase.Ended() && is.Phase != was.Phase {
						t.Fatalf("%s was %s with %+v, and is %s with %+v", name, was.Phase, was.Totals, is.Phase, is.Totals)
					}
				}
			},
			"": func(t *rapid.T) {
				for evicted := -1; evicted != len(w.evicted); w.run(2 * publishedWithin) {
					evicted = len(w.evicted)
				}
				for _, name := range gangs {
					var want v1alpha1.GangPods
					for _, pod := range w.members(name) {
						if pod.Spec.NodeName == "" {
							want.Pending++
						}
					}
					want.Placed = len(w.where(name))
					s := w.published[types.NamespacedName{Namespace: "team", Name: name}]
					goesOn := len(s.Attempts) > 0 && s.Attempts[len(s.Attempts)-1].End.IsZero()
					switch {
					case s.Pods.Pending != want.Pending || s.Pods.Placed != want.Placed || s.GPUs.Allocated != float64(4*want.Placed):
						t.Fatalf("%s has %+v and %+v, want %+v", name, s.Pods, s.GPUs, want)
					case goesOn != (want.Placed > 0):
						t.Fatalf("%s has %d pods placed, and the attempts %+v", name, want.Placed, s.Attempts)
					case want.Pending > 0 && s.Waiting == nil:
						t.Fatalf("%s is %s, and does not say why its pods wait", name, s.Phase)
					case s.Phase == "" || s.Phase.Ended() && want.Pending+want.Placed > 0:
						t.Fatalf("%s is %q with %+v", name, s.Phase, want)
					}
				}
			},
		})
	})
}

func TestAChangeOfLeaderDuringANoticeKeepsTheHistoryTrue(t *testing.T) {
	for name, goesMeanwhile := range map[string]bool{"the pod stays": false, "the pod goes meanwhile": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 1)
			w.recreates, w.ownersLive = true, true
			w.submit(job("j", 1, 8).ownedBy("job").with(keys.CheckpointTimeout, "1m"))
			w.submit(job("first", 1, 8).priority(9))
			w.run(time.Hour)
			w.remove("first-0")
			w.run(time.Hour)
			w.submit(job("second", 1, 8).priority(9))
			w.run(publishedWithin)
			if goesMeanwhile {
				w.remove("j-0")
			}
			w.crash()
			w.run(2 * time.Minute)
			s := w.gangStatus("j")
			if len(s.Evictions) != 2 || s.Evictions[0].For != "team/first" || s.Evictions[1].For != "team/second" || s.Attempts[1].For != "team/second" {
				t.Fatalf("it has the evictions %+v and the attempts %+v", s.Evictions, s.Attempts)
			}
		})
	}
}

func TestAQuickRestartKeepsWhyTheLastAttemptEnded(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.recreates, w.ownersLive = true, true
	w.submit(job("j", 1, 8).ownedBy("job"))
	w.run(time.Minute)
	w.submit(job("urgent", 1, 8).priority(9))
	w.remove("urgent-0")
	w.expectGang("j", "Starting [Preempted -]")
}

func TestEvictionsAreGroupedByTime(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.recreates, w.ownersLive = true, true
	w.submit(job("sweep", 24, 1).without(keys.Gang).without(keys.GangSize).ownedBy("job"))
	for range 3 {
		w.run(time.Hour)
		w.submit(job("urgent", 2, 8).priority(9))
		w.run(time.Minute)
		w.remove("urgent-0", "urgent-1")
	}
	s := w.gangStatus("sweep")
	if len(s.Evictions) != 3 || slices.ContainsFunc(s.Evictions, func(e v1alpha1.Eviction) bool { return e.Count != 16 }) {
		t.Fatalf("it has the evictions %+v", s.Evictions)
	}
}

func TestAWaitWhoseFiguresKeepChangingIsSeldomWritten(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.occupy(1, "n0")
	w.submit(job("j", 1, 8))
	messages := sets.New[string]()
	for i := range 7 {
		w.submit(job(fmt.Sprint("small", i), 1, 1))
		messages.Insert(w.gangStatus("j").Waiting.Message)
	}
	w.run(10 * time.Second)
	if last := w.gangStatus("j").Waiting; len(messages) > 3 || last.Message != w.why["j"].Message {
		t.Fatalf("it has said %v, and then %q where its pods say %q", messages, last.Message, w.why["j"].Message)
	}
}

// No new work comes, so nothing but time can make the engine forget.
func TestOnlyTheGangObjectIsRememberedOfWorkThatHasGone(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("j", 2, 8).ownedBy("job"))
	w.remove("j-0", "j-1")
	for range 3 {
		w.run(replacementWait)
		w.step()
	}
	workloads := remembered(w.engine, "membership.workloadState")
	pods := privateLen(w.engine.status, "gone", "newer") + privateLen(w.engine.status, "gone", "older")
	if names := w.gangNames(); workloads+pods > 0 || !slices.Equal(names, []string{"j"}) {
		t.Fatalf("the engine remembers %d workloads and %d pods, and has the objects %v", workloads, pods, names)
	}
}

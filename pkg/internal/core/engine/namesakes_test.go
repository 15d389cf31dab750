package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

func TestSecondWorkloadWithARunningGangsNameStartsWholeOrNotAtAll(t *testing.T) {
	for name, submission := range map[string]func(o *ownedWorld, name string) []jobSpec{
		"a Job": func(o *ownedWorld, name string) []jobSpec { return []jobSpec{o.batchJob(name, 2).inGang("nightly", 2)} },
		"a Job that states no size": func(o *ownedWorld, name string) []jobSpec {
			return []jobSpec{o.batchJob(name, 2).with(keys.Gang, "nightly")}
		},
		"a Job of a CronJob": func(o *ownedWorld, name string) []jobSpec {
			o.put("batch/v1", "CronJob", "cron", "", "")
			o.put("batch/v1", "Job", name, controllerEntry("batch/v1", "CronJob", "cron"), "spec: {parallelism: 2}")
			return []jobSpec{o.podsOf(name, name, 2).inGang("nightly", 2)}
		},
		"a Job in a PodGroup": func(o *ownedWorld, name string) []jobSpec {
			o.put("scheduling.x-k8s.io/v1alpha1", "PodGroup", "nightly", "", "spec: {minMember: 2}")
			return []jobSpec{o.batchJob(name, 2).labelled("scheduling.x-k8s.io/pod-group", "nightly")}
		},
		"a StatefulSet": func(o *ownedWorld, name string) []jobSpec {
			o.put("apps/v1", "StatefulSet", name, "", "spec: {replicas: 2, podManagementPolicy: Parallel}")
			return []jobSpec{o.podsOf(name, name, 2).inGang("nightly", 2)}
		},
		"a controller of an unknown kind": func(o *ownedWorld, name string) []jobSpec {
			o.put("example.com/v1", "Trial", name, "", "")
			return []jobSpec{o.podsOf(name, name, 2).inGang("nightly", 2)}
		},
		"two Jobs": func(o *ownedWorld, name string) []jobSpec {
			return []jobSpec{o.batchJob(name+"-a", 1).inGang("nightly", 2), o.batchJob(name+"-b", 1).inGang("nightly", 2)}
		},
		"two Jobs with roles": func(o *ownedWorld, name string) []jobSpec {
			return []jobSpec{o.batchJob(name+"-a", 1).inGang("nightly", 2).role("head", 1), o.batchJob(name+"-b", 1).inGang("nightly", 2).role("worker", 1)}
		},
	} {
		for _, crashes := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", with crashes: ", crashes), func(t *testing.T) {
				o := withOwners(withQueues(t, 3))
				settle := func() {
					if crashes {
						o.crash()
					}
					o.run(2 * repairTimeout)
				}
				o.start(submission(o, "monday")...)
				settle()
				second := submission(o, "a-week-later")
				for _, j := range second {
					for i := range j.pods {
						o.start(j.only(i, 1))
						settle()
						o.expectRunning("monday=2 a-week-later=0")
					}
				}
				o.node("n3", 8)
				settle()
				o.expectRunning("monday=2 a-week-later=2")

				// Each is repaired, or evicted, by itself.
				lost := o.members("a-week-later")[0].Name
				o.remove(lost)
				o.createPods(second[0].only(0, 1))
				settle()
				o.expectRunning("monday=2 a-week-later=2")
				o.expectEvicted("")
				o.remove(lost)
				settle()
				o.expectRunning("monday=2 a-week-later=0")
			})
		}
	}
}

func TestNamesakesMayDifferInTheirKeys(t *testing.T) {
	for name, second := range map[string]func(*ownedWorld) jobSpec{
		"a Job":     func(o *ownedWorld) jobSpec { return o.batchJob("second", 3).with(keys.Runtime, "1h") },
		"bare pods": func(*ownedWorld) jobSpec { return job("second", 3, 8) },
	} {
		t.Run(name, func(t *testing.T) {
			o := withOwners(withQueues(t, 4))
			o.start(o.batchJob("first", 2).inGang("nightly", 2).with(keys.Runtime, "2h"))
			o.start(second(o).inGang("nightly", 3))
			o.expectRunning("first=2 second=0")
			o.expectSays("nightly", "Unschedulable", "needs 24 GPUs")
			o.node("n4", 8)
			o.run(time.Second)
			o.expectRunning("first=2 second=3")
		})
	}
}

func TestNamesakesThatWaitTogetherDoNotMix(t *testing.T) {
	o := withOwners(withQueues(t, 3))
	a, b := o.batchJob("a", 2).inGang("nightly", 2), o.batchJob("b", 2).inGang("nightly", 2)
	o.start(a.only(0, 1), b.only(0, 1))
	o.expectRunning("a=0 b=0")
	o.start(a.only(1, 1), b.only(1, 1))
	o.expectRunning("a=2 b=0")
}

func TestWorkloadsThatAreOneGangStayOne(t *testing.T) {
	t.Run("elastic Jobs that were submitted together", func(t *testing.T) {
		o := withOwners(withQueues(t, 3))
		for _, name := range []string{"j-a", "j-b", "j-c", "j-d"} {
			o.createPods(o.batchJob(name, 1).inGang("all", 2))
		}
		o.run(time.Second)
		o.expectRunning("j=3")
	})
	t.Run("a Job that came just after the start", func(t *testing.T) {
		o := withOwners(withQueues(t, 3))
		o.start(o.batchJob("j-a", 1).inGang("all", 2), o.batchJob("j-b", 1).inGang("all", 2))
		o.start(o.batchJob("j-c", 1).inGang("all", 2))
		o.run(rejoinAfter)
		o.expectRunning("j=3")
	})
	t.Run("a launcher and more workers than the gang needs", func(t *testing.T) {
		o := withOwners(withQueues(t, 3))
		o.start(o.batchJob("launcher", 1).inGang("mpi", 3))
		o.run(time.Hour)
		o.start(o.batchJob("workers", 4).inGang("mpi", 3))
		o.expectRunning("launcher=1 workers=2")
	})
	t.Run("a Job that replaces a deleted one", func(t *testing.T) {
		o := withOwners(withQueues(t, 2))
		o.start(o.batchJob("a", 1).inGang("both", 2), o.batchJob("b", 1).inGang("both", 2))
		o.run(time.Hour)
		o.remove("b-0")
		o.start(o.batchJob("c", 1).inGang("both", 2))
		o.run(time.Hour)
		o.expectRunning("a=1 c=1")
	})
	t.Run("a second pair of Jobs, of which one has finished, under a new leader", func(t *testing.T) {
		o := withOwners(withQueues(t, 4))
		o.start(o.batchJob("a", 1).inGang("both", 2), o.batchJob("b", 1).inGang("both", 2))
		o.run(time.Hour)
		d := o.batchJob("d", 1).inGang("both", 2)
		o.start(o.batchJob("c", 1).inGang("both", 2), d)
		o.succeed("c-0")
		o.run(0)
		o.remove("c-0", "d-0")
		o.rules.tainted["n2"], o.rules.tainted["n3"] = true, true
		o.start(d)
		clear(o.rules.tainted)
		o.crash()
		o.run(time.Hour)
		o.expectRunning("a=1 b=1 d=1")
	})
}

func TestNextGangIsCompletedAfterTheFirstHasEnded(t *testing.T) {
	o := withOwners(withQueues(t, 2))
	o.start(o.batchJob("a", 1).inGang("both", 2), o.batchJob("b", 1).inGang("both", 2))
	o.run(time.Hour)
	o.start(o.batchJob("c", 1).inGang("both", 2))
	o.expectSays("both", "WaitingForMembers", "has 1 of its 2 pods; the pods of an earlier workload")
	o.remove("a-0", "b-0")
	o.run(time.Minute)
	o.start(o.batchJob("d", 1).inGang("both", 2))
	o.expectRunning("c=1 d=1")
}

func TestEvictedNamesakeKeepsItsPlaceInLine(t *testing.T) {
	o := withOwners(withQueues(t, 4))
	o.start(o.batchJob("first", 2).inGang("nightly", 2).priority(9))
	o.start(o.batchJob("second", 2).inGang("nightly", 2))
	o.start(job("young", 2, 8), job("urgent", 2, 8).priority(5))
	o.expectRunning("first=2 second=0")
	o.remove("first-0", "first-1")
	o.run(keepRoomFor)
	o.expectRunning("second=2 young=0")
}

// However the submissions of one name come and go, none is ever started in part, and each starts once there is room.
func TestNamesakesAreNeverStartedInPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := withOwners(withQueues(t, rapid.IntRange(3, 7).Draw(t, "nodes")))
		var submissions []string
		o.onPlace = func(place action.Place) {
			if len(place.Bindings) != 3 {
				t.Fatalf("%d pods of %s are placed, from %s on", len(place.Bindings), place.Gang, place.Bindings[0].Pod.Name)
			}
		}
		end := func(name string) {
			for _, pod := range o.members(name) {
				o.remove(pod.Name)
			}
		}
		for i := range 12 {
			switch rapid.IntRange(0, 4).Draw(t, "what") {
			case 0:
				o.crash()
			case 1:
				if len(submissions) > 0 {
					end(rapid.SampledFrom(submissions).Draw(t, "ends"))
				}
			default:
				name := fmt.Sprint("s", i)
				submissions = append(submissions, name)
				for n, pods := range rapid.SampledFrom([][]int{{3}, {1, 2}, {2, 1}, {1, 1, 1}}).Draw(t, "Jobs") {
					o.submit(o.batchJob(fmt.Sprint(name, "-", n), pods).inGang("nightly", 3))
				}
			}
			o.run(time.Minute)
			for _, name := range submissions {
				if running := len(o.where(name)); running != 0 && running != 3 {
					t.Fatalf("%s runs %d of its 3 pods", name, running)
				}
			}
			if idle := len(o.nodes) - countBound(o.world); idle >= 3 && countBound(o.world) < len(o.pods) {
				t.Fatalf("%d nodes are idle, and the gang says %q", idle, o.why["nightly"].Message)
			}
		}
		o.remove(slices.Collect(maps.Keys(o.pods))...)
		o.run(2 * replacementWait)
		checkEmpty(t, o.engine)
		o.onPlace = nil
		o.submit(job("next", 1, 0)) // Old workloads are swept when a new one comes.
		if privateLen(o.engine.members, "workloads", "byID") > 1 || privateLen(o.engine.members, "workloads", "incomplete") > 0 {
			t.Fatalf("the engine remembers workloads that are gone")
		}
	})
}

func countBound(w *world) (count int) {
	for _, pod := range w.pods {
		if holdsNode(pod) {
			count++
		}
	}
	return count
}

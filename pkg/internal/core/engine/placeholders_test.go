package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const holdRoomFor = 15 * time.Minute

// drives declares a gang of one driver and its late workers, and returns the two kinds of pod.
func (w *world) drives(name string, workers, gpus int, dispensable bool) (driver, worker jobSpec) {
	driver = job(name, 1, 1).without(keys.GangSize).with(keys.Role, "driver")
	worker = job(name, workers, gpus).without(keys.GangSize).with(keys.Role, "worker").from(1)
	w.rosters[name] = &workload.Roster{Size: 1, RoleSizes: map[workload.Role]int{"driver": 1}, Dispensable: dispensable,
		Late: []workload.Late{{Role: "worker", Resource: corev1.ResourcePods, Amount: int64(workers), Like: worker.pod(0)}}}
	return driver, worker
}

func (j jobSpec) only(first, pods int) jobSpec {
	j.pods = pods
	return j.from(first)
}

func TestDriversDoNotFillTheCluster(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	a, aWorkers := w.drives("a", 2, 3, true)
	b, bWorkers := w.drives("b", 2, 3, true)
	w.submit(a, b, singles("small", 1, 2))
	w.expectRunning("a=1 b=0 small=0")
	if why := w.why["b"]; !strings.Contains(why.Message, "that includes room for 2 pod(s) that it will create") || len(why.Pods) != 1 {
		t.Fatalf("b says %+v", why)
	}
	w.run(time.Minute)
	w.submit(aWorkers.only(1, 1))
	w.crash()
	w.run(5 * time.Minute)
	w.submit(aWorkers.only(2, 1))
	w.expectRunning("a=3")
	w.remove("a-0", "a-1", "a-2")
	w.run(time.Second)
	w.submit(bWorkers)
	w.expectRunning("b=3")
	w.expectEvicted("")
}

func TestHeldRoomIsGivenUp(t *testing.T) {
	for name, test := range map[string]func(w *world, workers jobSpec){
		"when no worker comes":       func(w *world, _ jobSpec) { w.run(holdRoomFor) },
		"when the driver ends":       func(w *world, _ jobSpec) { w.succeed("a-0") },
		"when a worker does not fit": func(w *world, workers jobSpec) { w.createPods(workers.only(1, 1).cpus(100)); w.run(repairTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 1)
			driver, workers := w.drives("a", 2, 3, true)
			w.submit(driver, singles("next", 1, 7))
			w.expectOn("next", "")
			test(w, workers)
			w.run(time.Second)
			w.expectOn("next", "n0")
			w.expectEvicted("")
		})
	}
}

func TestHeldRoomIsReclaimedWithItsGang(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.setQueue("owner", "quota: {gpu: 8}")
	driver, _ := w.drives("a", 2, 3, true)
	w.submit(driver.with(keys.CheckpointTimeout, "1m"))
	w.submit(job("o", 1, 4).in("owner"))
	w.run(2 * time.Minute)
	w.expectEvicted("a-0")
	w.expectRunning("o=1")
}

func TestAHoldThatCouldNeverBeHadIsHalvedOnlyIfTheGangCanDoWithout(t *testing.T) {
	for dispensable, running := range map[bool]string{true: "a=1 next=0", false: "a=0 next=1"} {
		w := newWorld(t).fleet(1, 1, 1)
		driver, _ := w.drives("a", 100, 1, dispensable)
		w.submit(driver, singles("next", 1, 2))
		w.expectRunning(running)
	}
}

func TestLatePodsJoinTheMinimumUnlessTheyAreDispensable(t *testing.T) {
	for dispensable, evicted := range map[bool]string{true: "", false: "a-0 a-1"} {
		w := newWorld(t).fleet(1, 1, 1)
		driver, workers := w.drives("a", 2, 3, dispensable)
		w.submit(driver)
		w.submit(workers)
		w.remove("a-2")
		w.run(repairTimeout + time.Second)
		w.expectEvicted(evicted)
	}
}

func TestAGangFollowsItsWorkloadDownButNotUp(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	resize := func(size int) {
		w.rosters["j"] = &workload.Roster{Size: size}
		for _, pod := range w.members("j") {
			w.announce(pod)
		}
	}
	pods := job("j", 4, 2).without(keys.GangSize)
	resize(4)
	w.submit(pods.only(0, 3))
	w.expectWhy("j", "WaitingForMembers: gang j has 3 of its 4 pods")
	w.submit(pods.only(3, 1))
	resize(6)
	w.submit(pods.only(4, 2))
	w.run(2 * repairTimeout)
	w.expectRunning("j=4")
	resize(2)
	w.remove("j-2", "j-3", "j-4", "j-5")
	w.run(2 * repairTimeout)
	w.crash()
	w.run(2 * repairTimeout)
	resize(4)
	w.run(2 * repairTimeout)
	w.expectRunning("j=2")
}

func TestPodsThatComeOneAfterAnother(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	pods := job("j", 1, 2).without(keys.GangSize)
	resize := func(replicas int64) {
		w.rosters["j"] = &workload.Roster{Size: 1, RoleSizes: map[workload.Role]int{"": 1}, Late: []workload.Late{{Resource: corev1.ResourcePods, Amount: replicas, Like: pods.pod(0)}}}
		for _, pod := range w.members("j") {
			w.announce(pod)
		}
	}
	create := func(indexes ...int) {
		for _, i := range indexes {
			w.submit(pods.from(i))
			w.run(2 * repairTimeout)
		}
	}
	resize(3)
	create(0, 1, 2)
	w.run(time.Hour)
	w.remove("j-1", "j-2")
	create(1, 2)
	w.expectRunning("j=3")
	resize(5)
	create(3, 4)
	w.expectRunning("j=4")
	w.expectEvicted("")
}

func TestAStatedSizeReplacesADerivedOne(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.rosters["j"] = &workload.Roster{Size: 2}
	w.submit(job("j", 2, 1).without(keys.GangSize))
	w.submit(job("j", 1, 1).size(3).from(2))
	w.crash()
	w.run(2 * repairTimeout)
	w.expectRunning("j=3")
}

func TestPodsThatWereBoundAloneCountTowardTheirWorkloadsGang(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(singles("j", 2, 1))
	w.rosters["j"] = &workload.Roster{Size: 3}
	for _, pod := range w.members("j") {
		pod.Annotations[string(keys.Gang)] = "j"
		w.announce(pod)
	}
	w.submit(job("j", 1, 1).without(keys.GangSize).from(2))
	w.run(2 * repairTimeout)
	w.expectRunning("j=3")
}

func TestAPoolWithNoNodesYetDoesNotCostADriverItsHold(t *testing.T) {
	w := newWorld(t)
	a, _ := w.drives("a", 2, 3, true)
	b, _ := w.drives("b", 2, 3, true)
	w.submit(a, b)
	w.fleet(1, 1, 1).run(time.Minute)
	w.expectRunning("a=1 b=0")
}

func TestMembersThatTheWorkloadSaysHaveFinishedCount(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.rosters["j"] = &workload.Roster{Size: 4, Finished: workload.Headcount{"": 2}}
	w.submit(job("j", 2, 1).without(keys.GangSize))
	w.expectRunning("j=2")
}

func TestATierNamesALevelOfSwitches(t *testing.T) {
	for tier, want := range map[string]string{"1": "", "leaf": "", "2": "n0 n1 n2", "9": "n0 n1 n2"} {
		w := newWorld(t)
		w.submit(job("j", 3, 8).with(keys.TopologyRequired, "tier.muster.dev/"+tier))
		w.expectWhy("j", fmt.Sprintf(`Unschedulable: gang j needs more nodes than there are; muster.dev/topology-required is "tier.muster.dev/%s", and the nodes' labels show no such level of switches`, tier))
		w.fleet(1, 2, 2).run(time.Second)
		w.expectOn("j", want)
	}
}

func TestAMissingLevelAsksForNodesOnlyWhileTheGangLacksRoom(t *testing.T) {
	const fault = `muster.dev/topology-required is "` + leaf + `", and no node has that label`
	w := newWorld(t)
	w.node("first", 8)
	w.submit(job("j", 2, 8).with(keys.TopologyRequired, leaf))
	w.expectWhy("j", "Unschedulable: gang j needs more nodes than there are; "+fault)
	w.node("second", 8)
	w.run(time.Minute)
	w.expectWhy("j", "InvalidGang: gang j is invalid: "+fault)
}

func TestWithoutQuotaThereAreNoQueuesAndNoVictims(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.options.Quotaless = true
	w.crash()
	w.setQueue("tight", "limit: {gpu: 1}")
	w.submit(job("a", 1, 4).in("tight"), job("b", 1, 4).in("unknown").with(keys.Preemptible, "false"))
	w.submit(job("urgent", 1, 8).priority(9))
	w.expectRunning("a=1 b=1")
}

// Whatever comes between, a worker whose driver runs starts at once, and in the end nothing is left held.
func TestALatePodAlwaysFindsItsRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).fleet(1, 2, 2)
		toCome := map[string][]jobSpec{}
		var names []string
		for i := range 25 {
			switch name := fmt.Sprint("g", i); rapid.IntRange(0, 5).Draw(t, "what") {
			case 0:
				count := rapid.IntRange(1, 3).Draw(t, "workers")
				driver, workers := w.drives(name, count, rapid.SampledFrom([]int{1, 4, 8}).Draw(t, "gpus"), rapid.Bool().Draw(t, "dispensable"))
				for n := range count {
					toCome[name] = append(toCome[name], workers.only(1+n, 1))
				}
				names = append(names, name)
				w.submit(driver)
			case 1:
				names = append(names, name)
				w.submit(job(name, 1, rapid.IntRange(1, 8).Draw(t, "gpus")))
			case 2:
				if len(names) > 0 {
					for _, pod := range w.members(rapid.SampledFrom(names).Draw(t, "ends")) {
						w.remove(pod.Name)
					}
				}
			default:
				if at := slices.IndexFunc(names, func(n string) bool { return len(toCome[n]) > 0 && len(w.where(n)) > 0 }); at >= 0 {
					name = names[at]
					w.submit(toCome[name][0])
					toCome[name] = toCome[name][1:]
					if len(w.where(name)) != len(w.members(name)) {
						t.Fatalf("a worker of %s waits: %s", name, w.why[name].Message)
					}
				}
			}
			w.run(10 * time.Second)
		}
		w.expectEvicted("")
		for name := range w.pods {
			w.remove(name)
		}
		w.run(time.Minute)
		checkEmpty(t, w.engine)
	})
}

// An upgrade may make one gang of a workload that the marks on its running pods show as several.
func TestPodsBoundUnderAnotherGangNameCountTowardTheirWorkload(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.submit(job("a", 2, 8), job("b", 2, 8))
	w.rosters["set"] = &workload.Roster{Size: 4}
	for _, pod := range w.pods {
		pod.Annotations[string(keys.Gang)] = "set"
		delete(pod.Annotations, string(keys.GangSize))
	}
	w.remove("b-0", "b-1")
	w.crash()
	w.submit(job("set", 2, 8).without(keys.GangSize))
	w.run(time.Hour)
	w.expectRunning("a=2 set=2")
}

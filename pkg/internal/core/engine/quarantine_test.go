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
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func (w *world) expectNodeReports(want string) {
	w.t.Helper()
	var got []string
	for _, report := range w.nodeReports {
		got = append(got, fmt.Sprint(report.Node, ":", report.Reason))
	}
	w.nodeReports = nil
	if strings.Join(got, " ") != want {
		w.t.Fatalf("the nodes are told %v, want %s", got, want)
	}
}

func TestAGangOnAFailedGPUIsMadeWholeInItsLeaf(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 3)
	j := job("j", 2, 8).ownedBy("j").with(keys.Preemptible, "false").with(keys.CheckpointTimeout, "1h").in("q")
	w.setQueue("q", "quota: {gpu: 16}, limit: {gpu: 16}")
	w.submit(j)
	w.setGPUHealth("n1", 3, v1alpha1.Failed, "j-1")
	w.expectLastEviction("GPUFailed: gang j loses a member: pod j-1 is evicted from GPU 3 of node n1, which has failed: Xid 79")
	w.expectNodeReports("n1:Quarantined")
	// The leaf's spare node is kept while the Job backs off.
	w.submit(job("rival", 1, 8).on(leaf, "l0"))
	w.run(10 * time.Second)
	w.create(j.pod(1))
	w.run(0)
	w.expectOn("j", "n0 n2")
	w.expectWhy("rival", "Unschedulable: gang rival needs 8 GPUs; 0 are free where it may run; ruled out: 3 node(s) were not selected; failures keep 8 GPUs of the cluster in quarantine, and have closed node n1, which has such GPUs")

	w.setGPUHealth("n1", 3, v1alpha1.Healthy)
	w.expectOn("rival", "n1")
	w.expectNodeReports("n1:QuarantineLifted")
	w.expectEvicted("j-1")
}

func TestAContainedFailureStopsNewWorkAndGivesNotice(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("j", 2, 7).ownedBy("j").with(keys.CheckpointTimeout, "5m"))
	w.setHealth("n1", 3, v1alpha1.Health{State: v1alpha1.Failed, Reason: "Xid 94", Contained: true}, "j-1")
	w.expectNodeReports("n1:Quarantined")
	w.expectNotice("j-0", 5*time.Minute)
	w.expectNotice("j-1", 5*time.Minute)
	w.submit(job("new", 1, 1).on(corev1.LabelHostname, "n1"))
	w.crash()
	w.run(4 * time.Minute)
	w.expectRunning("j=2 new=0")
	w.run(time.Minute + time.Second)
	w.expectEvicted("j-0 j-1")
	w.expectLastEviction("GPUFailing: gang j leaves GPU 3 of node n1, which is failing: Xid 94")
	w.submit(job("j", 2, 7).ownedBy("j"))
	w.expectOn("j", "n0 n2")
}

func TestAContainedFailureThatGetsWorseEndsTheNotice(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.submit(job("j", 2, 8).ownedBy("j").with(keys.CheckpointTimeout, "5m"))
	w.setHealth("n1", 3, v1alpha1.Health{State: v1alpha1.Failed, Reason: "Xid 94", Contained: true}, "j-1")
	w.run(time.Minute)
	w.setGPUHealth("n1", 3, v1alpha1.Failed, "j-1")
	w.expectEvicted("j-1")
	w.run(5 * time.Second)
	w.expectNoNotice("j-0")
}

func TestAPluginNodeOpensAgainOnceThePluginHasWithdrawnTheGPU(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("lucky", 1, 1), job("unlucky", 1, 1))
	w.setGPUHealth("n0", 1, v1alpha1.Failed, "unlucky-0")
	w.submit(job("next", 1, 1), job("plain", 1, 0))
	w.expectRunning("lucky=1 unlucky=0 next=0 plain=1")
	w.node("n0", 7, spine, "s0", leaf, "l0")
	w.run(time.Second)
	w.expectRunning("next=1")
	if w.gpuReport.Quarantined != 1 || w.gpuReport.Failed != 1 {
		t.Fatalf("the report is %+v", w.gpuReport)
	}
	// The report has yet to catch up with a new pod of the old name.
	w.submit(job("unlucky", 1, 1))
	w.run(time.Minute)
	w.expectEvicted("unlucky-0")
}

func TestAPluginThatHasWithdrawnAnotherGPUKeepsItsNodeClosed(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.setGPUHealth("n0", 2, v1alpha1.Degraded)
	w.node("n0", 7, spine, "s0", leaf, "l0")
	w.setGPUHealth("n0", 3, v1alpha1.Failed)
	w.submit(job("j", 1, 7))
	w.expectRunning("j=0")

	// Now nothing tells why a GPU is withdrawn, until a pod gets the failed one.
	w.recreates = true
	w.setGPUHealth("n0", 2, v1alpha1.Healthy)
	w.remove("j-0")
	w.submit(job("k", 1, 7))
	w.setGPUHealth("n0", 3, v1alpha1.Failed, "k-0")
	w.watch(5)
	w.expectEvicted("k-0")
	w.expectRunning("k=0")
}

func TestFailuresPastTheLimitFreeNoEarlierOne(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.setGPUHealth("a", 7, v1alpha1.Failed)
	for index := range 8 {
		w.setGPUHealth("b", 7-index, v1alpha1.Failed)
	}
	w.submit(job("j", 16, 0).size(1).claiming(""))
	w.expectRunning("j=13")
	if w.gpuReport.Quarantined != 3 || w.gpuReport.OverLimit != 6 {
		t.Fatalf("the report is %+v", w.gpuReport)
	}
	const want = "Quarantine may take no more than 20% of the GPUs, so it lacks 1 of this node's. GPU 5 has failed: Xid 79; GPU 6 has failed: Xid 79; GPU 7 has failed: Xid 79"
	if len(w.nodeReports) != 9 || w.nodeReports[3].Message != want {
		t.Fatalf("the nodes are told %+v", w.nodeReports)
	}
}

func TestOneAgentCannotFillTheQuarantine(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b", "c", "d", "e", "f", "g", "h")
	object := hardware.Machine{Node: "a", Model: hardware.H100, GPUs: 64}.GPUNode()
	for i := range object.Status.GPUs {
		object.Status.GPUs[i].Health.State = v1alpha1.Failed
	}
	w.dead["a"] = true
	w.set(event.ReadGPUNode(object))
	w.run(0)
	w.setGPUHealth("b", 0, v1alpha1.Failed)
	if w.gpuReport.Quarantined != 9 || w.gpuReport.OverLimit != 0 {
		t.Fatalf("the report is %+v", w.gpuReport)
	}
}

func TestClaimsKeepOffAFailedGPUAndUseTheRest(t *testing.T) {
	for mode, claim := range map[hardware.Mode]string{hardware.Whole: "", hardware.Shared: memory("80Gi"), hardware.DynamicMIG: slice("4g.40gb"), hardware.MIG: slice("3g.40gb")} {
		for _, constraints := range []string{"", ", constraints: [{matchAttribute: gpu.nvidia.com/productName}]"} {
			w := newWorld(t).machines(hardware.H100, mode, "a")
			one := func(name string, pods int) jobSpec {
				return job(name, pods, 0).size(1).devices(exactly(claim) + constraints)
			}
			w.submit(one("first", 1))
			index, _ := hardware.GPUOf(results(w.claims["first-0"])[0].Device)
			w.setGPUHealth("a", index, v1alpha1.Failed)
			w.expectEvicted("first-0")
			w.submit(job("all", 1, 0).claiming("allocationMode: All"), one("many", 8))
			w.expectRunning("all=0 many=7")
		}
	}
}

func TestNobodyJoinsAClaimWhoseGPUHasFailed(t *testing.T) {
	w := oneH100(t)
	w.recreates, w.slowController = true, true
	w.submit(job("j", 2, 0).claiming("").sharing("common"))
	w.expectDevices("common", "a/0")
	w.setGPUHealth("a", 0, v1alpha1.Failed)
	w.expectRunning("j=0")
	w.sweep()
	w.run(time.Second)
	w.expectRunning("j=2")
	w.expectDevices("common", "a/1")
}

func TestNewWorkAvoidsADegradedGPUEvenAtTheCostOfASwitch(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 2)
	w.occupy(8, "n3")
	w.setGPUHealth("n0", 5, v1alpha1.Degraded)
	w.submit(job("j", 2, 8))
	w.expectOn("j", "n1 n2")
	w.submit(job("last", 1, 8))
	w.expectOn("last", "n0")
	w.expectEvicted("")

	w = newWorld(t).fleet(1, 1, 2)
	w.setGPUHealth("n0", 5, v1alpha1.Degraded)
	w.rules.liked["n0"] = 2000
	w.submit(job("fond", 1, 8))
	w.expectOn("fond", "n0")

	w = oneH100(t)
	w.setGPUHealth("a", 0, v1alpha1.Degraded)
	w.submit(job("seven", 1, 0).claiming("count: 7"), job("eighth", 1, 0).claiming(""))
	w.expectDevices("eighth-0", "a/0")
}

func TestAGPUWhoseNICIsDownCountsAsDegraded(t *testing.T) {
	w := oneH100(t)
	object := hardware.Machine{Node: "a", Model: hardware.H100}.GPUNode()
	object.Status.NICs[2].Health.State = v1alpha1.Failed
	w.set(event.ReadGPUNode(object))
	w.submit(job("j", 1, 0).claiming("count: 7"))
	w.expectDevices("j-0", "a/0 a/1 a/3 a/4 a/5 a/6 a/7")
	if !w.engine.store.Cluster.Degraded() {
		t.Fatal("nothing is degraded")
	}
}

func TestABadRollOutCannotEmptyTheCluster(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 10)
	for i := range 8 {
		w.submit(job(fmt.Sprint("j", i), 1, 8))
	}
	for _, i := range []int{5, 4, 3, 2, 1, 0, 8} {
		w.now = w.now.Add(time.Second)
		w.setGPUHealth(types.NodeName(fmt.Sprint("n", i)), 0, v1alpha1.Failed, fmt.Sprint("j", i, "-0"))
	}
	w.expectEvicted("j5-0 j4-0")
	w.expectNodeReports("n5:Quarantined n4:Quarantined n3:QuarantineFull n2:QuarantineFull n1:QuarantineFull n0:QuarantineFull n8:QuarantineFull")
	if w.gpuReport.Failed != 7 || w.gpuReport.OverLimit != 5 || w.gpuReport.Quarantined != 16 {
		t.Fatalf("the report is %+v", w.gpuReport)
	}
	w.submit(job("a", 1, 8), job("b", 1, 8))
	w.expectOn("a", "n9")
	w.expectOn("b", "n8")

	w.crash()
	w.run(time.Second)
	w.expectEvicted("j5-0 j4-0")
	w.setGPUHealth("n4", 0, v1alpha1.Healthy)
	w.expectEvicted("j5-0 j4-0 j3-0")
}

func TestQuarantineEndsWithItsAgentAndEvictsNothingInAPause(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("j", 1, 4))
	w.set(event.Paused(true))
	w.setGPUHealth("n0", 0, v1alpha1.Failed, "j-0")
	w.submit(job("next", 1, 4))
	w.run(staleAfter - time.Second)
	w.expectRunning("j=1 next=0")
	w.run(time.Second)
	w.set(event.Paused(false))
	w.run(0)
	w.expectRunning("j=1 next=1")
}

func TestNoPodGetsAQuarantinedGPUThroughAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		percent := rapid.SampledFrom([]int{0, 10, 100}).Draw(t, "percent")
		w.restart(policy.Options{HalfLife: time.Hour, Features: allFeatures, QuarantinePercent: percent})
		modes := rapid.SliceOfN(rapid.SampledFrom([]hardware.Mode{hardware.Whole, hardware.Shared, hardware.Plugin}), 2, 2).Draw(t, "nodes")
		for i, mode := range modes {
			w.machines(hardware.H100, mode, fmt.Sprint("n", i))
		}
		w.recreates = rapid.Bool().Draw(t, "recreates")
		w.onPlace = func(place action.Place) {
			for _, b := range place.Bindings {
				if len(w.quarantines[b.Node].GPUs) > 0 && !b.Devices.Extended() && b.Pod.Requests[wholeGPU] > 0 {
					t.Fatalf("%s may get the failed GPU of %s", b.Pod.Name, b.Node)
				}
			}
		}
		var gangs int
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) {
				if used := w.gpuReport.Quarantined; used > max(8, 16*percent/100) || percent == 0 && used > 0 {
					t.Fatalf("%d GPUs are in quarantine", used)
				}
				for _, claim := range w.claims {
					for _, r := range results(claim) {
						index, _ := hardware.GPUOf(r.Device)
						if slices.Contains(w.quarantines[types.NodeName(r.Pool)].GPUs, index) {
							t.Fatalf("claim %s has the failed %s/%s", claim.Name, r.Pool, r.Device)
						}
					}
				}
			},
			"submit": func(t *rapid.T) {
				gangs++
				name, pods := fmt.Sprint("g", gangs), rapid.IntRange(1, 3).Draw(t, "pods")
				j := job(name, pods, 0)
				w.submit(rapid.SampledFrom([]jobSpec{job(name, pods, 4), j.claiming("count: 3"), j.claiming(memory("50Gi")), j.claiming("").sharing(name)}).Draw(t, "job").ownedBy(name))
			},
			"setGPUHealth": func(t *rapid.T) {
				state := rapid.SampledFrom([]v1alpha1.HealthState{v1alpha1.Failed, v1alpha1.Failed, v1alpha1.Degraded, v1alpha1.Healthy}).Draw(t, "state")
				w.setGPUHealth(types.NodeName(fmt.Sprint("n", rapid.IntRange(0, 1).Draw(t, "node"))), rapid.IntRange(0, 1).Draw(t, "gpu"), state)
			},
			"crash": func(*rapid.T) { w.crash(); w.run(0) },
			"watch": func(t *rapid.T) { w.watch(rapid.IntRange(1, 3).Draw(t, "beats")) },
		})
		w.watch(3)
		w.onEvict = func(e action.Evict) { t.Fatalf("evictions go on: %+v", e) }
		w.watch(3)
		w.remove(slices.Collect(maps.Keys(w.pods))...)
		for _, claim := range w.claims {
			w.deleteClaim(claim)
		}
		w.run(staleAfter)
		checkEmpty(t, w.engine)
	})
}
